"""``interval``: how far a metric on these rows may be from its value on their population."""

from functools import reduce
from operator import sub
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxml.core import intervals
from jaxml.core.data import check_choice, check_count, check_length, check_weights
from jaxml.core.draws import Draws
from jaxml.core.warning_traps import held_back
from jaxml.metrics.confusion import balanced_accuracy, precision, recall
from jaxml.metrics.functions import check_takes_weights, name_of
from jaxml.metrics.inputs import Sample
from jaxml.metrics.interval_result import Interval
from jaxml.metrics.ranking import expected_total_cost
from jaxml.metrics.registry import Recipe, find_recipe, score_sample
from jaxml.metrics.resampled import (
    Statistic,
    describe_cover,
    make_draws,
    of_built_in,
    of_function,
    resampling_notes,
    without_optimism,
)
from jaxml.metrics.terms import Metric

_ROUNDING = 1e-12


def interval(
    metric: Any,
    y: Any,
    prediction: Any,
    *,
    baseline: Any = None,
    n_resamples: int = 1000,
    level: float = 0.95,
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    method: str = "auto",
) -> Interval:
    """A confidence interval for the metric of one fitted model on the population that these rows come from.

    The model is held fixed, so the interval leaves out how it would vary with other training rows.

    Args:
        metric: A name, any ``function(y, prediction)``, or a ``functools.partial`` with options.
        baseline: Another model's predictions for the same rows. The interval is then for the paired
            difference: the metric of ``prediction`` minus that of ``baseline``.
        groups: A label per row. Groups are drawn whole, as they must be if their rows depend on each other.
        sample_weight: Each row keeps its weight as it is drawn. Rescaling the weights changes nothing.
        method: "bca", "percentile" or "basic". Each is widened for few rows or groups, as t widens z.
            "auto" is BCa, except where that calibrates worse: on rows without groups or weights, Wilson's
            interval serves a proportion, an adjusted Wald interval a mean of the classes' proportions, and
            the percentile one F scores and differences of proportions.

    >>> y = np.arange(200) % 2
    >>> found = interval("roc_auc", y, y + np.random.default_rng(0).normal(size=200))
    >>> found.low < found.estimate < found.high, round(found.high - found.low, 1)
    (True, 0.1)
    """
    level, n_resamples = intervals.check_level(level), check_count("n_resamples", n_resamples, 2)
    check_choice("method", method, ("auto", "bca", "percentile", "basic"))
    predictions, recipe = [prediction] if baseline is None else [prediction, baseline], find_recipe(metric)
    if recipe:
        models = _of_built_in(recipe, y, predictions, sample_weight, groups, seed)
    else:
        models = _of_own(metric, y, predictions, sample_weight, groups, seed)
    name, subject = models.name, f"this fitted model's {models.name}"
    if not np.isfinite(models.values).all():
        raise ValueError(f"{name} is undefined on these rows, as when y has one class or value: add rows.")
    if baseline is not None:
        name, subject = f"{name} difference", f"{subject} minus the baseline's"
    statistic, estimate = reduce(sub, models.statistics), reduce(sub, models.values)
    with held_back():  # A user's function may warn on each undefined resample.
        replicates, influence = statistic.replicates(n_resamples), statistic.influence()
    replicates[np.isinf(replicates)] = np.nan
    draws, unit = statistic.draws, "row" if groups is None else "group"
    notes = resampling_notes(replicates, draws, unit, level)

    method, (low, high) = _ends(method, models, estimate, replicates, influence, level, groups is None)
    is_share = recipe is not None and recipe.is_share
    if high - low <= _ROUNDING * abs(models.values[0]):
        notes.append(
            f"Resampling does not vary it, so the doubt lies in kinds of {unit}s that did not occur."
        )
        if is_share:
            reach = 1 - ((1 - level) / 2) ** (1 / _count_telling_units(models.metric, models.sample, draws))
            low, high = estimate - reach, estimate + reach
            notes.append("The interval allows for as large a share of those as could have been missed.")
    if is_share:
        low, high = max(low, 0.0 if baseline is None else -1.0), min(high, 1.0)
    numbers = float(estimate), float(low), float(high), level
    return Interval(
        name, *numbers, method, describe_cover(subject, unit), replicates, draws.n_units, unit, notes
    )


class _Models(NamedTuple):
    """The metric of one model or two: on the rows as they are, and on resamples."""

    name: str
    values: list[float]
    statistics: list[Statistic]
    metric: Any = None
    sample: Any = None
    """The first model's, for a built-in metric."""


def _ends(
    method: str,
    models: _Models,
    estimate: float,
    replicates: np.ndarray,
    influence: np.ndarray,
    level: float,
    by_row: bool,
) -> tuple[str, Any]:
    """The method that is used, and its interval. The automatic choices are those that calibrate best."""
    metric, n_units, is_single = models.metric, models.statistics[0].draws.n_units, len(models.values) == 1
    is_plain_share = by_row and metric and metric.source.is_share and _has_equal_weights(models.sample)
    trials = _trials(metric, models.sample, estimate) if is_plain_share and is_single else None
    if method == "auto" and trials is not None:
        if len(trials[0]) == 1:
            return "wilson", intervals.wilson(estimate, trials[1][0], level)
        return "adjusted wald", intervals.mean_of_shares(*trials, level)
    # A plain row's part in a share of pairs is bounded, so it has no heavy tail to allow for.
    level = intervals.widened(level, n_units, None if is_plain_share and metric.ranks else influence)
    if method == "auto" and metric and metric.source.function is expected_total_cost:
        each = [replicates] if is_single else [part.replicates(len(replicates)) for part in models.statistics]
        low, high = intervals.percentile(reduce(sub, map(without_optimism, models.values, each)), level)
        return "percentile, less the best thresholds' optimism", (min(low, estimate), max(high, estimate))
    if method == "auto":
        # An average over classes is biased where some are rare, which BCa corrects.
        counts_rows = is_plain_share and (metric.is_plain_mean or _is_of_one_class(metric))
        method = "percentile" if counts_rows else "bca"
    if method == "bca":
        return method, intervals.bca(estimate, replicates, influence, level)
    if method == "basic":
        return method, intervals.basic(estimate, replicates, level)
    return method, intervals.percentile(replicates, level)


def _trials(metric: Metric, sample: Sample, estimate: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The proportions that the metric is a plain mean of, if it is one, and the number of rows in each."""
    y, prediction = sample.y[sample.live, 0], sample.prediction[sample.live, 0]
    if metric.is_plain_mean:
        return np.array([estimate]), np.array([len(y)])
    column = {precision: prediction, recall: y, balanced_accuracy: y}.get(metric.source.function)
    if column is None or metric.source.options.get("average") in ("micro", "weighted"):
        return None
    if metric.needs_class is not None:
        return np.array([estimate]), np.array([(column == metric.needs_class).sum()])
    _, part, counts = np.unique(column, return_inverse=True, return_counts=True)
    shares = np.bincount(part, y == prediction) / counts
    # They differ where the average counts a class that has no rows here.
    return (shares, counts) if abs(shares.mean() - estimate) <= _ROUNDING else None


def _is_of_one_class(metric: Metric) -> bool:
    """Whether it is an F score of one positive class."""
    return metric.term.per_row and metric.needs_class is not None


def _has_equal_weights(sample: Sample) -> bool:
    return sample.weight is None or np.ptp(sample.weight[sample.live]) == 0


def _of_built_in(
    recipe: Recipe, y: Any, predictions: list[Any], weight: Any, groups: Any, seed: int
) -> _Models:
    samples = _samples(recipe, y, predictions, weight)
    draws = make_draws(len(samples[0].y), samples[0].weight, groups, seed)
    pairs = [(recipe.metric(sample.classes), sample) for sample in samples]
    values = [score_sample(*pair) for pair in pairs]
    if recipe.options.get("zero_division") == 0 and pairs[0][0].needs_class is not None and all(values):
        # A resample that flags no row has no precision. To call it 0 would drag the interval down.
        pairs = [(recipe.with_options({"zero_division": np.nan}).metric(s.classes), s) for s in samples]
    return _Models(recipe.name, values, [of_built_in(*pair, draws) for pair in pairs], *pairs[0])


def _samples(recipe: Recipe, y: Any, predictions: list[Any], weight: Any) -> list[Sample]:
    recipe.check_one_number()
    samples = [recipe.sample(y, prediction, weight) for prediction in predictions]
    if "labels" in recipe.options and recipe.reads == "label" and samples[0].classes != samples[-1].classes:
        # One model predicts a class that the other never does, and both must be scored alike.
        recipe = recipe.with_options({"labels": sorted({*samples[0].classes, *samples[-1].classes})})
        return [recipe.sample(y, prediction, weight) for prediction in predictions]
    return samples


def _of_own(metric: Any, y: Any, predictions: list[Any], weight: Any, groups: Any, seed: int) -> _Models:
    name = metric.name if isinstance(metric, Metric) else name_of(metric)
    while isinstance(metric, Metric):
        metric = metric.source or metric.term.function
    y, *predictions = (np.atleast_1d(array) for array in (y, *predictions))
    for prediction in predictions:
        check_length("prediction", prediction, len(y))
    # A column against a vector would broadcast to a square.
    y, *predictions = (array[:, 0] if array.shape[1:] == (1,) else array for array in (y, *predictions))
    weight = check_weights(weight, len(y))
    if not np.isin(weight, (0, 1)).all():
        check_takes_weights(name, metric)
    draws = make_draws(len(y), weight, groups, seed)
    parts = [of_function(metric, y, prediction, weight, draws) for prediction in predictions]
    return _Models(name, [part.function(np.ones((1, draws.n_units), np.uint8))[0] for part in parts], parts)


def _count_telling_units(metric: Metric, sample: Sample, draws: Draws) -> int:
    """How many units a share rests on: all for accuracy, or else the fewest that have some class."""
    if metric.is_plain_mean:
        return draws.n_units
    live, n_classes = sample.live, len(sample.classes)
    unit = np.arange(len(sample.y)) if draws.unit is None else draws.unit
    sides = [sample.y, sample.prediction] if metric.term.per_row else [sample.y]
    pairs = [pd.unique(unit[live] * n_classes + side[live, 0].astype(int)) for side in sides]
    counts = np.array([np.bincount(each % n_classes, minlength=n_classes) for each in pairs])
    if _is_of_one_class(metric):
        counts = counts[:, metric.needs_class]
    return int(counts[counts > 0].min(initial=draws.n_units))
