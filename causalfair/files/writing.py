"""Writing files so that a failure leaves earlier ones intact, and so that users' text stays text."""

import codecs
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from causalfair.errors import DataError
from causalfair.wording import label_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file beside its place, and only then move them all in."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in contents}
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise DataError(f"Cannot write {str(path)!r}: it is a folder. Name a file.")
            drafts[path].write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror}. Check the folder.") from error
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def spreadsheet_csv(table: pd.DataFrame) -> bytes:
    """CSV in which no text can run as a formula. The byte-order mark tells Excel that it is UTF-8."""
    import pyarrow
    from pyarrow import csv

    def cells(column: pd.Series) -> Any:
        if column.dtype.kind in "biufM":
            return pyarrow.array(column)
        codes, distinct = pd.factorize(column)
        return pyarrow.array(map(_inert, distinct), pyarrow.string()).take(pyarrow.array(codes, mask=codes < 0))

    output = io.BytesIO()
    output.write(codecs.BOM_UTF8)
    csv.write_csv(pyarrow.table([cells(column) for _, column in table.items()], list(map(_inert, table))), output)
    return output.getvalue()


def _inert(cell: Any) -> str:
    text = label_text(cell)
    return f"'{text}" if isinstance(cell, str | tuple) and _FORMULA.match(text) else text
