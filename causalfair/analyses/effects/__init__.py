"""Identification and estimation of effects along chosen paths."""
