"""Metrics: ``fn(y, prediction, *, sample_weight=None)``, each also known to studies by its name.

Most are a formula in the weighted means of some terms per row. The terms are written once, for NumPy and
JAX arrays alike, so the same code scores inside kernels, under the caller's ``jit`` and on the host.
Scores keep their natural sign. Several targets are averaged with equal weight.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.data import as_numbers, as_vector, check_length, check_weights, encode, unknown
from jaxml.core.protocol import Output

__all__ = ["accuracy", "custom", "error_rate", "log_loss", "mae", "mse", "r2", "rmse", "roc_auc"]


class Term(NamedTuple):
    """A function of ``y`` and one of the model's outputs."""

    reads: Output
    function: Callable[..., Any]
    per_row: bool = True
    """If not, it takes all the rows of a side, and their weights, and returns one number on the host."""


@dataclass(frozen=True)
class Metric:
    name: str
    term: Term
    higher_is_better: bool = False
    finish: Callable[[Any, Any], Any] | None = None
    """From the term's mean and the variance of y to the score, when they differ."""
    needs_spread: bool = False
    """Whether it is undefined on rows whose y is constant."""

    def score(self, mean: Any, variance: Any) -> Any:
        """From the term's mean per target, along the last axis."""
        scores = mean if self.finish is None else self.finish(mean, variance)
        return scores[..., 0] if scores.shape[-1] == 1 else scores.mean(axis=-1)


BY_NAME: dict[str, Metric] = {}


def _namespace(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def mean_and_variance(y: Any, weight: Any) -> tuple[Any, Any]:
    """Per column. Measuring from one of the rows makes a constant column's variance exactly zero."""
    origin, share = y[weight.argmax()], weight / weight.sum()
    deviation = _namespace(y, weight).where(weight[:, None] > 0, y - origin, 0.0)
    mean = share @ deviation
    return origin + mean, share @ (deviation - mean) ** 2


def term_mean(term: Term, y: Any, prediction: Any, weight: Any) -> Any:
    """Per target, for y with shape (rows, targets)."""
    if not term.per_row:
        live = weight > 0
        vectors = [array[live, 0] if array.shape[1] == 1 else array[live] for array in (y, prediction)]
        uniform = (weight[live] == 1).all()  # So that a function without weights serves unweighted data.
        return np.array(
            [float(term.function(*vectors, **({} if uniform else {"sample_weight": weight[live]})))]
        )
    return term_sum(term, y, prediction, weight) / weight.sum()


def term_sum(term: Term, y: Any, prediction: Any, weight: Any) -> Any:
    xp = _namespace(y, prediction, weight)
    return (xp.where(weight[:, None] > 0, term.function(y, prediction), 0.0) * weight[:, None]).sum(axis=0)


def _define(metric: Metric, doc: str) -> Callable[..., Any]:
    def function(y: Any, prediction: Any, *, sample_weight: Any = None) -> Any:
        y, prediction, weight = _check(metric.term, y, prediction, sample_weight)
        variance = mean_and_variance(y, weight)[1] if metric.needs_spread else None
        score = metric.score(term_mean(metric.term, y, prediction, weight), variance)
        return score if isinstance(score, jax.Array) else float(score)

    BY_NAME[metric.name] = metric
    function.__name__ = function.__qualname__ = metric.name
    function.__doc__ = doc
    return function


def _check(term: Term, y: Any, prediction: Any, weight: Any) -> tuple[Any, Any, Any]:
    if any(isinstance(array, jax.core.Tracer) for array in (y, prediction, weight)):
        if not term.per_row:
            raise TypeError("This metric sorts on the host: call it outside jit, vmap and grad.")
        y, prediction = jnp.asarray(y), jnp.asarray(prediction)
        weight = jnp.ones(len(y)) if weight is None else jnp.asarray(weight)
    else:
        if term.reads == "label":
            y, prediction = as_vector("y", y), as_vector("prediction", prediction)
            if _label_kind(y) != _label_kind(prediction):
                raise ValueError(
                    f"y holds {_label_kind(y)} but prediction holds {_label_kind(prediction)}: pass labels."
                )
        else:
            prediction = as_numbers("prediction", prediction)
            y = as_numbers("y", y) if term.reads == "value" else _class_codes(y, prediction)
        if not y.size or not y.ndim:
            raise ValueError("y must have one value per row, and at least one row.")
        if term.reads == "probability" and not 0 <= prediction.min() <= prediction.max() <= 1:
            raise ValueError("Probabilities must lie between 0 and 1: pass predict_proba's result.")
        weight = check_weights(weight, len(y))
    check_length("prediction", prediction, len(y))
    y, prediction = y.reshape(len(y), -1), prediction.reshape(len(y), -1)
    if term.reads == "value" and y.shape != prediction.shape:
        raise ValueError(f"y has {y.shape[1]} target(s) but prediction has {prediction.shape[1]}.")
    return y, prediction, weight


def _label_kind(labels: np.ndarray) -> str:
    if labels.size and isinstance(labels[0], str):
        return "text"
    return "fractions" if labels.dtype.kind == "f" and (labels % 1).any() else "whole numbers"


def _class_codes(y: Any, prediction: np.ndarray) -> np.ndarray:
    """Positions among the prediction's columns. Labels that are such positions need not all occur."""
    classes, codes = encode("y", y)
    n_classes = max(prediction.shape[-1], 2) if prediction.ndim == 2 else 2
    if classes.dtype.kind in "biuf" and np.isin(classes, np.arange(n_classes)).all():
        return classes.astype(float)[codes]
    if len(classes) != n_classes:
        raise ValueError(
            f"y has {len(classes)} class(es) but the prediction is for {n_classes}. "
            "Pass a column per class, and y as column numbers if some classes are absent."
        )
    return codes.astype(float)


def _squared_error(y: Any, prediction: Any) -> Any:
    return (y - prediction) ** 2


def _absolute_error(y: Any, prediction: Any) -> Any:
    return abs(y - prediction)


def _is_right(y: Any, label: Any) -> Any:
    return 1.0 * (y == label)


def _is_wrong(y: Any, label: Any) -> Any:
    return 1.0 * (y != label)


def _surprise(y: Any, probability: Any) -> Any:
    xp = _namespace(y, probability)
    if probability.shape[-1] == 1:
        of_truth = xp.where(y == 1, probability, 1 - probability)
    else:
        of_truth = xp.take_along_axis(probability, y.astype(int), axis=-1)
    eps = xp.finfo(of_truth.dtype).eps
    return -xp.log(xp.clip(of_truth, eps, 1 - eps))


def _explained(mean: Any, variance: Any) -> Any:
    return 1 - mean / _namespace(mean, variance).where(variance > 0, variance, np.nan)


def _area_under_roc(y: np.ndarray, score: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    if score.ndim == 2 and score.shape[1] > 2:
        raise ValueError("roc_auc needs two classes: use log_loss or accuracy for more.")
    score = score[:, 1] if score.ndim == 2 else score
    order = np.argsort(score)
    ranked, weight = score[order], 1.0 if sample_weight is None else sample_weight[order]
    ties = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    positive, negative = (np.add.reduceat(weight * (y[order] == label), ties) for label in (1, 0))
    pairs = positive.sum() * negative.sum()
    return (
        positive @ (np.cumsum(negative) - negative / 2) / pairs
        if pairs and np.isfinite(ranked[-1])
        else np.nan
    )


SQUARED_ERROR = Term("value", _squared_error)

mse = _define(Metric("mse", SQUARED_ERROR), "Mean squared error.")
rmse = _define(Metric("rmse", SQUARED_ERROR, finish=lambda mean, _: mean**0.5), "Root mean squared error.")
mae = _define(Metric("mae", Term("value", _absolute_error)), "Mean absolute error.")
r2 = _define(
    Metric("r2", SQUARED_ERROR, higher_is_better=True, finish=_explained, needs_spread=True),
    "``1 - mse / variance of y``; NaN where y is constant.",
)
log_loss = _define(
    Metric("log_loss", Term("probability", _surprise)),
    "Mean of -log p(true class), clipped at machine epsilon. Takes p of the second class, or a column each.",
)
accuracy = _define(
    Metric("accuracy", Term("label", _is_right), higher_is_better=True), "The share of labels that are right."
)
error_rate = _define(Metric("error_rate", Term("label", _is_wrong)), "The share of labels that are wrong.")
roc_auc = _define(
    Metric(
        "roc_auc", Term("score", _area_under_roc, per_row=False), higher_is_better=True, needs_spread=True
    ),
    "The chance that the second class outscores the first, ties counting a half; NaN with one class.",
)


def custom(
    function: Callable[..., float],
    *,
    higher_is_better: bool,
    reads: Output = "value",
    name: str | None = None,
) -> Metric:
    """Make ``function(y, prediction, *, sample_weight=None)`` usable in studies. It gets NumPy arrays.

    For a classifier, ``reads`` is "label", "probability" or "score", and classes are numbered from 0.

    >>> custom(lambda y, p: abs(y - p).max(), higher_is_better=False, name="worst").name
    'worst'
    """
    if reads not in get_args(Output):
        raise unknown("value of reads", reads, get_args(Output))
    name = name or getattr(function, "__name__", "custom")
    return Metric(str(name), Term(reads, function, per_row=False), higher_is_better)


def find(metric: Any) -> Metric:
    """The metric for a name, for one of this module's functions, or from ``custom``."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        if getattr(metric, "__module__", None) != __name__:
            raise TypeError(
                f"jaxml cannot tell which way {getattr(metric, '__name__', metric)} improves: "
                "pass jm.metrics.custom(function, higher_is_better=...)."
            )
        metric = metric.__name__
    if metric not in BY_NAME:
        raise unknown("metric", metric, BY_NAME)
    return BY_NAME[metric]
