import base64
import html
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest

import causalfair as cf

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


def test_the_page_opens_in_a_browser_and_fits_a_phone(hostile, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    (tmp_path / "report.html").write_text(hostile.to_html(), encoding="utf-8")
    (tmp_path / "phone.html").write_text(
        '<iframe src="report.html" width="375" onload="const page = this.contentDocument; document.title = '
        "[page.documentElement.scrollWidth <= 375, page.images.length > 3, [...page.images].every(i => "
        "i.naturalWidth), "
        'page.scripts.length, page.title]"></iframe>'
    )
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"]
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "phone.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>true,true,true,0,Fairness audit of approved by race</title>" in shown


def test_the_opening_names_the_label_that_was_taken_as_positive(loans):
    table = loans.assign(approved=loans["approved"].map({1: "granted", 0: "refused"}))
    audit = cf.audit(SPEC | {"outcome": "repaid", "positive": "refused", "favourable": False}, table)
    assert "approved is refused, which is taken to be bad" in audit.to_html()
