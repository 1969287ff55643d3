"""A regression's coefficients with their robust errors, and how well it fits."""

import math

import numpy as np
import pandas as pd
from scipy import special

from causalfair.analyses.regression.design import Labels, Slope
from causalfair.analyses.regression.fitting import SEPARATED_VARIANCE, Fit
from causalfair.core.arrays import FloatArray


def coefficient_table(fit: Fit, alpha: float) -> pd.DataFrame:
    """The intercept, the groups, and then the covariates, in their own units. `count` is the people behind each."""
    design, width = fit.design, fit.design.width
    absorbed = design.absorbed
    spreads, intercept_slopes = np.ones(design.size), np.zeros(width)
    baselines = []
    for start, block in design.placed():
        if isinstance(block, Slope):
            spreads[start] = block.spread
            intercept_slopes[start] = -block.centre / block.spread
        else:
            baselines.append(start + block.baseline)
    # The baseline's place among the absorbed labels holds the intercept, and the others their differences from it.
    intercept = width + absorbed.baseline
    estimates = fit.coefficients.copy()
    estimates[width:] -= fit.coefficients[intercept]
    estimates[intercept] = fit.coefficients[intercept] + intercept_slopes @ fit.coefficients[:width]
    label_slopes = fit.equations.label_means[absorbed.baseline] - fit.equations.label_means
    label_slopes[absorbed.baseline] = intercept_slopes - fit.equations.label_means[absorbed.baseline]

    notes = np.full(design.size, "", dtype=object)
    if fit.is_logit:
        notes[_model_variances(fit, label_slopes) > SEPARATED_VARIANCE] = (
            "the logit separates, so it has no finite value"
        )
    notes[np.setdiff1d(np.arange(width), fit.equations.kept)] = "the other terms determine it"
    estimates = np.where(notes == "", estimates / spreads, np.nan)
    errors = np.sqrt(np.maximum(_robust_variances(fit, label_slopes), 0) * fit.correction)
    errors = np.where(notes == "", errors / spreads, np.nan)
    # As statsmodels does for robust errors, these use the normal distribution.
    reach = -special.ndtri(alpha / 2) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = 2 * special.ndtr(-np.abs(estimates / errors))
    names = [name for block in design.blocks for name in block.names]
    names[intercept] = "intercept"
    people = [
        np.minimum(block.people, block.people[block.baseline]) if isinstance(block, Labels) else block.people
        for block in design.blocks
    ]
    table = pd.DataFrame(
        {
            "term": names,
            "estimate": estimates,
            "std_error": errors,
            "ci_low": estimates - reach,
            "ci_high": estimates + reach,
            "p_value": p_values,
            "count": np.concatenate(people).astype(int),
            "note": notes.tolist(),
        }
    )
    others = [*range(design.first_group, width), *range(design.first_group), *range(width, design.size)]
    left_out = set(baselines)
    return table.take([intercept, *(term for term in others if term not in left_out)]).reset_index(drop=True)


def _robust_variances(fit: Fit, label_slopes: FloatArray) -> FloatArray:
    """The diagonal of the sandwich, without forming it for all pairs of labels.

    An absorbed label's coefficient is the weighted mean of its own scores, less the baseline's, plus its
    `label_slopes` times the other coefficients.
    """
    table, design, equations = fit.table, fit.design, fit.equations
    width, means, baseline = design.width, equations.label_means, design.absorbed.baseline
    scores = fit.residuals * table.mass
    if table.clusters is None:
        meat = design.products(np.square(scores) / table.counts)
    else:
        totals = design.cluster_totals(scores, table.clusters)
        meat = (totals.T @ totals).tocsr()
    inner, border, labels = meat[:width, :width].toarray(), meat[width:, :width].toarray(), meat[width:, width:]
    crossed = border - labels @ means
    covariance = equations.inverse @ (inner - border.T @ means - means.T @ crossed) @ equations.inverse

    weights, others = equations.label_weights, np.arange(len(means)) != baseline
    own = labels.diagonal() / np.square(weights)
    with_baseline = labels[[baseline]].toarray()[0] / weights / weights[baseline]
    own[others] += own[baseline] - 2 * with_baseline[others]
    with_slopes = crossed @ equations.inverse / weights[:, None]
    with_slopes[others] -= with_slopes[baseline]
    through_slopes = np.sum(label_slopes * (2 * with_slopes + label_slopes @ covariance), axis=1)
    return np.append(covariance.diagonal(), own + through_slopes)


def _model_variances(fit: Fit, label_slopes: FloatArray) -> FloatArray:
    """The diagonal of the inverse curvature. The sandwich cannot show separation, since the residuals vanish too."""
    equations = fit.equations
    own = 1 / equations.label_weights
    through_slopes = np.sum(label_slopes * (label_slopes @ equations.inverse), axis=1)
    return np.append(equations.inverse.diagonal(), own + own[fit.design.absorbed.baseline] + through_slopes)


def fit_statistics(fit: Fit) -> dict[str, float]:
    """R² for least squares, and McFadden's for a logit."""
    table, people = fit.table, fit.table.people()
    deviance = fit.deviance(fit.scores)
    null = fit.deviance(np.broadcast_to(fit.family.link(table.average(fit.values)), len(table)))
    explained = 1 - deviance / null if np.ptp(fit.values) > 0 else math.nan
    sizes: dict[str, float] = {"count": people, "terms": fit.terms}
    if fit.is_logit:
        return sizes | {"pseudo_r2": explained, "log_likelihood": -deviance / 2}
    spare = people - fit.terms if people > fit.terms else math.nan
    adjusted = 1 - (1 - explained) * (people - 1) / spare
    return sizes | {
        "r2": explained,
        "adjusted_r2": adjusted,
        "residual_spread": math.sqrt(deviance / table.mass.sum() * people / spare),
    }
