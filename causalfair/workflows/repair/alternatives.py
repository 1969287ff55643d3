"""`find_alternatives`: the search for a less discriminatory model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import Topic, analysis
from causalfair.core.arrays import IntArray
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Estimate, Unit, check_alpha, check_flag, pick_tolerance
from causalfair.core.progress import track
from causalfair.core.protocols import GroupChoice, Learner, Names, Positive, TableLike
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of, joined
from causalfair.inputs.tables import as_names, binary, check_roles, load_table, select_columns
from causalfair.methods.frontier import on_frontier, plot_frontier
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.search import Candidate, Scored, Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ORIGINAL = "original"
_FOLDS = range(3)
_KEPT_BACK = -1  # the fold that the search never sees
_SHARE_KEPT_BACK = 0.3
_LARGEST_SET = 5  # of features left out together
_LEAST_LOSS = 0.001  # of AUC: a feature that costs less is ranked as if it cost this
_SAME_RATIO = 0.01  # among models this close to the fairest, the one that changes least is chosen
_SAME_RATE = 0.1  # of the rarer decision's share, by which a chosen model's rate may differ from the original's
_FEWEST_OF_A_CLASS = 20  # so that every fold can learn both


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Alternatives(Result):
    """`tidy()` has the original's and the `chosen` model's figures, on people whom the search never saw."""

    chosen: str

    @property
    def models(self) -> pd.DataFrame:
        """Every model tried: `name`, `score` (AUC), its least `impact_ratio`, `selection_rate` and `on_frontier`.

        `without` lists the features that it lacks. The figures are out of fold, but luck flatters the best of many.
        """
        return self.details["Models"].copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each model's score against its impact ratio."""
        return plot_frontier(self.models, "score", "AUC, out of fold", ax)


@analysis("Is there a less discriminatory model that is as good?", Topic.DECISIONS, verdicts="none")
def find_alternatives(
    estimator: Learner,
    data: TableLike,
    *,
    protected: Names,
    outcome: str,
    features: Names,
    candidates: Mapping[str, Learner] | Sequence[Learner] | None = None,
    tolerance: float = 0.01,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    favourable: bool = True,
    weights: str | None = None,
    cluster: str | None = None,
    alpha: float = 0.05,
    seed: int = 0,
) -> Alternatives:
    """Search for a model that predicts about as well, and has a higher impact ratio.

    The estimator is refitted without each feature, then without the sets that gain most for their cost, and beside any
    `candidates`. Each is scored out of fold on 70% of the people, with as many yeses as the original gives. The fairest
    of those that are good enough is then measured on the other 30%, so its figures owe nothing to the search's luck.
    Finding none does not show that none exists.

    Parameters
    ----------
    estimator
        A scikit-learn classifier or pipeline, which is cloned and gets a DataFrame of the features.
    outcome
        The yes/no column that the models predict.
    features
        The columns that the original reads.
    candidates
        Other classifiers to try, in a list or by name. A `FairClassifier` is cut at the original's rate too.
    tolerance
        How much AUC an alternative may lose.

    Returns
    -------
    Alternatives
        The `models` tried, the name of the one `chosen`, and its `score_change` and `impact_ratio_change`.

    Examples
    --------
    >>> import causalfair as cf
    >>> from sklearn.linear_model import LogisticRegression
    >>> adult = cf.load_dataset("adult").head(5_000)
    >>> found = cf.find_alternatives(
    ...     LogisticRegression(),
    ...     adult,
    ...     protected="sex",
    ...     outcome="income",
    ...     positive=">50K",
    ...     features=["age", "education_num", "hours_per_week"],
    ...     tolerance=0.03,
    ... )
    >>> found.chosen
    'without hours_per_week'
    """
    check_alpha(alpha)
    check_flag("favourable", favourable)
    allowed = pick_tolerance(tolerance, default=0.0)
    names = as_names(features)
    if not names:
        raise DataError("features= must name the columns that the model reads.")
    check_roles(protected, names, [outcome])
    cohort = _cohort(data, protected, outcome, names, positive, weights, cluster, focal, reference)
    ranks = (cohort.ranks(seed) - _SHARE_KEPT_BACK) / (1 - _SHARE_KEPT_BACK)
    fold = np.maximum(np.floor(ranks * len(_FOLDS)), _KEPT_BACK).astype(np.intp)
    search = Search(cohort, names, favourable, seed)
    original = Candidate(_ORIGINAL, estimator)
    tried, models, rate = _try_all(search, original, _named(candidates), fold)

    # Tied scores can put the rate out of a model's reach, and it would then look fair by favouring more people.
    is_comparable = (models["selection_rate"] - rate).abs() <= _SAME_RATE * min(rate, 1 - rate)
    ratios = models["impact_ratio"][is_comparable & (models["score"] >= models["score"].iloc[0] - allowed)]
    fairest = ratios[ratios >= ratios.max() - _SAME_RATIO].sort_values(ascending=False, kind="stable")
    chosen = min((tried[place] for place in fairest.index), key=lambda each: (each is not original, len(each.without)))
    before = search.scored(original, fold, [_KEPT_BACK], rate)
    after = before if chosen is original else search.scored(chosen, fold, [_KEPT_BACK], rate)
    estimates = list(_figures(before, after))
    return Alternatives(
        analysis="find_alternatives",
        title="Less discriminatory alternatives",
        **estimate_fields(estimates, alpha),
        remarks=(_finding(chosen, len(tried), estimates, allowed, alpha),),
        assumptions=(
            f"Only a model that can say yes to about {rate:.1%} of the people, as the original does, is chosen.",
            "Only these models were tried. A better one may exist, as FairClassifier can show.",
        ),
        rows=Rows(len(cohort), cohort.table.excluded),
        notes=(*cohort.notes, *cohort.table.notes),
        details={"Models": models},
        settings={"protected": cohort.groups.columns, "outcome": outcome, "alpha": alpha, "tolerance": allowed},
        chosen=chosen.name,
    )


def _cohort(
    data: TableLike,
    protected: Names,
    outcome: str,
    features: list[str],
    positive: Positive,
    weights: str | None,
    cluster: str | None,
    focal: GroupChoice,
    reference: GroupChoice,
) -> Cohort:
    frame = select_columns(data, [*as_names(protected), *features, outcome, *as_names(weights), *as_names(cluster)])
    table = load_table(frame, [outcome])
    values = binary(table, outcome, positive)[table.cell_of_row]
    if np.isnan(values).any():
        raise DataError(f"Column {outcome!r} has blanks. Leave those rows out, since no model can learn from them.")
    if (fewest := min(values.sum(), len(values) - values.sum())) < _FEWEST_OF_A_CLASS:
        raise DataError(
            f"The rarer value of {outcome!r} is in {count_of(fewest, 'row')}, and a search needs {_FEWEST_OF_A_CLASS}."
        )
    return Cohort.of(
        frame,
        values,
        None if weights is None else frame[weights],
        protected=as_names(protected),
        columns=features,
        cluster=cluster,
        focal=focal,
        reference=reference,
    )


def _named(candidates: Mapping[str, Learner] | Sequence[Learner] | None) -> list[Candidate]:
    if isinstance(candidates, Mapping):
        if taken := [name for name in candidates if name == _ORIGINAL or str(name).startswith("without ")]:
            raise DataError(f"candidates= uses the name {listing(taken)}, which the search needs. Choose another.")
        return [Candidate(str(name), each) for name, each in candidates.items()]
    if hasattr(candidates, "fit"):
        raise DataError("candidates= takes a list of estimators, or a mapping from names to them.")
    return [Candidate(f"{type(each).__name__} {place}", each) for place, each in enumerate(candidates or (), start=1)]


def _try_all(
    search: Search, original: Candidate, others: Sequence[Candidate], fold: IntArray
) -> tuple[list[Candidate], pd.DataFrame, float]:
    """The models tried, their figures out of fold, and the share to whom the original says yes."""
    own = search.scored(original, fold, _FOLDS, None)
    rate = own.rate
    if np.isnan(own.least_ratio().value) or rate in (0, 1):
        raise DataError("The estimator gives everyone the same decision, so there is no impact to lessen.")

    def without(names: Sequence[str]) -> Candidate:
        return replace(original, name=f"without {joined(names)}", without=tuple(names))

    def figures(some: Sequence[Candidate]) -> list[tuple[float, float, float]]:
        every = (search.scored(each, fold, _FOLDS, rate) for each in track(some, "Models", len(some)))
        return [(each.area().value, each.least_ratio().value, each.rate) for each in every]

    singles = [without([name]) for name in search.features] if len(search.features) > 1 else []
    found = [(own.area().value, own.least_ratio().value, rate), *figures(singles)]
    gains = {
        each.without[0]: (ratio - found[0][1]) / max(found[0][0] - score, _LEAST_LOSS)
        for each, (score, ratio, _) in zip(singles, found[1:], strict=True)
        if ratio > found[0][1]
    }
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)[: min(_LARGEST_SET, len(search.features) - 1)]
    further = [*(without(ranked[:size]) for size in range(2, len(ranked) + 1)), *others]
    tried = [original, *singles, *further]
    models = pd.DataFrame([*found, *figures(further)], columns=["score", "impact_ratio", "selection_rate"])
    models.insert(0, "name", [each.name for each in tried])
    models["on_frontier"] = on_frontier(models["score"], models["impact_ratio"])
    return tried, models.assign(without=pd.Series([list(each.without) for each in tried])), rate


def _figures(before: Scored, after: Scored) -> Iterator[Estimate]:
    table = after.cohort.table
    yield table.estimate("score_change", None, after.area() - before.area())
    least = before.least_ratio()
    changes = [table.estimate("impact_ratio_change", None, ratio - least) for ratio in after.pairwise_ratios()]

    def limits(alpha: float) -> tuple[float, float]:
        # The least ratio has risen only if every ratio now lies above it.
        lows = [change.interval(alpha)[0] for change in changes if change.defined]
        return min(lows, default=math.nan), changes[0].interval(alpha)[1]

    yield replace(changes[0], limits=limits, unit=Unit.RATIO)
    for ending, model in (("", after), ("_original", before)):
        yield table.estimate(f"score{ending}", None, model.area(), bounds=(0, 1), test=math.nan)
        yield from (replace(ratio, term=f"impact_ratio{ending}", extra={}) for ratio in model.ratios())


def _finding(chosen: Candidate, tried: int, estimates: Sequence[Estimate], allowed: float, alpha: float) -> str:
    if chosen.name == _ORIGINAL:
        others = count_of(tried - 1, "other model")
        return f"Of {others}, none is fairer at this rate for a loss of {allowed:g} in AUC or less."
    score, ratio = estimates[:2]
    (least_score, most_score), (least_ratio, most_ratio) = score.interval(alpha), ratio.interval(alpha)
    if not least_ratio > 0:
        conclusion = "So its lead may have been the search's luck."
    elif least_score >= -allowed:
        conclusion = "So it is less discriminatory, and about as good."
    else:
        conclusion = f"So it is less discriminatory, but may lose more than {allowed:g}."
    return (
        f"The best of {count_of(tried, 'model')} is: {chosen.name}. On people whom the search never saw, it changes "
        f"the least impact ratio by {ratio.value:+.3f} (plausible range {least_ratio:+.3f} to {most_ratio:+.3f}) and "
        f"the AUC by {score.value:+.3f} ({least_score:+.3f} to {most_score:+.3f}). {conclusion}"
    )
