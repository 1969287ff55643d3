import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

AUDIT = "audit loans.csv --protected race --prediction approved"
ROOT = Path(__file__).parents[2]


def test_flags_give_a_summary_a_page_json_and_pairs(run, loans):
    status, text, _ = run(
        f"{AUDIT} --outcome repaid --covariates income --id case --out r.html --json r.json --pairs p.csv"
    )
    assert status == 0
    assert "the black group is worse off" in " ".join(text.split())
    assert json.loads(Path("r.json").read_text())["verdicts"]["matched_metrics.equalized_odds"] == "violated"
    first = pd.read_csv("p.csv").iloc[0]
    assert list(loans.set_index("case")["race"][[first["focal"], first["reference"]]]) == ["black", "white"]
    assert abs(first["difference"]) == 1
    assert "case-" not in text + Path("r.html").read_text(encoding="utf-8") + Path("r.json").read_text()


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--fail-on violated", 1),
        ("--fail-on inconclusive --tolerance 0.9 --criteria demographic_parity", 0),
        ("--fail-on violated --criteria four_fifth", 2),
        ("--fail-on bad", 2),
    ],
)
def test_the_gate(run, flags, status):
    assert run(f"{AUDIT} {flags}")[0] == status


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("audit loans.csv --protected Race --prediction approved", "Did you mean 'race'"),
        (f"{AUDIT} --graph race->approved->race", "cycle"),
        ("audit empty.csv --protected race --prediction approved", "is empty"),
        ("audit one.csv --protected race --prediction approved", "only one group"),
        ("audit absent.csv --protected race --prediction approved", "absent.csv"),
        ("audit loans.csv --protected approved --prediction race", "--positive 'white'"),
        ("audit loans.csv --prediction approved", "--protected"),
        ("audit loans.csv --protected race", "--prediction or --outcome"),
        ("audit broken.toml", "line 1"),
        (f"{AUDIT} --json loans.csv", "would replace"),
        (f"{AUDIT} --json nowhere/r.json", "no folder"),
        (f"{AUDIT} --pairs p.csv", "--covariates"),
        ("demo compass", "Did you mean 'compas'"),
    ],
)
def test_bad_input_gets_one_line_and_keeps_the_earlier_report(run, loans, words, cause):
    Path("empty.csv").touch()
    Path("broken.toml").write_text("protected = race")
    Path("r.html").write_text("earlier")
    loans[loans["race"] == "white"].to_csv("one.csv")
    status, _, errors = run(f"{words} --out r.html")
    assert (status, errors.count("\n"), Path("r.html").read_text()) == (2, 1, "earlier")
    assert cause in errors


def test_labels_codes_and_shares_from_flags(run, loans):
    table = loans.assign(
        approved=loans["approved"].map({1: "<=50K", 0: ">50K"}), race=loans["race"].where(loans.index >= 9, "?")
    )
    table.to_csv("loans.csv", sep=";")
    text = run(f"{AUDIT} --positive <=50K --missing race=? --population-shares black=0.5,white=0.5 --json -")[1]
    results = json.loads(text)["results"]
    assert results["group_metrics"]["rows"]["excluded"] == {"blank race": 9}
    assert results["selection_bound"]["estimates"][0]["estimate"] == pytest.approx(3 / 7, abs=0.04)


def test_impact_tables_are_printed(run):
    assert "impact_ratio" in run(f"{AUDIT} --impact-tables")[1]


def test_init_drafts_a_spec_that_runs_from_anywhere_and_is_never_replaced(run):
    Path("audits").mkdir()
    assert run("init loans.csv --out audits/a.toml")[0] == 0
    draft = Path("audits/a.toml").read_text()
    assert "race: 'black', 'white'" in draft
    assert "case-" not in draft
    assert "protected" in run("audit audits/a.toml")[2]
    draft = draft.replace('# protected = "COLUMN"', 'protected = "race"').replace(
        '# outcome = "COLUMN"', 'outcome = "pay"'
    )
    Path("audits/a.toml").write_text("\ufeff" + draft, encoding="utf-8", newline="\r\n")
    assert "equal means" in run("audit audits/a.toml")[1]
    assert "already exists" in run("init loans.csv --out audits/a.toml")[2]


@pytest.mark.parametrize(
    ("purpose", "roles", "analysis"),
    [
        ("pay", "--outcome pay --covariates income", "pay_tables"),
        ("lending", "--prediction approved --covariates income", "adjusted_gap"),
        ("hiring", "--prediction approved --by income", "pooled over the strata"),
    ],
)
def test_a_drafted_review_runs(run, purpose, roles, analysis):
    assert run(f"init loans.csv --for {purpose} --protected race {roles}")[0] == 0
    status, text, _ = run("audit audit.toml")
    assert (status, analysis in text) == (0, True)
    assert "pay" in run("init loans.csv --for payroll --out other.toml")[2]


def test_a_remedy_closes_the_gap_or_keeps_to_its_budget(run, loans):
    audit = "audit loans.csv --protected race --outcome pay --covariates income --id case"
    assert run(f"{audit} --remedy raises.csv")[0] == 0
    raises = pd.read_csv("raises.csv")
    assert raises["raise"].is_monotonic_decreasing
    mended = loans["pay"] + loans["case"].map(raises.set_index("case")["raise"])
    terms = np.column_stack([np.ones(len(loans)), loans["income"], loans["race"] == "black"])
    assert np.linalg.lstsq(terms, mended)[0][2] == pytest.approx(0, abs=1e-6)
    assert "at a cost of 50,000." in run(f"{audit} --remedy raises.csv --budget 50000")[1]
    assert pd.read_csv("raises.csv")["raise"].sum() == pytest.approx(50_000)
    assert "under 5 people" in run(f"{audit} --remedy raises.csv --budget 1")[1]
    assert "--remedy" in run(f"{audit} --budget 5")[2]
    assert "covariates" in run("audit loans.csv --protected race --outcome pay --remedy none.csv")[2]
    assert not Path("none.csv").exists()


def test_graph_and_selection(run):
    Path("g.dag").write_text("race -> income -> approved; income -> s; s [selected]")
    assert "race -> income -> approved" in run("graph g.dag --protected race --outcome approved --out g.png")[1]
    assert Path("g.png").read_bytes().startswith(b"\x89PNG")
    status, text, _ = run("selection g.dag --protected race --fail-on violated --out s.html")
    assert (status, "noise(income)" in text) == (1, True)
    assert "refutes" in run("selection loans.csv --protected race --population-shares black=0.5 --deterministic")[1]


def test_allocate(run, loans):
    assert run("allocate loans.csv --units 10 --principle need:pay --id case --out c.csv --plot c.svg")[0] == 0
    assert set(pd.read_csv("c.csv").query("selected")["case"]) == set(loans.nsmallest(10, "pay")["case"])
    assert "Gini" in run("allocate loans.csv --units 10 --principle lottery --principle equal-outcomes:pay,income")[1]
    assert (
        "2 times need"
        in run("allocate loans.csv --units 9 --principle need:pay --principle desert:income --combine 2,1")[1]
    )
    assert "need:COLUMN" in run("allocate loans.csv --units 10 --principle need")[2]


def python(*words, folder, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_no_analysis(tmp_path):
    assert python("-c", "import sys, causalfair.cli; print('pandas' in sys.modules)", folder=tmp_path) == "False\n"


def test_json_is_the_same_in_any_process(tmp_path):
    words = ["-m", "causalfair", "demo", "german_credit", "--json", "-"]
    assert python(*words, folder=tmp_path, PYTHONHASHSEED="1") == python(*words, folder=tmp_path, PYTHONHASHSEED="2")


def test_the_wheel_runs_both_demos_offline_in_another_folder(tmp_path):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, folder=ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import socket, sys, causalfair.cli\n"
        "socket.socket.connect = None\n"
        "print(causalfair.__file__)\n"
        "causalfair.cli.main(['demo', sys.argv[1], '--out', 'report.html'])"
    )
    for name, finding in (("berkeley", "Simpson"), ("compas", "African-American")):
        assert python("-c", script, name, folder=tmp_path, PYTHONPATH="site").startswith(str(tmp_path))
        assert finding in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_specs_data_is_never_replaced_whatever_its_name(run):
    data = Path("loans.csv").rename("loans{1}.csv")
    Path("a.toml").write_text(f'data = "{data}"\nprotected = "race"\nprediction = "approved"')
    assert "would replace" in run("audit a.toml --json", data)[2]
    assert data.read_text().startswith("case,")
