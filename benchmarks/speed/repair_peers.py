"""The peers' repairs for demographic parity. In the peer's environment: python repair_peers.py WORK TABLE.parquet

Each is used as its manual shows, around the same boosted trees. It returns its decisions for the rows marked `is_new`.
"""

import json
import sys
import time
import warnings

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split


def trees():
    return HistGradientBoostingClassifier(random_state=0)


def exponentiated_gradient(inputs, y, group, tolerance):
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    # Its bound is on each group's distance from the overall rate, which is this share of the gap for the smaller one.
    bound = tolerance * max(group.mean(), 1 - group.mean())
    model = ExponentiatedGradient(trees(), DemographicParity(difference_bound=bound))
    model.fit(inputs, y, sensitive_features=group)
    return lambda rows, _: model.predict(rows, random_state=0)


def threshold_optimizer(inputs, y, group, tolerance):
    from fairlearn.postprocessing import ThresholdOptimizer

    model = ThresholdOptimizer(estimator=trees(), predict_method="predict_proba", tol=tolerance)
    model.fit(inputs, y, sensitive_features=group)
    return lambda rows, groups: model.predict(rows, sensitive_features=groups, random_state=0)


def error_parity(inputs, y, group, tolerance):
    from error_parity import RelaxedThresholdOptimizer

    base = trees().fit(inputs, y)
    model = RelaxedThresholdOptimizer(
        predictor=lambda rows: base.predict_proba(rows)[:, 1], constraint="demographic_parity", tolerance=tolerance
    )
    model.fit(X=inputs, y=y, group=group)
    return lambda rows, groups: model(X=rows, group=groups)


def oxonfair(inputs, y, group, tolerance, is_aware=True):
    from oxonfair import DataDict, FairPredictor, group_metrics

    first, second = train_test_split(range(len(y)), test_size=0.3, random_state=0)
    inferred = False if is_aware else trees().fit(inputs[first], group[first])
    held_out = DataDict(y[second], inputs[second], group[second])
    model = FairPredictor(trees().fit(inputs[first], y[first]), held_out, inferred_groups=inferred)
    model.fit(group_metrics.accuracy, group_metrics.demographic_parity, tolerance)
    return lambda rows, groups: model.predict(DataDict(0 * groups, rows, groups))


def oxonfair_blind(inputs, y, group, tolerance):
    return oxonfair(inputs, y, group, tolerance, is_aware=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    repair, table = globals()[sys.argv[1]], pd.read_parquet(sys.argv[2])
    is_new, tolerance = table.pop("is_new").to_numpy(), float(table.pop("tolerance").iloc[0])
    y, group = table.pop("y").to_numpy(), table.pop("group").to_numpy()
    inputs = table.to_numpy(float)
    repair(inputs[:500], y[:500], group[:500], 0.5)  # so that imports are not timed
    start = time.perf_counter()
    predict = repair(inputs[~is_new], y[~is_new], group[~is_new], tolerance)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, [int(each) for each in predict(inputs[is_new], group[is_new])]]))
