"""Effects path by path under a linear model, and the Oaxaca-Blinder split."""

from collections.abc import Collection, Mapping, Sequence
from itertools import islice, pairwise

import numpy as np

from causalfair.analyses.effects.linear_system import INTERCEPT, MOST_FEATURES, LinearSystem, Slopes
from causalfair.analyses.effects.ratios import ratios
from causalfair.analyses.effects.terms import MEANS, as_mean
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label
from causalfair.core.wording import joined
from causalfair.inputs.tables import Column, Table
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels, Path, path_text

_MOST_PATHS = 50  # that get a row of their own; the other terms count every path
# The two means of each term that has ratios. Those that are not in MEANS serve only for that, and get no row.
_MEANS_OF = {
    "observed_gap": ("observed focal", "observed reference"),
    "total": MEANS,
    "direct": ("direct edge alone", "mean_reference"),
    "indirect": ("mean_focal", "direct edge alone"),
    "direct_at_focal": ("mean_focal", "mediators alone"),
    "indirect_at_reference": ("mediators alone", "mean_reference"),
    "unfair": ("unfair paths alone", "mean_reference"),
    "fair": ("mean_focal", "unfair paths alone"),
    "unfair_at_focal": ("mean_focal", "fair paths alone"),
}

type Shifts = Mapping[str, FloatArray]
"""How far a change of group moves the components of the group itself and of each mediator."""


def check_linear(found: Identification) -> None:
    """A linear model settles a recanting witness, but not hidden causes."""
    if found.obstacle:
        raise NotIdentifiedError(found.obstacle)
    hidden = tuple(node for node in found.on_paths if node not in found.descendants)
    if joint := hidden or next((district for district in found.districts if len(district) > 1), ()):
        raise NotIdentifiedError(f"Hidden nodes at {joined(joint)} leave the paths unidentified in a linear model too.")


def _components(column: Column, table: Table) -> FloatArray:
    """A column as standardised numbers: itself or its labels' indicators, and an indicator of blanks."""
    blank = column.blank
    if column.kind == "categorical":
        codes, labels = column.codes()
        if len(labels) > MOST_FEATURES:
            raise DataError(f"Column {column.name!r} has too many labels for a linear model. Merge the rare ones.")
        rows = [(codes == code).astype(float) for code in range(1, len(labels))]
    else:
        rows = [np.where(blank, table.mean(column.values, ~blank).value, column.values), blank.astype(float)]
    varying = [(row - table.mean(row).value) / table.spread(row) for row in rows if np.ptp(row) > 0]
    return np.array(varying or [np.zeros(len(table))])


def linear_terms(
    table: Table,
    focal: BoolArray,
    outcome: FloatArray,
    found: Identification,
    labels: Labels | None,
    label: Label,
    *,
    target: str,
    interactions: bool,
    is_rate: bool,
) -> list[Estimate]:
    """Regress each descendant on its parents and the baseline, and multiply the slopes along each path."""
    protected, last = found.protected, found.outcome
    mediators = found.descendants[:-1]
    group = focal[None].astype(float)
    covariates = {name: _components(table[name], table) for name in (*found.baseline, *mediators)}
    baseline = {name: covariates[name] for name in found.baseline}
    parts = covariates | {protected: group, last: outcome[None]}

    system = LinearSystem(table, focal)
    equations = {}
    for node in found.descendants:
        causes = {name: parts[name] for name in found.graph.parents(node) if name == protected or name in mediators}
        if node == last and interactions and protected in causes:
            causes |= {_times_group(name): parts[name] * group for name in causes if name != protected}
        equations[node] = system.add(parts[node], baseline | causes)
    # Means and gaps are regressions too, so that their errors reach every term.
    described = None if target == "all" else focal == (target == "focal")
    baseline_means = {name: system.add(part, {}, described) for name, part in baseline.items()}
    # Where the graph has no path, the people described would have their own outcomes in either group.
    unaffected = None if found.descendants else system.add(parts[last], {}, described)
    outcome_gap = system.add(parts[last], {protected: group})
    among_reference = system.add(parts[last], covariates, ~focal)
    covariate_gaps = {name: system.add(part, {protected: group}) for name, part in covariates.items()}
    paths = [path.nodes for path in islice(found.graph.directed_paths(protected, last), _MOST_PATHS)]

    def terms(coefficients: FloatArray) -> dict[str, float]:
        model = _PathModel(
            found,
            {node: equation.slopes(coefficients) for node, equation in equations.items()},
            {name: equation.slopes(coefficients)[INTERCEPT][:, 0] for name, equation in baseline_means.items()},
        )
        observed = float(outcome_gap.slopes(coefficients)[protected].item())
        values = {"observed_gap": observed, "total": model.total, "spurious": observed - model.total}
        values |= model.decomposition(labels)
        base = model.at_reference() if unaffected is None else float(unaffected.slopes(coefficients)[INTERCEPT].item())
        values |= {"mean_focal": base + model.total, "mean_reference": base}
        if is_rate:
            values |= _further_means(values, float(outcome_gap.slopes(coefficients)[INTERCEPT].item()))
        values |= {path_text(path): model.effect(model.along([path])) for path in paths}
        # Oaxaca-Blinder: each covariate's gap, valued at the reference group's slopes.
        slopes = among_reference.slopes(coefficients)
        shares = {
            name: float((slopes[name] @ gap.slopes(coefficients)[protected]).item())
            for name, gap in covariate_gaps.items()
        }
        values |= {"explained": sum(shares.values()), "unexplained": observed - sum(shares.values())}
        return values | {f"explained by {name}": share for name, share in shares.items()}

    return system.estimates(terms, label)


def _further_means(values: Mapping[str, float], observed_reference: float) -> dict[str, float]:
    """Each term's means, from the term and the one of them that is known."""
    known = {name: values[name] for name in MEANS} | {"observed reference": observed_reference}
    for term, (first, second) in _MEANS_OF.items():
        if term in values and first not in known:
            known[first] = known[second] + values[term]
        elif term in values and second not in known:
            known[second] = known[first] - values[term]
    return known


def with_linear_ratios(estimates: Sequence[Estimate], *, is_rate: bool) -> list[Estimate]:
    """One group's linear terms as a result shows them: with ratios in place of the further means."""
    found = {each.term: each for each in estimates}
    means = {name for pair in _MEANS_OF.values() for name in pair}
    rows = []
    for each in estimates:
        if each.term in MEANS:
            rows.append(as_mean(each, each.term, is_rate=is_rate))
        elif each.term not in means:
            rows.append(each)
        if is_rate and each.term in _MEANS_OF:
            rows += ratios(each, *(found[name] for name in _MEANS_OF[each.term]))
    return rows


def _times_group(name: str) -> str:
    """The name of the block that holds a mediator's interaction with the group."""
    return f"*{name}"


class _PathModel:
    """Wright's path rules, for one value of each descendant's `slopes` and of the baseline's means."""

    def __init__(self, found: Identification, slopes: Mapping[str, Slopes], baseline_means: Slopes) -> None:
        self._protected = found.protected
        self._mediators = found.descendants[:-1]
        self._slopes = slopes
        self._outcome_slopes = slopes.get(found.outcome, {})
        # Each mediator's mean among the people described, were they all in the reference group.
        self._at_reference = baseline_means | {INTERCEPT: np.ones(1)}
        for node in self._mediators:
            self._at_reference[node] = np.asarray(sum(_products(slopes[node], self._at_reference)))
        self._along_all = self.avoiding(())
        self.total = self.effect(self._along_all)

    def decomposition(self, labels: Labels | None) -> dict[str, float]:
        """The total as direct and indirect and, with `labels`, as unfair and fair."""
        edge = self.avoiding(self._mediators)
        direct = self.effect(edge)
        indirect_at_reference = self.effect(self._complement(edge))
        values = {
            "direct": direct,
            "indirect": self.total - direct,
            "direct_at_focal": self.total - indirect_at_reference,
            "indirect_at_reference": indirect_at_reference,
        }
        if labels is not None:
            unfair = self._unfair(labels)
            values["unfair"] = self.effect(unfair)
            values["fair"] = self.total - values["unfair"]
            values["unfair_at_focal"] = self.total - self.effect(self._complement(unfair))
        return values

    def at_reference(self) -> float:
        """The mean outcome of the people described, were they all in the reference group."""
        return float(np.sum(_products(self._outcome_slopes, self._at_reference)))

    def _unfair(self, labels: Labels) -> Shifts:
        if labels.listed is None:
            return self.avoiding(labels.resolving)
        # The paths that start with some edges are not listed, since there can be exponentially many.
        shifts = {self._protected: np.zeros(1)}
        for node in self._mediators:
            carried = shifts | {self._protected: np.ones(1)} if node in labels.first_nodes else shifts
            shifts[node] = np.sum(_products(self._slopes[node], carried), axis=0)
        return {name: shift + shifts[name] for name, shift in self.along(sorted(labels.listed)).items()}

    def avoiding(self, blocked: Collection[str]) -> Shifts:
        """The shifts along all the paths that avoid some mediators."""
        shifts = {self._protected: np.ones(1)}
        for node in self._mediators:
            shift = np.sum(_products(self._slopes[node], shifts), axis=0)
            shifts[node] = np.zeros_like(shift) if node in blocked else shift
        return shifts

    def along(self, paths: Sequence[Path]) -> Shifts:
        """The shifts that these paths bring to the outcome's parents."""
        shifts = {name: np.zeros_like(shift) for name, shift in self._along_all.items()}
        for path in paths:
            shift = np.ones(1)
            for cause, effect in pairwise(path[:-1]):
                shift = self._slopes[effect][cause] @ shift
            shifts[path[-2]] = shifts[path[-2]] + shift
        return shifts

    def effect(self, shifts: Shifts) -> float:
        """How far the shifts move the outcome. An interaction acts only where the direct edge carries the group."""
        moves = _products(self._outcome_slopes, shifts)
        for name in self._mediators:
            if _times_group(name) in self._outcome_slopes:
                level = self._at_reference[name] + shifts[name]
                moves.append(shifts[self._protected] * (self._outcome_slopes[_times_group(name)] @ level))
        return float(np.sum(moves))

    def _complement(self, shifts: Shifts) -> Shifts:
        """The shifts along all the other paths."""
        return {name: shift - shifts[name] for name, shift in self._along_all.items()}


def _products(slopes: Slopes, values: Mapping[str, FloatArray]) -> list[FloatArray]:
    """Each value that an equation reads, times its slopes."""
    return [slopes[name] @ value for name, value in values.items() if name in slopes]
