"""`FairClassifier` beside the peers: accuracy at the same gap on new people, how often that gap holds, and time."""

import time

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import causalfair as cf
from benchmarks.speed.targets import peer

SPLITS = 3
# Each peer's environment, whether it reads the group, and how much less accurate than it we may be.
PEERS = {
    "exponentiated_gradient": ("fairlearn", False, 0.003),
    "oxonfair_blind": ("oxonfair", False, 0.0),
    "oxonfair": ("oxonfair", True, 0.0),
    "threshold_optimizer": ("fairlearn", True, 0.0),
    "error_parity": ("error-parity", True, 0.0),
}
TOLERANCES = {"adult": 0.02, "compas": 0.08, "simulated": 0.03}  # the least that each table's size can certify
TIMES_AS_FAST = 8


def table_of(name: str, seed: int) -> pd.DataFrame:
    """Numeric inputs, `group`, `y` and `is_new`. So many simulated people are new that their gap is the truth."""
    rng = np.random.default_rng(seed)
    if name == "simulated":
        group = rng.random(220_000) < 0.35
        values = rng.normal(size=(6, len(group))) - np.outer([0.8, 0.5, 0.5, 0, 0, 0], group)
        y = rng.random(len(group)) < expit(values[0] + values[1] * values[3] + np.sin(2 * values[4]) + values[5] - 0.3)
        table, is_new = pd.DataFrame(values.T).add_prefix("x"), np.arange(len(y)) >= 20_000
    else:
        table = cf.load_dataset(name)
        if name == "adult":
            group, y = table.pop("sex") == "Female", table.pop("income") == ">50K"
            table = table.drop(columns=["part", "fnlwgt"])
        else:
            table = table[table["race"].isin(["African-American", "Caucasian"])].drop(columns="decile_score")
            group, y = table.pop("race") == "Caucasian", table.pop("two_year_recid")
        table = table.apply(lambda column: column if column.dtype.kind in "if" else pd.factorize(column, sort=True)[0])
        is_new = rng.random(len(table)) < 0.4
    return table.assign(group=group * 1, y=y * 1, is_new=is_new).sample(frac=1, random_state=0, ignore_index=True)


def gap_and_accuracy(decisions: np.ndarray, new: pd.DataFrame) -> tuple[float, float]:
    """The first group has the higher rate in each table, so a gap that a repair overshoots is negative."""
    rates = pd.Series(decisions, index=new.index).groupby(new["group"]).mean()
    return rates[0] - rates[1], np.mean(decisions == new["y"])


def compare(name: str, seed: int) -> list[dict[str, object]]:
    table, tolerance, rows = table_of(name, seed), TOLERANCES[name], []
    old, new = (table[table["is_new"] == side].drop(columns="is_new") for side in (False, True))
    for aware in (False, True):
        model = cf.FairClassifier(
            HistGradientBoostingClassifier(random_state=0),
            protected="group",
            criterion="demographic_parity",
            tolerance=tolerance,
            aware=aware,
            seed=seed,
        )
        start = time.perf_counter()
        model.fit(old.drop(columns="y"), old["y"])
        seconds = time.perf_counter() - start
        points = [gap_and_accuracy(column.to_numpy(), new) for _, column in model.predict_frontier(new).items()]
        holds = abs(points[-1][0]) <= tolerance if model.certificate_.verdict == "satisfied" else np.nan
        rows.append({"method": f"causalfair, {'aware' if aware else 'blind'}", "inside": holds, "seconds": seconds})
        gaps, accuracies = np.array(sorted(points)).T
        given = table.assign(tolerance=tolerance, **({"known": table["group"]} if aware else {}))
        for method in (method for method, (_, is_aware, _) in PEERS.items() if is_aware == aware):
            cost = peer(PEERS[method][0], method, given, "repair_peers.py")
            gap, accuracy = gap_and_accuracy(np.array(cost.value), new)
            lead = np.interp(gap, gaps, accuracies) - accuracy
            figures = {"inside": abs(gap) <= tolerance, "seconds": cost.seconds, "slower": cost.seconds / seconds}
            rows.append({"method": method, "lead": lead, **figures})
    return [{"table": name, **row} for row in rows]


def run() -> bool:
    """Print the table. Returns whether every target is met."""
    rows = pd.DataFrame([row for name in TOLERANCES for seed in range(SPLITS) for row in compare(name, seed)])
    rows["inside"] = rows["inside"].astype(float)
    print("\n| Table | Method | Inside the tolerance | Our lead at its gap | Seconds | Times ours | Result |")
    print("|---|---|---|---|---|---|---|")
    met = True
    for (name, method), own in rows.groupby(["table", "method"], sort=False):
        lead, slower = own["lead"].mean(), own["slower"].mean()
        is_met = method not in PEERS or lead >= -PEERS[method][2]
        is_met &= method != "exponentiated_gradient" or slower >= TIMES_AS_FAST
        inside = f"{own['inside'].sum():.0f} of {own['inside'].count()}"
        against = [f"{lead:+.4f} ± {own['lead'].sem():.4f}", f"{slower:.1f}"] if method in PEERS else ["", ""]
        cells = [name, method, inside, against[0], f"{own['seconds'].mean():.2f}", against[1]]
        print("|", " | ".join(cells), "|", "met" if is_met else "MISSED", "|")
        met &= is_met
    return met
