"""The people from whom a repair learns, and those whom it holds out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import GroupChoice
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Groups, Table, TableOptions, find_groups, load_table, rank_rows
from causalfair.workflows.repair.repeats import repeated_people

# A gap of 2 points can be certified on about 10,000 people, so a small table must spare many. A large one need not.
_HELD_OUT_SHARES = (0.2, 0.4)
_WANTED_FOR_EACH_GROUP = 10_000
# A number with more values than this is no stratum of the split.
_MOST_OUTCOME_STRATA = 2


def unused_name(wanted: str, names: Collection[str]) -> str:
    while wanted in names:
        wanted = f"model_{wanted}"
    return wanted


@dataclass(frozen=True, eq=False)
class Cohort:
    """One row a person, sorted by their values, so that the order of the input cannot matter.

    `frame` holds the user's columns with the outcome and the weights, and `table` the same rows encoded. `source` is
    each row's position in the input.
    """

    frame: pd.DataFrame
    table: Table
    groups: Groups
    outcome_name: str
    options: TableOptions
    source: IntArray
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        outcome: FloatArray,
        weights: ArrayLike | None,
        *,
        protected: Sequence[str],
        columns: Sequence[str],
        cluster: str | None,
        focal: GroupChoice,
        reference: GroupChoice,
    ) -> Cohort:
        outcome_name = unused_name("outcome", frame.columns)
        frame = frame.reset_index(drop=True).assign(**{outcome_name: outcome})
        options: TableOptions = {"cluster": cluster}
        if weights is not None:
            weights = np.asarray(weights)
            if weights.shape != (len(frame),):
                raise DataError(f"sample_weight has shape {weights.shape}, and needs one number for each row of X.")
            options["weights"] = name = unused_name("sample_weight", frame.columns)
            frame = frame.assign(**{name: weights})
        cells = load_table(frame, [protected, columns, outcome_name], **options)
        assert cells.cell_of_row is not None
        source = np.argsort(cells.cell_of_row, kind="stable")[np.count_nonzero(cells.cell_of_row < 0) :]
        table = cells.take(cells.cell_of_row[source], np.ones(len(source)))
        groups = find_groups(table, protected, focal, reference)
        cohort = cls(frame.take(source).reset_index(drop=True), table, groups, outcome_name, options, source)
        return cohort._with_repeats_joined(protected, columns) if cluster is None else cohort

    def _with_repeats_joined(self, protected: Sequence[str], names: Sequence[str]) -> Cohort:
        """A person's rows are a cluster, or a model would be tested on people whom it has learnt."""
        people = repeated_people(self.table, protected, names, self.outcome)
        if people is None:
            return self
        column = unused_name("person", self.frame.columns)
        note = (
            f"The {len(self):,} rows seem to come from {people.max() + 1:,} people, so each one's rows are held out "
            "together and count as one. To say who is who, pass cluster=."
        )
        return replace(
            self,
            frame=self.frame.assign(**{column: people}),
            table=replace(self.table, clusters=people),
            options={**self.options, "cluster": column},
            notes=(note,),
        )

    def __len__(self) -> int:
        return len(self.source)

    @property
    def outcome(self) -> FloatArray:
        return self.table[self.outcome_name].values

    @cached_property
    def shares(self) -> FloatArray:
        """Each person's share of the whole, by their sampling weights."""
        return self.table.mass / float(self.table.mass.sum())

    def take(self, people: BoolArray) -> Cohort:
        groups = replace(self.groups, codes=self.groups.codes[people], unknown=None)
        frame = self.frame[people].reset_index(drop=True)
        return replace(self, frame=frame, table=self.table.take(people), groups=groups, source=self.source[people])

    def in_input_order(self, people: BoolArray) -> IntArray:
        """The positions of some people here, in the order in which the user gave them."""
        return np.flatnonzero(people)[np.argsort(self.source[people])]

    def sample_weight(self, rows: IntArray) -> FloatArray | None:
        """These rows' weights as the user gave them, since an estimator's penalty depends on their scale."""
        name = self.options.get("weights")
        return None if name is None else self.frame[name].to_numpy(float)[rows]

    def default_held_out_share(self) -> float:
        wanted = _WANTED_FOR_EACH_GROUP * (1 + len(self.groups.focal))
        return float(np.clip(wanted / len(self), *_HELD_OUT_SHARES))

    def held_out(self, ranks: FloatArray, share: float) -> BoolArray:
        """Those of the lowest ranks, and the lowest of each label however rare, so that no group escapes the audit."""
        labels, examples = self.table.cells(self.groups.columns)
        lowest = np.ones(len(examples))
        np.minimum.at(lowest, labels, ranks)
        is_first = ranks == lowest[labels]
        if self.table.clusters is not None:
            is_first = np.isin(self.table.clusters, self.table.clusters[is_first])
        return np.asarray((ranks < share) | is_first)

    def ranks(self, seed: int) -> FloatArray:
        """A random number from 0 to 1 for each person, evenly spread within each group and each of two outcomes.

        A cluster's people share one.
        """
        rng = generator(seed, Stream.REPAIR_SPLIT)
        if self.table.clusters is not None:
            clusters, members = np.unique(self.table.clusters, return_inverse=True)
            return np.asarray((rng.permutation(len(clusters))[members] + 0.5) / len(clusters))
        keys = [self.groups.codes.astype(float)]
        if len(np.unique(self.outcome)) <= _MOST_OUTCOME_STRATA:
            keys.append(self.outcome)
        strata = rank_rows(keys, len(self))[0]
        order = np.lexsort((rng.random(len(self)), strata))
        sizes = np.bincount(strata)
        ranks = np.empty(len(self))
        ranks[order] = (np.arange(len(self)) - (np.cumsum(sizes) - sizes)[strata[order]] + 0.5) / sizes[strata[order]]
        return ranks
