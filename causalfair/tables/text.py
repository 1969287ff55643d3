"""Text as people type it: several spellings of one label, and numbers stored as text."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalfair.arrays import FloatArray, Label
from causalfair.errors import DataError, listing
from causalfair.tables.columns import spelling

YES_NO = {"no": 0.0, "yes": 1.0, "false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}
# Blank among numbers and among yes/no answers. Among other text they are categories.
BLANK_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "?"})
_MOST_CODES = 30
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


def read_as_numbers(name: str, labels: Sequence[Label], sizes: FloatArray) -> FloatArray | None:
    """The labels as numbers, or None if they are categories. Numbers with a stray word are refused."""
    text = pd.Series([None if label is None else spelling(label) for label in labels], dtype="string")
    filled = (text.notna() & ~text.isin(BLANK_WORDS)).to_numpy(bool)
    numbers: FloatArray = pd.to_numeric(text.where(filled), errors="coerce").to_numpy(float, na_value=np.nan)
    readable = ~np.isnan(numbers)
    stray = filled & ~readable
    padded_codes = text.str.fullmatch(r"0\d+").any()
    mixed_answers = stray.any() and text[filled].isin(YES_NO).all()
    dressed = stray & text.str.fullmatch(_DRESSED_NUMBER).fillna(False).to_numpy(bool)
    if dressed.any() and sizes @ (readable | dressed) > sizes @ (stray & ~dressed):
        raise DataError(
            f"Column {name!r} holds numbers written as text, such as {labels[int(dressed.argmax())]!r}. Convert them "
            f"(read_table does), or pass categorical=[{name!r}] if they are labels."
        )
    if sizes @ readable <= sizes @ stray or padded_codes or mixed_answers:
        return None
    if stray.any():
        words = sorted(str(labels[position]) for position in np.flatnonzero(stray).tolist())
        raise DataError(
            f"Column {name!r} holds numbers and also {listing(words, 3)}. Correct that value, pass "
            f"missing={{{name!r}: [{words[0]!r}]}} if it means unknown, or categorical=[{name!r}] if all are labels."
        )
    typed_as_text = all(isinstance(label, str | None) for label in labels)
    few_codes = readable.sum() <= _MOST_CODES and not (numbers[readable] % 1).any()
    # A few whole numbers that someone stored as text are codes, unless blanks spelt out made them text.
    spelt_blanks = (text.notna().to_numpy(bool) & ~filled).any()
    return None if typed_as_text and few_codes and not spelt_blanks else numbers
