"""Writing files so that a failure leaves earlier ones intact, and so that users' text stays text."""

import codecs
import io
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from causalfair.core.errors import DataError
from causalfair.core.wording import label_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place, and only then move them all in. What exists keeps its mode and its type."""
    encoded = {path: own if isinstance(own, bytes) else own.encode(errors="replace") for path, own in contents.items()}
    drafts: dict[Path, Path] = {}
    try:
        for path, content in encoded.items():
            if _can_be_replaced(path):
                target = Path(os.path.realpath(path))
                drafts[path] = target.with_name(f".{target.name}.{os.getpid()}.part")
                _write_draft(drafts[path], target, content)
        for path, content in encoded.items():
            if path not in drafts:
                path.write_bytes(content)
        for path, draft in drafts.items():
            draft.replace(os.path.realpath(path))
    except OSError as error:
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror}.") from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _can_be_replaced(path: Path) -> bool:
    """A pipe, a device, an open stream or a file with several names must be written into instead."""
    is_stream = path.absolute().parent in (Path("/dev"), Path("/dev/fd"))
    return not path.exists() or (path.is_file() and path.stat().st_nlink == 1 and not is_stream)


def _write_draft(draft: Path, target: Path, content: bytes) -> None:
    """A draft is never open to more people than the file that it will replace."""
    replaces = target.exists()
    draft.touch(0o600 if replaces else 0o666, exist_ok=False)
    draft.write_bytes(content)
    if replaces:
        before = target.stat()
        if hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(draft, -1, before.st_gid)
                os.chown(draft, before.st_uid, -1)
        draft.chmod(stat.S_IMODE(before.st_mode))


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """CSV in which no text can run as a formula. The byte-order mark tells Excel that it is UTF-8."""

    def cells(column: pd.Series) -> pa.Array:
        if column.dtype.kind in "biufM":
            return pa.array(column)
        codes, distinct = pd.factorize(column)
        return pa.array(map(_inert, distinct), pa.string()).take(pa.array(codes, mask=codes < 0))

    output = io.BytesIO()
    output.write(codecs.BOM_UTF8)
    csv.write_csv(pa.table([cells(column) for _, column in table.items()], list(map(_inert, table))), output)
    return output.getvalue()


def _inert(cell: object) -> str:
    text = label_text(cell)
    return f"'{text}" if isinstance(cell, str | tuple) and _FORMULA.match(text) else text
