"""Turning a user's file into text."""

import os
from pathlib import Path

from causalfair.errors import DataError

ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """A file's text. Unless `encoding` names it, the encoding is one of UTF-8, UTF-16 and Windows-1252."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r}: {error.strerror}. Check the path.") from error
    text = decode(content, path, encoding)
    if not text.strip():
        raise DataError(f"The file {os.fspath(path)!r} is empty.")
    return text


def decode(content: bytes, path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The text of some bytes, without a byte-order mark. `path` is for messages."""
    from charset_normalizer import from_bytes

    try:
        if encoding is None:
            # Tables and graphs look like noise beside prose, so no candidate is refused for its looks.
            match = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False).best()
            if match is None:
                raise UnicodeError
            encoding = match.encoding
        return content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"Cannot read {os.fspath(path)!r} as {encoding or 'UTF-8, UTF-16 or Windows-1252'} text. "
            "Save it as UTF-8, or name its encoding with encoding=."
        ) from error
