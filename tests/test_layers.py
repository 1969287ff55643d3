"""Imports run one way."""

import ast
from pathlib import Path

import networkx as nx

PACKAGE = Path(__file__).parents[1] / "causalfair"
LAYERS = ["__init__", "__main__", "cli", "auditing", "report", "analyses", "methods", "inputs", "core"]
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
    families = [(name.split(".")[:2], other.split(".")[:2]) for name, other in IMPORTS.edges]
    assert [pair for pair in families if pair[0][0] == pair[1][0] == "analyses" and pair[0] != pair[1]] == []


def test_no_imports_run_in_a_circle():
    assert [circle for circle in nx.strongly_connected_components(IMPORTS) if len(circle) > 1] == []
