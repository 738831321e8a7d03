"""Precision, recall and their relatives: formulas in three sums per class, which kernels add up."""

from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np

from jaxml.core.data import check_choice
from jaxml.metrics.inputs import position_of
from jaxml.metrics.means import indicators
from jaxml.metrics.registry import evaluate, known
from jaxml.metrics.terms import Metric, Term, mean_of_known, namespace, ratio

_AVERAGES = ("macro", "micro", "weighted")
PRECISION, RECALL = 0.0, 1.0
"""F-beta is a harmonic mean. These are the shares of recall in it that give its two parts."""


def count_pairs(y: np.ndarray, label: np.ndarray, weight: np.ndarray | None, n_classes: int) -> np.ndarray:
    """The confusion matrix of two columns of class numbers."""
    cell = y[:, 0].astype(int) * n_classes + label[:, 0].astype(int)
    return np.bincount(cell, weight, n_classes**2).reshape(n_classes, n_classes)


def margins(matrix: np.ndarray) -> np.ndarray:
    """Per class: the rows that are found, that are predicted to be of it, and that are of it."""
    return np.stack([matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)])


@dataclass(frozen=True)
class _Margins:
    """Each row's part in ``margins``, end to end."""

    n_classes: int

    def __call__(self, y: Any, label: Any) -> Any:
        xp = namespace(y, label)
        predicted, actual = xp.broadcast_arrays(*(indicators(codes, self.n_classes) for codes in (label, y)))
        is_class = (y >= 0) & (y < self.n_classes) & (label >= 0) & (label < self.n_classes)
        return xp.where(is_class, xp.concatenate([predicted * actual, predicted, actual], axis=-1), np.nan)

    def host_sum(self, y: np.ndarray, label: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        n_classes = self.n_classes
        if weight is not None and not (live := weight > 0).all():
            y, label, weight = y[live], label[live], weight[live]
        if label.dtype.kind == "f" and np.isnan(label).any():
            return np.full(3 * n_classes, np.nan)
        if n_classes**2 <= len(y):
            return margins(count_pairs(y, label, weight, n_classes)).ravel()
        y, label = y[:, 0].astype(int), label[:, 0].astype(int)
        found = np.bincount(y, (y == label) * (1.0 if weight is None else weight), n_classes)
        return np.concatenate(
            [found, np.bincount(label, weight, n_classes), np.bincount(y, weight, n_classes)]
        )


@cache
def _margins_term(n_classes: int) -> Term:
    """One term for the whole family, so that a study adds it up once and compiles it once."""
    function = _Margins(n_classes)
    return Term("label", function, columns=3 * n_classes, host_sum=function.host_sum)


def recall_share(beta: Any) -> float:
    if isinstance(beta, bool) or not isinstance(beta, Real) or not float(beta) >= 0:
        raise ValueError(f"beta must be a number >= 0, such as 2 to favour recall, not {beta!r}.")
    return 1 - 1 / (1 + float(beta) ** 2)


def f_score(
    found: Any, predicted: Any, actual: Any, share: float, average: Any, zero_division: float = 0.0
) -> Any:
    """Of two-class problems along the last axis. An average keeps that axis, and skips empty ones."""
    if average == "micro":
        found, predicted, actual = (sums.sum(axis=-1, keepdims=True) for sums in (found, predicted, actual))
    if average == "of_means":
        mean_precision, mean_recall = (
            f_score(found, predicted, actual, part, "macro", zero_division) for part in (PRECISION, RECALL)
        )
        return ratio(mean_precision * mean_recall, share * mean_precision + (1 - share) * mean_recall, 0.0)
    scores = ratio(found, share * actual + (1 - share) * predicted, zero_division)
    if average in ("macro", "weighted"):
        return mean_of_known(scores, actual if average == "weighted" else 1.0 * (actual + predicted > 0))
    return scores


def choose_positive(
    classes: tuple[Any, ...], average: Any, pos_label: Any, averages: tuple[str, ...]
) -> int | None:
    """The one class to score, or None if several are."""
    check_choice("average", average, ("auto", "binary", *averages, None))
    if average not in ("auto", "binary"):
        if pos_label is not None:
            raise ValueError(
                f"average={average!r} takes all classes, and pos_label one: leave one of them out."
            )
        return None
    if pos_label is not None:
        return position_of(pos_label, classes)
    if len(classes) == 1 or (len(classes) > 2 and average == "binary"):
        raise ValueError(f"With {len(classes)} class(es) it is not clear which is positive: pass pos_label.")
    return 1 if len(classes) == 2 else None


def _finish(share: float, average: Any, positive: int | None, zero_division: float, mean: Any, _: Any) -> Any:
    xp = namespace(mean)
    chosen = slice(None) if positive is None else slice(positive, positive + 1)
    found, predicted, actual = (part[..., chosen] for part in xp.split(mean, 3, axis=-1))
    return xp.where(
        xp.isnan(mean[..., :1]), np.nan, f_score(found, predicted, actual, share, average, zero_division)
    )


def _f_metric(
    classes: tuple[Any, ...], *, beta: float, average: Any, pos_label: Any, labels: Any, zero_division: Any
) -> Metric:
    positive = choose_positive(classes, average, pos_label, (*_AVERAGES, "of_means"))
    if not isinstance(zero_division, Real) or not (zero_division in (0, 1) or np.isnan(float(zero_division))):
        raise ValueError(f"zero_division must be 0, 1 or NaN, not {zero_division!r}.")
    average = "macro" if positive is None and average == "auto" else average
    finish = partial(_finish, recall_share(beta), average, positive, float(zero_division))
    return Metric("", _margins_term(len(classes)), True, finish, needs_class=positive)


def _balanced_metric(classes: tuple[Any, ...], labels: Any) -> Metric:
    return Metric("", _margins_term(len(classes)), True, partial(_finish, RECALL, "macro", None, np.nan))


@known("label", partial(_f_metric, beta=1), is_share=True, averages=(*_AVERAGES, "of_means"))
def f1(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
    zero_division: float = 0.0,
) -> Any:
    """The harmonic mean of precision and recall, ``2 TP / (2 TP + FP + FN)``.

    Args:
        average: "binary" scores the positive class. "macro" is the mean of the classes' scores, and
            "of_means" the score of their mean precision and mean recall: both are called macro-F1.
            "micro" adds up their counts, "weighted" weights them by size, and None gives one each.
            "auto" is "binary" for two classes or with ``pos_label``, and otherwise "macro".
        pos_label: The positive class. By default the second, in sorted order.
        labels: All the classes, in order. Averages leave out those that neither occur nor are predicted.
        zero_division: The value of 0 / 0: 0, 1, or NaN to leave it out of averages.

    >>> y, guess = ["a", "a", "b", "c"], ["a", "b", "b", "b"]
    >>> [round(f1(y, guess, average=kind), 3) for kind in ("macro", "of_means", "micro")]
    [0.389, 0.471, 0.5]
    """
    options = {"average": average, "pos_label": pos_label, "labels": labels, "zero_division": zero_division}
    return evaluate("f1", y, prediction, sample_weight, **options)


@known("label", _f_metric, is_share=True)
def fbeta(
    y: Any,
    prediction: Any,
    *,
    beta: float = 1.0,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
    zero_division: float = 0.0,
) -> Any:
    """``(1 + beta**2) P R / (beta**2 P + R)``: a beta above 1 favours recall. Other options as for ``f1``."""
    options = {"average": average, "pos_label": pos_label, "labels": labels, "zero_division": zero_division}
    return evaluate("fbeta", y, prediction, sample_weight, beta=beta, **options)


@known("label", partial(_f_metric, beta=0), is_share=True, averages=_AVERAGES)
def precision(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
    zero_division: float = 0.0,
) -> Any:
    """The share of predicted positives that are positive, ``TP / (TP + FP)``. Options as for ``f1``."""
    options = {"average": average, "pos_label": pos_label, "labels": labels, "zero_division": zero_division}
    return evaluate("precision", y, prediction, sample_weight, **options)


@known("label", partial(_f_metric, beta=np.inf), is_share=True, averages=_AVERAGES)
def recall(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
    zero_division: float = 0.0,
) -> Any:
    """The share of positives that are found, ``TP / (TP + FN)``. Options as for ``f1``."""
    options = {"average": average, "pos_label": pos_label, "labels": labels, "zero_division": zero_division}
    return evaluate("recall", y, prediction, sample_weight, **options)


@known("label", _balanced_metric, is_share=True)
def balanced_accuracy(y: Any, prediction: Any, *, sample_weight: Any = None, labels: Any = None) -> Any:
    """The mean recall of the classes that occur in y."""
    return evaluate("balanced_accuracy", y, prediction, sample_weight, labels=labels)
