"""Checking a graph against data: what it separates must be independent, and what it connects dependent."""
