"""Whether a certified repair holds on new people, on every hard shape that can be certified at all."""

import warnings
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import causalfair as cf
from benchmarks.calibration.study import Cell, Mark
from benchmarks.calibration.worlds import ROLES, SHAPES, SOURCES, draw_world

FITTED_ON, NEW = 9_000, 45_000
CRITERIA = ("demographic_parity", "equal_opportunity", "four_fifths", "equalized_odds")
TOLERANCES = {"demographic_parity": 0.06, "equal_opportunity": 0.08, "equalized_odds": 0.08}
MARKS = {"holds if certified": Mark(0.9, at_least=True), "certified": Mark(0, at_least=True)}


def repaired(source, shape, seed):
    """Runs take turns among the criteria, and between blind and aware models."""
    criterion, aware = CRITERIA[seed // 4 % 4], seed // 16 % 2 == 1
    world = draw_world(source, shape, seed, FITTED_ON + NEW)
    table = world.table.apply(lambda column: column if column.dtype.kind in "if" else column.astype("category"))
    weights = table.pop("w").to_numpy() if shape == "weights" else np.ones(len(table))
    y, old = world.decision(), np.arange(len(table)) < FITTED_ON
    model = cf.FairClassifier(
        HistGradientBoostingClassifier(max_iter=30),
        criterion=criterion,
        tolerance=TOLERANCES.get(criterion),
        aware=aware,
        benefit=50 if shape == "rare events" else 1,
        cluster=world.reading.get("cluster"),
        **ROLES,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model.fit(table[old], y[old], weights[old] if shape == "weights" else None)
    if model.certificate_.verdict != "satisfied":
        return {"certified": False, "holds if certified": None}
    decisions = model.predict(table)

    def rates(among):
        sides = (~old & among & (world.a == group) for group in (0, 1))
        return np.array([np.average(decisions[side], weights=weights[side]) for side in sides])

    if criterion == "four_fifths":
        return {"certified": True, "holds if certified": rates(True).min() >= 0.8 * rates(True).max()}
    bases = {"demographic_parity": [True], "equal_opportunity": [y == 1], "equalized_odds": [y == 1, y == 0]}
    return {
        "certified": True,
        "holds if certified": all(np.ptp(rates(among)) <= TOLERANCES[criterion] for among in bases[criterion]),
    }


CELLS = [
    Cell(f"FairClassifier, {shape}, {source}", partial(repaired, source, shape), MARKS)
    for shape in SHAPES
    if shape != "tiny group"
    for source in SOURCES
]
