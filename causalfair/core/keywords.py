"""A keyword that an analysis cannot honour is an error."""

from collections.abc import Mapping

from causalfair.core.errors import DataError


def refuse_keywords(keywords: Mapping[str, object], reason: str) -> None:
    """Refuse the first of these keywords that was given. None and empty collections stand for not given."""
    for name, value in keywords.items():
        if value is not None and not (isinstance(value, tuple | list | dict) and len(value) == 0):
            raise DataError(f"{name}= cannot be used here: {reason}. Leave it out.")
