"""The errors that the package raises. Each message names what is at fault and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class CausalFairError(Exception):
    """Base of every error that bad input can cause."""


class DataError(CausalFairError, ValueError):
    """A table, a file or an option cannot be used as given. scikit-learn expects a ValueError for that."""


class LimitError(DataError):
    """The work is past one of the package's limits. An audit skips the analysis that meets one."""


class KeywordError(DataError, TypeError):
    """A function has no such keyword. Python itself would raise a TypeError, without the near miss."""


class GraphError(CausalFairError):
    """A graph is malformed, or does not fit the question or the table."""


class NotIdentifiedError(CausalFairError):
    """The effect asked for is not identified from the graph, or has no estimator."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(wanted: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists the choices."""
    choices = list(known)
    by_spelling = {str(choice).strip().casefold(): choice for choice in choices}
    near = get_close_matches(str(wanted).strip().casefold(), by_spelling, n=1, cutoff=0.7)
    return f"Did you mean {by_spelling[near[0]]!r}?" if near else f"Choose from {listing(choices, 12)}."


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a keyword's value that is not one of its choices."""
    allowed = list(choices)
    if value not in allowed:
        raise DataError(f"{option}={value!r} is not known. {suggestion(value, allowed)}")


def check_keywords(given: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a keyword that is not known, and offer the nearest that is."""
    allowed = list(known)
    for keyword in given:
        if keyword not in allowed:
            raise KeywordError(f"There is no keyword {keyword}=. {suggestion(keyword, allowed)}")


def raise_interrupt(error: BaseException) -> None:
    """Raise Ctrl-C again if a library turned it into this error, as DuckDB does."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, KeyboardInterrupt) or str(cause).endswith(("Query interrupted", "Interrupted!")):
            raise KeyboardInterrupt from None
        cause = cause.__cause__ or cause.__context__
