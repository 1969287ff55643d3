"""Text as people type it: several spellings of one label, and numbers stored as text."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import Label
from causalfair.inputs.tables.columns import spelling
from causalfair.inputs.tables.dates import are_dates, day_orders, parse_dates

YES_NO = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}
# Blank among numbers and among yes/no answers. Among other text they are categories.
BLANK_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?"})
TOTAL_WORDS = frozenset({"total", "totals", "grand total", "subtotal", "sum", "gesamt", "summe", "totaal", "totale"})
MOST_CODES = 30  # a column with more different values than this is no list of codes
_DRESSED_NUMBER = r"[-+]?[$€£¥]? ?-?\d+([.,]\d{3})*([.,]\d+)? ?[$€£¥%]?"


def merge_spellings(
    name: str, labels: Sequence[Label], sizes: FloatArray, *, keep_case: bool
) -> tuple[list[Label], list[str]]:
    """Replace each label by its commonest spelling, and say so. None is blank."""
    trimmed = [" ".join(label.split()) if isinstance(label, str) else label for label in labels]
    variants: dict[str, dict[Label, float]] = defaultdict(lambda: defaultdict(float))
    for label, size in zip(trimmed, sizes, strict=True):
        if label is not None:
            variants[spelling(label)][label] += size
    usual: dict[str, Label] = {
        key: min(spelt, key=lambda label: (-spelt[label], repr(label))) for key, spelt in variants.items()
    }
    clashes = sorted(sorted(map(str, spelt)) for spelt in variants.values() if len(spelt) > 1)
    if keep_case:
        outcome = "they were kept apart because categorical= names the column"
        return trimmed, _spelling_notes(name, clashes, outcome)
    if variants.keys() - BLANK_WORDS <= YES_NO.keys() and len(variants.keys() - BLANK_WORDS) >= 2:
        usual |= dict.fromkeys(BLANK_WORDS)
    merged = [None if label is None else usual[spelling(label)] for label in trimmed]
    return merged, _spelling_notes(name, clashes, "they were read as one. To keep them apart, pass categorical=")


def _spelling_notes(name: str, clashes: list[list[str]], outcome: str) -> list[str]:
    if not clashes:
        return []
    return [
        f"Column {name!r} has labels that differ only in how they are typed, such as {listing(clashes[0])}; {outcome}."
    ]


def are_outline_codes(spellings: Collection[str]) -> bool:
    """Whether a few values are codes such as the grades 1.1 and 1.10, which as numbers would be one."""
    if len(spellings) > MOST_CODES:
        return False
    return any(re.fullmatch(r"[1-9]\d*\.[1-9]", code) and f"{code}0" in spellings for code in spellings)


def read_as_dates(name: str, labels: Sequence[Label], sizes: FloatArray) -> pd.Series | None:
    """The labels as dates, or None if they are too few to be more than categories, or are mostly something else."""
    if len(labels) <= MOST_CODES:
        return None
    text = pa.array([label.strip() if isinstance(label, str) else None for label in labels], pa.string())
    is_date = are_dates(text).fill_null(False)
    dated = is_date.to_numpy(zero_copy_only=False)
    if not dated.any():
        return None
    stray = ~dated & np.array([label is not None and spelling(label) not in BLANK_WORDS for label in labels])
    if sizes @ dated <= sizes @ stray:
        return None
    if stray.any():
        raise _stray_words(name, "dates", labels, stray)
    orders, unclear = day_orders(text.filter(is_date))
    if len(orders) > 1 or (unclear and not orders):
        raise DataError(
            f"Column {name!r} holds dates as text, in which the day or the month could come first. Convert them "
            f"(read_table does, with day_first=), or pass categorical=[{name!r}] if they are labels."
        )
    dates: pd.Series = parse_dates(name, pc.if_else(is_date, text, None), True in orders).to_pandas()
    return dates


def _stray_words(name: str, kind: str, labels: Sequence[Label], stray: BoolArray) -> DataError:
    words = sorted(str(labels[position]) for position in np.flatnonzero(stray).tolist())
    return DataError(
        f"Column {name!r} holds {kind} and also {listing(words, 3)}. Correct that value, pass "
        f"missing={{{name!r}: [{words[0]!r}]}} if it means unknown, or categorical=[{name!r}] if all are labels."
    )


def read_as_numbers(name: str, labels: Sequence[Label], sizes: FloatArray) -> FloatArray | None:
    """The labels as numbers, or None if they are categories. Numbers with a stray word are refused."""
    text = pd.Series([None if label is None else spelling(label) for label in labels], dtype="string")
    filled = (text.notna() & ~text.isin(BLANK_WORDS)).to_numpy(bool)
    numbers: FloatArray = pd.to_numeric(text.where(filled), errors="coerce").to_numpy(float, na_value=np.nan)
    readable = ~np.isnan(numbers)
    stray = filled & ~readable
    # Leading zeros, and more digits than a float holds, mark ids.
    are_codes = text.str.fullmatch(r"0\d+|\d{16,}").any() or are_outline_codes(text[readable].unique())
    mixed_answers = stray.any() and text[filled].isin(YES_NO).all()
    dressed = stray & text.str.fullmatch(_DRESSED_NUMBER).fillna(False).to_numpy(bool)
    if dressed.any() and sizes @ (readable | dressed) > sizes @ (stray & ~dressed):
        raise DataError(
            f"Column {name!r} holds numbers written as text, such as {labels[int(dressed.argmax())]!r}. Convert them "
            f"(read_table does), or pass categorical=[{name!r}] if they are labels."
        )
    if sizes @ readable <= sizes @ stray or are_codes or mixed_answers:
        return None
    if stray.any():
        raise _stray_words(name, "numbers", labels, stray)
    typed_as_text = all(isinstance(label, str | None) for label in labels)
    few_codes = readable.sum() <= MOST_CODES and not (numbers[readable] % 1).any()
    # A few whole numbers that someone stored as text are codes, unless blanks spelt out made them text.
    spelt_blanks = (text.notna().to_numpy(bool) & ~filled).any()
    return None if typed_as_text and few_codes and not spelt_blanks else numbers
