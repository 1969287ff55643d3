import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

RELEASED = Path(__file__).parents[1] / "released/0.1.0/results.json"


def pay_audit(gap, seed, sizes=(400, 600), **keys):
    sex = np.repeat(["F", "M"], sizes)
    pay = np.random.default_rng(seed).normal(50 + gap * (sex == "F"), 5)
    table = pd.DataFrame({"sex": sex, "pay": pay})
    return cf.audit({"protected": "sex", "outcome": "pay", **keys}, table), table.groupby("sex")["pay"]


def test_a_change_has_the_error_of_four_independent_means_at_any_level():
    (earlier, old), (later, new) = pay_audit(-3, 0), pay_audit(0, 1, alpha=0.2)
    result = cf.compare_audits(earlier, later)
    row = result.tidy().query("measure == 'mean_gap'").iloc[0]
    change = (new.mean() - old.mean()) @ [1, -1]
    reach = 1.96 * np.linalg.norm([*old.sem(), *new.sem()])
    assert row[["estimate", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [change, change - reach, change + reach], 0.01
    )
    assert result.moved.iloc[0].tolist() == ["score_metrics.mean_parity", None, "violated", "inconclusive"]
    assert any("mean gap for F went from" in remark for remark in result.remarks)


def test_equal_years_show_no_change():
    remarks = [cf.compare_audits(pay_audit(-3, seed)[0], pay_audit(-3, seed + 50)[0]).remarks[0] for seed in range(20)]
    assert sum("none changed" in remark for remark in remarks) >= 18


def test_gaps_from_different_reference_groups_are_not_compared():
    with pytest.raises(cf.DataError, match="differ in reference"):
        cf.compare_audits(pay_audit(-3, 0)[0], pay_audit(-3, 1, sizes=(600, 400))[0])


def test_the_command_reads_released_results_and_refuses_other_files(run):
    status, shown, _ = run(f"compare {RELEASED} {RELEASED} --json -")
    assert status == 0
    assert {row["estimate"] for row in json.loads(shown)["estimates"]} <= {0, None}
    for text in ("{", "[]", '{"version": 1}'):
        Path("other.json").write_text(text)
        status, _, error = run(f"compare {RELEASED} other.json")
        assert (status, "'other.json' is not an audit's JSON" in error) == (2, True)


def test_a_shortfall_and_a_statistic_get_no_range():
    def hiring(women_hired):
        cells = [("F", 1, women_hired), ("F", 0, 100 - women_hired), ("M", 1, 50), ("M", 0, 50)]
        table = pd.DataFrame([(job, *cell) for job in "AB" for cell in cells], columns=["job", "sex", "hired", "n"])
        spec = {"protected": "sex", "reference": "M", "prediction": "hired", "counts": "n", "by": "job"}
        return cf.audit(spec, table)

    changes = cf.compare_audits(hiring(52), hiring(40)).tidy().query("group == 'F'").set_index("measure")
    assert changes["estimate"]["shortfall"] == pytest.approx(12)
    without = changes.loc[["shortfall", "mantel_haenszel"], ["ci_low", "ci_high", "p_value"]]
    assert without.isna().all(axis=None)
    assert changes["ci_low"]["pooled_gap"] < -0.12 < changes["ci_high"]["pooled_gap"]
