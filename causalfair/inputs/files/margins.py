"""What people put around a table: titles above its header, and totals and footnotes under its last row."""

import re
from collections.abc import Sequence

from causalfair.core.errors import DataError, listing
from causalfair.core.wording import count_of
from causalfair.inputs.tables.text import TOTAL_WORDS

Row = Sequence[str]
# Enough rows at either end of a table to tell what its ordinary rows look like.
MARGIN_ROWS = 50
_FIGURE = re.compile(r"[\W\d]*\d[\W\d]*")
_REMARK = re.compile(r"[#*†©(]|(sources?|notes?)\b|[^:]*[^\W\d]:(\s|$)", re.IGNORECASE)
_AVERAGES = ("average", "mean", "median")
_LEAST_SENTENCE_WORDS = 4  # fewer could be a name or a label, in a row that is otherwise blank


def _filled(row: Row) -> dict[int, str]:
    return {place: cell.strip() for place, cell in enumerate(row) if cell.strip()}


def _has_figure(row: Row) -> bool:
    return any(_FIGURE.fullmatch(cell) for cell in row)


def find_header(rows: Sequence[Row], skip_rows: int | None) -> int:
    """The position of the header among a table's first rows."""
    places = [place for place, row in enumerate(rows) if _filled(row) and place >= (skip_rows or 0)]
    if not places:
        raise DataError(f"skip_rows={skip_rows} leaves no header." if skip_rows else "It is empty.")
    if skip_rows is not None:
        return places[0]
    table = [rows[place] for place in places]
    titles = next(index for index, row in enumerate(table) if not _is_title(row, table[index + 1 :]))
    header = table[titles]
    below = table[min(titles + 1, len(table) - 1)]
    goes_on = len(header) == len(below) and _filled(below).keys() - _filled(header).keys() and not _has_figure(below)
    if goes_on or (titles and _has_figure(header)):
        raise DataError(
            f"Row {places[titles] + 1} ({listing(header, 4)}) may not be the whole header. Put the columns' names "
            f"in one row, and say how many rows stand above it with skip_rows={places[titles]} or the like."
        )
    return places[titles]


def _is_title(row: Row, later: Sequence[Row]) -> bool:
    if not later:
        return False
    own, below = _filled(row), _filled(later[0])
    unnamed = below.keys() - own.keys()
    if unnamed == {0} and _has_figure(later[0]):
        return False  # a header over row labels, as pandas and R write it
    usual_fill = sorted(len(_filled(each)) for each in later)[len(later) // 2]
    is_sparse = 2 * len(own) <= max(len(below), usual_fill)
    is_caption = next(iter(own.values())).endswith(":") and bool(unnamed or _has_figure(row))
    has_other_width = len(later) > 1 and max(own) >= len(later[0]) == len(later[1]) and _has_figure(later[1])
    is_short = len(row) <= max(below) and _has_figure([cell for each in later for cell in each])
    return is_sparse or is_caption or ((has_other_width or is_short) and not _has_figure(later[0]))


def find_footer(rows: Sequence[Row], width: int, skip_footer: int | None) -> tuple[int, list[str]]:
    """How many of a table's last rows are data, and a note on the others."""
    places = [place for place, row in enumerate(rows) if _filled(row)]
    if skip_footer is not None:
        return (places[-skip_footer - 1] + 1 if skip_footer < len(places) else 0), []
    dropped = 0
    while len(places) > 1:
        place = places[-1]
        column, first = next(iter(_filled(rows[place]).items()))
        repeats = sum(_filled(rows[other]).get(column) == first for other in places[:-1])
        word = first.casefold().rstrip(":")
        is_total = word in TOTAL_WORDS and width > 1
        # `Average` is also a rating, so it marks a summary only in a row with gaps.
        is_summary = is_total or (word in _AVERAGES and len(_filled(rows[place])) < width)
        if is_total and repeats:
            raise DataError(
                f"Several rows start with {first!r}, the last of them {listing(rows[place], 4)}, and totals would "
                f"count people twice. Remove them, or leave the last rows out with skip_footer="
                f"{dropped + repeats + 1} or the like; skip_footer=0 keeps every row."
            )
        if repeats or not (is_summary or _is_footnote(rows[place], width, set_apart=places[-2] < place - 1)):
            break
        dropped += 1
        places.pop()
    note = f"Totals or footnotes under the table were left out: {count_of(dropped, 'row')}. skip_footer=0 keeps them."
    return (places[-1] + 1 if places else 0), [note] if dropped else []


def _is_footnote(row: Row, width: int, set_apart: bool) -> bool:
    cells = list(_filled(row).values())
    if width == 1 or (len(row) == width and len(cells) > 1 and not cells[0].endswith(":")):
        return False
    if _REMARK.match(cells[0]):
        return True
    return not _has_figure(cells) and (set_apart or len(cells[0].split()) >= _LEAST_SENTENCE_WORDS)


def column_titles(header: Row) -> list[str]:
    """The header's names. One that is blank is named as pandas names it."""
    return [cell.strip() or _unnamed(place) for place, cell in enumerate(header)]


def _unnamed(place: int) -> str:
    return f"Unnamed: {place}"


def is_unused(name: str, place: int, is_empty: bool) -> bool:
    """Whether a column is only the room beside a table."""
    return is_empty and name == _unnamed(place)
