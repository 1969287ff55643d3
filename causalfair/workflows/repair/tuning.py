"""Aiming a repair so far inside the tolerance that its audit passes, and that it holds on new people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Verdict
from causalfair.core.results import Result
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.criteria import Criterion
from causalfair.workflows.repair.gaps import Gap, Mean
from causalfair.workflows.repair.solver import PRECISION, Problem, Repair
from causalfair.workflows.repair.ties import best_among_ties

FEWEST_HELD_OUT = 10  # people behind a mean; a repair tuned on fewer would follow their noise
_MOST_ROUNDS = 4  # of repairing and auditing
_SETTLED = 0.3  # standard errors: bounds that move less from one round to the next are not worth another
_LEAST_ROOM = 1.5 * PRECISION  # standard errors, since decisions cannot make a gap exactly zero
_TIGHTENING = 0.15  # standard errors, added to the margin in each round after one that failed to pass
_FRONTIER_POINTS = 20
_FRONTIER_STEPS = 12


def tunable(gaps: Sequence[Gap], cohort: Cohort, held_out: BoolArray) -> list[Gap]:
    """The gaps that enough held-out people stand behind."""
    means = {mean for gap in gaps for mean in (gap.first, gap.second)}
    people = {mean: np.count_nonzero(mean.weights(cohort)[held_out]) for mean in means}
    return [gap for gap in gaps if min(people[gap.first], people[gap.second]) >= FEWEST_HELD_OUT]


def means_of(gaps: Sequence[Gap]) -> list[Mean]:
    return list(dict.fromkeys(mean for gap in gaps for mean in (gap.first, gap.second)))


class Aim(NamedTuple):
    """Bounds on the one-sided gaps. `acceptable` ones serve where tied inputs cannot meet those `wanted`.

    `offsets` are what the audit finds beyond the weighted gaps. `shortage` is the factor by which the held-out people
    are too few to certify even a gap of zero.
    """

    wanted: FloatArray
    acceptable: FloatArray
    errors: FloatArray
    offsets: FloatArray
    shortage: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A repair, with its predictions for the held-out people, their audit, and the aim that follows from it."""

    repair: Repair
    predictions: FloatArray
    audit: Result
    verdict: Verdict
    aim: Aim


class Tuning:
    """`held` are the held-out people, and `weights` their weights in each mean of the `gaps`."""

    def __init__(
        self,
        criterion: Criterion,
        gaps: Sequence[Gap],
        held: Cohort,
        weights: FloatArray,
        value: FloatArray,
        directions: FloatArray,
    ) -> None:
        self._criterion, self._gaps, self._held = criterion, gaps, held
        self._is_ratio = criterion.name == "four_fifths"
        places = {mean: place for place, mean in enumerate(means_of(gaps))}
        self._signed = np.zeros((len(gaps), len(places)))
        for row, gap in zip(self._signed, gaps, strict=True):
            row[[places[gap.first], places[gap.second]]] = 1, -gap.factor
        weights = weights * held.shares
        weights /= weights.sum(axis=1, keepdims=True)
        # A gap has two sides. A ratio has one, which is the other where a yes is bad for the person.
        ratio_side = -self._signed if criterion.roles["favourable"] else self._signed
        contrasts = ratio_side if self._is_ratio else np.vstack([self._signed, -self._signed])
        self.problem = Problem(
            value, held.shares, weights, directions, contrasts, np.ones(len(contrasts)), criterion.are_decisions
        )

    def run(self) -> tuple[Trial, Trial]:
        """The unrepaired model's trial and the chosen one: the first to pass with little to spare, or else the last."""
        original = trial = self._trial(self.problem.unrepaired, 0)
        passed = None
        failures = 0
        for _ in range(_MOST_ROUNDS if self._gaps and original.verdict != Verdict.SATISFIED else 0):
            aim = trial.aim
            failures += trial is not original and trial.verdict != Verdict.SATISFIED
            repair = self._solve(aim, trial.repair)
            if np.array_equal(self.problem.predictions(repair), trial.predictions):
                break
            trial = self._trial(repair, failures + 1)
            passed = trial if trial.verdict == Verdict.SATISFIED else passed
            is_settled = (np.abs(trial.aim.wanted - aim.wanted) < _SETTLED * aim.errors).all()
            if is_settled and (trial is passed or trial.aim.shortage > 1):
                break
        return original, passed or trial

    def frontier(self, original: Trial, chosen: Trial) -> list[tuple[Repair, float]]:
        """Repairs from none to a full one, with the chosen one last. Each has its largest gap, or its least ratio."""
        problem = replace(self.problem, errors=original.aim.errors)
        offsets = chosen.aim.offsets
        found = [(original.repair, self._extent(original.predictions, original.aim.offsets))]
        if self._gaps:
            widest = float((problem.gaps(original.predictions) + offsets).max())
            # Equal rates leave each ratio's constraint at its own level, which for a gap is zero.
            equal = problem.contrasts.sum(axis=1) * float(problem.shares @ original.predictions)
            for share in np.linspace(1, 0, _FRONTIER_POINTS + 1)[1:]:
                bounds = share * widest + (1 - share) * (equal + _LEAST_ROOM * problem.errors) - offsets
                repair = problem.solve(bounds, found[-1][0], _FRONTIER_STEPS)
                found.append((repair, self._extent(problem.predictions(repair), offsets)))
        return [*found, (chosen.repair, self._extent(chosen.predictions, offsets))]

    def _extent(self, predictions: FloatArray, offsets: FloatArray) -> float:
        if not self._gaps:
            return np.nan
        if not self._is_ratio:
            return float((self.problem.gaps(predictions) + offsets).max())
        rates = self.problem.weights @ (predictions if self._criterion.roles["favourable"] else 1 - predictions)
        return float(rates.min() / rates.max()) if rates.max() > 0 else np.nan

    def _solve(self, aim: Aim, start: Repair) -> Repair:
        problem = replace(self.problem, errors=aim.errors)
        repair = problem.solve(aim.wanted, start)
        if not problem.are_decisions or problem.miss(problem.unrepaired, aim.wanted) == 0:
            return repair
        return best_among_ties(problem, repair, aim.wanted, aim.acceptable)

    def _trial(self, repair: Repair, rounds: int) -> Trial:
        predictions = self.problem.predictions(repair)
        audit = self._criterion.audit(self._held, predictions)
        verdict = audit.verdicts[self._criterion.verdict]
        tightening = 0 if verdict == Verdict.SATISFIED else _TIGHTENING * rounds
        aim = self._ratio_aim(predictions, tightening) if self._is_ratio else self._aim(predictions, audit, tightening)
        return Trial(repair, predictions, audit, verdict, aim)

    def _own_errors(self, predictions: FloatArray) -> FloatArray:
        """Of the weighted gaps. One person's weight is the least, so that a constant predictor has an error too."""
        weights, table = self.problem.weights, self._held.table
        influences = weights * (predictions - (weights @ predictions)[:, None]) / table.mass
        variances = np.nan_to_num([table.error(influence)[0] ** 2 for influence in influences])
        least = weights.max(axis=1, initial=0) * (1.0 if self.problem.are_decisions else np.std(self.problem.value))
        return np.asarray(np.sqrt(np.square(self._signed) @ np.maximum(variances, np.square(least)))).clip(1e-300)

    def _aim(self, predictions: FloatArray, audit: Result, tightening: float) -> Aim:
        """Leave room for the audit's own interval, about the gap that the audit itself finds."""
        table, alpha = audit.tidy(), self._criterion.roles["alpha"]
        rows = {(row["term"], row["group"]): row for row in table.to_dict("records")}
        found = [rows[gap.term, self._held.groups.labels[gap.group]] for gap in self._gaps]
        value, low, high = (np.array([row[name] for row in found], float) for name in ("estimate", "ci_low", "ci_high"))
        measured = self._signed @ (self.problem.weights @ predictions)
        pointwise = -special.ndtri(alpha / 2)
        # Where the audit gives no figure, the weighted gap is all that there is to go by.
        offsets = np.nan_to_num(value - measured)
        errors = np.maximum(high - value, value - low) / pointwise
        errors = np.where(np.isfinite(errors) & (errors > 0), errors, self._own_errors(predictions))
        judged = len({gap.term for gap in self._gaps}) * len(self._held.groups.focal)
        reach = (tightening - special.ndtri(alpha / 2 / max(judged, 1))) * errors
        limits = audit.settings.get("tolerances", {})
        tolerance = np.array([limits.get(gap.term, audit.settings["tolerance"]) for gap in self._gaps], float)
        # A gap that is mostly noise is chased no further than to its own error.
        room = np.maximum.reduce([tolerance - reach, errors - tolerance, _LEAST_ROOM * errors])
        acceptable = np.where(reach < tolerance, room, np.maximum(room, tolerance))
        shortage = float(np.square((reach - tightening * errors) / np.maximum(tolerance, 1e-300)).max(initial=0))
        both = np.concatenate([offsets, -offsets])
        return Aim(np.tile(room, 2) - both, np.tile(acceptable, 2) - both, np.tile(errors, 2), both, shortage)

    def _ratio_aim(self, predictions: FloatArray, tightening: float) -> Aim:
        """The margin is never more than equal rates would leave."""
        problem, roles = self.problem, self._criterion.roles
        errors = self._own_errors(predictions)
        reach = (tightening - special.ndtri(roles["alpha"] / 2 / (1 + len(self._held.groups.focal)))) * errors
        limit = np.zeros(len(errors)) if roles["favourable"] else problem.contrasts.sum(axis=1)
        spare = limit - problem.contrasts.sum(axis=1) * float(problem.shares @ predictions)
        wanted = limit - np.minimum(reach, np.minimum(spare - _LEAST_ROOM * errors, 2 * spare - errors))
        shortage = float(np.square((reach - tightening * errors) / np.maximum(spare, 1e-300)).max(initial=0))
        acceptable = np.where(reach < spare, wanted, np.maximum(wanted, limit))
        return Aim(wanted, acceptable, errors, np.zeros(len(errors)), shortage)
