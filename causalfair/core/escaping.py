"""Keeping users' text from acting on a terminal or a page."""

import unicodedata

WITHHELD = "withheld"  # stands in a page or a plot for what rests on too few people


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder the text around them."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in {"Cc", "Cf", "Cs"} else character
        for character in text
    )
