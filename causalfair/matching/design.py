"""Who is matched with whom."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.errors import DataError
from causalfair.matching import assignment
from causalfair.matching.comparison import FEWEST_TO_LEARN, Comparison
from causalfair.matching.neighbours import Space, nearest_with_ties
from causalfair.tables import rank_rows

_EXACT_SHARE = 0.9
_WELL_FILLED = 20


@dataclass(frozen=True, eq=False)
class Links:
    """Matches in one direction: the queries are the group that is described, and the donors stand in for them.

    Points with equal coordinates form a site. Link i gives `share[i]` of the weight of each query at site
    `query[i]` to the donors at site `donor[i]`. Only the `points` at linked sites are listed, each with its `site`
    and with the share of its queries that were `kept`.
    """

    focal_queries: bool
    distance: str
    points: IntArray
    site: IntArray
    kept: FloatArray | BoolArray
    query: IntArray
    donor: IntArray
    share: FloatArray
    people: int  # the queries, matched or not
    dropped: dict[str, int]
    short: int  # queries with fewer neighbours than were asked for
    expected: FloatArray | None  # the donors' expected value at each point, if the match used it

    @cached_property
    def sites(self) -> int:
        return int(self.site.max(initial=0)) + 1

    def gather(self, by_donor_site: FloatArray) -> FloatArray:
        """For each query site, the weighted mean of a value over its donors."""
        return np.bincount(self.query, self.share * by_donor_site[self.donor], self.sites).astype(float, copy=False)

    def scatter(self, by_query_site: FloatArray, power: int = 1) -> FloatArray:
        """For each donor site, what it receives of a value of its queries."""
        received = np.bincount(self.donor, self.share**power * by_query_site[self.query], self.sites)
        return received.astype(float, copy=False)


def design(comparison: Comparison, values: FloatArray | None = None) -> list[Links]:
    """Match in each direction that the target needs. `auto` also matches on the expected `values`, if given."""
    directions = {"focal": [True], "reference": [False], "all": [True, False]}[comparison.rules.target]
    return [_link(comparison, focal_queries, values) for focal_queries in directions]


def _link(comparison: Comparison, focal_queries: bool, values: FloatArray | None) -> Links:
    rules, table = comparison.rules, comparison.table
    donor_cells = comparison.focal != focal_queries
    queries, donors = (comparison.total(table.counts, cells) for cells in (~donor_cells, donor_cells))
    distance = _resolve(comparison, queries, donors)
    expected, supported = None, np.ones(len(queries), dtype=bool)
    if distance == "exact":
        coordinates = np.empty((len(queries), 0))
    elif distance in ("auto", "propensity"):
        logit = comparison.flexible_logit if distance == "auto" else comparison.propensity_logit
        if distance == "auto" and values is not None:
            expected = comparison.expected(values, donor_cells)
        coordinates = np.column_stack(
            [_standardised(own, queries + donors) for own in (logit, expected) if own is not None]
        )
        supported = ~comparison.unsupported(logit, focal_queries=focal_queries)
    else:
        coordinates = comparison.covariate_coordinates(mahalanobis=distance == "mahalanobis")
        if rules.distance == "auto":
            supported = ~comparison.unsupported(np.zeros(len(queries)), focal_queries=focal_queries)

    site, space = _sites(comparison, distance, coordinates)
    del coordinates
    wanted, available = (np.bincount(site, side).astype(float, copy=False) for side in (queries * supported, donors))
    people, outside = round(float(queries.sum())), round(float(queries @ ~supported))
    del queries, donors
    query, donor, flow = _flows(comparison, space, wanted, available, distance)
    del space
    found = np.bincount(query, flow, len(wanted)).astype(float, copy=False)
    matched = wanted * (found > 0) if rules.replace else np.minimum(wanted, found)
    enough = rules.neighbours * (1 if rules.replace else matched)
    lost_for = "no exact match" if distance == "exact" else "no match within the caliper or the exact columns"
    dropped = {
        "outside the other group's range": outside,
        lost_for if rules.replace else "no unused match left": round(float((wanted - matched).sum())),
    }
    share = flow / found[query]
    short = round(float(matched @ (found < enough)))
    linked = np.zeros(len(wanted), dtype=bool)
    linked[query] = linked[donor] = True
    number, points = np.cumsum(linked, dtype=np.int32) - 1, np.flatnonzero(linked[site]).astype(np.int32)
    return Links(
        focal_queries,
        distance,
        points,
        number[site[points]],
        (matched > 0 if rules.replace else matched / np.maximum(wanted, 1))[site[points]] * supported[points],
        number[query],
        number[donor],
        share,
        people,
        dropped,
        short,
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


def _standardised(score: FloatArray, people: FloatArray) -> FloatArray:
    centred = score - people @ score / people.sum()
    spread = float(np.sqrt(people @ centred**2 / people.sum()))
    return centred / spread if spread > 1e-9 * np.abs(score).max() else np.zeros(len(score))


def _sites(comparison: Comparison, distance: str, coordinates: FloatArray) -> tuple[IntArray, Space]:
    rules, points = comparison.rules, np.arange(len(coordinates), dtype=np.int32)
    if distance == "exact":
        return points, Space(coordinates, points, coordinates, rules.radius)
    at_points = {name: comparison.table[name].values[comparison.examples] for name in {*rules.exact, *rules.widths}}
    keys, sides = [at_points[name] for name in rules.exact], [np.empty((len(points), 0))]
    for name, width in rules.widths.items():
        if comparison.table[name].kind == "categorical":
            raise DataError(f"Column {name!r} holds labels, so it can have no caliper. Name it in exact=.")
        keys.append(at_points[name] if width == 0 else np.isnan(at_points[name]) * 1.0)
        sides.append(np.nan_to_num(at_points[name])[:, None] / (width or np.inf))
    stratum, box = rank_rows(keys, len(points))[0], np.hstack(sides)
    if distance in ("mahalanobis", "standardized"):
        return points, Space(coordinates, stratum, box, rules.radius)
    site, examples = rank_rows([stratum, *coordinates.T, *box.T], len(points))
    return site, Space(coordinates[examples], stratum[examples], box[examples], rules.radius)


def _flows(
    comparison: Comparison, space: Space, wanted: FloatArray, available: FloatArray, distance: str
) -> assignment.Flows:
    """The linked sites, with a weight in proportion to which each query site shares itself out."""
    rules = comparison.rules
    if distance == "exact":
        query = donor = np.flatnonzero(wanted * available)
        return (
            query,
            donor,
            available[query] if rules.replace else np.minimum(wanted * rules.neighbours, available)[query],
        )
    if not rules.replace:
        assign = assignment.optimal if rules.optimal else assignment.greedy
        return assign(space, wanted * rules.neighbours, available)
    query, donor = nearest_with_ties(space, np.flatnonzero(wanted).astype(np.int32), available, rules.neighbours)
    return query, donor, available[donor]
