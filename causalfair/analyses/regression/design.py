"""The terms of a regression: a slope for each number and a dummy for each label, as sparse runs of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import LimitError
from causalfair.core.limits import MAX_FURTHER_LEVELS, MAX_LEVELS
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Column, Table, rank_rows

_ENTRIES_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class Labels:
    """A dummy for each label. That of the `baseline` is left out, so the others are differences from it.

    `people` counts those on whom each dummy rests.
    """

    names: Sequence[str]
    codes: IntArray
    people: FloatArray
    baseline: int

    @classmethod
    def of(cls, table: Table, column: str, codes: IntArray, labels: Sequence[Label], baseline: int = -1) -> Labels:
        """The default baseline is the commonest label, which is the best measured."""
        people = np.bincount(codes, table.counts, len(labels)).astype(float)
        names = [f"{column} is {'blank' if label is None else label_text(label)}" for label in labels]
        return cls(names, codes, people, int(np.argmax(people)) if baseline < 0 else baseline)

    def entries(self, cells: slice) -> tuple[IntArray | int, FloatArray | float]:
        return self.codes[cells], 1.0


@dataclass(frozen=True, eq=False)
class Slope:
    """A number, standardised so that its unit cannot cost precision. A blank stands at the mean.

    `people` counts those who differ from the median, on whom the slope rests.
    """

    names: Sequence[str]
    values: FloatArray
    centre: float
    spread: float
    people: FloatArray

    @classmethod
    def of(cls, table: Table, column: Column) -> Slope:
        values, known = column.values, ~column.blank
        median = table.quantiles(values, [0.5])[0]
        people = table.people(known & (values != median))
        if people == 0:
            return cls([str(column.name)], values, float(median), 1.0, np.zeros(1))
        centre = table.mean(values, known).value
        return cls([str(column.name)], values, centre, table.spread(values), np.array([float(people)]))

    def entries(self, cells: slice) -> tuple[IntArray | int, FloatArray | float]:
        return 0, np.nan_to_num((self.values[cells] - self.centre) / self.spread)


class Design:
    """The covariates' terms, then the groups', and last the labels of the column with most, which are `absorbed`.

    Those stand in for the intercept. The `width` terms before them are the only ones that enter a dense matrix.
    """

    def __init__(self, table: Table, covariates: Sequence[str], groups: Labels) -> None:
        blocks = [block for name in covariates for block in _blocks(table, table[name])]
        blocks, groups = _with_support(table, blocks, groups)
        everyone = Labels(["everyone"], np.zeros(len(table), dtype=np.int8), np.array([table.counts.sum()]), 0)
        labelled = [block for block in blocks if isinstance(block, Labels)]
        self.absorbed = max(labelled, key=lambda block: len(block.names), default=everyone)
        self.groups, self.length = groups, len(table)
        # A term that earlier ones determine is dropped. Coming last, a group is never credited with their part.
        self.blocks = [*(block for block in blocks if block is not self.absorbed), groups, self.absorbed]
        self.starts: list[int] = np.cumsum([0, *(len(block.names) for block in self.blocks)]).tolist()
        self.first_group, self.width, self.size = self.starts[-3:]
        if self.width > MAX_FURTHER_LEVELS:
            raise LimitError(
                f"Beside the column with most labels, the regression has {self.width:,} terms, and at most "
                f"{MAX_FURTHER_LEVELS:,} can be fitted. Leave out a column of ids, or merge rare labels."
            )

    def free_terms(self) -> list[int]:
        """Those of the first `width` terms that are no baseline."""
        baselines = {start + block.baseline for start, block in self.placed() if isinstance(block, Labels)}
        return [term for term in range(self.width) if term not in baselines]

    def placed(self) -> Iterator[tuple[int, Labels | Slope]]:
        """Each block, after the position of its first term."""
        return zip(self.starts, self.blocks, strict=False)

    def runs(self) -> Iterator[tuple[slice, Any]]:
        """The design matrix, some rows at a time. Each row has one entry for each block."""
        for cells in chunks(self.length, max(_ENTRIES_AT_ONCE // len(self.blocks), 1)):
            shape = len(self.groups.codes[cells]), len(self.blocks)
            terms, values = np.empty(shape, dtype=np.int32), np.empty(shape)
            for index, (start, block) in enumerate(self.placed()):
                terms[:, index], values[:, index] = block.entries(cells)
                terms[:, index] += start
            row_starts = np.arange(shape[0] + 1, dtype=np.int32) * shape[1]
            yield cells, sparse.csr_array((values.ravel(), terms.ravel(), row_starts), shape=(shape[0], self.size))

    def score(self, coefficients: FloatArray) -> FloatArray:
        """Each cell's sum of its terms times the coefficients."""
        scores = np.empty(self.length)
        for cells, matrix in self.runs():
            scores[cells] = matrix @ coefficients
        return scores

    def totals(self, values: FloatArray) -> FloatArray:
        """Each term's sum over the cells of itself times the values."""
        return np.asarray(sum(values[cells] @ matrix for cells, matrix in self.runs()))

    def products(self, weights: FloatArray) -> Any:
        """The weighted sums of products of all terms, as a sparse matrix."""
        return sparse.csr_array(
            sum(matrix.T @ (sparse.diags_array(weights[cells]) @ matrix) for cells, matrix in self.runs())
        )

    def cluster_totals(self, values: FloatArray, clusters: IntArray) -> Any:
        """As `totals`, with a sparse row for each cluster."""
        cluster, examples = rank_rows([clusters], self.length)
        totals = sparse.csr_array((len(examples), self.size))
        for cells, matrix in self.runs():
            rows = matrix.shape[0]
            totals += (
                sparse.csr_array((values[cells], (cluster[cells], np.arange(rows))), (len(examples), rows)) @ matrix
            )
        return totals


def _with_support(table: Table, blocks: list[Labels | Slope], groups: Labels) -> tuple[list[Labels | Slope], Labels]:
    """Recount the people behind each dummy, since only labels that groups share can tell the groups apart.

    If one woman of 300 has a job that men have too, the women's dummy rests on her, and so do those of their jobs.
    """
    support, holds = groups.people, {}
    for block in blocks:
        if isinstance(block, Labels):
            people = _people_by_group(table, block, groups)
            others = people.sum(axis=1, keepdims=True) - people
            shared = np.minimum(np.sum(people * (others > 0), axis=0), np.sum(others * (people > 0), axis=0))
            support, holds[block] = np.minimum(support, shared), people > 0
    # The reference group has no dummy, and nor has one that shares no label, so neither limits a label's support.
    limits = np.where((support == 0) | (np.arange(len(support)) == groups.baseline), np.inf, support)
    recounted = [
        replace(block, people=np.minimum(block.people, np.where(holds[block], limits, 0).max(axis=1)))
        if isinstance(block, Labels)
        else block
        for block in blocks
    ]
    return recounted, replace(groups, people=support)


def _people_by_group(table: Table, block: Labels, groups: Labels) -> FloatArray:
    """With a row for each label and a column for each group."""
    people = np.zeros((len(block.names), len(groups.names)))
    for cells in chunks(len(table)):
        keys = block.codes[cells].astype(np.intp) * len(groups.names) + groups.codes[cells]
        people += np.bincount(keys, table.counts[cells], people.size).reshape(people.shape)
    return people


def _blocks(table: Table, column: Column) -> list[Labels | Slope]:
    """A blank drops no row: among labels it is one more, and beside a number it has a dummy."""
    blank = column.blank
    if column.levels or blank.all():
        codes, labels = column.codes()
        if len(labels) > MAX_LEVELS:
            raise LimitError(
                f"Column {column.name!r} has {len(labels):,} labels, and at most {MAX_LEVELS:,} can have a dummy. If "
                "it is an id, leave it out."
            )
        return [Labels.of(table, column.name, codes, labels)]
    if not blank.any():
        return [Slope.of(table, column)]
    return [Slope.of(table, column), Labels.of(table, column.name, blank.astype(np.int8), ["filled", None], baseline=0)]
