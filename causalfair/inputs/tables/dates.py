"""Dates as people write them."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalfair.core.errors import DataError

MOMENT = pa.timestamp("us")
_SMALL, _LARGE, _DAY = r"(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?i:(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|(tem|o|em)ber)?)"
_TIME = r"([T ]+\d\d?:\d\d(:\d\d(\.\d+)?)? ?(?i:[ap]m)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]{_SMALL}[-/.]{_DAY}"
_YEAR_LAST = rf"({_DAY}[-/.]{_SMALL}|{_SMALL}[-/.]{_LARGE})[-/.](\d\d)?\d\d"
_NAMED_MONTH = rf"({_DAY}\.?[- ]?{_MONTH}\.?[- ]?|{_MONTH}\.? {_DAY},? )(\d\d)?\d\d"
_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"
# A contract may end some years from now. A two-digit year beyond that is in the last century, as a birth is.
_YEARS_AHEAD = 10


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def are_dates(text: pa.Array) -> pa.Array:
    dated = _matching(text, f"^({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}){_TIME}$")
    return pc.and_not(dated, _matching(text, _VERSION))


def day_orders(dates: pa.Array) -> tuple[set[bool], str | None]:
    """The values of `day_first` that some of these dates demand, and a date that reads both ways."""
    # Dates with points are written day first wherever they are usual.
    patterns = {True: rf"^({_LARGE}[-/]|{_DAY}\.)\d", False: rf"^{_SMALL}[-/.]{_LARGE}[-/.]"}
    demanded = {order for order, pattern in patterns.items() if pc.any(_matching(dates, pattern)).as_py()}
    unclear = dates.filter(_matching(dates, rf"^{_SMALL}[-/]{_SMALL}[-/]"))
    return demanded, unclear[0].as_py() if len(unclear) else None


def parse_dates(name: str, dates: pa.Array, day_first: bool) -> pa.Array:
    """Text that `are_dates` accepts, as instants in UTC. A time without a zone is taken as it stands."""
    try:
        return dates.cast(MOMENT)
    except pa.ArrowInvalid:
        distinct = pc.unique(dates).drop_null()
    text = pd.Series(distinct.to_pylist(), dtype=object)
    year_first = text.str.match(r"\d{4}[-/.]")
    moments = pd.concat(
        pd.to_datetime(part, format="mixed", dayfirst=order, utc=True, errors="coerce").dt.as_unit("us")
        for part, order in ((text[year_first], False), (text[~year_first], day_first))
    ).sort_index()
    if moments.isna().any():
        raise DataError(f"Column {name!r} holds {text[moments.isna()].iloc[0]!r}, which is no date. Correct it.")
    too_late = ~text.str.contains(r"(?:^|[^:])\d{4}(?:[-/. T]|$)") & (
        moments.dt.year > date.today().year + _YEARS_AHEAD
    )
    moments = moments.mask(too_late, moments - pd.DateOffset(years=100))
    return pa.array(moments.dt.tz_localize(None), MOMENT).take(pc.index_in(dates, distinct))
