"""Who is matched with whom."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.errors import DataError
from causalfair.inputs.tables import rank_rows
from causalfair.methods.matched_means import assignment
from causalfair.methods.matched_means.comparison import FEWEST_TO_LEARN, Comparison
from causalfair.methods.matched_means.neighbours import Space, nearest_with_ties
from causalfair.methods.matched_means.tiers import label_columns, neighbours_among, tiers

_EXACT_SHARE = 0.9
_WELL_FILLED = 20
_LEAST_LOGIT_SPREAD = 0.1  # odds that vary less than this are noise, and must not be stretched to count as much
_LINKS_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Links:
    """Matches in one direction: the queries are the group that is described, and the donors stand in for them.

    Points with equal coordinates form a site. Link i gives weight, in proportion to `flow[i]`, from each query at
    site `query[i]` to the donors at site `donor[i]`. Only the `points` at linked sites are listed, each with its
    `site` and with the share of its queries that were `kept`.
    """

    focal_queries: bool
    distance: str
    points: IntArray
    site: IntArray
    kept: FloatArray | BoolArray
    query: IntArray
    donor: IntArray
    flow: FloatArray
    found: FloatArray  # the total flow of each query site
    people: int  # the queries, matched or not
    dropped: dict[str, int]
    short: int  # queries with fewer neighbours than were asked for
    logit: NDArray[np.float32] | None  # of being focal at each site, if the match is on scores
    expected: FloatArray | None  # each cell's expected value among the donors, if the match needed a model of it

    @cached_property
    def sites(self) -> int:
        return int(self.site.max(initial=0)) + 1

    def shares(self, links: slice = slice(None)) -> FloatArray:
        """The share of a query's weight that goes along each link."""
        return np.asarray(self.flow[links] / self.found[self.query[links]])

    def gather(self, by_donor_site: FloatArray) -> FloatArray:
        """For each query site, the weighted mean of a value over its donors."""
        return self._carry(by_donor_site, self.donor, self.query, 1)

    def scatter(self, by_query_site: FloatArray, power: int = 1) -> FloatArray:
        """For each donor site, what it receives of a value of its queries."""
        return self._carry(by_query_site, self.query, self.donor, power)

    def _carry(self, values: FloatArray, source: IntArray, destination: IntArray, power: int) -> FloatArray:
        totals = np.zeros(self.sites)
        for part in chunks(len(source), _LINKS_AT_ONCE):
            totals += np.bincount(destination[part], self.shares(part) ** power * values[source[part]], self.sites)
        return totals


def design(comparison: Comparison, values: FloatArray | None = None) -> list[Links]:
    """Match in each direction that the target needs. `auto` also matches on the expected `values`, if given."""
    directions = {"focal": [True], "reference": [False], "all": [True, False]}[comparison.rules.target]
    return [_link(comparison, focal_queries, values) for focal_queries in directions]


def _link(comparison: Comparison, focal_queries: bool, values: FloatArray | None) -> Links:
    rules, table = comparison.rules, comparison.table
    donor_cells = comparison.focal != focal_queries
    queries, donors = (comparison.total(table.counts, cells) for cells in (~donor_cells, donor_cells))
    distance = _resolve(comparison, queries, donors)
    logit = expected = None
    supported = np.ones(len(queries), dtype=bool)
    if distance == "exact":
        coordinates = np.empty((len(queries), 0))
    elif distance in ("auto", "propensity"):
        logit = comparison.flexible_logit if distance == "auto" else comparison.propensity_logit
        scores = [_standardised(logit, queries + donors, _LEAST_LOGIT_SPREAD if distance == "auto" else 0.0)]
        if distance == "auto" and values is not None:
            model = comparison.outcome_model(values)
            scores.append(_standardised(model.smooth(not focal_queries, comparison.examples), queries + donors, 0.0))
            expected = model.held_out(as_focal=not focal_queries)
            del model
        coordinates = np.column_stack(scores)
        del scores
        supported = ~comparison.unsupported(logit, focal_queries=focal_queries)
    else:
        coordinates = comparison.covariate_coordinates(mahalanobis=distance == "mahalanobis")
        if rules.distance == "auto":
            supported = ~comparison.unsupported(np.zeros(len(queries)), focal_queries=focal_queries)

    by_labels = rules.distance == "auto" and distance != "exact" and rules.replace
    site, space, labels = _sites(comparison, distance, coordinates, by_labels)
    del coordinates
    wanted, available = (np.bincount(site, side).astype(float, copy=False) for side in (queries * supported, donors))
    people, outside = round(float(queries.sum())), round(float(queries @ ~supported))
    del queries, donors
    if by_labels:
        query, donor = _nearest_by_labels(comparison, space, labels, wanted, available)
        flow = available[donor]
    else:
        query, donor, flow = _flows(comparison, space, wanted, available, distance)
    del space, labels
    found = np.bincount(query, flow, len(wanted)).astype(float, copy=False)
    matched = wanted * (found > 0) if rules.replace else np.minimum(wanted, found)
    enough = rules.least_neighbours * (1 if rules.replace else matched)
    lost_for = "no exact match" if distance == "exact" else "no match within the caliper or the exact columns"
    dropped = {
        "outside the other group's range": outside,
        lost_for if rules.replace else "no unused match left": round(float((wanted - matched).sum())),
    }
    short = round(float(matched @ (found < enough)))
    linked = np.zeros(len(wanted), dtype=bool)
    linked[query] = linked[donor] = True
    number, points = np.cumsum(linked, dtype=np.int32) - 1, np.flatnonzero(linked[site]).astype(np.int32)
    logit_of_site = None
    if logit is not None:
        logit_of_site = np.zeros(np.count_nonzero(linked), dtype=np.float32)
        logit_of_site[number[site[points]]] = logit[points]
    return Links(
        focal_queries,
        distance,
        points,
        number[site[points]],
        (matched > 0 if rules.replace else matched / np.maximum(wanted, 1))[site[points]] * supported[points],
        number[query],
        number[donor],
        np.broadcast_to(1.0, len(flow)) if np.all(flow == 1) else flow,
        found[linked],
        people,
        dropped,
        short,
        logit_of_site,
        expected,
    )


def _resolve(comparison: Comparison, queries: FloatArray, donors: FloatArray) -> str:
    """What `auto` comes to: exact cells where nearly all have one, and plain covariates in a tiny table."""
    rules = comparison.rules
    if not rules.covariates or not donors.any() or not queries.any():
        return "exact"
    if rules.distance != "auto":
        return rules.distance
    settled = (donors > 0) | (queries >= _WELL_FILLED)
    if queries @ settled >= _EXACT_SHARE * queries.sum():
        return "exact"
    return "auto" if donors.sum() >= FEWEST_TO_LEARN else "standardized"


def _standardised(score: FloatArray, people: FloatArray, least_spread: float) -> FloatArray:
    centred = score - people @ score / people.sum()
    spread = float(np.sqrt(people @ centred**2 / people.sum()))
    return centred / max(spread, least_spread) if spread > 1e-9 * np.abs(score).max() else np.zeros(len(score))


def constraints(comparison: Comparison) -> tuple[IntArray, FloatArray]:
    """Each point's stratum of the exact columns, and its columns with a caliper, each over its width."""
    rules, size = comparison.rules, len(comparison.examples)
    at_points = {name: comparison.table[name].values[comparison.examples] for name in {*rules.exact, *rules.widths}}
    keys, sides = [at_points[name] for name in rules.exact], [np.empty((size, 0))]
    for name, width in rules.widths.items():
        if comparison.table[name].kind == "categorical":
            raise DataError(f"Column {name!r} holds labels, so it can have no caliper. Name it in exact=.")
        keys.append(at_points[name] if width == 0 else np.isnan(at_points[name]) * 1.0)
        sides.append(np.nan_to_num(at_points[name])[:, None] / (width or np.inf))
    return rank_rows(keys, size)[0], np.hstack(sides)


def _sites(
    comparison: Comparison, distance: str, coordinates: FloatArray, by_labels: bool
) -> tuple[IntArray, Space, list[FloatArray]]:
    """Each point's site, the sites' space, and their labels if those are to be matched exactly."""
    radius, points = comparison.rules.radius, np.arange(len(coordinates), dtype=np.int32)
    if distance == "exact":
        return points, Space(coordinates, points, coordinates, radius), []
    stratum, box = constraints(comparison)
    labels = list(label_columns(comparison).values()) if by_labels else []
    if by_labels and distance == "auto":
        labels = [*(column.values[comparison.examples] for column in comparison.segregated), *labels]
    if distance in ("mahalanobis", "standardized"):
        return points, Space(coordinates, stratum, box, radius), labels
    site, examples = rank_rows([stratum, *labels, *coordinates.T, *box.T], len(points))
    space = Space(coordinates[examples], stratum[examples], box[examples], radius)
    return site, space, [values[examples] for values in labels]


def _nearest_by_labels(
    comparison: Comparison, space: Space, labels: list[FloatArray], wanted: FloatArray, available: FloatArray
) -> tuple[IntArray, IntArray]:
    """Each query site's nearest donor sites among those that share its labels."""
    asked, table = comparison.rules.neighbours, comparison.table
    # Repeated rows of one cluster at one point are worth about one neighbour.
    repeats = 1.0
    if table.clusters is not None:
        repeats = table.people() / len(rank_rows([comparison.point, table.clusters], len(table))[1])
    links = [(space.stratum[:0], space.stratum[:0])]
    for tier in tiers(space.stratum, labels, wanted, available / repeats, precise=True):
        neighbours: int | IntArray
        if isinstance(asked, str):
            neighbours = (repeats * neighbours_among(tier.donors, int(np.count_nonzero(wanted)))).astype(np.int32)
        else:
            neighbours = asked
        links.append(nearest_with_ties(replace(space, stratum=tier.stratum), tier.queries, available, neighbours))
    first, second = zip(*links, strict=True)
    return np.concatenate(first), np.concatenate(second)


def _flows(
    comparison: Comparison, space: Space, wanted: FloatArray, available: FloatArray, distance: str
) -> assignment.Flows:
    """The linked sites, with a weight in proportion to which each query site shares itself out."""
    rules, neighbours = comparison.rules, comparison.rules.least_neighbours
    if distance == "exact":
        query = donor = np.flatnonzero(wanted * available)
        return (
            query,
            donor,
            available[query] if rules.replace else np.minimum(wanted * neighbours, available)[query],
        )
    if not rules.replace:
        assign = assignment.optimal if rules.optimal else assignment.greedy
        return assign(space, wanted * neighbours, available)
    query, donor = nearest_with_ties(space, np.flatnonzero(wanted).astype(np.int32), available, neighbours)
    return query, donor, available[donor]
