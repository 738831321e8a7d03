"""The ROC, precision-recall and cost curves of two classes, and the threshold that costs least."""

from numbers import Real
from typing import Any

import numpy as np

from jaxml.metrics import order
from jaxml.metrics.bands import COST, PRECISION_RECALL, ROC, Band, Kind, make_band
from jaxml.metrics.confusion import choose_positive
from jaxml.metrics.curve_results import CostCurve, PrecisionRecallCurve, RocCurve
from jaxml.metrics.inputs import OtherClass, check_sample
from jaxml.metrics.means import check_costs
from jaxml.metrics.order import Order, Tally, lower_envelope
from jaxml.metrics.terms import ratio

_ROUNDING = 1e-12


class _Ranked:
    """Checked rows of two classes, and what each threshold flags."""

    def __init__(self, y: Any, score: Any, weight: Any, pos_label: Any, keep_rows: bool) -> None:
        sample = check_sample("score", y, score, weight, pos_label=pos_label)
        if len(sample.classes) > 2:
            positive = choose_positive(sample.classes, "binary", pos_label, ())
            sample = check_sample("score", y, sample.prediction[:, positive], weight, pos_label=pos_label)
        self.sample, live = sample, sample.live
        members = ((sample.y[:, 0] == 0) & live, (sample.y[:, 0] == 1) & live)
        if not (members[0].any() and members[1].any()):
            raise ValueError("y has one class among the rows with weight: thresholds need rows of both.")
        self.order = Order(members, sample.prediction[:, 0], keep_rows or sample.weight is not None)
        self.tally = Tally(self.order, sample.weight)
        self.false, self.true = self.tally.at_thresholds()
        self.thresholds = self.order.steps[0]
        self.about = sample.classes[1], float(self.true[-1] / (self.true[-1] + self.false[-1]))

    def band(self, kind: Kind, n_resamples: int | None, level: float, groups: Any, seed: int) -> Band | None:
        if n_resamples is None:
            return None
        return make_band(kind, self.sample, self.order, n_resamples, level, groups, seed)


def roc_curve(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_resamples: int | None = None,
    level: float = 0.95,
    groups: Any = None,
    seed: int = 0,
) -> RocCurve:
    """The ROC curve, with a point for each distinct score.

    Args:
        prediction: The positive class's score, or a column per class.
        pos_label: The positive class, set against all others. By default the second of two.
        n_resamples: Add a confidence band from this many bootstrap resamples, such as 1,000.
        level, groups, seed: For the band, as in ``interval``.

    >>> curve = roc_curve([0, 0, 1, 1], [1, 3, 2, 4])
    >>> curve.true_positive_rate.tolist(), curve.area
    ([0.0, 0.5, 0.5, 1.0, 1.0], 0.75)
    """
    rows = _Ranked(y, prediction, sample_weight, pos_label, n_resamples is not None)
    band = rows.band(ROC, n_resamples, level, groups, seed)
    rates = rows.false / rows.false[-1], rows.true / rows.true[-1]
    return RocCurve(*rates, rows.thresholds, float(order.well_ranked(rows.tally)), *rows.about, band)


def pr_curve(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_resamples: int | None = None,
    level: float = 0.95,
    groups: Any = None,
    seed: int = 0,
) -> PrecisionRecallCurve:
    """The precision-recall curve, with a point for each distinct score. Options as for ``roc_curve``.

    >>> pr_curve([0, 0, 1, 1], [1, 2, 3, 4]).encloses(pr_curve([0, 0, 1, 1], [1, 3, 2, 4]))
    True
    """
    rows = _Ranked(y, prediction, sample_weight, pos_label, n_resamples is not None)
    band = rows.band(PRECISION_RECALL, n_resamples, level, groups, seed)
    return PrecisionRecallCurve(
        rows.true / rows.true[-1],
        ratio(rows.true, rows.true + rows.false, 1.0),
        rows.thresholds,
        float(order.mean_precision(rows.tally)),
        *rows.about,
        band,
        float(order.break_even_of(rows.false, rows.true)),
    )


def cost_curve(
    y: Any,
    prediction: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    n_resamples: int | None = None,
    level: float = 0.95,
    groups: Any = None,
    seed: int = 0,
) -> CostCurve:
    """The exact lower envelope of all thresholds' cost lines (Drummond and Holte 2006).

    With a share p of positives, a cost m for missing one and a cost f for a false alarm, the probability
    cost is ``x = p m / (p m + (1 - p) f)``. A threshold's normalised cost is ``x FNR + (1 - x) FPR``.
    Options as for ``roc_curve``.

    >>> cost_curve([0, 0, 1, 1], [1, 3, 2, 4]).area
    0.125
    """
    rows = _Ranked(y, prediction, sample_weight, pos_label, n_resamples is not None)
    band = rows.band(COST, n_resamples, level, groups, seed)
    x, cost, steps = lower_envelope(rows.false, rows.true)
    return CostCurve(x, cost, rows.thresholds[steps], float(np.trapezoid(cost, x)), *rows.about, band)


def best_threshold(
    y: Any,
    prediction: Any,
    costs: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    prevalence: float | None = None,
) -> float:
    """The t for which flagging the rows with ``prediction >= t`` costs least: a score, or infinity for none.

    Of equally good ones, the highest. Its cost on these same rows is optimistic.

    Args:
        costs: As for ``cost_error``: true by predicted class, in sorted order. With ``pos_label`` and more
            than two classes, the others come first.
        prevalence: The share of positives where the threshold will be used, if not that of these rows.

    >>> [best_threshold([0, 0, 1, 1], [1, 3, 2, 4], costs) for costs in ([[0, 1], [5, 0]], [[0, 5], [1, 0]])]
    [2.0, 4.0]
    """
    if prevalence is not None and not (isinstance(prevalence, Real) and 0 <= float(prevalence) <= 1):
        raise ValueError(f"prevalence must be a share between 0 and 1, not {prevalence!r}.")
    rows = _Ranked(y, prediction, sample_weight, pos_label, keep_rows=False)
    classes = rows.sample.classes
    matrix = check_costs(costs, classes, None if isinstance(classes[0], OtherClass) else sorted(classes))
    share = rows.about[1] if prevalence is None else prevalence
    per_flag = (matrix[:, 1] - matrix[:, 0]) * [1 - share, share]
    cost = per_flag[0] * rows.false / rows.false[-1] + per_flag[1] * rows.true / rows.true[-1]
    return float(rows.thresholds[(cost <= cost.min() + _ROUNDING * abs(per_flag).max()).argmax()])
