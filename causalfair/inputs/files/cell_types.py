"""Deciding, from all its cells, whether a column of text holds numbers, dates or labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalfair.core.errors import DataError, listing
from causalfair.inputs.files import written_numbers
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.tables.dates import MOMENT, are_dates, day_orders, parse_dates
from causalfair.inputs.tables.text import BLANK_WORDS, MOST_CODES, are_outline_codes

_BLANK_WORDS = pa.array(sorted(BLANK_WORDS))
_MOST_KNOWN_WORDS = 2_000  # most text columns repeat a few labels, which need only one look each
_FIRST_CELLS = 100
# A quick first look, which spares ordinary words the slower patterns of numbers and dates.
_NUMBER_OR_DATE = r"^(\PL|[A-Z]{3}).*\d|^\PL*\p{Nd}|^[A-Za-z]{3,9}\.? \d"
_CODE = r"^(0\d+|-?\d{19,})$"  # a leading zero, or more digits than are sure to fit in 64 bits


def _labels(text: pa.Array) -> pa.Array:
    """Without spare spaces, and without the quotes that a space before them kept from the CSV parser."""
    if pc.any(pc.starts_with(text, ' "')).as_py():
        text = pc.replace_substring_regex(text, r'^ "(.*)" *$', r"\1")
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _values(labels: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(labels), _BLANK_WORDS), None, labels)


def _any(marks: pa.Array) -> bool:
    return bool(pc.any(marks).as_py())


@dataclass(frozen=True)
class Form:
    """How a column's text is read. Where numbers or dates stand among words, the `kind` is text."""

    name: str
    kind: pa.DataType = field(default_factory=pa.string)
    decimal: str | None = None
    day_first: bool | None = None
    is_as_written: bool = False  # labels, none of which has spare spaces

    def read(self, cells: pa.Array) -> pa.Array:
        """Text, or what `Survey.add` gave back and this form `accepts`, as the column's type."""
        if cells.type == pa.string():
            if self.is_as_written:
                return cells
            scanned = scan(cells)
            cells = scanned if self.accepts(scanned) else cells.dictionary_encode()
        if pa.types.is_dictionary(cells.type):
            return self._read_labels(_labels(cells.dictionary)).take(cells.indices)
        return cells if cells.type == self.kind else cells.cast(self.kind, safe=False)

    def accepts(self, cells: pa.Array) -> bool:
        """Whether scanned cells can stand for their text."""
        is_numeric = self.kind in (pa.int64(), pa.float64())
        is_text = cells.type == pa.string() or pa.types.is_dictionary(cells.type)
        return is_text or (is_numeric and (self.decimal == "." or cells.type == pa.int64()))

    def _read_labels(self, labels: pa.Array) -> pa.Array:
        if self.day_first is not None:
            found = parse_dates(self.name, pc.if_else(are_dates(labels), labels, None), self.day_first)
        elif self.decimal is not None:
            found = written_numbers.plain_numbers(_values(labels)) if self.decimal == "." else None
            if found is None or self.kind == pa.string():
                found = written_numbers.digits(labels, self.decimal)
        else:
            return labels
        found = found.cast(self.kind, safe=False)
        # Stray words stay, for an analysis to name or for missing= to declare.
        return pc.coalesce(found, labels) if self.kind == pa.string() else found


def scan(text: pa.Array) -> pa.Array:
    """The slow part of a survey, which any thread can do: plain numbers, or else codes for the distinct cells."""
    numbers = written_numbers.plain_numbers(text)
    return text.dictionary_encode() if numbers is None else numbers


@dataclass
class Survey:
    """What the cells of one column have shown so far."""

    name: str
    numbers: int = 0
    dates: int = 0
    words: int = 0
    has_blank_words: bool = False
    whole: bool = True
    has_codes: bool = False
    is_tidy: bool = True  # no cell has spare spaces
    known_words: set[str] = field(default_factory=set)
    units: set[str] = field(default_factory=set)
    decimals: set[str] = field(default_factory=set)  # the marks that some cell demands
    day_orders: set[bool] = field(default_factory=set)
    unclear_number: str | None = None
    unclear_date: str | None = None
    spellings: set[str] = field(default_factory=set)  # of fractions, while they are few

    @classmethod
    def of(cls, name: str, text: pa.Array) -> Survey:
        survey = cls(name)
        survey.add(text, scan(text))
        return survey

    @property
    def is_empty(self) -> bool:
        return not (self.numbers or self.dates or self.words or self.has_blank_words)

    def add(self, text: pa.Array, scanned: pa.Array) -> pa.Array:
        """Look at more cells. They come back as numbers if they are plain ones, which spares reading them again."""
        if not pa.types.is_dictionary(scanned.type):
            return self._add_plain(text, scanned)
        distinct = scanned.dictionary
        if 0 < len(distinct) <= len(self.known_words) and self.known_words.issuperset(distinct.to_pylist()):
            self.words += len(text) - text.null_count
            return text
        labels = _labels(distinct)
        self.is_tidy &= labels.equals(distinct)
        values = _values(labels)
        self.has_blank_words |= values.null_count > labels.null_count
        if values.null_count == len(values):
            return scanned
        if (numbers := written_numbers.plain_numbers(values)) is not None:
            return self._add_plain(values, numbers.take(scanned.indices))
        self._add_written(values, pa.array(np.bincount(scanned.indices.drop_null())))
        if not (self.numbers or self.dates) and len(self.known_words) + len(distinct) <= _MOST_KNOWN_WORDS:
            self.known_words.update(distinct.to_pylist())
        return scanned

    def _add_plain(self, spellings: pa.Array, numbers: pa.Array) -> pa.Array:
        self.numbers += len(numbers) - numbers.null_count
        if "" not in self.units and _any(pc.not_equal(numbers, 0)):
            self.units.add("")
        if numbers.type == pa.int64():
            return numbers
        self.whole = False
        # The first cells nearly always leave the others nothing to show.
        for part in (slice(_FIRST_CELLS), slice(_FIRST_CELLS, None)):
            if "." not in self.decimals:
                self._add_marks(spellings[part], pa.scalar(True), written_numbers.fits(spellings[part], ","))
            if len(self.spellings) <= MOST_CODES:
                self.spellings.update(pc.unique(spellings[part]).drop_null()[: MOST_CODES + 1].to_pylist())
        return numbers

    def _add_marks(self, numbers: pa.Array, point: pa.Array, comma: pa.Array) -> None:
        for mark, only in ((".", pc.and_not(point, comma)), (",", pc.and_not(comma, point))):
            if _any(only):
                self.decimals.add(mark)
        if not self.decimals and self.unclear_number is None:
            marked = numbers.filter(pc.match_substring_regex(numbers, "[.,]"))
            self.unclear_number = marked[0].as_py() if len(marked) else None

    def _add_written(self, distinct: pa.Array, sizes: pa.Array) -> None:
        """Each cell counts as a word until it proves to be a date or a number."""
        self.words += pc.sum(sizes.filter(distinct.is_valid())).as_py()
        is_hopeful = pc.match_substring_regex(distinct, _NUMBER_OR_DATE)
        if not _any(is_hopeful):
            return
        distinct, sizes = distinct.filter(is_hopeful), sizes.filter(is_hopeful)
        if _any(is_date := are_dates(distinct)):
            count = pc.sum(sizes.filter(is_date)).as_py()
            self.dates += count
            self.words -= count
            demanded, unclear = day_orders(distinct.filter(is_date))
            self.day_orders |= demanded
            self.unclear_date = self.unclear_date or unclear
            distinct, sizes = distinct.filter(pc.invert(is_date)), sizes.filter(pc.invert(is_date))
        bare = written_numbers.bare(distinct)
        point, comma = written_numbers.fits(bare, "."), written_numbers.fits(bare, ",")
        if _any(is_number := pc.or_(point, comma)):
            count = pc.sum(sizes.filter(is_number)).as_py()
            self.numbers += count
            self.words -= count
            numbers = distinct.filter(is_number)
            self.whole &= not _any(pc.match_substring_regex(numbers, r"[^-\d]"))
            self.has_codes |= _any(pc.match_substring_regex(numbers, _CODE))
            self.units |= written_numbers.units(numbers)
            self._add_marks(numbers, point, comma)

    def form(
        self, options: FileOptions, delimiter: str, others: Callable[[], Iterable[Survey]], *, as_label: bool = False
    ) -> Form:
        """The column's own cells settle how it is written; then the options; then the `others` of its file."""
        if self.dates > self.numbers + self.words:
            kind = pa.string() if self.numbers + self.words else MOMENT
            return Form(self.name, kind, day_first=self._day_first(options.get("day_first"), others))
        strays = self.words + self.dates
        if self.is_empty:
            return Form(self.name, pa.float64(), ".")
        is_label = self.has_codes or are_outline_codes(self.spellings) or (as_label and not self.whole)
        if is_label or self.numbers <= strays:
            return Form(self.name, is_as_written=self.is_tidy)
        if len(self.units - {""}) > 1 or {"%", ""} <= self.units:
            units = listing(unit or "no sign" for unit in sorted(self.units))
            raise DataError(f"Column {self.name!r} mixes units ({units}). Write all its numbers in one unit.")
        kind = pa.int64() if self.whole else pa.float64()
        decimal = self._decimal(options.get("decimal"), delimiter, others)
        return Form(self.name, pa.string() if strays else kind, decimal)

    def _decimal(self, given: str | None, delimiter: str, others: Callable[[], Iterable[Survey]]) -> str:
        if len(self.decimals) > 1:
            raise DataError(f"Column {self.name!r} mixes decimal points and decimal commas. Use one throughout.")
        if self.decimals or given or self.unclear_number is None:
            return min(self.decimals, default=given or ".")
        marks = {mark for other in others() if other.numbers > other.words + other.dates for mark in other.decimals}
        if len(marks) == 1:
            return marks.pop()
        # Where commas part the cells, points are decimal marks; but money rarely has three decimals.
        if delimiter == "," and ("," in self.unclear_number or self.units <= {"", "%"}):
            return "."
        raise DataError(
            f"Column {self.name!r} holds {self.unclear_number!r}, whose mark could be a decimal or a thousands "
            "separator. Name the decimal mark with decimal='.' or decimal=','."
        )

    def _day_first(self, given: bool | None, others: Callable[[], Iterable[Survey]]) -> bool:
        if len(self.day_orders) > 1:
            raise DataError(f"Column {self.name!r} mixes dates with the day first and the month first. Use one order.")
        if self.day_orders or given is not None or self.unclear_date is None:
            return min(self.day_orders, default=bool(given))
        orders = {order for other in others() if other.dates > other.words for order in other.day_orders}
        if len(orders) == 1:
            return orders.pop()
        raise DataError(
            f"Column {self.name!r} holds {self.unclear_date!r}, in which the day or the month could come first. "
            "Say which with day_first=True or day_first=False."
        )
