"""Plain copies of files that are compressed, piped or in another encoding, so that readers meet one kind of file."""

import bz2
import gzip
import lzma
import sys
import zipfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import Any

import pyarrow as pa

from causalfair.core.errors import DataError
from causalfair.core.limits import MAX_EXPANDED_BYTES

STANDARD_INPUT = Path("-")
BLOCK_BYTES = 64 << 10  # small enough to stay in the processor's cache
_ENCRYPTED = 1  # the first of a zip member's flags
_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}


def unpacked(path: Path, scratch: Path) -> tuple[Path, str]:
    """A file that can be read more than once, and the ending that tells its format."""
    suffix = path.suffix.lower()
    stream: Any
    if path == STANDARD_INPUT:
        stream, name = nullcontext(sys.stdin.buffer), ""
    elif suffix == ".zip":
        stream, name = _only_member(path)
    elif suffix in _OPENERS:
        stream, name = _OPENERS[suffix](path), path.stem
    elif path.is_file():
        return path, suffix
    else:
        stream, name = path.open("rb"), path.name  # a pipe
    copy = scratch / f"unpacked{Path(name).suffix.lower()}"
    with stream as source, copy.open("wb") as target:
        while block := source.read(BLOCK_BYTES):
            target.write(block)
            if target.tell() > MAX_EXPANDED_BYTES:
                raise DataError(
                    f"It expands to over {MAX_EXPANDED_BYTES:,} bytes, which is the limit. Unpack it first."
                )
    return copy, copy.suffix


def _only_member(path: Path) -> tuple[Any, str]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"The archive holds {len(members)} files. Unpack it and name one.")
        if archive.getinfo(members[0]).flag_bits & _ENCRYPTED:
            raise DataError("The archive needs a password. Unpack it first.")
        return archive.open(members[0]), members[0]


def expanded_size(file: Path) -> int:
    """A workbook is an archive, and counts as what it holds."""
    if not zipfile.is_zipfile(file):
        return file.stat().st_size
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def in_utf8(file: Path, encoding: str, scratch: Path) -> Path:
    copy = scratch / "decoded"
    with file.open(encoding=encoding, newline="") as source, copy.open("w", encoding="utf-8", newline="") as target:
        copyfileobj(source, target, BLOCK_BYTES)
    return copy
