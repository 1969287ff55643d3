"""The bundled data sets."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from causalfair.core.errors import DataError, suggestion
from causalfair.core.public import public

if TYPE_CHECKING:
    import pandas as pd

type DatasetName = Literal["adult", "berkeley", "compas", "german_credit", "law_school"]
NAMES: tuple[str, ...] = get_args(DatasetName.__value__)


def dataset_folder(name: str) -> Path:
    """The folder with a data set's table, card, graph and audit.toml."""
    if name not in NAMES:
        raise DataError(f"There is no data set {name!r}. {suggestion(name, NAMES)}")
    package = Path(__file__).parents[1]
    # A wheel holds the data inside the package; a source tree holds it beside the package.
    return (package / "bundled" if (package / "bundled").is_dir() else package.parent / "datasets") / name


@public
def load_dataset(name: DatasetName) -> "pd.DataFrame":  # noqa: UP037, since tools evaluate a signature
    """A bundled data set. Read its card, the README.md in its folder, before relying on it.

    Parameters
    ----------
    name
        Which data set.

    Returns
    -------
    pandas.DataFrame
        The table, as its card describes it.

    Examples
    --------
    >>> import causalfair as cf
    >>> sorted(set(cf.load_dataset("compas")["sex"]))
    ['Female', 'Male']
    """
    import pandas as pd

    return pd.read_csv(next(dataset_folder(name).glob("data.csv*")), keep_default_na=False, na_values=[""])
