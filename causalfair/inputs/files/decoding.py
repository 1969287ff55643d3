"""Turning a user's file into text."""

import os
from pathlib import Path

from causalfair.core.errors import DataError

_OTHER_ENCODINGS = ["utf_16", "cp1252"]


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a small file, such as a spec or a graph."""
    try:
        text = decoded(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r} as text. Save it as UTF-8.") from error
    if not text.strip():
        raise DataError(f"The file {os.fspath(path)!r} is empty.")
    return text


def decoded(content: bytes, encoding: str | None = None) -> str:
    """Without a byte-order mark. What is valid UTF-8 leaves nothing to guess."""
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        text = content.decode(encoding or other_encoding(error))
    return text.removeprefix("\ufeff")


def other_encoding(error: UnicodeDecodeError) -> str:
    """UTF-16 or Windows-1252, for the bytes that were refused as UTF-8."""
    from charset_normalizer import from_bytes

    # Tables and graphs look like noise beside prose, so no candidate is refused for its looks.
    match = from_bytes(error.object, cp_isolation=_OTHER_ENCODINGS, threshold=100, preemptive_behaviour=False).best()
    if match is None:
        raise error
    return match.encoding
