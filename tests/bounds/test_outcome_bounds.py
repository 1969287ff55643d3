from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import causalfair as cf
from tests.helpers import assert_same_estimates, covers, expand, row

ROLES = {"protected": "a", "reference": "m", "prediction": "p", "outcome": "y"}
RATES = ("tpr", "fpr", "ppv", "npv", "base_rate")


def cells(seed, levels=1, most=400):
    rows = pd.DataFrame(product("fm", range(levels), (0, 1), (0, 1, None)), columns=["a", "x", "p", "y"])
    return rows.assign(n=np.random.default_rng(seed).integers(most // 10, most, len(rows)))


def rates_of(tp, fp, fn, tn):
    figures = tp / (tp + fn), fp / (fp + tn), tp / (tp + fp), tn / (tn + fn), (tp + fn) / (tp + fp + fn + tn)
    return dict(zip(RATES, figures, strict=True))


def enumerated(group, gamma, alike):
    """The rates under every way to give each cell's unseen people odds at, or midway between, their limits."""
    unseen, seen = group[group["y"].isna()], group.dropna()
    choices = []
    for cell in unseen.to_dict("records"):
        peers = seen[(seen[alike] == [cell[name] for name in alike]).all(axis=1)]
        if gamma is None or peers.empty:
            choices.append([0, 0.5, 1])
        else:
            choices.append(expit(logit(np.average(peers["y"], weights=peers["n"])) + np.log([1 / gamma, 1, gamma])))
    yes = np.array(list(product(*choices))) * unseen["n"].to_numpy()
    no, flagged = unseen["n"].to_numpy() - yes, unseen["p"].to_numpy()

    def known(p, y):
        return seen.loc[(seen["p"] == p) & (seen["y"] == y), "n"].sum()

    return rates_of(
        known(1, 1) + yes @ flagged,
        known(1, 0) + no @ flagged,
        known(0, 1) + yes @ (1 - flagged),
        known(0, 0) + no @ (1 - flagged),
    )


@pytest.mark.parametrize("gamma", [None, 1, 2.5])
@pytest.mark.parametrize(("covariates", "across"), list(product([[], ["x"]], [False, True])))
@pytest.mark.parametrize("denials_unseen", [False, True])
def test_the_bounds_equal_enumeration(gamma, covariates, across, denials_unseen):
    table = cells(1, levels=2 if covariates else 1)
    if denials_unseen:
        table = table[(table["p"] == 1) | table["y"].isna()]
    result = cf.outcome_bounds(
        table, counts="n", gamma=gamma, covariates=covariates, across_predictions=across, **ROLES
    )
    alike = ["a", *covariates] if across else ["a", "p", *covariates]
    own, other = (enumerated(table[table["a"] == group], gamma, alike) for group in "fm")
    for term in RATES:
        gap = row(result, f"{term}_gap")
        expected = own[term].min() - other[term].max(), own[term].max() - other[term].min()
        assert (gap["bound_low"], gap["bound_high"]) == pytest.approx(expected) and np.isnan(gap["estimate"])
        assert row(result, term, "f")["bound_high"] == pytest.approx(own[term].max())


def test_with_every_outcome_seen_it_is_group_metrics():
    table = cells(2).dropna()
    result, plain = (analyse(table, counts="n", **ROLES) for analyse in (cf.outcome_bounds, cf.group_metrics))
    for term in RATES:
        gap, point = row(result, f"{term}_gap"), row(plain, f"{term}_gap")
        assert (gap["bound_low"], gap["bound_high"]) == pytest.approx((point["estimate"],) * 2)
        assert (gap["ci_low"], gap["ci_high"]) == pytest.approx((point["ci_low"], point["ci_high"]), abs=2e-4)
    assert result.breakdown["tpr_gap"]["f"] == np.inf


def lender(rows, seed=0):
    """Being seen depends on x alone, and x has the same bearing on the outcome in both groups."""
    rng = np.random.default_rng(seed)
    is_focal = rng.random(rows) < 0.4
    x = rng.uniform(-1.5, 1.5, rows)
    y = rng.random(rows) < expit(2 * x)
    seen = rng.random(rows) < expit(0.5 + np.where(is_focal, 1.2, -0.6) * x)
    table = pd.DataFrame({"a": np.where(is_focal, "f", "m"), "x": x, "p": rng.random(rows) < 0.3 + 0.4 * y})
    return table.assign(y=np.where(seen, y, np.nan))


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_covariates_remove_the_bias_of_selection_on_them(learner):
    table = lender(6_000)
    assert not covers(cf.outcome_bounds(table, gamma=1, **ROLES), "base_rate_gap", 0)
    result = cf.outcome_bounds(table, gamma=1, covariates="x", learner=learner, alpha=0.05 / len(RATES), **ROLES)
    for term in RATES:
        gap = row(result, f"{term}_gap")
        assert gap["ci_low"] < 0 < gap["ci_high"] < gap["ci_low"] + 0.18


@pytest.mark.parametrize("spelt", [str, int], ids=["labels", "codes"])
def test_selection_on_many_thin_labels_makes_no_accusation(spelt):
    """The groups are seen in opposite branches. Both models shrink each branch's effect, and so err together."""
    rng = np.random.default_rng(0)
    is_focal, branch = rng.random(3_000) < 0.4, rng.integers(0, 150, 3_000)
    effect = rng.normal(size=150)[branch]
    y = rng.random(3_000) < expit(1.5 * effect)
    seen = rng.random(3_000) < expit(0.5 + np.where(is_focal, 1.5, -1) * effect)
    table = pd.DataFrame({"a": np.where(is_focal, "f", "m"), "x": branch.astype(spelt), "y": np.where(seen, y, np.nan)})
    result = cf.outcome_bounds(table.assign(p=rng.random(3_000) < 0.3 + 0.4 * y), covariates="x", gamma=1, **ROLES)
    gap = row(result, "base_rate_gap")
    assert gap["ci_low"] < 0 < gap["ci_high"] < gap["ci_low"] + 0.45  # the worst case is about twice as wide


def test_an_amount_with_ties_is_not_taken_for_labels():
    table = lender(3_000)
    result = cf.outcome_bounds(table.assign(x=(100 * table["x"]).round()), covariates="x", gamma=1, **ROLES)
    gap = row(result, "base_rate_gap")
    assert gap["bound_high"] - gap["bound_low"] < 0.04


def test_the_breakdown_is_where_the_bounds_reach_zero():
    table = cells(3, most=40_000)
    result = cf.outcome_bounds(table, counts="n", **ROLES)
    finite = {term: own["f"] for term, own in result.breakdown.items() if 1 < own["f"] < np.inf}
    assert finite and any("could vanish only if" in remark for remark in result.remarks)
    for term, gamma in finite.items():
        gap = row(cf.outcome_bounds(table, counts="n", gamma=gamma, **ROLES), term)
        assert min(abs(gap["bound_low"]), abs(gap["bound_high"])) < 1e-8


def test_one_seen_person_cannot_speak_for_the_unseen():
    rows = [("f", 1, 0, 1), ("f", 1, None, 500), ("f", 0, 0, 500), ("m", 1, 1, 400), ("m", 1, 0, 100), ("m", 0, 0, 500)]
    result = cf.outcome_bounds(pd.DataFrame(rows, columns=["a", "p", "y", "n"]), counts="n", gamma=1.5, **ROLES)
    assert covers(result, "ppv_gap", 0) and result.verdicts["predictive_parity"] == "inconclusive"


def test_blank_predictions_fall_as_badly_as_they_can():
    table, strays = cells(7), [(a, y, n) for a in "fm" for y, n in [(0, 30), (1, 50), (None, 70)]]
    columns = ["a", "p", "y", "n"]
    blank = pd.DataFrame([(a, np.nan, y, n) for a, y, n in strays], columns=columns).astype({"y": float})
    result = cf.outcome_bounds(pd.concat([table.astype({"y": float}), blank]), counts="n", **ROLES)
    own = table[table["a"] == "f"]
    filled = [
        enumerated(pd.concat([own, blank.head(3).assign(p=decisions, x=1)]), None, [])
        for decisions in map(list, product((0, 1), repeat=3))
    ]
    for term in RATES:
        rates = np.concatenate([each[term] for each in filled])
        assert row(result, term, "f")[["bound_low", "bound_high"]].tolist() == pytest.approx([rates.min(), rates.max()])


def test_people_of_no_known_group_stand_in_the_way_of_a_pass():
    table = cells(0).assign(n=lambda rows: np.where(rows["y"].isna(), 100, 100_000))
    assert set(cf.outcome_bounds(table, counts="n", **ROLES).verdicts.values()) == {"satisfied"}
    table = pd.DataFrame([*table[["a", "p", "y", "n"]].to_numpy(), (None, 0, 1, 10_000)], columns=["a", "p", "y", "n"])
    result = cf.outcome_bounds(table, counts="n", **ROLES)
    assert result.verdicts["equalized_odds"] == "inconclusive" and "left out" in result.reasons["equalized_odds"]


def test_undefined_rates_and_groups_without_outcomes():
    table = cells(4)
    no_flags = cf.outcome_bounds(table[(table["a"] == "m") | (table["p"] == 0)], counts="n", **ROLES)
    assert no_flags.verdicts["predictive_parity"] != "satisfied" and "no positive" in row(no_flags, "ppv_gap")["note"]
    unseen = cf.outcome_bounds(table[(table["a"] == "m") | table["y"].isna()], counts="n", gamma=1, **ROLES)
    assert row(unseen, "tpr", "f")[["bound_low", "bound_high"]].tolist() == [0, 1]
    assert set(unseen.verdicts.values()) == {"inconclusive"}


def test_counts_engines_and_row_order_change_nothing():
    table = cells(5)
    result, rows = cf.outcome_bounds(table, counts="n", gamma=2, **ROLES), expand(table).sample(frac=1, random_state=0)
    for data in (rows, duckdb.from_df(rows)):
        assert_same_estimates(cf.outcome_bounds(data, gamma=2, **ROLES), result)


def test_clusters_of_copies_are_worth_their_number():
    rows = expand(cells(6)).rename_axis("who").reset_index()
    single = row(cf.outcome_bounds(rows, gamma=2, **ROLES), "tpr_gap")
    copied = row(cf.outcome_bounds(pd.concat([rows] * 5), gamma=2, cluster="who", **ROLES), "tpr_gap")
    assert copied[["ci_low", "ci_high"]].tolist() == pytest.approx(single[["ci_low", "ci_high"]].tolist(), abs=0.002)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"gamma": gamma}, "must be a number, 1 or more") for gamma in (0.5, float("nan"), "2", True)),
        ({"learner": LogisticRegression()}, "learner= cannot be used here"),
        ({"covariates": "y"}, "cannot also be held equal"),
        ({"outcome": "p"}, "a column of its own"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(cf.DataError, match=message):
        cf.outcome_bounds(cells(0), counts="n", **ROLES | options)
