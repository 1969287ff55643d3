"""Declarations from files, edge lists, networkx and pgmpy, and back."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from causalfair.core.errors import DataError, GraphError, listing
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, REVERSED, ROLES, Attributes, Declaration
from causalfair.inputs.graph.text import node_attributes, parse

_PGMPY_ROLES = {"latents": "latent", "exposures": "exposure", "outcomes": "outcome"}
_TETRAD = "Graph Nodes:"
_LONGEST_LINE = 10_000  # of an edge list; the csv module raises an error of its own on a very long field
_CAUSE_HEADINGS = {"from", "source", "cause", "parent", "tail", "src", "start"}
_EFFECT_HEADINGS = {"to", "target", "effect", "child", "head", "dst", "end"}


def declare(source: object) -> Declaration:
    if isinstance(source, str):
        if re.fullmatch(r"[^\n{>]+\.(dag|dagitty|dot|gv|gml|bif|txt|csv|tsv)", source) and "<-" not in source:
            raise GraphError(f"{source!r} is a file's name, not a graph. Use CausalGraph.read({source!r}).")
        return _from_tetrad(source) if _TETRAD in source else parse(source)
    if isinstance(source, os.PathLike):
        return _from_file(source)
    if hasattr(source, "is_directed"):
        return _from_networkx(source)
    if hasattr(source, "itertuples"):
        return _from_frame(source)
    if hasattr(source, "tidy") and hasattr(source, "graph"):
        raise GraphError(f"A {type(source).__name__} is a result. Pass its .graph.")
    if hasattr(source, "columns"):
        # Iterating over such a table gives its columns, which would be taken for edges.
        raise GraphError("Only a pandas table is read as edges. Convert this one, or pass (cause, effect) pairs.")
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        return _from_pairs(source)
    raise GraphError(
        f"A graph cannot be made from {type(source).__name__}. Pass dagitty text such as 'a -> b', "
        "(cause, effect) pairs, or a networkx or pgmpy graph."
    )


def _from_file(path: os.PathLike[str]) -> Declaration:
    from causalfair.inputs.files.decoding import read_text

    try:
        text = read_text(os.fspath(path))
    except DataError as error:
        raise GraphError(str(error)) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _TETRAD in text:
        return _from_tetrad(text)
    if Path(path).suffix.lower() in (".gml", ".bif"):
        return _from_networkx(_parsed_by_library(text, Path(path)))
    return parse(text) if re.search(r"^[^#\n]*([{\[]|->|<-|--| o-o )", text, re.MULTILINE) else _from_edge_list(text)


def _parsed_by_library(text: str, path: Path) -> nx.Graph:
    try:
        if path.suffix.lower() == ".gml":
            return nx.parse_gml(text)
        from pgmpy.readwrite import BIFReader

        reader = BIFReader(string=text)
    except (nx.NetworkXError, ValueError, LookupError, AttributeError, TypeError) as error:
        raise GraphError(f"Cannot read {str(path)!r} as {path.suffix[1:].upper()}: {error}.") from error
    graph = nx.DiGraph()
    graph.add_nodes_from(reader.variable_names)
    graph.add_edges_from(reader.variable_edges)
    return graph


def _from_tetrad(text: str) -> Declaration:
    """A line of nodes, and then numbered edges such as `1. X1 --> X2`."""
    nodes, _, edges = text.partition(_TETRAD)[2].partition("Graph Edges:")
    declaration = Declaration()
    for name in filter(None, map(str.strip, re.split("[;,]", nodes))):
        is_latent = name.startswith("(") and name.endswith(")")
        declaration.add_node(name[1:-1] if is_latent else name, {"latent": None} if is_latent else {})
    for line in re.findall(r"^\s*\d+\. +(.*)", edges.partition("\nGraph ")[0], re.MULTILINE):
        found = re.fullmatch(r"(.+?) (-->|<--|<->) (.+?)( (dd|pd|nl|pl))*( \[.*)?\s*", line)
        if found is None:
            raise GraphError(f"The edge {line!r} leaves its direction open. Use --> or <->.")
        declaration.add_edge(found[1], found[2].replace("--", "-"), found[3])
    return declaration


def _is_heading(cause: object, effect: object) -> bool:
    return str(cause).lower() in _CAUSE_HEADINGS and str(effect).lower() in _EFFECT_HEADINGS


def _from_frame(frame: Any) -> Declaration:
    if len(frame.columns) == 2 and _is_heading(cause=frame.columns[1], effect=frame.columns[0]):
        frame = frame.iloc[:, ::-1]
    return _from_pairs(frame.itertuples(index=False, name=None))


def _from_edge_list(text: str) -> Declaration:
    """One edge a line, cause then effect, under an optional heading such as `from,to`."""
    lines = {
        number: line.strip()
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(" \t,;") and not line.lstrip().startswith("#")
    }
    first = next(iter(lines.values()), "")
    delimiter = next((mark for mark in "\t;," if mark in re.sub(r'"[^"]*"', "", first)), " ")
    declaration = Declaration()
    arrow = DIRECTED
    for index, (number, line) in enumerate(lines.items()):
        fields = next(csv.reader([line[:_LONGEST_LINE]], delimiter=delimiter, skipinitialspace=True))
        names = [field.strip() for field in fields if field.strip()]
        if len(names) != 2:
            raise GraphError(
                f"Line {number} of the edge list, {line[:40]!r}, does not hold two names. "
                "Write a cause and its effect on each line, or write edges as a -> b."
            )
        first, second = names
        if index == 0 and _is_heading(second, first):
            arrow = REVERSED
        elif index > 0 or not _is_heading(first, second):
            declaration.add_edge(first, arrow, second, line=number)
    return declaration


def _from_pairs(pairs: Iterable[Any]) -> Declaration:
    declaration = Declaration()
    for number, pair in enumerate(pairs, 1):
        parts = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str | set | frozenset) else []
        arrow = parts.pop(1) if len(parts) == 3 and parts[1] in (DIRECTED, REVERSED, BIDIRECTED) else DIRECTED
        if len(parts) != 2 or any(part is None or str(part) in ("nan", "<NA>") for part in parts):
            raise GraphError(f"Edge {number}, {pair!r}, is not a pair of names. Write it as (cause, effect).")
        declaration.add_edge(str(parts[0]), arrow, str(parts[1]))
    return declaration


def _from_networkx(graph: nx.Graph) -> Declaration:
    """pgmpy's graphs are networkx graphs too, with roles and kinds of edge in their attributes."""
    if not graph.is_directed() or getattr(graph, "undirected_edges", None):
        edges = sorted(map(str, getattr(graph, "undirected_edges", None) or graph.edges))
        raise GraphError(
            f"The {type(graph).__name__} has undirected edges ({listing(edges, 3)}). Give each a direction."
        )
    if len({str(node) for node in graph}) < len(graph):
        raise GraphError("Two nodes have the same name when written as text. Rename one of them.")
    declaration = Declaration(settings=_as_text(graph.graph))
    for node, data in graph.nodes(data=True):
        roles = {_PGMPY_ROLES.get(role, role): None for role in data.get("roles", ())}
        declaration.add_node(str(node), node_attributes(str(node), _as_text(data) | roles))
    for node in getattr(graph, "latents", ()):
        declaration.add_node(str(node), {"latent": None})
    for first, second, data in graph.edges(data=True):
        arrow = BIDIRECTED if data.get("type") == "bidirected" else DIRECTED
        kept = {key: value for key, value in data.items() if key != "type"}
        declaration.add_edge(str(first), arrow, str(second), _as_text(kept))
    for first, second in graph.graph.get("bidirected", ()):
        declaration.add_edge(str(first), BIDIRECTED, str(second))
    _restore_bidirected(declaration)
    return declaration


def _as_text(data: Mapping[Any, Any]) -> Attributes:
    """Plain values and positions as text. Other Python objects have no place in a graph's text."""
    attributes: Attributes = {}
    for key, value in data.items():
        if key == "pos" and isinstance(value, Iterable) and not isinstance(value, str):
            attributes[key] = ",".join(map(str, value))
        elif value is True:
            attributes[str(key)] = None
        elif isinstance(value, str | int | float) or (key in ROLES and value is not None):
            attributes[str(key)] = str(value)
    return attributes


def _restore_bidirected(declaration: Declaration) -> None:
    """Turn the latent parents that stood for bidirected edges back into those edges."""
    stand_ins: dict[str, list[str]] = {name: [] for name in declaration.with_role("bidirected")}
    parents = {second for _, _, second in declaration.edges}
    for first, _, second in declaration.edges:
        if first in stand_ins:
            stand_ins[first].append(second)
    for name, children in stand_ins.items():
        if len(children) == 2 and name not in parents:
            attributes = declaration.nodes.pop(name)
            for child in children:
                del declaration.edges[name, DIRECTED, child]
            kept = {key: value for key, value in attributes.items() if key not in ("bidirected", "latent")}
            declaration.add_edge(children[0], BIDIRECTED, children[1], kept)


def with_latent_parents(declaration: Declaration) -> Declaration:
    """Replace each bidirected edge by a new latent parent of its two ends, marked `bidirected`."""
    result = declaration.copy()
    for first, second in declaration.pairs(BIDIRECTED):
        name = f"U({first},{second})"
        while name in result.nodes:
            name += "'"
        attributes = result.edges.pop((first, BIDIRECTED, second))
        result.nodes[name] = attributes | {"latent": None, "bidirected": None}
        result.edges.update({(name, DIRECTED, first): {}, (name, DIRECTED, second): {}})
    return result


def fill(graph: nx.DiGraph, declaration: Declaration) -> nx.DiGraph:
    """Put a declaration into an empty networkx or pgmpy graph, with flags as True."""

    def valued(attributes: Attributes) -> dict[str, object]:
        return {key: True if value is None else value for key, value in attributes.items()}

    explicit = with_latent_parents(declaration)
    graph.graph.update(valued(explicit.settings))
    for name, attributes in sorted(explicit.nodes.items()):
        graph.add_node(name)
        graph.nodes[name].update(valued(attributes))
    for (cause, _, effect), attributes in sorted(explicit.edges.items()):
        graph.add_edge(cause, effect)
        graph.edges[cause, effect].update(valued(attributes))
    return graph


def to_pgmpy(declaration: Declaration) -> nx.DiGraph:
    from pgmpy.base import DAG

    graph = fill(DAG(), declaration)
    names = {ours: theirs for theirs, ours in _PGMPY_ROLES.items()}
    for role in ROLES:
        if members := [node for node, data in graph.nodes(data=True) if data.pop(role, False)]:
            graph.with_role(names.get(role, role), members, inplace=True)
    return graph
