"""What settles a file that is ambiguous."""

import codecs
from collections.abc import Callable
from typing import Literal, TypedDict

from causalfair.core.errors import DataError, check_choice

type Choose = Callable[[list[str]], list[int]]  # from a file's column names to the places of those that are wanted


class FileOptions(TypedDict, total=False):
    """The keywords of `read_table` that describe a file."""

    encoding: str | None
    delimiter: str | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    sheet: str | None
    skip_rows: int | None
    skip_footer: int | None


def check_options(options: FileOptions) -> None:
    check_choice("decimal", options.get("decimal"), (None, ".", ","))
    check_choice("day_first", options.get("day_first"), (None, True, False))
    for name, rows in (("skip_rows", options.get("skip_rows")), ("skip_footer", options.get("skip_footer"))):
        if rows is not None and (not hasattr(rows, "__index__") or rows < 0):
            raise DataError(f"{name}={rows!r} must be a whole number of rows, 0 or more.")
    if (encoding := options.get("encoding")) is not None:
        try:
            codecs.lookup(encoding)
        except LookupError as error:
            raise DataError(f"encoding={encoding!r} is not known. Give a name such as 'cp1251'.") from error
