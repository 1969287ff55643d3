"""Turning a user's file into text."""

import codecs
import os
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path

from causalfair.errors import DataError

UTF_8 = "utf-8"
_OTHER_ENCODINGS = ["utf_16", "cp1252"]


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a small file, such as a spec or a graph, without a byte-order mark."""
    try:
        content = Path(path).read_bytes()
        text = content.decode(find_encoding([content])).removeprefix("\ufeff")
    except OSError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r} as text. Save it as UTF-8.") from error
    if not text.strip():
        raise DataError(f"The file {os.fspath(path)!r} is empty.")
    return text


def find_encoding(blocks: Iterable[bytes]) -> str:
    """UTF-8 if the blocks are valid as such, which leaves nothing to guess; otherwise UTF-16 or Windows-1252."""
    decoder = codecs.getincrementaldecoder(UTF_8)()
    for block, following in pairwise(chain(blocks, [b""])):
        try:
            decoder.decode(block, final=not following)
        except UnicodeDecodeError:
            from charset_normalizer import from_bytes

            # Tables and graphs look like noise beside prose, so no candidate is refused for its looks.
            match = from_bytes(block, cp_isolation=_OTHER_ENCODINGS, threshold=100, preemptive_behaviour=False).best()
            if match is None:
                raise
            return match.encoding
    return UTF_8
