import numpy as np
import pandas as pd
import pytest

import causalfair as cf

ROLES = {"protected": "a", "focal": 1}
COVARIATES = ["rank", "field", "years", "papers"]


def faculty(rows=300):
    rng = np.random.default_rng(4)
    a, rank = (rng.random(rows) < 0.3) * 1, rng.integers(0, 3, rows)
    table = pd.DataFrame({"a": a, "rank": np.array(["assistant", "associate", "full"])[rank]})
    table["field"] = [f"f{code}" for code in rng.geometric(0.15, rows)]
    table = table.assign(
        years=rng.gamma(2 + 3 * rank, 2), papers=rng.gamma(2, 9, rows), id=[f"p{n}" for n in range(rows)]
    )
    return table.assign(pay=60 + 20 * rank + table["years"] + rng.normal(0, 5, rows), cut=rng.random(rows) < 0.4)


def test_each_focal_row_gets_its_nearest_row_with_equal_labels():
    data = faculty()
    review = cf.match(data, covariates=COVARIATES, **ROLES).effect("pay").review().set_index("focal")
    numbers = data[["years", "papers"]] / data[["years", "papers"]].std(ddof=0)
    assert sorted(review.index) == list(data.index[data["a"] == 1])
    for place, person in data[data["a"] == 1].iterrows():
        alike = (data["a"] == 0) & (data["rank"] == person["rank"]) & (data["field"] == person["field"])
        pair = review.loc[place]
        assert pair["labels_differ"] != alike.any()
        if alike.any():
            distances = np.linalg.norm(numbers[alike] - numbers.loc[place], axis=1)
            assert pair["reference"] == data.index[alike][distances.argmin()]
            assert pair["distance"] == pytest.approx(distances.min())
        elif person["field"] not in set(data["field"][data["a"] == 0]):
            assert pair["rank_reference"] == person["rank"]
    assert review["labels_differ"].any()


@pytest.mark.parametrize("favourable", [True, False])
def test_adverse_pairs_come_first_with_both_files_values(favourable):
    data = faculty()
    result = cf.matched_metrics(data, prediction="cut", covariates=COVARIATES, favourable=favourable, id="id", **ROLES)
    review, adverse = result.review(), -1 if favourable else 1
    first = review[: np.sum((review["difference"] == adverse) & ~review["labels_differ"])]
    assert len(first) > 5 and (first["difference"] == adverse).all() and first["distance"].is_monotonic_increasing
    for side in ("focal", "reference"):
        files = data.set_index("id").loc[review[side]]
        assert list(files["cut"]) == list(review[f"{side}_value"] == 1)
        assert all(list(files[name]) == list(review[f"{name}_{side}"]) for name in COVARIATES)
