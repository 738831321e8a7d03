"""``bias_variance``: fit pairs of training sets, and split their error on held-out rows into its parts."""

from typing import Any, Unpack

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from jaxml.core.execution import RunOptions
from jaxml.core.plan import TEST
from jaxml.core.status import FitError
from jaxml.engine.progress import one_bar
from jaxml.resampling.pairs import PairPlan, Resample
from jaxml.resampling.splitter import check_split_count, group_codes
from jaxml.studies import selection
from jaxml.studies.curves import noise
from jaxml.studies.curves.decomposition_result import BiasVariance
from jaxml.studies.curves.measuring import measure
from jaxml.studies.remarks import conclude, failure_notes
from jaxml.studies.scores import Scores
from jaxml.studies.study import Study

_N_FOLDS = 10
_FEWEST_PAIRS = 10
"""Per tested row of a classifier. A majority of fewer is itself noisy, so variance passes for bias."""


@one_bar()
def bias_variance(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    *,
    truth: Any = None,
    n_resamples: int = 200,
    resample: Resample = "halves",
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> BiasVariance:
    """Split each candidate's held-out error into squared bias, variance and noise, which add up to it.

    The loss is squared for a regressor, and 0/1 for a classifier. Noise is told from bias where there is a
    ``truth``, or most of the tested rows have others with the same inputs.

    Args:
        grid: As in ``sweep``. None takes the model as it stands.
        truth: Each row's y without its noise, or a function that gives those from X. For a classifier, that
            is the likeliest label.
        n_resamples: Fits per candidate, rounded up so that every split of ``cv`` has as many pairs, and
            that about 20 of a classifier's fits vote on each tested row.
        resample: How a pair is drawn from a split's training rows. "halves" are disjoint, and so as
            independent as two data sets are; the result is about models trained on that many rows.
            "bootstrap" is the customary way. Its samples all share one data set's luck, and that part of
            the variance, about half of the whole, is counted as bias.
        cv: Which rows are tested. By default all, in ten folds; ``[(train, test)]`` names a test set.

    The other arguments are as in ``sweep``.

    >>> import jaxml as jm
    >>> x = np.linspace(-1, 1, 400)[:, None]
    >>> y = x[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.3, 400)
    >>> parts = jm.bias_variance(jm.LinearRegression(), x, y, {"degree": [1, 2, 9]}, truth=np.square)
    >>> parts.bias.values.round(2), parts.best_params
    (array([0.09, 0.  , 0.  ]), {'degree': 2})
    """
    n_pairs = -(-check_split_count("n_resamples", n_resamples, 2) // 2)
    classifies = isinstance(model, BaseEstimator) and is_classifier(model)
    metric = "error_rate" if classifies else "mse"
    study = Study.of(model, X, y, {} if grid is None else grid, metric, sample_weight, options)
    codes = group_codes(groups, study.data.n_rows)
    n_units = study.data.n_rows if codes is None else int(codes.max()) + 1
    study, base = study.split(max(min(_N_FOLDS, n_units), 2) if cv is None else cv, groups, seed)
    data = study.data
    truth = None if truth is None else noise.true_values(truth, X, data)
    weight = np.zeros(data.n_rows)
    for rows in (base.rows(split, TEST) for split in range(base.n_splits)):
        weight[rows] += data.weight[rows]
    if not weight.any():
        raise ValueError("No test row has weight: use other splits, or other weights.")
    n_draws = -(-n_pairs // base.n_splits)
    if classifies:
        tests_per_row = (weight[weight > 0] / data.weight[weight > 0]).mean().round(6)
        n_draws = max(n_draws, int(np.ceil(_FEWEST_PAIRS / tests_per_row)))

    plan = PairPlan(base, n_draws, data, codes, seed, resample)
    sizes = plan.counted()
    study, outcome = study.prepare(plan, [])
    target = truth if truth is not None and data.classes is None else data.y
    parts = measure(study, outcome, plan, target, data.weight / (weight.sum() * n_draws))

    notes = failure_notes(outcome, "Candidates with a failed fit are NaN; see result.status")
    if truth is None:
        floor, source = noise.from_repeats(data, weight, codes), "repeated inputs"
    else:
        floor, source = noise.from_truth(truth, data, weight), "truth"
        if target is truth:
            parts = parts._replace(error=parts.error + floor)
    winner = selection.best(study.grid, study.metrics[0], Scores(parts.error[None], np.ones(1), base), data)
    if winner is None:
        raise FitError(f"Every candidate has a failed fit: {notes[0]}.")
    result = BiasVariance(model, study.grid, outcome, plan, parts, floor, source, winner, float(sizes.mean()))
    plan.forget()
    conclude(base, notes)
    return result
