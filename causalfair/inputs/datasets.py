"""The bundled data sets."""

from pathlib import Path
from typing import TYPE_CHECKING

from causalfair.core.errors import DataError, suggestion

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("adult", "berkeley", "compas", "german_credit", "law_school")


def dataset_folder(name: str) -> Path:
    """The folder with a data set's table, card, graph and audit.toml."""
    if name not in NAMES:
        raise DataError(f"There is no data set {name!r}. {suggestion(name, NAMES)}")
    package = Path(__file__).parents[1]
    # A wheel holds the data inside the package; a source tree holds it beside the package.
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent / "datasets") / name


def load_dataset(name: str) -> "pd.DataFrame":
    """One of `adult`, `berkeley`, `compas`, `german_credit` and `law_school`. Read its card before relying on it."""
    import pandas as pd

    return pd.read_csv(next(dataset_folder(name).glob("data.csv*")), keep_default_na=False, na_values=[""])
