"""The README, the docs and the notebooks do what they say."""

import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from causalfair.cli import main
from causalfair.core import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NUMBER = r"(\d[\d,]*(?:\.\d+)?)"


def is_excerpt(shown, printed):
    """The words are the same, and the figures within a tenth, since other versions of the libraries move them."""
    parts = re.split(NUMBER, " ".join(shown.split()))
    figures = [float(figure.replace(",", "")) for figure in parts[1::2]]
    return any(
        [float(figure.replace(",", "")) for figure in found.groups()] == pytest.approx(figures, rel=0.1)
        for found in re.finditer(NUMBER.join(map(re.escape, parts[::2])), " ".join(printed.split()))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names, printed = page.read_text(encoding="utf-8"), {}, ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("audit.toml").write_text(code, encoding="utf-8")
        elif language == "text":
            printed += capsys.readouterr().out
            assert is_excerpt(code, printed), code
        for program, *words in map(shlex.split, code.splitlines() if language == "console" else ()):
            if program == "python":
                exec(words[1], {})
                continue
            with pytest.raises(SystemExit) as ending:
                main(words)
            assert not ending.value.code
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_draw(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))


def test_the_api_reference_is_current():
    assert runpy.run_path(str(ROOT / "docs/build_api.py"))["page"]() == (ROOT / "docs/api.md").read_text(
        encoding="utf-8"
    )


def test_every_limit_is_stated():
    text = (ROOT / "docs/data.md").read_text(encoding="utf-8")
    assert all(f" {value:,} " in text for name, value in vars(limits).items() if name.startswith("MAX_"))
