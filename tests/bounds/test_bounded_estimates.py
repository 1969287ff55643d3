import math

import numpy as np
import pytest
from scipy import optimize, stats

from causalfair.core.findings import Findings
from causalfair.core.inference import BoundedEstimate, Estimate, Unit, judge
from causalfair.core.results import Result, estimate_fields


def bounded(low, high, error=0.01, group="f"):
    ends = [Estimate("end", group, end, error if math.isfinite(end) else 0.0, unit=Unit.POINTS) for end in (low, high)]
    return BoundedEstimate.between("gap", *ends)


def result_of(*estimates):
    return Result(analysis="test", title="Test", **estimate_fields(estimates, 0.05))


@pytest.mark.parametrize("width", [0, 0.5, 2, 50])
def test_the_interval_solves_imbens_and_manskis_equation(width):
    critical = optimize.brentq(lambda c: stats.norm.cdf(c + width) - stats.norm.cdf(-c) - 0.95, 1, 3)
    assert bounded(0, width, error=1).interval(0.05) == pytest.approx((-critical, width + critical))


@pytest.mark.parametrize("width", [0, 0.3, 5])
def test_a_truth_at_a_bound_is_covered_95_times_in_100(width):
    lows = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    intervals = np.array([bounded(low, low + width, error=1).interval(0.05) for low in lows])
    assert np.mean((intervals[:, 0] <= 0) & (intervals[:, 1] >= 0)) == pytest.approx(0.95, abs=0.003)


def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero():
    gap = bounded(0.02, 0.025)
    assert gap.interval(gap.p_value)[0] == pytest.approx(0, abs=1e-9)
    assert bounded(-0.1, 0.2).p_value == 1


@pytest.mark.parametrize(
    ("low", "high", "error", "verdict", "words"),
    [
        (0.05, 0.3, 0.01, "violated", "is 5.0 to 30.0 percentage points higher for f than for m"),
        (-0.3, -0.05, 0.01, "violated", "the f group is worse off"),
        (0.05, math.inf, 0.01, "violated", "at least 5.0 percentage points higher"),
        (0.01, 0.3, 0.001, "inconclusive", "more rows like these would not settle it"),
        (0.05, 0.3, 0.05, "inconclusive", "neither shows unfairness nor rules it out"),
        (-0.01, 0.3, 0.001, "inconclusive", "between 1.0 percentage points lower and 30.0 percentage points higher"),
        (-math.inf, math.inf, 0, "inconclusive", "nothing limits the gap"),
        (-0.01, 0.015, 0.005, "inconclusive", "still possible"),
        (-0.01, 0.015, 0.001, "satisfied", "by no more than 2.0 percentage points"),
    ],
)
def test_verdicts_and_their_sentences(low, high, error, verdict, words):
    findings = Findings(0.05)
    gaps = [bounded(low, high, error)]
    findings.judge_gaps("parity", gaps, tolerance=0.02, reference="m", rate=True, describe=lambda _: ("the rate", True))
    assert findings.group_verdicts["parity"] == {"f": verdict}
    assert words in findings.reasons["parity"]


def test_an_undefined_end_leaves_no_bounds():
    gap = BoundedEstimate.between("gap", Estimate("end", "f", 0.1, 0.01), Estimate.undefined("end", "f", "no rows"))
    assert judge([gap], tolerance=0.02, alpha=0.05).verdict == "not_estimable"
    row = result_of(gap).tidy().iloc[0]
    assert row["note"] == "no rows" and math.isnan(row["bound_low"])


def test_bounds_stand_in_place_of_the_estimate_in_tables_and_plots():
    point = Estimate("point", "f", 0.123, 0.01)
    assert "bound_low" not in result_of(point).tidy()
    result = result_of(point, bounded(0.4, 0.2), bounded(-math.inf, math.inf, group="g"))
    rows = result.to_dict()["estimates"]
    assert [(row["estimate"], row["bound_low"], row["bound_high"]) for row in rows] == [
        (0.123, None, None),
        (None, 0.2, 0.4),
        (None, None, None),
    ]
    assert result.units["gap"] == Unit.POINTS
    assert "bound_high" in str(result) and "n/a" not in str(result)
    ax = result.plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["point: f", "gap: f", "gap (unbounded): g"]
    assert [[0.2, 1], [0.4, 1]] in [segment.tolist() for lines in ax.collections for segment in lines.get_segments()]
