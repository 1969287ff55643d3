"""Reading and writing dagitty text and DOT, which share one grammar."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any

from causalfair.core.errors import GraphError
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, REVERSED, ROLES, Attributes, Declaration

if TYPE_CHECKING:
    from lark import Lark, Token, UnexpectedInput

_GRAMMAR = r"""
start: HEADER body "}" ";"* | body
body: (_statement | ";")*
group: ("{" | _SUBGRAPH) (_statement | ";" | ",")* "}"
_statement: setting | chain
setting: _name "=" _value
chain: _end ((ARROW | CIRCLED) _end)* attributes
_end: _name | group
attributes: ("[" (attribute | "," | ";")* "]")*
attribute: _name ("=" _value)?
_name: BARE | QUOTED
_value: _name | NEGATIVE | HTML

HEADER.2: /(strict\s+)?(dag|digraph|graph|pdag|mag|pag)(\s+([\w.]+|"[^"]*"))?\s*\{/i
_SUBGRAPH.2: /subgraph(\s+([\w.]+|"[^"]*"))?\s*\{/
ARROW: /<->|<-@|@->|@-@|@--|--@|->|<-|--(?!>)/
CIRCLED.2: /(?<=[\w"][ \t])(o->|o-o|o--|<-o|--o)(?=[ \t]+[\w"])/
BARE: /[\w.\u0300-\u036f]+(-[\w.\u0300-\u036f]+)*/
QUOTED: /"(\\.|[^"\\])*"/s
NEGATIVE: /-[\d.]+/
HTML: /<([^<>]|<[^<>]*>)*>/
%ignore /[\s\ufeff]+/
%ignore /(#|\/\/)[^\r\n]*/
%ignore /\/\*.*?\*\//s
"""

_ROLE_SPELLINGS = {role: role for role in ROLES} | {
    "a": "adjusted",
    "adjustment": "adjusted",
    "e": "exposure",
    "source": "exposure",
    "l": "latent",
    "u": "latent",
    "unobserved": "latent",
    "o": "outcome",
    "target": "outcome",
    "s": "selected",
    "selection": "selected",
}
_DRAWN_ARROWS = {(False, True): DIRECTED, (True, False): REVERSED, (True, True): BIDIRECTED}  # by tail and head
_KEYWORDS = {"dag", "digraph", "graph", "pdag", "mag", "pag", "strict", "subgraph"}
_GRAPH_SETTINGS = {"bb", "rankdir", "layout", "size"}
_NO = {"false", "no", "0"}
_LIKE_A_ROLE = 0.7  # difflib's similarity, past which an unknown flag is taken for a misspelt role


@cache
def _parser() -> Lark:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr")


def parse(text: str) -> Declaration:
    """Read dagitty text, with or without its `dag { }` wrapper, or a DOT digraph."""
    from lark import UnexpectedInput

    try:
        *header, body = _parser().parse(text).children
        kind = re.findall(r"\w+", str(header[0]).lower().removeprefix("strict"))[0] if header else "dag"
        reader = _Reader(dot=kind in ("digraph", "graph"))
        reader.block(body, {"node": {}, "edge": {}}, reader.declaration.settings)
    except UnexpectedInput as error:
        raise GraphError(_syntax_message(text, error)) from None
    except RecursionError:
        raise GraphError("The graph's braces are nested too deeply. Write its edges one by one.") from None
    if kind in ("mag", "pag"):
        raise GraphError(f"The text declares a {kind}, whose arrows are not direct causes. Declare a dag.")
    return reader.declaration.renamed(reader.labels())


def _syntax_message(text: str, error: UnexpectedInput) -> str:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        return (
            f"The graph's text ends too early, after {str(text.rstrip()[-20:])!r} on line {error.line}. "
            "Finish the last edge, and close every brace and bracket."
        )
    found = (text[error.pos_in_stream :].splitlines() or [""])[0][:20]
    return (
        f"The graph has a syntax error on line {error.line}, column {error.column}, at {found!r}. "
        "Write edges as a -> b or a <-> b, part them with ; or a new line, "
        'and put "double quotes" round names that hold spaces or signs.'
    )


def _unquoted(token: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token.startswith('"') else str(token)


class _Reader:
    """Walks a parse tree and fills a declaration."""

    def __init__(self, dot: bool) -> None:
        self.dot = dot
        self.declaration = Declaration()
        self.numbered: set[str] = set()

    def labels(self) -> dict[str, str]:
        """Programs that write DOT number their nodes, and give the names as labels."""
        nodes = self.declaration.nodes
        return {name: label for name in self.numbered if (label := nodes[name].get("label")) and label != r"\N"}

    def block(self, tree: Any, inherited: dict[str, Attributes], settings: Attributes) -> list[str]:
        """Declare the statements between two braces, and return the nodes that they name."""
        defaults = {kind: dict(attributes) for kind, attributes in inherited.items()} | {"graph": settings}
        named: dict[str, None] = {}
        for statement in tree.children:
            if statement.data == "setting":
                key, value = map(_unquoted, statement.children)
                settings[key] = value
                continue
            *parts, listed = statement.children
            attributes = dict(_attribute(*item.children) for item in listed.children)
            word = parts[0].lower() if len(parts) == 1 and isinstance(parts[0], str) else ""
            # Outside DOT a node may be called graph, but it has no bounding box or layout.
            if word in defaults and (self.dot or (word == "graph" and attributes.keys() & _GRAPH_SETTINGS)):
                defaults[word].update(attributes)
            else:
                named.update(dict.fromkeys(self._chain(parts, attributes, defaults)))
        return list(named)

    def _chain(self, parts: list[Any], attributes: Attributes, defaults: dict[str, Attributes]) -> list[str]:
        ends = [self._end(part, defaults) for part in parts[::2]]
        if len(ends) == 1:
            for name in ends[0]:
                self.declaration.add_node(name, node_attributes(name, attributes))
        for before, arrow, after in zip(ends, parts[1::2], ends[1:], strict=False):
            for first, second in product(before, after):
                self._edge(first, arrow, second, defaults["edge"] | attributes)
        return [name for end in ends for name in end]

    def _end(self, part: Any, defaults: dict[str, Attributes]) -> list[str]:
        if not isinstance(part, str):
            return self.block(part, defaults, {})
        name = _unquoted(part)
        if self.dot and part.isdigit():
            self.numbered.add(name)
        if name not in self.declaration.nodes:
            self.declaration.add_node(name, node_attributes(name, defaults["node"]))
        return [name]

    def _edge(self, first: str, token: Token, second: str, attributes: Attributes) -> None:
        arrow = str(token)
        place = f"The edge {first} {arrow} {second} on line {token.line}, column {token.column}"
        if self.dot and "invis" in (attributes.get("style") or ""):
            return  # it only steers the layout
        if arrow == DIRECTED and self.dot:
            arrow = _drawn_arrow(attributes)
        if "o" in arrow:
            raise GraphError(f"{place} ends in a circle, which leaves its direction open. Use -> or <->.")
        if arrow not in (DIRECTED, REVERSED, BIDIRECTED):
            raise GraphError(f"{place} is undirected. Use -> for a cause, or <-> for a hidden common cause.")
        if roles := [key for key, value in attributes.items() if key in _ROLE_SPELLINGS and value is None]:
            raise GraphError(
                f"{place} is marked [{roles[0]}], which only a node can be. "
                f"Mark the node on a line of its own, such as {second} [{roles[0]}]."
            )
        self.declaration.add_edge(first, arrow, second, attributes, token.line)


def _drawn_arrow(attributes: Attributes) -> str:
    """The arrow that Graphviz would draw. The attributes that shape it are used up."""
    direction = attributes.pop("dir", None) or "forward"
    tail, head = (attributes.pop(end, None) or "normal" for end in ("arrowtail", "arrowhead"))
    if direction not in ("back", "both"):
        tail = "none"
    if direction not in ("forward", "both"):
        head = "none"
    if "dot" in tail or "dot" in head:
        return "o-o"
    return _DRAWN_ARROWS.get((tail != "none", head != "none"), "--")


def _attribute(key: str, value: str | None = None) -> tuple[str, str | None]:
    return _unquoted(key), None if value is None else _unquoted(value)


def node_attributes(name: str, written: Mapping[str, str | None]) -> Attributes:
    """Give roles their one spelling. A misspelt role is refused, since it would change every answer."""
    attributes: Attributes = {}
    for key, value in written.items():
        word = key.lower()
        denied = str(value).lower() in _NO
        if word == "observed" and denied:
            attributes["latent"] = None
        elif word in ROLES or (word in _ROLE_SPELLINGS and value is None):
            if not denied:
                attributes[_ROLE_SPELLINGS[word]] = None
        elif value is None and word != "observed" and (near := get_close_matches(word, ROLES, 1, _LIKE_A_ROLE)):
            raise GraphError(f"The node {name!r} is marked [{key}]. Did you mean [{near[0]}]?")
        else:
            attributes[key] = value
    return attributes


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def written(name: str) -> str:
    """A name as dagitty text, in quotes where it needs them."""
    return name if re.fullmatch(r"[A-Za-z0-9_.]+", name) and name.lower() not in _KEYWORDS else _quoted(name)


def _assignments(attributes: Mapping[str, str | None]) -> list[str]:
    ordered = sorted(attributes.items(), key=lambda item: (item[1] is not None, item[0]))
    return [written(key) + ("" if value is None else f"={_quoted(value)}") for key, value in ordered]


def _bracketed(attributes: Mapping[str, str | None]) -> str:
    return f" [{','.join(_assignments(attributes))}]" if attributes else ""


def _settings(declaration: Declaration) -> list[str]:
    return _assignments({key: value or "" for key, value in declaration.settings.items()})


def write_dagitty(declaration: Declaration) -> str:
    nodes = [written(name) + _bracketed(attributes) for name, attributes in declaration.nodes.items()]
    edges = [
        f"{written(first)} {arrow} {written(second)}{_bracketed(attributes)}"
        for (first, arrow, second), attributes in declaration.edges.items()
    ]
    return "\n".join(["dag {", *_settings(declaration), *sorted(nodes), *sorted(edges), "}\n"])


def write_dot(declaration: Declaration) -> str:
    """DOT that reads back to the same graph. Roles are attributes, and `dir=both` is a bidirected edge."""

    def valued(attributes: Attributes) -> str:
        return _bracketed({key: "true" if value is None else value for key, value in attributes.items()})

    nodes = [_quoted(name) + valued(attributes) for name, attributes in declaration.nodes.items()]
    edges = [
        f"{_quoted(first)} -> {_quoted(second)}"
        + valued(attributes | {"dir": "both"} if arrow == BIDIRECTED else attributes)
        for (first, arrow, second), attributes in declaration.edges.items()
    ]
    lines = [*_settings(declaration), *sorted(nodes), *sorted(edges)]
    return "\n".join(["digraph {", *(f"  {line};" for line in lines), "}\n"])
