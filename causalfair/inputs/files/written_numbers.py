"""Numbers as people write them: with separators, decimal commas, currency signs and percent signs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalfair.inputs.tables.schema import LARGEST_EXACT

_UNITS = r"\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)\b"
_PATTERNS = {
    ".": r"^[-+]?(([1-9]\d{0,2}((,\d{2,3})*,\d{3}|([ '\x{2019}]\d{3})+)|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    ",": r"^[-+]?(([1-9]\d{0,2}([. '\x{2019}]\d{3})+|\d+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
}
# Arrow is slow to refuse a long column, so its first cells are tried alone.
_PROBED_CELLS = 16


def plain_numbers(text: pa.Array) -> pa.Array | None:
    """The cells as numbers if all are written as a program writes them. Nearly every numeric column is."""
    for kind in (pa.int64(), pa.float64()):
        try:
            text[:_PROBED_CELLS].cast(kind)
            numbers = text.cast(kind)
        except pa.ArrowInvalid:
            continue
        return None if _has_codes(text, numbers) else numbers
    return None


def _has_codes(text: pa.Array, numbers: pa.Array) -> bool:
    """Whether the numbers have lost a leading zero or a last digit. Only whole ones can be such codes."""
    if numbers.type == pa.int64():
        return _has_leading_zero(text)
    values = numbers.to_numpy(zero_copy_only=False)
    whole = values[values == np.floor(values)]
    return len(whole) > 0 and (whole.max() >= LARGEST_EXACT or _has_leading_zero(text))


def _has_leading_zero(text: pa.Array) -> bool:
    """Read off Arrow's buffers, since its string functions would take as long as the parsing."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    if bounds[-1] - bounds[0] == len(text) - text.null_count:
        return False  # single digits
    characters = np.frombuffer(data, np.uint8)
    zeros = np.flatnonzero(characters.take(bounds[:-1], mode="clip") == ord("0"))
    seconds = bounds.take(zeros) + 1
    return bool(((characters.take(seconds, mode="clip") != ord(".")) & (seconds < bounds.take(zeros + 1))).any())


def bare(text: pa.Array) -> pa.Array:
    """Without units, and with an accountant's brackets or trailing minus as a minus sign."""
    # Only cells with full-width digits are normalised, since that would also turn 10² into 102.
    if pc.any(is_wide := pc.match_substring_regex(text, r"[\x{FF10}-\x{FF19}]")).as_py():
        text = pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text)
    text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), r"[\s\x{A0}\x{202F}\x{2009}]+", " ")
    text = pc.replace_substring_regex(text, f" ?({_UNITS}) ?", "")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^([^-]*[.,]\d+)-$", r"-\1\2")


def fits(bare_text: pa.Array, decimal: str) -> pa.Array:
    return pc.match_substring_regex(bare_text, _PATTERNS[decimal])


def units(numbers: pa.Array) -> set[str]:
    """The currency and percent signs in use, with an empty one for a number that has none. Zero needs none."""
    found = pc.extract_regex(numbers.filter(pc.not_equal(numbers, "0")), f"(?P<unit>{_UNITS})")
    return set(pc.unique(pc.struct_field(found, "unit").fill_null("")).to_pylist())


def digits(text: pa.Array, decimal: str) -> pa.Array:
    """The cells that are numbers, as a program would write them. The others are blank."""
    bare_text = bare(text)
    plain = pc.replace_substring(pc.replace_substring_regex(bare_text, rf"^\+|[^-0-9eE{decimal}]", ""), ",", ".")
    scaled = pc.binary_join_element_wise(plain, pc.if_else(pc.match_substring(text, "%"), "e-2", ""), "")
    return pc.if_else(fits(bare_text, decimal), scaled, None)
