"""Effects path by path under a linear model, and the Oaxaca-Blinder split."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.inference import Estimate, Linearised, PooledNoise
from causalfair.core.protocols import Label
from causalfair.core.wording import joined
from causalfair.inputs.tables import Column, Table
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels, Path, path_text

_MOST_PATHS = 50
_MOST_FEATURES = 500

Shifts = Mapping[str, FloatArray]
Slopes = dict[str, FloatArray]


def check_linear(found: Identification) -> None:
    """A linear model settles a recanting witness, but not hidden causes."""
    if found.obstacle:
        raise NotIdentifiedError(found.obstacle)
    hidden = tuple(node for node in found.on_paths if node not in found.descendants)
    if joint := hidden or next((district for district in found.districts if len(district) > 1), ()):
        raise NotIdentifiedError(f"Hidden nodes at {joined(joint)} leave the paths unidentified in a linear model too.")


class _Regressions:
    """Least-squares fits whose coefficients lie in one vector, so that any function of them gets an error."""

    def __init__(self, table: Table, focal: BoolArray) -> None:
        self.table, self.focal, self.coefficients = table, focal, np.empty(0)
        self._fits: list[tuple[slice, FloatArray, FloatArray, FloatArray]] = []
        self._projections: list[FloatArray] = []
        self._are_whole: list[bool] = []

    def add(
        self, targets: FloatArray, blocks: Mapping[str, FloatArray], rows: BoolArray | None = None
    ) -> Callable[[FloatArray], Slopes]:
        """Fit each row of `targets`. Returns a reader of the slopes by block, with the intercept under ''."""
        from statsmodels.regression.linear_model import WLS

        blocks = {"": np.ones((1, len(self.table))), **blocks}
        inputs, mass = np.concatenate(list(blocks.values())), self.table.mass * (1 if rows is None else rows)
        people = self.table.people(rows)
        if len(inputs) > min(_MOST_FEATURES, people - 1):
            raise DataError(
                f"A linear model cannot fit {len(inputs):,} coefficients to {people:,} rows. Merge rare labels."
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The design matrix is rank-deficient")  # `estimates` checks each term
            fit = WLS(targets.T, inputs.T, weights=mass).fit()
        slopes = np.reshape(fit.params, (len(inputs), len(targets))).T
        residuals = (targets - slopes @ inputs) * (mass > 0) * np.sqrt(people / (people - len(inputs)))
        place = slice(len(self.coefficients), len(self.coefficients) + slopes.size)
        self.coefficients = np.append(self.coefficients, slopes)
        self._fits.append((place, inputs, fit.normalized_cov_params, residuals))
        self._projections.append(fit.normalized_cov_params @ ((inputs * mass) @ inputs.T))
        self._are_whole.append(rows is None)
        ends = np.cumsum([len(block) for block in blocks.values()])[:-1]
        return lambda vector: dict(
            zip(blocks, np.split(vector[place].reshape(slopes.shape), ends, axis=1), strict=True)
        )

    def _is_determined(self, gradient: FloatArray) -> bool:
        """Whether a term is the same for all the coefficients that fit collinear columns equally well."""
        parts = [gradient[place].reshape(-1, len(inputs)) for place, inputs, *_ in self._fits]
        slack = 1e-4 * np.abs(gradient).max()
        return all(
            np.allclose(part @ own, part, atol=slack) for part, own in zip(parts, self._projections, strict=True)
        )

    def estimates(self, terms: Callable[[FloatArray], Mapping[str, float]], label: Label) -> list[Estimate]:
        """The delta method. Each term is linear in each coefficient, so a unit step gives its exact slope."""
        values = terms(self.coefficients)
        moved = np.array([list(terms(self.coefficients + step).values()) for step in np.eye(len(self.coefficients))])
        # Only a fit of one number to both groups has residuals to pool.
        noises = [
            PooledNoise.of(self.table, residuals[0]) if len(residuals) == 1 and is_whole else None
            for (*_, residuals), is_whole in zip(self._fits, self._are_whole, strict=True)
        ]
        rows = []
        for (term, value), gradient in zip(values.items(), (moved - list(values.values())).T, strict=True):
            if not self._is_determined(gradient):
                rows.append(Estimate.undefined(term, label, "the data cannot tell the group from the other columns"))
                continue
            influence, floors = np.zeros(len(self.table)), []
            for (place, inputs, inverse, residuals), noise in zip(self._fits, noises, strict=True):
                if not gradient[place].any():
                    continue
                shares = gradient[place].reshape(len(residuals), -1) @ inverse @ inputs
                influence += (shares * residuals).sum(axis=0)
                if noise is not None:
                    sides = (shares[0] * self.focal, shares[0] * ~self.focal)
                    floors += [noise.shortfall(self.table, own, own * residuals[0]) for own in sides]
            fields: dict[str, Any] = {"bias": 1e-9 * float(np.abs(gradient).max()), "people": self.table.people()}
            rows.append(self.table.estimate(term, label, Linearised(value, influence), math.hypot(*floors), **fields))
        return rows


def _components(column: Column, table: Table) -> FloatArray:
    """A column as standardised numbers: itself or its labels' indicators, and an indicator of blanks."""
    blank = column.blank
    if column.kind == "categorical":
        codes, labels = column.codes()
        if len(labels) > _MOST_FEATURES:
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
) -> list[Estimate]:
    """Regress each descendant on its parents and the baseline, and multiply the slopes along each path."""
    graph, protected, last = found.graph, found.protected, found.outcome
    mediators, group = found.descendants[:-1], focal[None].astype(float)
    parts = {name: _components(table[name], table) for name in (*found.baseline, *mediators)}
    baseline, fits = {name: parts[name] for name in found.baseline}, _Regressions(table, focal)
    parts |= {protected: group, last: outcome[None]}
    equations = {}
    for node in found.descendants:
        causes = {name: parts[name] for name in graph.parents(node) if name == protected or name in mediators}
        if node == last and interactions and protected in causes:
            causes |= {f"*{name}": parts[name] * group for name in causes if name != protected}
        equations[node] = fits.add(parts[node], baseline | causes)
    described = None if target == "all" else focal == (target == "focal")
    centres = {name: fits.add(part, {}, described) for name, part in baseline.items()}
    raw = fits.add(parts[last], {protected: group})
    split = {name: parts[name] for name in (*found.baseline, *mediators)}
    prices = fits.add(parts[last], split, ~focal)
    gaps = {name: fits.add(part, {protected: group}) for name, part in split.items()}
    paths = [path.nodes for path in islice(graph.directed_paths(protected, last), _MOST_PATHS)]

    def terms(vector: FloatArray) -> dict[str, float]:
        slopes = {node: read(vector) for node, read in equations.items()}
        at_reference: dict[str, Any] = {name: read(vector)[""][:, 0] for name, read in centres.items()} | {
            "": np.ones(1)
        }
        for node in mediators:
            at_reference[node] = sum(
                slopes[node][name] @ level for name, level in at_reference.items() if name in slopes[node]
            )

        def carried(skipped: Sequence[str]) -> Shifts:
            """How far the group moves each mediator, along the paths that avoid some nodes."""
            shifts = {protected: np.ones(1)}
            for node in mediators:
                moves = [slopes[node][name] @ shift for name, shift in shifts.items() if name in slopes[node]]
                shifts[node] = np.sum(moves, axis=0) * (node not in skipped)
            return shifts

        def along(chosen: Sequence[Path]) -> Shifts:
            shifts = {name: 0 * shift for name, shift in every.items()}
            for path in chosen:
                shift = np.ones(1)
                for cause, effect in pairwise(path[:-1]):
                    shift = slopes[effect][cause] @ shift
                shifts[path[-2]] = shifts[path[-2]] + shift
            return shifts

        def effect(shifts: Shifts) -> float:
            own = slopes.get(last, {})
            moves = [own[name] @ shift for name, shift in shifts.items() if name in own]
            moves += [
                shifts[protected] * (own[f"*{name}"] @ (at_reference[name] + shifts[name]))
                for name in mediators
                if f"*{name}" in own
            ]
            return float(np.sum(moves))

        def without(shifts: Shifts) -> Shifts:
            return {name: shift - shifts[name] for name, shift in every.items()}

        every, edge = carried(()), carried(mediators)
        total, observed = effect(every), float(raw(vector)[protected].item())
        values = {"observed_gap": observed, "total": total, "spurious": observed - total}
        values |= {"direct": effect(edge), "indirect": total - effect(edge)}
        values |= {"direct_at_focal": total - effect(without(edge)), "indirect_at_reference": effect(without(edge))}
        if labels is not None:
            unfair = carried(labels.resolving) if labels.listed is None else along(sorted(labels.listed))
            values |= {"unfair": effect(unfair), "fair": total - effect(unfair)}
            values["unfair_at_focal"] = total - effect(without(unfair))
        values |= {path_text(path): effect(along([path])) for path in paths}
        shares = {name: float((prices(vector)[name] @ read(vector)[protected]).item()) for name, read in gaps.items()}
        values |= {"explained": sum(shares.values()), "unexplained": observed - sum(shares.values())}
        return values | {f"explained by {name}": share for name, share in shares.items()}

    return fits.estimates(terms, label)
