"""Status 1 means the gate alone, and outputs keep what they were."""

import os
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import causalfair as cf
from causalfair.auditing import running

AUDIT = "audit loans.csv --protected race --prediction approved"
GATE = f"{AUDIT} --fail-on violated"


def command(words, **streams):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    words = [sys.executable, "-m", "causalfair", *words.split()]
    return subprocess.run(words, env=environment, stderr=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize(
    ("error", "status"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 3), (EOFError, 3), (MemoryError, 2)]
)
def test_no_failure_looks_like_the_gate(run, monkeypatch, error, status):
    def fail(spec):
        raise error

    monkeypatch.setattr(running, "run_audit", fail)
    assert run(GATE)[0] == status


def test_an_interrupt_inside_duckdb_stays_an_interrupt():
    connection = duckdb.connect(config={"threads": 1})  # other threads would go on counting
    endless = connection.sql("SELECT i % 2 AS a, i % 3 = 0 AS p FROM range(10000000000000) t(i)")
    cf.group_metrics(endless.limit(10), protected="a", prediction="p")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            cf.group_metrics(endless, protected="a", prediction="p")
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_closed_pipe_and_a_full_disk_give_two_and_one_line(run):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed, Path("/dev/full").open("w") as full:
        for output, flags in ((closed, "--outcome repaid --json -"), (full, "")):
            done = command(f"{GATE} {flags}", stdout=output)
            assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_standard_input_is_a_file(run):
    with Path("loans.csv").open() as table:
        done = command(GATE.replace("loans.csv", "-") + " --json r.json", stdin=table, stdout=subprocess.PIPE)
    assert (done.returncode, "3,000 of 3,000 rows used" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"{GATE} --out .", "it is a folder"),
        (f"{GATE} --json twin.csv", "would replace"),
        (f"{GATE} --min-group 0", "--min-group"),
        ("audit deep.toml", "too deeply"),
        ("audit blank.csv --protected race --prediction approved", "'approved' is blank in every row"),
        ("audit blank.xlsx --protected race --outcome pay --covariates income", "formulas"),
    ],
)
def test_bad_input_gives_two_and_one_line(run, loans, words, cause):
    os.link("loans.csv", "twin.csv")
    Path("deep.toml").write_text("caveats = " + "[" * 3_000 + "]" * 3_000)
    loans.assign(approved=None).to_csv("blank.csv", index=False)
    loans.head(30).assign(pay="=2*3").to_excel("blank.xlsx", index=False)
    status, _, errors = run(words)
    assert (status, errors.count("\n"), cause in errors) == (2, 1, True), errors


def test_an_output_keeps_its_mode_and_its_type(run):
    for name in ("private.json", "first.json", "target.json"):
        Path(name).touch(0o600)
    os.link("first.json", "second.json")
    Path("link.json").symlink_to("target.json")
    os.mkfifo("pipe.json")
    piped = []
    reader = threading.Thread(target=lambda: piped.append(Path("pipe.json").read_text()), daemon=True)
    reader.start()
    for name in ("private.json", "first.json", "link.json", "pipe.json"):
        before = Path(name).lstat().st_mode
        assert run(f"{AUDIT} --json {name}")[0] == 0
        assert Path(name).lstat().st_mode == before
    reader.join(60)
    assert stat.S_IMODE(Path("target.json").stat().st_mode) == 0o600
    assert piped * 3 == [Path(name).read_text() for name in ("private.json", "second.json", "target.json")]


def test_an_analysis_at_a_limit_is_skipped_by_name_and_cannot_pass_the_gate(loans, monkeypatch):
    monkeypatch.setattr("causalfair.inputs.tables.frames.MAX_COLLECTED_ROWS", 1_500)
    spec = {"protected": "race", "prediction": "approved", "covariates": "pay", "tolerance": 0.9}
    audit = cf.audit(spec, duckdb.from_df(loans))
    assert "limit" in audit.skipped["matched_metrics"]
    assert audit.worst("group_metrics.demographic_parity") == "satisfied"
    assert audit.worst("matched_metrics") == audit.worst("demographic_parity") == "not_estimable"
    with pytest.raises(cf.DataError, match=r"Nothing can be run: matched_metrics .* limit"):
        cf.audit(spec | {"only": "matched_metrics"}, duckdb.from_df(loans))


def test_a_graph_too_large_to_check_stops_only_its_check(loans, monkeypatch):
    monkeypatch.setattr("causalfair.methods.dependence.statements.MAX_STATEMENTS", 2)
    graph = "race -> approved; income -> pay -> score -> repaid"
    spec = {"protected": "race", "prediction": "approved", "graph": graph, "only": ["group_metrics", "check_markov"]}
    audit = cf.audit(spec, loans)
    assert (list(audit.results), "statements" in audit.skipped["check_markov"]) == (["group_metrics"], True)


def test_a_total_row_changes_no_verdict_and_is_noted(run):
    counts = pd.DataFrame({"race": list("aabb"), "approved": [1, 0, 1, 0], "n": [60, 140, 100, 100]})
    Path("loans.csv").write_text(counts.to_csv(index=False) + "Total,,400\n")
    status, text, _ = run(f"{GATE} --counts n")
    assert (status, "400 of 400 rows" in text, "left out: 1 row" in text) == (1, True, True)


def test_too_many_labels_for_a_model_stop_only_the_analyses_that_fit_one(loans, monkeypatch):
    monkeypatch.setattr("causalfair.methods.learning.features.MAX_LEVELS", 100)
    audit = cf.audit({"protected": "race", "prediction": "approved", "covariates": ["case", "pay"]}, loans)
    assert (list(audit.results), "'case'" in audit.skipped["matched_metrics"]) == (["group_metrics"], True)
