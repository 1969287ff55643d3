"""Giving types to the text cells of a file, in SQL, so that a file of any size is read the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from causalfair.errors import DataError, listing
from causalfair.tables.text import BLANK_WORDS

_SPACES = r"\s\x{00A0}\x{202F}\x{2009}"
_SIGNS = r"\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)\b"
_PATTERNS = {
    ".": r"[-+]?(([1-9]\d{0,2}((,\d{2,3})*,\d{3}|([ '\x{2019}]\d{3})+)|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    ",": r"[-+]?(([1-9]\d{0,2}([. '\x{2019}]\d{3})+|\d+)(,\d*)?|,\d+)([eE][-+]?\d+)?",
}
HEAD_ROWS = 2_000
_PADDING = " \t\u00a0"
# Nearly every column has one of these forms throughout, and needs no closer look.
_FORMS = {
    "whole": r"regexp_full_match(@, ' *[-+]?(0|[1-9]\d{0,17}) *')",
    "plain": r"regexp_full_match(@, ' *[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)? *')",
    "words": r"NOT regexp_matches(@, '\d')",
}


def quoted(text: str, mark: str = "'") -> str:
    """Text as an SQL string, or with `mark='"'` as a name."""
    return mark + text.replace(mark, mark * 2) + mark


@dataclass(frozen=True)
class _Cell:
    """SQL expressions about one text column."""

    name: str

    @property
    def trimmed(self) -> str:
        # Trimming is slow, and few cells need it.
        padded = " OR ".join(f"{side}({self.name}, '{space}')" for side in ("prefix", "suffix") for space in _PADDING)
        return f"nullif(CASE WHEN {padded} THEN trim({self.name}, '{_PADDING}') ELSE {self.name} END, '')"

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


def typed(
    text: Any, head: Any, header: Sequence[str], wanted: Sequence[int], decimal: str | None, delimiter: str
) -> Any:
    """The `wanted` columns of a DuckDB relation of text, as numbers wherever all their values are numbers.

    The relation's columns are c0, c1 and so on, and `head` has the first rows of every column in the file. Unless
    `decimal` names the decimal mark, each column's own values settle it, then the other columns' values, then a
    delimiter that rules one mark out.
    """
    cells = {position: _Cell(f"c{position}") for position in wanted}
    point_is_decimal = decimal == "." or (decimal is None and delimiter != ";")
    forms = _forms(text, head, list(cells.values()), [form for form in _FORMS if point_is_decimal or form != "plain"])
    columns = []
    for position, cell in cells.items():
        if cell not in forms:
            expression = _converted(text, head, cell, header[position], decimal, delimiter)
        elif forms[cell] == "words":
            expression = cell.trimmed
        else:
            expression = f"CAST({cell.name} AS {'BIGINT' if forms[cell] == 'whole' else 'DOUBLE'})"
        columns.append(f"{expression} AS {cell.name}")
    return text.project(", ".join(columns))


def _forms(text: Any, head: Any, cells: list[_Cell], forms: list[str]) -> dict[_Cell, str]:
    """The first form that each column has throughout. Only one that its first rows allow is tried on the rest."""

    def hold(rows: Any, guesses: list[tuple[_Cell, str]]) -> Iterator[tuple[tuple[_Cell, str], bool | None]]:
        checks = (f"bool_and({_FORMS[form].replace('@', cell.name)})" for cell, form in guesses)
        return zip(guesses, rows.aggregate(", ".join(checks)).fetchall()[0], strict=True)

    untried = [guess for guess, holds in hold(head, list(product(cells, forms))) if holds is not False]
    found: dict[_Cell, str] = {}
    while untried:
        tried = list(dict(reversed(untried)).items())
        found |= {
            cell: "words" if holds is None else form for (cell, form), holds in hold(text, tried) if holds is not False
        }
        untried = [guess for guess in untried if guess[0] not in found and guess not in tried]
    return found


def _converted(text: Any, head: Any, cell: _Cell, title: str, decimal: str | None, delimiter: str) -> str:
    # Written so that each distinct value is looked at once.
    distinct = text.aggregate(f"{cell.name}, count(*) * ({cell.filled})::INT AS size", cell.name).filter("size > 0")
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
        decimal = _mark_of_other_columns(head) or ("." if point_is_usual else None)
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


def _mark_of_other_columns(head: Any) -> str | None:
    """The decimal mark, if the numeric columns among the first rows agree on one."""
    marks = set()
    for cell in map(_Cell, head.columns):
        fits = (
            head.filter(cell.filled).aggregate(f"bool_and({cell.fits('.')}), bool_and({cell.fits(',')})").fetchall()[0]
        )
        if fits[0] != fits[1]:
            marks.add("." if fits[0] else ",")
    return marks.pop() if len(marks) == 1 else None
