from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import assert_same_estimates, value

STAGES = ["screened", "interviewed", "offered"]
RATES = {"F": [0.5, 0.4, 0.8], "M": [0.6, 0.7, 0.5]}
ROLES = {"protected": "sex", "stages": STAGES, "focal": "F"}


def applicants(rows=4_000, seed=0, rates=RATES):
    rng = np.random.default_rng(seed)
    sex = rng.choice(list(rates), rows)
    table, reached = pd.DataFrame({"sex": sex}), np.ones(rows, dtype=bool)
    for place, stage in enumerate(STAGES):
        passed = rng.random(rows) < np.array([rates[own][place] for own in sex])
        table[stage] = np.where(reached, passed, np.nan)
        reached &= passed
    return table


def test_stage_terms_are_those_of_the_people_who_reached_it_and_shares_follow_enumeration():
    table = applicants()
    result, rates = cf.funnel(table, **ROLES), table.groupby("sex")[STAGES].mean()
    shares = dict.fromkeys(STAGES, 0.0)
    for order in permutations(STAGES):
        current = rates.loc["M"].copy()
        for stage in order:
            before = current.prod()
            current[stage] = rates.loc["F", stage]
            shares[stage] += (current.prod() - before) / 6
    for stage in STAGES:
        assert value(result, f"{stage}_gap") == pytest.approx(rates.loc["F", stage] - rates.loc["M", stage])
        assert value(result, f"{stage}_share") == pytest.approx(shares[stage])
    ratios = result.tidy().query("term == 'interviewed_impact_ratio'").set_index("group")["estimate"]
    assert ratios["F"] == pytest.approx(rates.loc["F", "interviewed"] / rates.loc["M", "interviewed"])
    hired = table["offered"].eq(1).groupby(table["sex"]).agg(["mean", "sem"])
    final = result.tidy().set_index("term").loc["final_gap"]
    assert final["estimate"] == pytest.approx(hired.loc["F", "mean"] - hired.loc["M", "mean"])
    assert final["std_error"] == pytest.approx(np.hypot(*hired["sem"]), rel=0.02)
    assert result.verdicts["stage_parity"] == "violated"


def test_later_stages_may_be_blank_or_no_for_those_who_failed_and_counts_equal_their_rows():
    table = applicants()
    assert_same_estimates(cf.funnel(table.fillna(0), **ROLES), cf.funnel(table, **ROLES))
    counted = table.value_counts(dropna=False).reset_index()
    assert_same_estimates(cf.funnel(counted, counts="count", **ROLES), cf.funnel(table, **ROLES))


def test_unknown_results_stand_in_the_way_of_a_pass():
    table = applicants(20_000, rates=dict.fromkeys("FM", (0.9, 0.9, 0.9)))
    assert cf.funnel(table, **ROLES).verdicts["stage_parity"] == "satisfied"
    table.loc[table.index[:4_000], "offered"] = np.nan
    assert cf.funnel(table, **ROLES).verdicts["stage_parity"] == "inconclusive"


def test_stages_out_of_order_are_refused_and_a_skipped_one_is_passed():
    table = applicants()
    with pytest.raises(cf.DataError, match="failed 'interviewed' but passed a later stage"):
        cf.funnel(table, **ROLES | {"stages": ["interviewed", "screened"]})
    skipped = table.assign(screened=table["screened"].mask(table["offered"] == 1))
    assert_same_estimates(cf.funnel(skipped, **ROLES), cf.funnel(table, **ROLES))


def test_a_stage_that_few_reached_is_withheld_from_the_report():
    rows = [("F", 1, 0, 3), ("F", 0, 0, 3), ("M", 1, 1, 190), ("M", 1, 0, 10), ("M", 0, 0, 200)]
    table = pd.DataFrame(rows, columns=["sex", "seen", "hired", "people"])
    audit = cf.audit({"protected": "sex", "stages": ["seen", "hired"], "counts": "people"}, table)
    assert "95.0" in audit.results["funnel"].reasons["stage_parity"]
    shown = audit.to_dict()["results"]["funnel"]
    assert "withheld" in shown["reasons"]["stage_parity"]
    known = {row["term"] for row in shown["estimates"] if row["group"] == "F" and row["estimate"] is not None}
    assert known == {"seen_rate", "seen_gap", "seen_impact_ratio"}


def test_a_group_that_all_fail_the_first_stage_has_its_final_gap():
    table = applicants(rates=RATES | {"F": [0, 0.5, 0.5]})
    result = cf.funnel(table, **ROLES)
    assert value(result, "final_gap") == pytest.approx(-table[table["sex"] == "M"]["offered"].eq(1).mean())
    assert np.isnan(value(result, "offered_share"))
    unknown = applicants()
    unknown.loc[unknown["sex"] == "F", "offered"] = np.nan
    assert np.isnan(value(cf.funnel(unknown, **ROLES), "final_gap"))
