"""Held-out rows that are not new to the models must not earn a certificate."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import causalfair as cf
from causalfair.workflows.repair.cohort import Cohort
from tests.repair.test_repair import INPUTS, NEW, OLD, gap, repaired

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot be met")

FEATURES = INPUTS[1:]
COPIES = pd.concat([OLD.head(400)] * 10).rename_axis("person").reset_index()
NOISE = np.random.default_rng(0).random((4, len(COPIES)))
PANEL = COPIES.assign(y=(NOISE[0] < expit(COPIES[FEATURES].sum(axis=1) + 0.5)) * 1)
REPEATS = {
    "copies": COPIES[[*INPUTS, "y"]],
    "numbered copies": COPIES[[*INPUTS, "y"]].assign(row=range(len(COPIES))),
    "changing outcomes": PANEL[[*INPUTS, "y"]],
    "rounded, by year": PANEL[[*INPUTS, "y"]].round(1).assign(year=PANEL.index // 400),
    "only an id stays": PANEL[[*INPUTS, "y", "person"]].assign(**dict(zip(FEATURES, NOISE[1:], strict=True))),
}


def people_found(data, protected="a", outcome="y"):
    frame = data.drop(columns=outcome)
    roles = {"protected": [protected], "cluster": None, "focal": None, "reference": None}
    cohort = Cohort.of(frame, pd.factorize(data[outcome])[0] * 1.0, None, columns=list(frame), **roles)
    return None if cohort.table.clusters is None else cohort.table.clusters[np.argsort(cohort.source)]


@pytest.mark.parametrize("kind", REPEATS)
def test_repeated_people_are_found(kind):
    kept_whole = pd.Series(people_found(REPEATS[kind])).groupby(COPIES["person"]).nunique() == 1
    assert kept_whole.mean() > 0.95


def test_different_people_who_tie_are_not_joined():
    adult = cf.load_dataset("adult").head(15_000)
    assert people_found(adult, "sex", "income") is None
    assert people_found(adult.drop(columns="fnlwgt").assign(title=adult["sex"]), "sex", "income") is None
    assert people_found(cf.load_dataset("compas"), "race", "two_year_recid") is None
    rng = np.random.default_rng(0)
    first_name = rng.integers(300, size=len(OLD)) + 270 * OLD["a"]
    assert people_found(OLD[[*INPUTS, "y"]].round(1).assign(name=first_name)) is None


@pytest.mark.parametrize("kind", ["numbered copies", "changing outcomes"])
def test_repeated_people_earn_no_false_certificate(kind):
    """Split apart, they are certified with a gap of 0.24 among new people."""
    data = REPEATS[kind]
    estimator = make_pipeline(make_column_transformer(("passthrough", FEATURES)), LogisticRegression())
    model = cf.FairClassifier(estimator, protected="a", criterion="demographic_parity", tolerance=0.06)
    certificate = model.fit(data.drop(columns="y"), data["y"]).certificate_
    assert certificate.verdict == "inconclusive" and "400 people" in " ".join(certificate.notes)


def test_an_estimator_that_saw_the_rows_is_refused_or_not_certified():
    seen, other = OLD.head(4_000), OLD.tail(4_000)

    def certificate(data, leaf):
        forest = RandomForestClassifier(20, min_samples_leaf=leaf, random_state=0).fit(seen[FEATURES], seen["y"])
        return repaired("equal_opportunity", forest, data, prefit=True, tolerance=0.08).certificate_

    with pytest.raises(cf.DataError, match="learnt from these rows"):
        certificate(seen, 1)
    doubted = certificate(seen, 3)
    assert doubted.verdict == "inconclusive" and "may have learnt" in str(doubted)
    assert certificate(other, 3).verdict == "satisfied"


@pytest.mark.parametrize("criterion", ["demographic_parity", "equalized_odds"])
def test_a_group_of_one_is_judged_and_withholds_the_certificate(criterion):
    data = OLD.head(6_000).assign(a=lambda rows: rows["a"].mask(rows.index == 0, 2))
    certificate = repaired(criterion, data=data, tolerance=0.1).certificate_
    assert certificate.verdict == "inconclusive" and "Too few people" in str(certificate)


def test_tied_inputs_get_nearly_the_best_rule_that_there_is():
    def coarse(data):
        return data.assign(**{name: (data[name] > -0.3) * 1 for name in FEATURES})

    model, new = repaired("demographic_parity", data=coarse(OLD), tolerance=0.08), coarse(NEW)
    assert model.certificate_.verdict == "satisfied" and abs(gap(model.predict(new))) < 0.08
    assert np.isfinite(model.decision_function(new)).all()
    # Eight kinds of people allow 256 rules. One that can be certified leaves room for the interval.
    kind = new[FEATURES].to_numpy() @ [1, 2, 4]
    rules = ((np.arange(256)[:, None] >> np.arange(8)) & 1).astype(float)
    shares = pd.crosstab(kind, new["a"], normalize="columns").to_numpy()
    outcomes = pd.crosstab(kind, new["y"], normalize="all").to_numpy()
    accuracies = rules @ outcomes[:, 1] + (1 - rules) @ outcomes[:, 0]
    assert model.score(new, new["y"]) > accuracies[np.abs(rules @ shares @ [1, -1]) < 0.045].max() - 0.005


def test_a_row_number_in_a_table_sorted_by_group_earns_no_false_certificate():
    def fitted(estimator, data):
        model = cf.FairClassifier(estimator, protected="a", criterion="demographic_parity", tolerance=0.08)
        return model.fit(data[INPUTS].assign(row=np.arange(len(data))), data["y"])

    data = OLD.head(6_000)
    without = make_pipeline(make_column_transformer(("passthrough", FEATURES)), LogisticRegression())
    for model in (fitted(without, data.sort_values("a")), fitted(DecisionTreeClassifier(max_depth=4), data)):
        assert model.certificate_.verdict == "satisfied" and abs(gap(model.predict(NEW.assign(row=6_000)))) < 0.08
    certificate = fitted(DecisionTreeClassifier(max_depth=4), data.sort_values("a")).certificate_
    assert certificate.verdict == "inconclusive" and "group by group" in str(certificate)


def test_the_repair_does_not_read_what_the_pipeline_drops():
    """Here these are the label, and the group under another name."""
    estimator = make_pipeline(make_column_transformer(("passthrough", FEATURES)), LogisticRegression())
    data, new = (each.assign(code=each["a"]) for each in (OLD, NEW))
    model = cf.FairClassifier(estimator, protected="a", criterion="equal_opportunity", tolerance=0.06)
    decisions = model.fit(data, data["y"]).predict(new.assign(y=0, pay=0.0, code=0))
    assert (decisions == model.predict(new)).all()
    assert model.certificate_.verdict == "satisfied" and abs(gap(decisions, among=NEW["y"] == 1)) < 0.06
