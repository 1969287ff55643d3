"""The answers that a graph gives: paths, independencies, and capped lists of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from causalfair.core.errors import GraphError
from causalfair.core.public import public
from causalfair.inputs.graph.declaration import DIRECTED, REVERSED, Edge, edge_key


@dataclass(frozen=True)
class GraphPath:
    """A path such as `a -> s <- z`. `arrows[i]` stands between `nodes[i]` and `nodes[i + 1]`."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    @property
    def directed(self) -> bool:
        """Whether every arrow points from the first node towards the last."""
        return all(arrow == DIRECTED for arrow in self.arrows)

    @property
    def colliders(self) -> tuple[str, ...]:
        """The nodes at which two arrowheads meet."""
        turns = zip(self.nodes[1:], self.arrows, self.arrows[1:], strict=False)
        return tuple(node for node, before, after in turns if before != REVERSED and after != DIRECTED)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """Each step as (cause, "->", effect) or (node, "<->", node)."""
        return tuple(map(edge_key, self.nodes, self.arrows, self.nodes[1:], strict=False))

    def __iter__(self) -> Iterator[str]:
        return iter(self.nodes)

    def __str__(self) -> str:
        steps = zip(self.arrows, self.nodes[1:], strict=True)
        return self.nodes[0] + "".join(f" {arrow} {node}" for arrow, node in steps)

    def __repr__(self) -> str:
        return f"GraphPath({str(self)!r})"


class Independence(NamedTuple):
    """The statement that x and y are independent once the nodes in `given` are held equal."""

    x: str
    y: str
    given: tuple[str, ...] = ()

    @public
    def in_words(self, relation: str = "is independent of") -> str:
        """The statement as a clause, such as "pay is independent of sex given hours, job".

        Parameters
        ----------
        relation
            The words that stand between the two nodes.
        """
        return f"{self.x} {relation} {self.y}" + (f" given {', '.join(self.given)}" if self.given else "")

    def __str__(self) -> str:
        return f"{self.x} _||_ {self.y}" + (f" | {', '.join(self.given)}" if self.given else "")


class Listing[Item](list[Item]):
    """A list of at most `limit` answers. `truncated` is true when the graph has more."""

    def __init__(self, items: Iterable[Item] = (), limit: int | None = None) -> None:
        if limit is not None and not (isinstance(limit, int) and limit >= 1):
            raise GraphError(f"limit={limit!r} must be a whole number of at least 1, or None for no limit.")
        remaining = iter(items)
        super().__init__(islice(remaining, limit))
        self.truncated = any(True for _ in remaining)

    def _notice(self) -> list[str]:
        return [f"(the first {len(self):,} only: there are more)"] if self.truncated else []

    def __str__(self) -> str:
        return "\n".join([*map(str, self), *self._notice()]) or "(none)"

    def __repr__(self) -> str:
        return " ".join([super().__repr__(), *self._notice()])
