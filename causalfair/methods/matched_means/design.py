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

_EXACT_SHARE = 0.9  # of the queries; where exact cells settle this many, no model is needed
_WELL_FILLED = 20  # queries at a point; if it has no donor even so, that is taken as a true lack and not as chance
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
    coordinates, supported, logit, expected = _locate(comparison, distance, focal_queries, queries, donors, values)

    by_labels = rules.distance == "auto" and distance != "exact" and rules.replace
    site, space, labels = _sites(comparison, distance, coordinates, by_labels)
    del coordinates
    wanted, available = (np.bincount(site, side).astype(float, copy=False) for side in (queries * supported, donors))
    people = round(float(queries.sum()))
    outside = round(float(queries @ ~supported))
    del queries, donors
    if by_labels:
        query, donor = _nearest_by_labels(comparison, space, labels, wanted, available)
        flow = available[donor]
    else:
        query, donor, flow = _flows(comparison, space, wanted, available, distance)
    del space, labels
    found = np.bincount(query, flow, len(wanted)).astype(float, copy=False)
    if rules.replace:
        matched = np.where(found > 0, wanted, 0.0)
        is_short = found < rules.least_neighbours
    else:
        matched = np.minimum(wanted, found)
        is_short = found < rules.least_neighbours * matched
    dropped = {
        "outside the other group's range": outside,
        _why_unmatched(distance, rules.replace): round(float((wanted - matched).sum())),
    }
    short = round(float(matched @ is_short))
    kept = matched > 0 if rules.replace else matched / np.maximum(wanted, 1)
    # A result keeps its links, so only the linked sites are listed, numbered anew.
    linked = np.zeros(len(wanted), dtype=bool)
    linked[query] = linked[donor] = True
    number = np.cumsum(linked, dtype=np.int32) - 1
    points = np.flatnonzero(linked[site]).astype(np.int32)
    logit_of_site = None
    if logit is not None:
        logit_of_site = np.zeros(np.count_nonzero(linked), dtype=np.float32)
        logit_of_site[number[site[points]]] = logit[points]
    return Links(
        focal_queries=focal_queries,
        distance=distance,
        points=points,
        site=number[site[points]],
        kept=kept[site[points]] * supported[points],
        query=number[query],
        donor=number[donor],
        flow=np.broadcast_to(1.0, len(flow)) if np.all(flow == 1) else flow,  # a broadcast takes no memory
        found=found[linked],
        people=people,
        dropped=dropped,
        short=short,
        logit=logit_of_site,
        expected=expected,
    )


def _locate(
    comparison: Comparison,
    distance: str,
    focal_queries: bool,
    queries: FloatArray,
    donors: FloatArray,
    values: FloatArray | None,
) -> tuple[FloatArray, BoolArray, FloatArray | None, FloatArray | None]:
    """Each point's coordinates, and whether it lies within the donors' range.

    A match on scores also gives the `logit` and the `expected` values of `Links`.
    """
    supported = np.ones(len(queries), dtype=bool)
    if distance == "exact":
        return np.empty((len(queries), 0)), supported, None, None
    if distance not in ("auto", "propensity"):
        coordinates = comparison.covariate_coordinates(mahalanobis=distance == "mahalanobis")
        if comparison.rules.distance == "auto":
            supported = ~comparison.unsupported(np.zeros(len(queries)), focal_queries=focal_queries)
        return coordinates, supported, None, None
    logit = comparison.flexible_logit if distance == "auto" else comparison.propensity_logit
    scores = [_standardised(logit, queries + donors, _LEAST_LOGIT_SPREAD if distance == "auto" else 0.0)]
    expected = None
    if distance == "auto" and values is not None:
        # The second score is the prognostic one: the value expected among the donors.
        model = comparison.outcome_model(values)
        scores.append(_standardised(model.smooth(not focal_queries, comparison.examples), queries + donors, 0.0))
        expected = model.held_out(as_focal=not focal_queries)
        del model
    coordinates = np.column_stack(scores)
    del scores
    return coordinates, ~comparison.unsupported(logit, focal_queries=focal_queries), logit, expected


def _why_unmatched(distance: str, with_replacement: bool) -> str:
    if not with_replacement:
        return "no unused match left"
    return "no exact match" if distance == "exact" else "no match within the caliper or the exact columns"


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
    is_varying = spread > 1e-9 * np.abs(score).max()  # by more than rounding
    return centred / max(spread, least_spread) if is_varying else np.zeros(len(score))


def constraints(comparison: Comparison) -> tuple[IntArray, FloatArray]:
    """Each point's stratum of the exact columns, and its columns with a caliper, each over its width."""
    rules = comparison.rules
    size = len(comparison.examples)
    at_points = {name: comparison.table[name].values[comparison.examples] for name in {*rules.exact, *rules.widths}}
    keys = [at_points[name] for name in rules.exact]
    sides = [np.empty((size, 0))]
    for name, width in rules.widths.items():
        if comparison.table[name].kind == "categorical":
            raise DataError(f"Column {name!r} holds labels, so it can have no caliper. Name it in exact=.")
        # A caliper of 0 is an exact match. Under any other, a blank matches only a blank.
        keys.append(at_points[name] if width == 0 else np.isnan(at_points[name]).astype(float))
        sides.append(np.nan_to_num(at_points[name])[:, None] / (width or np.inf))
    return rank_rows(keys, size)[0], np.hstack(sides)


def _sites(
    comparison: Comparison, distance: str, coordinates: FloatArray, by_labels: bool
) -> tuple[IntArray, Space, list[FloatArray]]:
    """Each point's site, the sites' space, and their labels if those are to be matched exactly."""
    radius = comparison.rules.radius
    points = np.arange(len(coordinates), dtype=np.int32)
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
    asked = comparison.rules.neighbours
    table = comparison.table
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
    rules = comparison.rules
    neighbours = rules.least_neighbours
    if distance == "exact":
        shared = np.flatnonzero(wanted * available)
        flow = available if rules.replace else np.minimum(wanted * neighbours, available)
        return shared, shared, flow[shared]
    if not rules.replace:
        assign = assignment.optimal if rules.optimal else assignment.greedy
        return assign(space, wanted * neighbours, available)
    query, donor = nearest_with_ties(space, np.flatnonzero(wanted).astype(np.int32), available, neighbours)
    return query, donor, available[donor]
