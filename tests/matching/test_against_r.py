import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import REFERENCE, reference, row

TARGETS = {"ATT": "focal", "ATC": "reference", "ATE": "all"}
MATCHING = [
    pytest.param(found["input"], found["covariates"], case, id=f"{kind}-{index}")
    for kind in ("continuous", "tied")
    for found in [reference(f"matching_{kind}.json")]
    for index, case in enumerate(found["cases"])
]


@pytest.mark.parametrize(("file", "covariates", "case"), MATCHING)
def test_estimates_and_errors_agree_with_r_matching(file, covariates, case):
    data = pd.read_csv(REFERENCE / file)
    widths = case["caliper"] and {name: case["caliper"] * data[name].std(ddof=0) for name in covariates}
    matching = cf.match(
        data,
        protected="t",
        focal=1,
        covariates=covariates,
        exact=case["exact"] or (),
        distance="standardized",
        neighbours=case["M"],
        caliper=widths,
        target=TARGETS[case["estimand"]],
    )
    gap = row(matching.effect(case["outcome"], bias_correction=False), "gap")
    assert gap["estimate"] == pytest.approx(case["est"], abs=1e-6)
    assert sum(matching.rows.excluded.values()) == case["n_dropped"]
    if not case["n_dropped"]:
        assert gap["std_error"] == pytest.approx(case["se"], rel=0.15)


MATCHIT = reference("matchit_cobalt.json")
OPTIONS = [
    {},
    {"distance": "propensity"},
    {"caliper": {"x1": MATCHIT["cases"][2]["caliper_abs"]}},
    {"neighbours": 3},
    {"exact": "g"},
    {"target": "reference"},
    {"replace": False},
]


@pytest.mark.parametrize(("case", "options"), list(zip(MATCHIT["cases"], OPTIONS, strict=True)))
def test_pairs_and_balance_agree_with_matchit_and_cobalt(case, options):
    data = pd.read_csv(REFERENCE / MATCHIT["input"])
    options = {"distance": "mahalanobis"} | options
    matching = cf.match(data, protected="t", focal=1, covariates=MATCHIT["covariates"], **options)
    sides = ["reference", "focal"] if "target" in options else ["focal", "reference"]
    ours = set(map(tuple, matching.pairs[sides].to_numpy() + 1))
    theirs = {
        (one, other) for one, others in zip(case["focal"], case["matches"], strict=True) for other in others if other
    }
    if options["distance"] == "propensity":
        # MatchIt measures on the probability, and ours on its logit and within the common support.
        assert len(ours & theirs) > 0.95 * len(theirs)
        return
    assert ours == theirs
    balance = matching.balance().set_index("covariate")
    names = {
        "smd_before": "Diff.Un",
        "smd_after": "Diff.Adj",
        "ks_after": "KS.Adj",
        "variance_ratio_after": "V.Ratio.Adj",
    }
    for figures in case["balance"]:
        expected = np.array([figures[name] for name in names.values()], dtype=float)
        np.testing.assert_allclose(balance.loc[figures["name"], list(names)].to_numpy(float), expected, atol=1e-6)
    sizes = {size["name"]: size for size in case["sample_sizes"]}
    assert row(matching, "effective_size_reference")["estimate"] == pytest.approx(sizes["Matched (ESS)"]["Control"])
