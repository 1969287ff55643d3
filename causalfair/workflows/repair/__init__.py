"""Mending a model so that it meets a criterion, and searching for one that discriminates less."""
