"""What a column of inverse chances of selection must look like."""

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError


def check_selection_weights(weights: FloatArray, name: str) -> None:
    if not (weights > 0).all():
        raise DataError(f"Column {name!r}, given as selection_weights, must be above 0 in every row, and never blank.")
    if weights.min() < weights.max() <= 1:
        raise DataError(
            f"Column {name!r}, given as selection_weights, is never above 1, as if it held chances of selection. A "
            "weight is 1 over that chance."
        )
