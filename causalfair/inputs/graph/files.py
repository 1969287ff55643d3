"""Telling a graph's path from its text, where a spec or a flag may hold either."""

import os


def is_graph_file(source: object) -> bool:
    is_text = isinstance(source, str) and any(mark in source for mark in ("->", "<-", "{"))
    return isinstance(source, str | os.PathLike) and not is_text
