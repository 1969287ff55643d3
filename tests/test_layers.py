"""Imports run one way."""

import ast
import re
from pathlib import Path

import networkx as nx

from causalfair.analyses.declaration import audited_analyses

PACKAGE = Path(__file__).parents[1] / "causalfair"
LAYERS = ["__init__", "__main__", "cli", "auditing", "report", "workflows", "analyses", "methods", "inputs", "core"]
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imported_by(path):
    """Every module of the package that a file imports, inside functions and for type checkers too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("causalfair."):
            source = node.module.removeprefix("causalfair.")
            for alias in node.names:
                yield next(name for name in (f"{source}.{alias.name}", source, f"{source}.__init__") if name in MODULES)


IMPORTS = nx.DiGraph((name, other) for name, path in MODULES.items() for other in imported_by(path))


def test_every_module_lies_in_a_layer_and_imports_none_above_it():
    depth = {name: LAYERS.index(name.split(".")[0]) for name in MODULES}
    assert [(name, other) for name, other in IMPORTS.edges if depth[other] < depth[name]] == []


def test_no_family_of_analyses_imports_another():
    family = {name: name.split(".")[1] for name in MODULES if name.startswith("analyses.")}
    shared = ("declaration", "offer")
    pairs = [(name, other) for name, other in IMPORTS.edges if name in family and other in family]
    assert [(name, other) for name, other in pairs if family[other] not in (family[name], *shared)] == []


def test_audits_and_reports_name_no_analysis():
    paths = [path for folder in ("auditing", "report") for path in (PACKAGE / folder).glob("*.*")]
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    text = re.sub(r'""".*?"""', "", text, flags=re.S)  # a docstring's example may name one
    assert [name for name in audited_analyses() if re.search(rf"[\"'\[]{name}\b", text)] == []
    used = {other for name, other in IMPORTS.edges if name.startswith(("auditing", "report")) and "analyses." in other}
    assert used == {"analyses.declaration", "analyses.offer"}


def test_no_imports_run_in_a_circle():
    assert [circle for circle in nx.strongly_connected_components(IMPORTS) if len(circle) > 1] == []
