import base64
import html
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.auditing.demos import demo

SPEC = {"protected": "race", "prediction": "approved", "covariates": ["income"]}
HOSTILE = '=<script>document.title="run"</script>$x^$\x1b[2J\u202e'


def losers(audit):
    found = [
        set(re.findall(r"the (\w+) group is worse off", " ".join(text.split())))
        for text in (str(audit), audit.to_html())
    ]
    assert found[0] == found[1]
    return found[0]


def test_swapping_groups_or_favourable_swaps_the_wording(loans):
    plain, swapped = cf.audit(SPEC, loans), cf.audit(SPEC | {"reference": "black"}, loans)
    assert "lower for black than for white" in plain.to_html()
    assert "higher for white than for black" in swapped.to_html()
    assert losers(plain) == losers(swapped) == {"black"}
    assert losers(cf.audit(SPEC | {"favourable": False}, loans)) == {"white"}
    assert losers(cf.audit(SPEC | {"favourable": False}, loans.assign(approved=1 - loans["approved"]))) == {"black"}


def test_the_pages_spec_repeats_the_audit(run):
    first = run(
        "audit loans.csv --protected race --prediction score --threshold 0.5 --exact income --out r.html --json -"
    )[1]
    page = Path("r.html").read_text(encoding="utf-8")
    spec = tomllib.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", page, re.S)[1]))
    assert cf.audit(spec).to_json() == first


@pytest.fixture
def hostile(loans):
    table = loans.replace("black", HOSTILE).rename(columns={"income": "<b>in$come$</b>"})
    graph = [("race", "<b>in$come$</b>"), ("<b>in$come$</b>", "approved"), ("race", "approved")]
    return cf.audit({"protected": "race", "prediction": "approved", "graph": graph, "impact_tables": {}}, table)


def test_users_text_stays_text(hostile):
    page = hostile.to_html()
    assert not re.search("<script|<b>|\x1b|\u202e|https?://", page)
    assert not re.search("\x1b|\u202e", str(hostile))
    assert "<script" not in hostile._repr_html_()
    plots = [ElementTree.fromstring(base64.b64decode(plot)) for plot in re.findall(r'base64,([^"]*)', page)]
    assert any("<b>in$come$</b>" in "".join(plot.itertext()) for plot in plots)


def test_the_opening_names_the_label_that_was_taken_as_positive(loans):
    table = loans.assign(approved=loans["approved"].map({1: "granted", 0: "refused"}))
    audit = cf.audit(SPEC | {"outcome": "repaid", "positive": "refused", "favourable": False}, table)
    assert "approved is refused, which is taken to be bad" in audit.to_html()


def plain(audit):
    return " ".join(str(audit).split())


def opening(audit):
    return plain(audit).partition("THE EVIDENCE")[0]


def test_a_tables_own_graph_is_written_out_too(loans, tmp_path):
    (tmp_path / "in").mkdir()
    loans.to_csv(tmp_path / "in" / "loans.csv", index=False)
    (tmp_path / "own.dag").write_text("race -> income -> approved; race -> approved")
    spec = {"data": str(tmp_path / "in" / "loans.csv"), "protected": "race", "prediction": "approved"}
    audit = cf.audit(spec | {"only": "path_effects", "path_effects": {"graph": str(tmp_path / "own.dag")}})
    (tmp_path / "own.dag").unlink()
    saved = html.unescape(re.search(r"<pre>(.*?)</pre>", audit.to_html(), re.S)[1])
    (tmp_path / "in" / "audit.toml").write_text(saved, encoding="utf-8")
    assert cf.audit(tmp_path / "in" / "audit.toml").to_dict()["results"] == audit.to_dict()["results"]


def test_each_whisker_of_the_waterfall_is_its_parts_own_interval():
    effects = demo("berkeley").results["path_effects"]
    limits = effects.tidy().set_index("term").loc[["direct", "via_department", "spurious", "observed_gap"]]
    whiskers = [segment[:, 0] for segment in effects.plot().collections[-1].get_segments()]
    assert np.allclose(whiskers, limits[["ci_low", "ci_high"]])


LABELS = {
    "approved": {"name": "the loan decision", "yes": "granted a loan", "no": "denied"},
    "repaid": {"yes": "who paid in full", "no": "who defaulted"},
    "race": {"values": {"black": "Black applicants", "white": "White applicants"}},
    "income": "income band",
}


def test_labels_reword_the_summary_and_leave_the_results_alone(loans):
    spec = SPEC | {"outcome": "repaid"}
    audit = cf.audit(spec | {"labels": LABELS}, loans)
    rates = loans[loans["repaid"] == 1].groupby("race")["approved"].mean()
    gap = 100 * (rates["white"] - rates["black"])
    assert (
        f"share granted a loan among those who paid in full is {gap:.1f} percentage points lower for Black applicants "
        "than for White applicants"
    ) in plain(audit)
    assert not re.search(r"\b(black|white|positive|approved)\b", plain(audit))
    assert audit.to_dict()["results"] == cf.audit(spec, loans).to_dict()["results"]


def test_a_label_is_not_put_in_place_of_an_ordinary_word(loans):
    table = loans.rename(columns={"race": "group", "approved": "decision"}).replace({"black": "no", "white": "A"})
    labels = {"group": {"name": "origin", "values": {"no": "A", "A": "natives"}}, "decision": "ruling"}
    spec = {"protected": "group", "prediction": "decision", "labels": labels}
    text = plain(cf.audit(spec | {"tolerance": 0.9}, table))
    assert "differs between A and natives by no more than 90.0" in text
    assert "favourable decision" in text
    assert "A yes means that ruling is 1" in text


def test_the_labels_yes_is_not_used_for_another_threshold(loans):
    spec = {"protected": "race", "prediction": "score", "threshold": 0.5, "labels": {"score": {"yes": "shortlisted"}}}
    text = plain(cf.audit(spec | {"only": "group_metrics", "group_metrics": {"threshold": 0.8}}, loans))
    assert "share with score of 0.8 or more" in text
    assert "shortlisted" not in text


def test_models_decisions_are_not_given_the_outcomes_words(loans):
    spec = {"protected": "race", "outcome": "repaid", "labels": LABELS, "only": "compare_models"}
    table = loans.assign(other=1 - loans["approved"])
    text = plain(cf.audit(spec | {"compare_models": {"predictions": ["approved", "other"]}}, table))
    assert "share given a yes" in text
    assert "share who paid in full is" not in text


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"Race": "origin"}, "Did you mean 'race'"),
        ({"race": {"value": {}}}, "Did you mean 'values'"),
        ({"race": {"values": {"black": "people", "white": "people"}}}, "two values one label"),
        ({"race": {"name": 3}}, "some text"),
        ({"race": ["origin"]}, "name in quotes"),
        ("origin", "dictionary"),
    ],
)
def test_faulty_labels_are_named(loans, labels, message):
    with pytest.raises(cf.DataError, match=message):
        cf.audit(SPEC | {"labels": labels}, loans)


def rates(shares, size):
    """A table of counts in which each group has this share hired."""
    rows = [
        (name, yes, round(size * (share if yes else 1 - share))) for name, share in shares.items() for yes in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["sex", "hired", "n"])


COUNTED = {"protected": "sex", "reference": "M", "prediction": "hired", "counts": "n"}


@pytest.mark.parametrize(
    ("share", "size", "said", "unsaid"),
    [
        (0.5, 50_000, ["SATISFIED Every test", "repeat the audit"], "real"),
        (0.49, 500_000, ["SATISFIED Every test", "real, but within the tolerance"], "VIOLATED"),
        (0.46, 100, ["INCONCLUSIVE These data leave it open", "is an estimated 4.0", "records"], "is real"),
        (0.482, 20_000, ["The gap is real", "set the tolerance"], "If there is no gap"),
    ],
)
def test_the_answer_says_no_more_than_the_interval_does(share, size, said, unsaid):
    text = opening(cf.audit(COUNTED, rates({"F": share, "M": 0.5}, size)))
    assert [words for words in said if words not in text] == []
    assert unsaid not in text


def test_groups_beyond_the_picture_keep_their_verdicts():
    shares = {"M": 0.5} | {f"group {number}": 0.2 for number in range(11)}
    page = cf.audit(COUNTED, rates(shares, 1_000)).to_html()
    table = re.search(r"Each group's verdicts.*?</table>", html.unescape(page), re.S)[0]
    assert table.count("badge violated") == 11
    assert "3 more groups differ too" in page


def test_the_summary_draws_nothing_that_is_withheld():
    table = pd.concat([rates({"F": 0.4, "M": 0.5}, 2_000), rates({"Intersex": 0.0}, 4)])
    spec = COUNTED | {"labels": {"sex": {"values": {"Intersex": "the few"}}}}
    assert "-50.0" in opening(cf.audit(spec | {"min_group": 1}, table))
    assert not re.search(r"-50\.0|the few|Intersex", plain(cf.audit(spec, table)))
    # With a small reference group, every gap would give its rate away.
    assert not re.search(r"\d\.\d", plain(cf.audit(spec | {"reference": "Intersex"}, table)))


def test_a_gap_that_only_some_strata_show_is_the_answer():
    parts = [
        rates({"F": 0.35, "M": 0.5}, 20_000).assign(job="law"),
        rates({"F": 0.55, "M": 0.4}, 20_000).assign(job="art"),
    ]
    text = opening(cf.audit(COUNTED | {"by": "job"}, pd.concat(parts)))
    assert "VIOLATED The overall figures hide" in text
    assert re.search(r"job is law, [^;]* 15\.0 percentage points lower", text)
    assert re.search(r"job is art, [^;]* 15\.0 percentage points higher", text)
