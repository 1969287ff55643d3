"""The report as a reader meets it, in Chromium."""

import fcntl
import json
import os
import re
import shutil
import tomllib
from datetime import date

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.analyses.declaration import declared
from causalfair.inputs.datasets import NAMES, dataset_folder
from tests.auditing.browser import SIZES, measured
from tests.auditing.demos import demo

LONG = "Native Hawaiian or Other Pacific Islander, not Hispanic or Latino"
HOSTILE = '=<script>document.title="run"</script>$x^${0}\x1b[2J\u202e'


def counted(columns, cells):
    """A table of counts, from each cell's number of people and share with a yes."""
    rows = [(*cell, yes, round(size * (share if yes else 1 - share))) for *cell, size, share in cells for yes in (0, 1)]
    return pd.DataFrame(rows, columns=[*columns, "n"])


def departments():
    cells = [("F", "law", 0.35), ("M", "law", 0.5), ("F", "art", 0.56), ("M", "art", 0.4)]
    table = counted(["sex", "dept", "hired"], [(sex, dept, 30_000, share) for sex, dept, share in cells])
    spec = {"protected": "sex", "reference": "M", "prediction": "hired", "counts": "n", "path_effects": {"by": "dept"}}
    labels = {"sex": {"values": {"F": "women", "M": "men"}}}
    return cf.audit(spec | {"graph": "sex -> dept -> hired; sex -> hired", "labels": labels}, table)


def races():
    sizes = {"White": (20_000, 0.8), "Black": (1_337, 0.6), "Hispanic": (900, 0.7), LONG: (46, 0.2)}
    sizes |= {HOSTILE: (19_000, 0.8)}
    cells = [(race, band, size // 2, share) for race, (size, share) in sizes.items() for band in ("low", "high")]
    spec = {"protected": "race", "prediction": "approved", "counts": "n", "exact": "band", "impact_tables": {}}
    return cf.audit(spec, counted(["race", "band", "approved"], cells))


def refuted():
    spec = tomllib.loads((dataset_folder("compas") / "audit.toml").read_text(encoding="utf-8"))
    spec["graph"] = "race -> decile_score; priors_count -> decile_score; age -> decile_score"
    del spec["data"]
    return cf.audit(spec | {"only": ["group_metrics", "path_effects", "check_markov"]}, cf.load_dataset("compas"))


def interaction():
    """Y = A M + e, so the direct effect is 0 with M as in the reference group, and 1 with M as in the focal group."""
    rng = np.random.default_rng(0)
    focal = rng.random(4_000) < 0.4
    grade = rng.binomial(2, np.where(focal, 0.75, 0.25)) - 0.5
    table = pd.DataFrame({"disabled": np.where(focal, "yes", "no"), "grade": grade})
    table["bonus"] = (focal * grade + rng.normal(10, 0.3, len(table))).round(1)
    spec = {"protected": "disabled", "outcome": "bonus", "graph": "disabled -> grade -> bonus; disabled -> bonus"}
    return cf.audit(spec | {"only": ["score_metrics", "path_effects"]}, table)


CASES = {each.__name__: each for each in (departments, races, refuted, interaction)}
PAGES = [*NAMES, *CASES]


def open_all(folder):
    audits = {name: demo(name) for name in NAMES} | {name: case() for name, case in CASES.items()}
    found = measured({name: audit.to_html() for name, audit in audits.items()}, folder)
    for name, audit in audits.items():
        found[name]["audit"] = {"title": audit.title, "verdicts": audit.verdicts, "analyses": list(audit.results)}
    return found


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium finds on each page at each size. The first worker to need it saves the others the work."""
    own = tmp_path_factory.getbasetemp()
    saved = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "seen.json"
    with saved.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not saved.exists():
            saved.write_text(json.dumps(open_all(tmp_path_factory.mktemp("pages"))))
    return json.loads(saved.read_text())


@pytest.mark.parametrize("name", NAMES)
def test_the_answer_and_its_picture_are_on_the_first_screen(seen, name):
    page = seen[name]["desktop"]
    assert page["answerBottom"] < page["pictureBottom"] <= 900
    assert all(topic in page["panels"][0]["text"] for topic in ("Overall", "Like for like", "By the causal graph"))
    assert all(heading in page["summary"] for heading in ("What to do", "How sure it is", "What it rests on"))
    assert page["height"] < 7_000


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", PAGES)
def test_all_is_legible_with_every_table_open(seen, name, size):
    page = seen[name][size]
    assert (page["text"]["clipped"], page["plots"]["faults"]) == ([], [])
    assert page["overflow"] <= 0
    assert page["text"]["smallest"] >= 11  # pixels, which is over 8 points
    assert page["plots"]["smallest"] >= 9.3  # 7 points


@pytest.mark.parametrize("name", PAGES)
def test_no_verdict_is_worse_than_the_summary_admits(seen, name):
    page, verdicts = seen[name]["desktop"], seen[name]["audit"]["verdicts"]
    rank = {verdict: verdict.rank for verdict in cf.Verdict}.get
    assert min(page["summaryVerdicts"], key=rank) == min(page["verdicts"], key=rank) == min(verdicts.values(), key=rank)
    fairness = [own for key, own in verdicts.items() if not key.startswith(("check_", "selection_"))]
    assert page["answerVerdict"] == min(fairness, key=rank)


@pytest.mark.parametrize("name", PAGES)
def test_every_finding_that_is_no_pass_has_a_next_step(seen, name):
    findings = seen[name]["desktop"]["findings"]
    assert findings
    assert [each["text"] for each in findings if bool(each["next"]) == (each["verdict"] == "satisfied")] == []


@pytest.mark.parametrize("name", PAGES)
def test_it_has_contents_a_date_and_labels_for_screen_readers(seen, name):
    page = seen[name]["desktop"]
    assert set(page["contents"]) == page["sections"].keys() - {"summary"} >= set(seen[name]["audit"]["analyses"])
    assert (page["deadLinks"], page["unlabelled"], page["brokenImages"], page["scripts"]) == ([], 0, 0, 0)
    assert page["images"] > 1
    assert 0 <= (date.today() - date.fromisoformat(page["date"])).days <= 1
    assert page["title"] == seen[name]["audit"]["title"]


@pytest.mark.parametrize("name", NAMES)
def test_the_demos_speak_the_users_words(seen, name):
    prose = seen[name]["desktop"]["prose"]
    functions = [each for each in declared() if "_" in each]
    columns = [column for column in cf.load_dataset(name) if "_" in column]
    banned = ["positive decision", "audit(", "absence of", "Rates over thresholds", *functions, *columns]
    assert [prose[max(at - 40, 0) : at + 40] for word in banned if (at := prose.find(word)) >= 0] == []


def test_opposite_harms_are_each_in_the_summary(seen):
    page = seen["departments"]["desktop"]
    assert seen["departments"]["audit"]["verdicts"]["path_effects.direct_effect"] == "satisfied"
    assert page["answerVerdict"] == "violated"
    assert re.search(r"dept is law, [^;]* 15\.0 percentage points lower for women", page["headline"])
    assert re.search(r"dept is art, [^;]* 16\.0 percentage points higher for women", page["headline"])
    assert page["panels"][0]["verdicts"][-1] == "violated"


def test_each_group_is_named_with_its_own_verdict_and_the_largest_first(seen):
    page = seen["races"]["desktop"]
    assert re.findall("Black|Hispanic(?! or)|Native", page["headline"]) == ["Black", "Hispanic", "Native"]
    assert [panel["verdicts"][0] for panel in page["panels"]] == ["violated"] * 3 + ["satisfied"]
    assert [panel["name"] for panel in page["panels"]][:3] == ["Black", "Hispanic", LONG]
    impact = next(each for each in page["findings"] if "Adverse impact test" in each["text"])
    assert {"✕ Violated Black", "✓ Satisfied Hispanic"} <= set(impact["groups"])


def test_a_finding_on_a_refuted_graph_is_marked_and_not_headlined(seen):
    page, mark = seen["refuted"]["desktop"], "This rests on a causal graph that the data contradict."
    assert "The data contradict the causal graph" in page["answer"]
    assert not re.search("direct|runs through", page["answer"])
    assert mark in page["panels"][0]["text"].partition("By the causal graph")[2]
    assert mark in page["sections"]["path_effects"]
    assert "What to do Correct the causal graph" in page["summary"]
    assert mark not in page["sections"]["group_metrics"] + seen["compas"]["desktop"]["prose"]


def test_berkeley_has_one_conclusion(seen):
    page = seen["berkeley"]["desktop"]
    assert page["headline"] == (
        "The share admitted is 14.2 percentage points lower for women than for men, and the gap runs through the "
        "choice of department."
    )
    assert re.search(r"runs the other way.* is A, .* 20\.3 percentage points higher for women", page["answer"])
    assert "runs the other way from the overall gap" in page["sections"]["path_effects"]


def test_each_direct_effect_says_for_whom_it_holds(seen):
    page = seen["interaction"]["desktop"]
    drawn = dict(re.findall(r"irectly, for people placed like disabled = (\w+) ([-+.\d]+)", page["panels"][0]["text"]))
    assert {group: float(size) for group, size in drawn.items()} == pytest.approx({"no": 0, "yes": 1}, abs=0.1)
    judged = re.search(r"placed like disabled = (\w+), mean bonus is ([.\d]+)", page["sections"]["path_effects"])
    assert (judged[1], float(judged[2])) == ("yes", pytest.approx(1, abs=0.1))
    assert "That direct part is for people placed like disabled = no" in page["sections"]["path_effects"]
    assert "runs through grade" not in page["answer"]  # with the other placing, none of it does
    assert "for yes than for no" not in page["prose"]


def test_compas_says_why_the_four_fifths_rule_names_another_group(seen):
    assert "fares best, which here is the Other group" in seen["compas"]["desktop"]["sections"]["group_metrics"]


@pytest.mark.parametrize("name", ["berkeley", "german_credit"])
def test_the_pages_spec_repeats_the_audit_beside_the_data_alone(seen, name, tmp_path):
    spec = seen[name]["desktop"]["spec"]
    shutil.copy(dataset_folder(name) / tomllib.loads(spec)["data"], tmp_path)
    (tmp_path / "audit.toml").write_text(spec, encoding="utf-8")
    again = cf.audit(tmp_path / "audit.toml")
    assert (again.to_dict()["results"], str(again)) == (demo(name).to_dict()["results"], str(demo(name)))
