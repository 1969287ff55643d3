"""Giving types to the text cells of a file, in SQL, so that a file of any size is read the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from causalfair.errors import DataError, listing
from causalfair.tables.text import BLANK_WORDS

_SPACES = r"\s\x{00A0}\x{202F}\x{2009}"
_SIGNS = r"\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)\b"
_PATTERNS = {
    ".": r"[-+]?(([1-9]\d{0,2}((,\d{2,3})*,\d{3}|([ '\x{2019}]\d{3})+)|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    ",": r"[-+]?(([1-9]\d{0,2}([. '\x{2019}]\d{3})+|\d+)(,\d*)?|,\d+)([eE][-+]?\d+)?",
}
_HEAD_ROWS = 2_000


def quoted(text: str, mark: str = "'") -> str:
    """Text as an SQL string, or with `mark='"'` as a name."""
    return mark + text.replace(mark, mark * 2) + mark


@dataclass(frozen=True)
class _Cell:
    """SQL expressions about one text column."""

    name: str

    @property
    def trimmed(self) -> str:
        return f"nullif(trim({self.name}, ' \t\u00a0'), '')"

    @property
    def filled(self) -> str:
        return f"lower({self.trimmed}) NOT IN ({', '.join(map(quoted, sorted(BLANK_WORDS)))})"

    @property
    def bare(self) -> str:
        """Without currency or percent signs, and with an accountant's brackets as a minus."""
        text = f"regexp_replace(replace({self.trimmed}, '\u2212', '-'), '[{_SPACES}]+', ' ', 'g')"
        text = f"regexp_replace({text}, ' ?({_SIGNS}) ?', '', 'g')"
        return rf"regexp_replace({text}, '^\((.*)\)$', '-\1')"

    def fits(self, decimal: str) -> str:
        return f"regexp_full_match({self.bare}, {quoted(_PATTERNS[decimal])})"

    def number(self, decimal: str) -> str:
        digits = f"replace(regexp_replace({self.bare}, '[^-+0-9eE{decimal}]', '', 'g'), ',', '.')"
        percent = f"CASE WHEN contains({self.name}, '%') THEN 'e-2' ELSE '' END"
        return f"CASE WHEN {self.fits(decimal)} THEN try_cast({digits} || {percent} AS DOUBLE) END"


def typed(text: Any, header: Sequence[str], wanted: Sequence[int], decimal: str | None, delimiter: str) -> Any:
    """The `wanted` columns of a DuckDB relation of text, as numbers wherever all their values are numbers.

    The relation's columns are c0, c1 and so on. Unless `decimal` names the decimal mark, each column's own values
    settle it, then the other columns' values, then a delimiter that rules one mark out.
    """
    cells = {position: _Cell(f"c{position}") for position in wanted}
    digits = "regexp_full_match({}, '{}')".format
    plain = r" *[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)? *"
    whole = r" *[-+]?(0|[1-9]\d{0,17}) *"
    # One pass finds the columns that are plain numbers and those that hold no digit, which are nearly all.
    checks = [
        f"[bool_and({digits(name, whole)}), bool_and({digits(name, plain)}), bool_or(regexp_matches({name}, '\\d'))]"
        for name in (cell.name for cell in cells.values())
    ]
    columns = []
    for (position, cell), found in zip(cells.items(), text.aggregate(", ".join(checks)).fetchall()[0], strict=True):
        is_whole, is_plain, has_digits = found
        if is_whole or (is_plain and (decimal == "." or (decimal is None and delimiter != ";"))):
            expression = f"CAST({cell.name} AS {'BIGINT' if is_whole else 'DOUBLE'})"
        else:
            expression = _converted(text, cell, header[position], decimal, delimiter) if has_digits else cell.trimmed
        columns.append(f"{expression} AS {cell.name}")
    return text.project(", ".join(columns))


def _converted(text: Any, cell: _Cell, title: str, decimal: str | None, delimiter: str) -> str:
    distinct = text.filter(cell.filled).aggregate(f"{cell.name}, count(*) AS size", cell.name)
    either = f"({cell.fits('.')} OR {cell.fits(',')})"
    total, point, comma, numeric, example, codes, dates, signs, whole = distinct.aggregate(
        f"sum(size), sum(size * {cell.fits('.')}::INT), sum(size * {cell.fits(',')}::INT), sum(size * {either}::INT),"
        f"min({cell.trimmed}) FILTER ({either} AND regexp_matches({cell.name}, '[.,]')),"
        rf"bool_or(regexp_full_match({cell.trimmed}, '0\d+|\d{{19,}}')),"
        rf"bool_and(regexp_matches({cell.trimmed}, '^\d{{4}}-') AND try_cast({cell.trimmed} AS TIMESTAMP) NOTNULL),"
        f"list(DISTINCT regexp_extract({cell.name}, '{_SIGNS}')) FILTER ({either} AND {cell.trimmed} != '0'),"
        rf"bool_and(regexp_full_match({cell.trimmed}, '-?\d+'))"
    ).fetchall()[0]
    if dates:
        return f"try_cast({cell.trimmed} AS TIMESTAMP)"
    if codes or 2 * numeric <= total:
        return cell.trimmed
    if len(set(signs or ()) - {""}) > 1 or {"%", ""} <= set(signs or ()):
        units = listing(sign or "no sign" for sign in sorted(signs))
        raise DataError(f"Column {title!r} mixes units ({units}). Write all its numbers in one unit.")
    if decimal is None and max(point, comma) < numeric:
        raise DataError(f"Column {title!r} mixes decimal points and decimal commas. Use one of them throughout.")
    if decimal is None and example is not None and point == comma:
        point_is_usual = delimiter == "," or (delimiter != ";" and "," not in example)
        decimal = _mark_of_other_columns(text) or ("." if point_is_usual else None)
        if decimal is None:
            raise DataError(
                f"Column {title!r} holds {example!r}, whose mark could be a decimal or a thousands separator. "
                "Name the decimal mark with decimal='.' or decimal=','."
            )
    decimal = decimal or ("," if comma > point else ".")
    if (point if decimal == "." else comma) < total:
        # The stray words stay, for the analysis to name or for missing= to declare.
        return f"coalesce(CAST({cell.number(decimal)} AS VARCHAR), {cell.trimmed})"
    return f"try_cast({cell.trimmed} AS BIGINT)" if whole else cell.number(decimal)


def _mark_of_other_columns(text: Any) -> str | None:
    """The decimal mark, if the numeric columns among the first rows agree on one."""
    head = text.limit(_HEAD_ROWS)
    marks = set()
    for cell in map(_Cell, text.columns):
        fits = (
            head.filter(cell.filled).aggregate(f"bool_and({cell.fits('.')}), bool_and({cell.fits(',')})").fetchall()[0]
        )
        if fits[0] != fits[1]:
            marks.add("." if fits[0] else ",")
    return marks.pop() if len(marks) == 1 else None
