"""Metrics of the order that scores put the rows in. They sort, so they run on the host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from jaxml.core.data import check_choice
from jaxml.core.protocol import Output
from jaxml.metrics import order
from jaxml.metrics.confusion import choose_positive
from jaxml.metrics.order import NEGATIVE, Order, Tally
from jaxml.metrics.registry import evaluate, known
from jaxml.metrics.terms import Metric, Term, mean_of_known


@dataclass(frozen=True)
class Ranked:
    """A measure of two classes, applied to one positive class or averaged over all."""

    measure: Callable[[Tally], np.ndarray]
    positive: int | None
    average: str | None = None
    pairwise: bool = False

    def __call__(self, y: np.ndarray, score: np.ndarray, sample_weight: np.ndarray | None = None) -> Any:
        if np.isnan(score.min()):
            return np.nan
        return self.prepare(y, score, sample_weight is not None)(sample_weight)

    def prepare(self, y: np.ndarray, score: np.ndarray, keep_rows: bool) -> Callable[[Any], np.ndarray]:
        """Sort. The function that comes back takes a mass per row, with any leading axes."""
        score = score.reshape(len(y), -1).astype(float, copy=False)
        orders = [Order(members, column, keep_rows) for members, column in self._problems(y, score)]

        def of_masses(mass: np.ndarray | None) -> np.ndarray:
            if self.average == "micro" and mass is not None:
                mass = np.repeat(mass, max(score.shape[1], 2), axis=-1)
            tallies = [Tally(each, mass) for each in orders]
            if self.positive is not None or self.average == "micro":
                return self.measure(tallies[0])
            values = np.stack([self.measure(tally) for tally in tallies], axis=-1)
            if self.average is None:
                return values
            sizes = [each.positive_mass + self.pairwise * each.total(NEGATIVE) for each in tallies]
            weight = np.stack(sizes, axis=-1) if self.average == "weighted" else np.ones_like(values)
            return mean_of_known(values, weight)[..., 0]

        return of_masses

    def _problems(self, y: np.ndarray, score: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
        def column(number: int) -> np.ndarray:
            return score[:, number] if score.shape[1] > 1 else score[:, 0] if number else -score[:, 0]

        classes = range(max(score.shape[1], 2)) if self.positive is None else [self.positive]
        if self.average == "micro":
            is_truth = (y[:, None] == np.array(classes)).ravel()
            yield (~is_truth, is_truth), score.ravel()
        elif self.pairwise:
            yield from (((y == other, y == one), column(one)) for one, other in permutations(classes, 2))
        else:
            yield from (((y != one, y == one), column(one)) for one in classes)


def ranked_output(classes: Any) -> Output:
    """Raw scores of several classes are defined up to a shift per row, which would change their order."""
    return "score" if len(classes) == 2 else "probability"


def _ranking_metric(
    measure: Callable[[Tally], np.ndarray],
    higher_is_better: bool,
    classes: tuple[Any, ...],
    *,
    average: Any,
    pos_label: Any,
    labels: Any,
    multi_class: str = "ovr",
) -> Metric:
    check_choice("value of multi_class", multi_class, ("ovr", "ovo"))
    positive = choose_positive(classes, average, pos_label, ("macro", "weighted", "micro"))
    pairwise = multi_class == "ovo" and len(classes) > 2
    if pairwise and (positive is not None or average in ("micro", None)):
        raise ValueError(
            "multi_class='ovo' averages over pairs of classes: use average='macro' or 'weighted'."
        )
    if len(classes) == 2 and positive is None:
        positive, average = 1, "binary"  # One column of scores ranks one class, as in scikit-learn.
    function = Ranked(measure, positive, "macro" if average == "auto" else average, pairwise)
    term = Term(ranked_output(classes), function, per_row=False)
    return Metric("", term, higher_is_better, needs_spread=True, needs_class=positive)


@known("score", partial(_ranking_metric, order.well_ranked, True), is_share=True)
def roc_auc(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    multi_class: str = "ovr",
    pos_label: Any = None,
    labels: Any = None,
) -> Any:
    """The area under the ROC curve: the chance that a positive outscores a negative, a tie counting a half.

    It is NaN with one class.

    Args:
        prediction: The positive class's score, or a column per class.
        average: Over more than two classes: "macro" (the default), "weighted" by their sizes, "micro" to
            rank all the scores together, or None for one each. Classes that do not occur are left out.
        multi_class: "ovr" sets each class against the rest, and "ovo" against each other one in turn
            (Hand and Till 2001).
        pos_label: The positive class. By default the second, in sorted order.
        labels: All the classes, in the order of the columns.

    >>> roc_auc(["no", "no", "yes", "yes"], [1, 2, 2, 3])
    0.875
    """
    options = {"average": average, "multi_class": multi_class, "pos_label": pos_label, "labels": labels}
    return evaluate("roc_auc", y, prediction, sample_weight, **options)


@known("score", partial(_ranking_metric, order.misranked, False), is_share=True)
def ranking_loss(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    multi_class: str = "ovr",
    pos_label: Any = None,
    labels: Any = None,
) -> Any:
    """The share of (positive, negative) pairs in the wrong order, a tie counting a half: ``1 - roc_auc``."""
    options = {"average": average, "multi_class": multi_class, "pos_label": pos_label, "labels": labels}
    return evaluate("ranking_loss", y, prediction, sample_weight, **options)


@known("score", partial(_ranking_metric, order.mean_precision, True), is_share=True)
def average_precision(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
) -> Any:
    """The mean over the positives of the precision at their score: the area under the P-R curve's steps.

    It is NaN without positives. Options as for ``roc_auc``.

    >>> average_precision([1, 0, 0, 0], [0.3, 0.3, 0.3, 0.3])
    0.25
    """
    options = {"average": average, "pos_label": pos_label, "labels": labels}
    return evaluate("average_precision", y, prediction, sample_weight, **options)


@known("score", partial(_ranking_metric, order.break_even, True), is_share=True)
def break_even_point(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
) -> Any:
    """The precision, and recall, when as many rows are flagged as are positive. Options as for ``roc_auc``.

    Rows that tie at that point are each flagged in part.
    """
    options = {"average": average, "pos_label": pos_label, "labels": labels}
    return evaluate("break_even_point", y, prediction, sample_weight, **options)


@known("score", partial(_ranking_metric, order.area_under_envelope, False), is_share=True)
def expected_total_cost(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    average: str | None = "auto",
    pos_label: Any = None,
    labels: Any = None,
) -> Any:
    """The area under ``cost_curve``: 0 for a perfect order, and 0.25 for none. Options as for ``roc_auc``."""
    options = {"average": average, "pos_label": pos_label, "labels": labels}
    return evaluate("expected_total_cost", y, prediction, sample_weight, **options)
