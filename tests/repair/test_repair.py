"""Repaired models, held against new people from a known truth."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import causalfair as cf

GRAPH = "a -> {degree club y}; {degree club talent} -> y"
INPUTS = ["a", "degree", "club", "talent"]


def people(rows, seed=0, *, degree_as=None, club_as=None, a=None):
    """The same seed gives the same people, so that the group can be set along one edge alone."""
    rng = np.random.default_rng(seed)
    own = (rng.random(rows) < 0.4) * 1
    a = own if a is None else np.full(rows, a)
    talent, degree, club = rng.normal(size=(3, rows))
    degree -= 0.5 * (a if degree_as is None else degree_as)
    club -= 0.8 * (a if club_as is None else club_as)
    merit = degree + club + talent + 0.5
    columns = {"a": a, "degree": degree, "club": club, "talent": talent}
    return pd.DataFrame({**columns, "y": (rng.random(rows) < expit(merit)) * 1, "pay": merit + rng.normal(size=rows)})


OLD, NEW = people(15_000), people(100_000, seed=1)


def repaired(criterion, estimator=None, data=OLD, **options):
    model = cf.FairClassifier(estimator or LogisticRegression(), protected="a", criterion=criterion, **options)
    return model.fit(data[INPUTS], data["y"])


def gap(values, data=NEW, among=slice(None)):
    means = pd.Series(values, index=data.index)[among].groupby(data["a"]).mean()
    return means[1] - means[0]


@pytest.mark.parametrize("aware", [False, True])
def test_parity_holds_on_new_people_at_nearly_the_best_accuracy_possible(aware):
    model = repaired("demographic_parity", tolerance=0.04, aware=aware)
    decisions = model.predict(NEW if aware else NEW.drop(columns="a"))
    assert model.certificate_.verdicts == {"demographic_parity": "satisfied"}
    assert abs(gap(decisions)) < 0.04
    # The best rule at the same gap, from the true chances.
    gain = 2 * expit(NEW["degree"] + NEW["club"] + NEW["talent"] + 0.5) - 1
    focal = NEW["a"] if aware else expit(np.log(0.4 / 0.6) - 0.5 * NEW["degree"] - 0.8 * NEW["club"] - 0.445)
    direction = focal / 0.4 - (1 - focal) / 0.6
    price = optimize.brentq(lambda price: gap(gain > price * direction) - gap(decisions), -5, 0)
    assert np.mean(decisions == NEW["y"]) > np.mean((gain > price * direction) == NEW["y"]) - 0.004


def test_the_certificate_and_the_frontier_describe_new_people():
    model = repaired("demographic_parity", tolerance=0.04)
    rows = model.certificate_.tidy().set_index("term")
    own = model.estimator_.predict(NEW[INPUTS[1:]])
    truths = {"accuracy": model.score(NEW, NEW["y"]), "selection_rate_gap_before": gap(own)}
    assert all(
        rows.loc[term, "ci_low"] - 0.005 < truth < rows.loc[term, "ci_high"] + 0.005 for term, truth in truths.items()
    )
    better = pd.Series(model.predict(NEW) > own).groupby(NEW["a"]).mean()
    assert rows.loc["better_off", "estimate"].tolist() == pytest.approx(better.tolist(), abs=0.02)
    assert "predictive parity" in " ".join(model.certificate_.remarks)
    points, predictions = model.frontier_.tidy(), model.predict_frontier(NEW)
    assert points["gap"].tolist() == pytest.approx([abs(gap(predictions[each])) for each in predictions], abs=0.03)
    assert points["gap"].iloc[0] > 0.2 > 0.02 > points["gap"].iloc[-2]
    assert model.frontier_.plot().get_ylabel() == "Accuracy"


@pytest.mark.parametrize(("criterion", "outcomes"), [("equal_opportunity", [1]), ("equalized_odds", [0, 1])])
def test_error_rates_are_evened(criterion, outcomes):
    model = repaired(criterion, tolerance=0.06)
    assert model.certificate_.verdict == "satisfied"
    assert all(abs(gap(model.predict(NEW), among=NEW["y"] == outcome)) < 0.06 for outcome in outcomes)


@pytest.mark.parametrize("favourable", [True, False])
def test_four_fifths_holds_with_no_more_repair_than_it_needs(favourable):
    model = repaired("four_fifths", favourable=favourable)
    rates = pd.Series(model.predict(NEW) == favourable).groupby(NEW["a"]).mean()
    assert model.certificate_.verdict == "satisfied"
    assert 0.8 < rates.min() / rates.max() < 0.93


def test_a_matched_gap_is_closed_and_the_rest_stays():
    model = repaired("matched_parity", covariates="degree", tolerance=0.05)
    focal, with_other_club = people(100_000, 1, a=1), people(100_000, 1, a=1, club_as=0)
    assert model.certificate_.verdict == "satisfied"
    assert abs(model.predict(focal).mean() - model.predict(with_other_club).mean()) < 0.05
    assert gap(model.predict(NEW)) < -0.1


@pytest.mark.parametrize("labels", [{"resolving": "degree"}, {"unfair": ["a -> club -> y", "a -> y"]}])
def test_unfair_paths_close_in_both_orders_and_fair_ones_stay(labels):
    model = repaired("path_specific_fairness", graph=GRAPH, tolerance=0.05, **labels)
    rate = {
        (degree, club): model.predict(people(100_000, 1, degree_as=degree, club_as=club)).mean()
        for degree in (0, 1)
        for club in (0, 1)
    }
    assert model.certificate_.verdict == "satisfied"
    assert abs(rate[0, 1] - rate[0, 0]) < 0.05 and abs(rate[1, 1] - rate[1, 0]) < 0.05
    assert rate[1, 0] - rate[0, 0] < -0.1
    dropped = LogisticRegression().fit(OLD[["degree", "talent"]], OLD["y"])
    assert model.score(NEW, NEW["y"]) > dropped.score(NEW[["degree", "talent"]], NEW["y"])


def test_an_aware_regression_is_the_closed_form():
    """Equal means at the least squared error move each group's predictions by a constant."""
    model = cf.FairRegressor(LinearRegression(), protected="a", criterion="mean_parity", aware=True, tolerance=0.15)
    predictions = model.fit(OLD[INPUTS], OLD["pay"]).predict(NEW)
    moved = pd.Series(predictions - model.estimator_.predict(NEW[INPUTS])).groupby(NEW["a"])
    assert moved.std().max() < 1e-9
    assert moved.mean()[1] * 0.4 == pytest.approx(-moved.mean()[0] * 0.6, rel=0.05)
    assert model.certificate_.verdict == "satisfied" and abs(gap(predictions)) < 0.15


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "matched_parity", "covariates": "degree"},
        {"criterion": "path_specific_fairness", "graph": GRAPH, "resolving": "degree"},
    ],
)
def test_a_regression_meets_causal_criteria(options):
    model = cf.FairRegressor(LinearRegression(), protected="a", tolerance=0.15, **options).fit(OLD[INPUTS], OLD["pay"])
    means = [model.predict(people(100_000, 1, degree_as=1, club_as=club)).mean() for club in (0, 1)]
    assert model.certificate_.verdict == "satisfied" and abs(means[1] - means[0]) < 0.15


def test_many_groups_and_sample_weights():
    def in_four(data):
        return data.assign(a=np.char.add(data["a"].to_numpy().astype(str), np.where(data["talent"] > 0, "+", "-")))

    # The focal group's best are sampled at a third of the rate, which the weights undo.
    is_rare = (OLD["a"] == 1) & (OLD["club"] > 0)
    kept = ~is_rare | (OLD.index % 3 == 0)
    old, new = in_four(OLD)[kept], in_four(NEW)
    model = cf.FairClassifier(LinearSVC(), protected="a", criterion="demographic_parity", tolerance=0.08, aware=True)
    model.set_params(estimator=make_pipeline(make_column_transformer(("passthrough", INPUTS[1:])), LinearSVC()))
    model.fit(old[INPUTS], old["y"], sample_weight=1 + 2 * is_rare[kept])
    rates = pd.Series(model.predict(new)).groupby(new["a"]).mean()
    assert model.certificate_.verdict == "satisfied"
    assert (rates - rates[model.certificate_.settings["reference"]]).abs().max() < 0.08


def test_a_fair_model_is_left_as_it_is_and_the_gains_set_the_cut():
    data = OLD.assign(a=np.random.default_rng(5).permutation(OLD["a"]))
    model = repaired("demographic_parity", data=data, tolerance=0.06)
    assert (model.predict(NEW) == model.estimator_.predict(NEW[INPUTS[1:]])).all()
    cautious = repaired("demographic_parity", data=data, tolerance=0.06, benefit=1, loss=-3)
    assert (cautious.predict(NEW) == (cautious.estimator_.predict_proba(NEW[INPUTS[1:]])[:, 1] > 0.75)).all()


def test_an_overfitted_estimator_gets_an_honest_certificate_and_a_fitted_one_is_kept():
    tree = repaired("demographic_parity", DecisionTreeClassifier(min_samples_leaf=3), tolerance=0.05)
    claimed = tree.certificate_.tidy().set_index("term")["estimate"]["accuracy"]
    assert claimed == pytest.approx(tree.score(NEW, NEW["y"]), abs=0.02)
    assert abs(gap(tree.predict(NEW))) < 0.05
    other = people(3_000, seed=2)
    fitted = LogisticRegression().fit(other[["club", "degree"]], other["y"])
    model = repaired("demographic_parity", fitted, prefit=True, tolerance=0.04)
    assert model.estimator_ is fitted and abs(gap(model.predict(NEW[["degree", "club"]]))) < 0.04
    with pytest.raises(cf.DataError, match="aware=True"):
        repaired("demographic_parity", LogisticRegression().fit(other[INPUTS], other["y"]), prefit=True)


def test_answers_depend_on_the_row_alone_and_survive_a_pickle_a_grid_search_and_an_audit():
    def with_labels(data):
        return data.assign(town=np.where(data["club"] > 0, "north", "south"))[[*INPUTS, "town"]]

    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder="passthrough")
    model = cf.FairClassifier(make_pipeline(encoder, LogisticRegression()), protected="a", criterion="four_fifths")
    old, new = with_labels(OLD.head(4_000)), with_labels(NEW.head(3_000))
    labels = OLD["y"].head(4_000).map({0: "no", 1: "yes"})
    search = GridSearchCV(model, {"estimator__logisticregression__alpha": [1e6, 1]}, cv=2).fit(old, labels)
    assert search.best_params_ == {"estimator__logisticregression__alpha": 1}
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    new.loc[0, "town"] = "unheard of"
    assert [model.predict(new.iloc[[row], ::-1])[0] for row in range(30)] == model.predict(new)[:30].tolist()
    shuffled = old.sample(frac=1, random_state=0)
    again = search.best_estimator_.fit(shuffled, labels[shuffled.index])
    assert np.mean(again.predict(new) == model.predict(new)) > 0.998
    audit = cf.audit({"protected": "a"}, data=new, model=model)
    rates = audit.results["group_metrics"].tidy().query("term == 'selection_rate'")["estimate"]
    assert rates.tolist() == pytest.approx(pd.Series(model.predict(new) == "yes").groupby(new["a"]).mean().tolist())


def test_what_cannot_be_certified_or_met_says_so():
    for rows, words in ((1_000, "too small to certify"), (30, "too small to repair")):
        small = repaired("demographic_parity", data=OLD.head(rows))
        assert small.certificate_.verdict == "inconclusive" and words in str(small.certificate_)
        assert small.score(NEW, NEW["y"]) > max(NEW["y"].mean(), 1 - NEW["y"].mean()) + 0.05
    # The only input is the group's own stand-in, so any use of it leaves a gap.
    data = pd.DataFrame({"a": OLD["a"], "x": (OLD["a"] + (OLD.index % 10 == 0)) % 2})
    model = cf.FairClassifier(LogisticRegression(), protected="a", criterion="demographic_parity", tolerance=0.05)
    with pytest.warns(UserWarning, match="cannot be met"):
        model.fit(data, np.random.default_rng(0).random(len(data)) < 0.2 + 0.6 * data["x"])
    assert len(set(model.predict(data))) == 1


def test_copies_of_a_person_are_held_out_together():
    copies = pd.concat([OLD.head(1_000).assign(person=range(1_000))] * 5)
    model = cf.FairClassifier(DecisionTreeClassifier(), protected="a", criterion="four_fifths", cluster="person")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = model.fit(copies[[*INPUTS, "person"]], copies["y"]).certificate_.tidy().set_index("term")
    assert rows.loc["accuracy_before", "estimate"] < 0.8
    assert rows.loc["accuracy", "std_error"] == pytest.approx(stats.bernoulli(0.68).std() / 20, rel=0.2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"criterion": "demographic_party"}, "demographic_parity"),
        ({"criterion": "matched_parity"}, "needs covariates"),
        ({"criterion": "path_specific_fairness"}, "needs graph"),
        ({"criterion": "four_fifths", "tolerance": 0.1}, "no tolerance"),
        ({"criterion": "four_fifths", "resolving": "degree"}, "cannot honour"),
        ({"criterion": "four_fifths", "loss": 1}, "below"),
        ({"criterion": "path_specific_fairness", "graph": "a -> {degree club} -> y"}, "talent"),
        ({"criterion": "path_specific_fairness", "graph": GRAPH + "; z -> club"}, "latent"),
        ({"criterion": "path_specific_fairness", "graph": GRAPH + "; club -> degree", "resolving": "degree"}, "recant"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(cf.CausalFairError, match=words):
        repaired(**options)


def test_an_aware_model_needs_a_known_group_and_the_favoured_class_is_never_guessed():
    model = repaired("demographic_parity", data=OLD.head(500), aware=True)
    for group, words in ((np.nan, "blanks"), (7, "had no 7")):
        with pytest.raises(cf.DataError, match=words):
            model.predict(NEW.head(3).assign(a=group))
    with pytest.raises(cf.DataError, match="positive="):
        repaired("four_fifths", data=OLD.assign(y=OLD["y"].map({0: "denied", 1: "approved"})))
