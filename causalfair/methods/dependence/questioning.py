"""Many tests of independence on one table, as a search asks for them: each made once, and no dearer than need be."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from causalfair.core.randomness import Stream, generator
from causalfair.inputs.graph import Independence
from causalfair.inputs.tables import Table
from causalfair.methods.dependence.measuring import Dependence, Threshold, measure_dependence

_PREVIEW_CELLS = 8_000  # these show a correlation of about 0.1 to be past the tolerance
# A correlation past this is not retested in a search. If it is only the first regression's misfit, an arrow too many
# is kept, which is the safe side.
_PAST_MISFIT = 0.2


class Tests:
    """The tests made so far. A large table has a `preview`, a sample in which a plain dependence is settled."""

    def __init__(self, table: Table, seed: int) -> None:
        self.table = table
        self.seed = seed
        self._measured: dict[Independence, Dependence] = {}
        self._retested: dict[Independence, Dependence] = {}

    @cached_property
    def preview(self) -> Tests | None:
        if len(self.table) < 2 * _PREVIEW_CELLS:
            return None
        sample = self.sample(_PREVIEW_CELLS / len(self.table), 0)
        # A table of large counts keeps most of its cells in any sample.
        return sample if 0 < len(sample.table) < 2 * _PREVIEW_CELLS else None

    def sample(self, share: float, draw: int) -> Tests:
        """Tests on a random share of the people, or of the clusters."""
        table, rng = self.table, generator(self.seed, Stream.GRAPH_SEARCH, draw)
        if table.clusters is None:
            counts = rng.binomial(table.counts.astype(np.int64), share).astype(float)
        else:
            counts = table.counts * (rng.random(table.clusters.max() + 1) < share)[table.clusters]
        return Tests(table.take(counts > 0, counts[counts > 0]), self.seed)

    def measure(self, statements: Sequence[Independence]) -> list[Dependence]:
        """On all the rows, after the first regression alone."""
        if new := [each for each in dict.fromkeys(statements) if each not in self._measured]:
            self._measured.update(zip(new, measure_dependence(self.table, new, seed=self.seed), strict=True))
        return [self._measured[each] for each in statements]

    def screen(self, statements: Sequence[Independence], threshold: Threshold) -> list[Dependence]:
        """As `measure`, but from the preview wherever that settles it."""
        plain = {}
        if self.preview is not None:
            plain = {each.statement: each for each in self.preview.measure(statements) if _is_plain(each, threshold)}
        rest = [each for each in statements if each not in plain]
        found = plain | dict(zip(rest, self.measure(rest), strict=True))
        return [found[each] for each in statements]

    def retest(self, statement: Independence, threshold: Threshold) -> Dependence:
        """On all the rows and after flexible models, as `check_markov` measures it."""
        if statement not in self._retested:
            [self._retested[statement]] = measure_dependence(
                self.table, [statement], seed=self.seed, threshold=threshold
            )
        return self._retested[statement]

    def confirm(self, statement: Independence, threshold: Threshold) -> Dependence:
        """As `screen`, with a retest of a dependence so weak that it may be misfit."""
        [found] = self.screen([statement], threshold)
        if not shows(found, threshold) or strength(found) > _PAST_MISFIT:
            return found
        if self.preview is not None and _is_plain(found := self.preview.retest(statement, threshold), threshold):
            return found
        return self.retest(statement, threshold)


def shows(found: Dependence, threshold: Threshold) -> bool:
    return found.is_shown(threshold.alpha, threshold.least)


def strength(found: Dependence) -> float:
    """The correlation that is surely there at the usual level, by which a search ranks its candidates."""
    return 0.0 if found.lack else found.least_size(0.05)


def _is_plain(found: Dependence, threshold: Threshold) -> bool:
    return shows(found, threshold) and found.least_size(threshold.alpha) > threshold.least
