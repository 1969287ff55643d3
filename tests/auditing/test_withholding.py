"""The summary, the JSON and the page show nothing that rests on a few people."""

import base64
import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import value

SECRETS = re.compile(r"Intersex|Director|Badge|\b73,?519\b")
GRAPH = "sex -> role -> {hired stayed score}; sex -> {hired score}; years -> score"
SPECS = {
    "pay": {"outcome": "pay", "covariates": ["years", "badge"]},
    "decisions": {
        "prediction": "hired",
        "outcome": "stayed",
        "exact": "role",
        "given": "role",
        "impact_tables": {},
        "matched_metrics": {"sensitivity": True},
    },
    "intersections": {"protected": ["sex", "role"], "prediction": "hired", "impact_tables": {}},
    "graph": {"prediction": "score", "outcome": "stayed", "graph": GRAPH, "path_effects": {"by": "role"}},
}


@pytest.fixture
def staff():
    rng, rows = np.random.default_rng(0), 300
    table = pd.DataFrame(
        {
            "badge": [f"Badge {number}" for number in range(rows)],
            "sex": ["Intersex"] * 2 + rng.choice(["Female", "Male"], rows - 2, p=[0.4, 0.6]).tolist(),
            "role": [*rng.choice(["cook", "driver"], rows - 1).tolist(), "Director"],
            "years": rng.integers(0, 30, rows),
            "pay": [73_519] * 2 + rng.integers(30_000, 50_000, rows - 2).tolist(),
            "score": rng.random(rows),
        }
    )
    return table.assign(hired=(rng.random(rows) < 0.5) * 1, stayed=rng.integers(0, 2, rows))


def everything_shown(audit):
    page = audit.to_html()
    plots = [base64.b64decode(plot).decode() for plot in re.findall(r'base64,([^"]*)', page)]
    return "\n".join([str(audit), audit.to_json(), re.sub(r'base64,[^"]*', "", page), *plots])


@pytest.mark.parametrize("name", SPECS)
def test_small_groups_and_rare_labels_are_withheld_unless_asked_for(staff, name):
    spec = {"protected": "sex"} | SPECS[name]
    audit, whole = cf.audit(spec, staff), cf.audit(spec | {"min_group": 1}, staff)
    shown = everything_shown(audit)
    assert SECRETS.findall(shown) == []
    assert "withheld" in shown
    assert "Female" in shown
    assert "Intersex" in whole.to_json()
    assert "withheld" not in whole.to_json()
    assert audit.to_dict()["verdicts"] == whole.to_dict()["verdicts"]
    pd.testing.assert_frame_equal(audit.tidy(), whole.tidy())


def test_people_are_counted_in_engines_and_tables_of_counts_too():
    cells = pd.DataFrame({"sex": ["Female"] * 2 + ["Male"] * 2 + ["Intersex"], "hired": [0, 1, 0, 1, 1]})
    spec = {"protected": "sex", "prediction": "hired", "counts": "n"}
    for people, is_shown in ((4, False), (5, True)):
        table = duckdb.from_df(cells.assign(n=[40, 60, 70, 80, people]))
        assert ("Intersex" in cf.audit(spec, table).to_json()) == is_shown


def test_a_large_group_with_few_known_values_is_small(staff):
    table = staff.assign(
        sex=["Intersex"] * 20 + list(staff["sex"][20:]), pay=staff["pay"].mask(staff.index.isin(range(2, 20)))
    )
    assert (
        SECRETS.findall(cf.audit({"protected": "sex", "outcome": "pay", "covariates": "years"}, table).to_json()) == []
    )


def test_a_rate_among_a_few_people_of_a_large_group_is_withheld_with_its_gaps(staff):
    table = staff[2:].assign(stayed=lambda own: own["stayed"].mask(own["sex"] == "Female", 0))
    table.loc[table.index[table["sex"] == "Female"][:3], "stayed"] = 1
    audit = cf.audit({"protected": "sex", "prediction": "hired", "outcome": "stayed", "exact": "role"}, table)
    assert np.isfinite(value(audit.results["group_metrics"], "tpr", "Female"))
    for result in audit.to_dict()["results"].values():
        own = {row["term"]: row for row in result["estimates"] if row["group"] == "Female"}
        assert (own["tpr"]["estimate"], own["tpr_gap"]["ci_low"], own["tpr_gap"]["note"]) == (None, None, "withheld")
        assert own["fpr_gap"]["estimate"] is not None
        assert "true positive rate is" not in " ".join(result["reasons"].values())


def test_no_gap_or_ratio_gives_a_small_group_away():
    table = pd.DataFrame({"sex": ["Female"] * 30 + ["Male"] * 40 + ["Intersex"] * 3, "hired": [0, 1] * 35 + [1] * 3})
    spec = {"protected": "sex", "prediction": "hired", "impact_tables": {}}
    results = cf.audit(spec, table).to_dict()["results"]
    assert {row["estimate"] for row in results["group_metrics"]["estimates"] if row["term"] == "impact_ratio"} == {None}
    shown = [(row["rate"], row["impact_ratio"]) for row in results["impact_tables"]["details"]["By sex"]]
    assert shown == [(0.5, None)] * 2
    against = cf.audit(spec | {"reference": "Intersex"}, table).to_dict()["results"]["group_metrics"]
    assert against["estimates"] == []
    assert "Intersex" not in json.dumps(against)


def test_the_command_line_withholds_and_names_no_folder(run, staff, tmp_path):
    staff.to_csv("staff.csv", index=False)
    Path("g.dag").write_text("sex -> role -> hired; sex -> hired")
    audit = (
        f"audit {tmp_path}/staff.csv --protected sex --prediction hired --graph {tmp_path}/g.dag --only group_metrics"
    )
    shown = run(f"{audit} --out r.html --json -")[1]
    assert json.loads(shown)["spec"].items() >= {"data": "staff.csv", "graph": "g.dag"}.items()
    assert tmp_path.name not in shown + Path("r.html").read_text(encoding="utf-8")
    allocate = "allocate staff.csv --units 9 --principle need:pay --protected sex --json a.json --plot a.svg"
    for words in (f"{audit} --json a.json", allocate):
        assert "Intersex" not in run(words)[1] + Path("a.json").read_text()
        assert "Intersex" in run(f"{words} --min-group 1")[1] + Path("a.json").read_text()
    assert run("init staff.csv")[0] == 0
    draft = Path("audit.toml").read_text()
    assert (SECRETS.findall(draft), "'Female', 'Male'" in draft) == ([], True)


def test_a_stratum_of_a_few_people_is_withheld_even_if_it_is_a_number(staff):
    table = staff[2:].assign(years=lambda own: own["years"] % 3)
    table.loc[table.groupby("sex").head(3).index, "years"] = 41
    spec = {"protected": "sex", "prediction": "hired", "graph": "sex -> years -> hired; sex -> hired"}
    audit = cf.audit(spec | {"path_effects": {"by": "years"}}, table)
    assert "direct where years is 41" in set(audit.tidy()["term"])
    assert ("years is 41" in audit.to_json(), "years is 2" in audit.to_json()) == (False, True)


def test_the_ends_of_a_curve_go_without_a_note(staff):
    table = staff[2:]
    audit = cf.audit({"protected": "sex", "prediction": "pay"}, table)
    assert "withheld" not in everything_shown(audit)
    curves = pd.DataFrame(audit.to_dict()["results"]["score_metrics"]["details"]["Rates over thresholds"])
    people = curves["group"].map(table["sex"].value_counts())
    assert (people * curves["selection_rate"]).round().between(5, people - 5).all()


@pytest.mark.parametrize("scarce", ["Female", "Male"])
@pytest.mark.parametrize("people", [4, 5])
def test_a_comparison_with_a_few_people_of_a_large_group_is_withheld(scarce, people):
    table = pd.DataFrame({"sex": ["Female"] * 10 + ["Male"] * 12, "role": "cook", "years": 3.0, "hired": [0, 1] * 11})
    table.loc[table.index[table["sex"] == scarce][people:], ["role", "years"]] = "driver", 7.0
    spec = {"protected": "sex", "prediction": "hired", "exact": "role", "covariates": "years", "given": "role"}
    audit = cf.audit(spec, table)
    assert np.isfinite(value(audit.results["group_metrics"], "conditional_selection_rate_gap", "Female"))
    plain, matched = (audit.to_dict()["results"][name] for name in ("group_metrics", "matched_metrics"))
    gaps = {row["term"]: row["estimate"] for row in plain["estimates"] if row["group"] == "Female"}
    is_shown = [
        gaps["conditional_selection_rate_gap"] is not None,
        "withheld" not in plain["reasons"]["conditional_demographic_parity"],
        bool(matched["estimates"]),
        bool(matched["details"]["Balance"]),
        "withheld" not in matched["reasons"]["matched_parity"],
        "How alike" in audit.to_html(),
    ]
    assert is_shown == [people == 5] * 6
    assert gaps["selection_rate_gap"] == 0


def test_strata_are_withheld_under_a_higher_min_group():
    table = pd.DataFrame({"sex": ["Female", "Male"] * 50, "years": [41] * 16 + [2] * 84})
    table["hired"] = [0, 1] * 8 + [0, 0, 1, 1] * 21
    spec = {"protected": "sex", "prediction": "hired", "given": "years"}
    assert "years is 41" in str(cf.audit(spec, table))
    assert "years is 41" not in everything_shown(cf.audit(spec | {"min_group": 10}, table))


@pytest.mark.parametrize("size", [1, 5_000])
def test_a_decision_that_few_people_got_is_withheld(size):
    rows = [(sex, said, 20 * size) for sex in "FM" for said in ("approve", "refer", "deny")]
    table = pd.DataFrame([*rows, ("F", "deceased", 4)], columns=["sex", "said", "n"])
    spec = {"protected": "sex", "prediction": "said", "counts": "n"}
    shown = everything_shown(cf.audit(spec, table))
    assert ("rate of refer" in shown, "deceased" in shown) == (True, False)
    assert "deceased" in cf.audit(spec | {"min_group": 1}, table).to_json()
