import numpy as np
import pandas as pd

import causalfair as cf

ROLES = {"protected": "a", "focal": 1}


def test_the_choice_of_a_coupling_for_labels_accuses_nobody():
    rng = np.random.default_rng(0)
    a, family = rng.integers(0, [[2], [3]], (2, 2_000))
    variant = np.where(rng.random(2_000) < 0.15 + 0.7 * a, "x", "y")
    table = pd.DataFrame({"a": a, "title": [f"{kind}{own}" for kind, own in zip(variant, family, strict=True)]})
    by_family, by_variant = (
        cf.counterfactual_fairness(model, table, graph="a -> title", **ROLES).verdicts["counterfactual_fairness"]
        for model in (lambda rows: rows["title"].str[1] == "0", lambda rows: rows["title"].str[0] == "x")
    )
    assert (by_family, by_variant) == ("inconclusive", "violated")


def test_an_omitted_arrow_whose_sign_depends_on_another_cause_is_found():
    rng = np.random.default_rng(1)
    a, region = rng.integers(0, 2, (2, 30_000))
    table = pd.DataFrame({"a": a, "region": region, "m": rng.normal(0.6 * (a == region))})
    graph = "a; region -> m"
    result = cf.counterfactual_fairness(lambda rows: rows["m"] > 0.3, table, graph=graph, **ROLES)
    assert result.verdicts["counterfactual_fairness"] == "inconclusive"
    assert cf.check_markov(table, graph).verdicts["markov"] == "violated"
