"""What a gap is a gap in."""

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.core.wording import joined, label_text, quantity_of
from causalfair.inputs.tables import Table

_PLAIN_YES = ("1", "true", "yes")


def quantity(table: Table, name: str, values: FloatArray, *, is_rate: bool, threshold: float | None) -> str:
    """It names the labels that count as yes, since "the rate of default" must not mean that of its label "paid"."""
    if is_rate and threshold is None:
        column = table[name]
        labels = [label_text(column.label(code)) for code in np.unique(column.values[values == 1]).tolist()]
        if any(label.lower() not in _PLAIN_YES for label in labels):
            return f"the share with {name} {joined(labels, 'or')}"
    return quantity_of(name, rate=is_rate, threshold=threshold)
