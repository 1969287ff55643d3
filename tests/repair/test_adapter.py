"""The adapter gives each person one answer."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

GRAPH = "a -> {pay job}; town -> {pay job}"


def staff(rows=4_000):
    rng = np.random.default_rng(0)
    a, town = rng.choice(["F", "M"], rows, p=[0.4, 0.6]), rng.choice(["north", "south", "east"], rows)
    job = np.where(rng.random(rows) < np.where(a == "F", 0.2, 0.5), "senior", "junior")
    pay = rng.normal(size=rows) + (a == "M") + (town == "north")
    return pd.DataFrame({"a": a, "town": town, "job": job, "pay": pay, "person": range(rows)})


def test_a_drawn_node_needs_ids_and_is_then_fair_when_served_one_row_at_a_time():
    data = staff()
    with pytest.raises(cf.DataError, match=r"'job'.*FairClassifier.*id="):
        cf.CounterfactualAdapter(GRAPH, "a").fit(data.drop(columns="person"))
    adapter = cf.CounterfactualAdapter(GRAPH, "a", id="person").fit(data)
    whole = adapter.transform(data)
    assert list(whole) == ["town", "job", "pay"]
    assert (whole["job"] == "senior").groupby(data["a"]).mean().tolist() == pytest.approx([0.5, 0.5], abs=0.04)
    singly = pd.concat(adapter.transform(data.iloc[[row]].astype({"person": str})) for row in range(25))
    pd.testing.assert_frame_equal(singly, whole.head(25), rtol=1e-5)
    junior = data[(data["a"] == "F") & (data["job"] == "junior")].head(1)
    assert len(adapter.transform(pd.concat([junior] * 10)).drop_duplicates()) == 1


def test_unseen_labels_pass_through_and_a_blank_group_is_refused():
    data = staff()[["a", "town", "pay"]]
    adapter = cf.CounterfactualAdapter(GRAPH, "a").fit(data)
    adapted = adapter.transform(pd.DataFrame({"a": ["F", "M"], "town": "west", "pay": 0.0}))
    assert adapted["town"].tolist() == ["west", "west"]
    assert adapted["pay"].tolist() == pytest.approx([1, 0], abs=0.15)
    for blank in (None, ""):
        with pytest.raises(cf.DataError, match="'a' has blanks"):
            adapter.transform(data.head(3).assign(a=["F", blank, "M"]))
    with pytest.raises(cf.DataError, match="'a' has blanks"):
        adapter.fit(data.assign(a=data["a"].mask(data.index == 0)))
