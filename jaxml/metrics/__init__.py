"""Metrics: ``fn(y, prediction, *, sample_weight=None)``, each also known to studies by its name.

Scores keep their natural sign. Labels may be of any type; of two classes, the second in sorted order is
the positive one unless ``pos_label`` says otherwise. To give a study or ``interval`` a metric with options,
pass ``functools.partial(jm.metrics.fbeta, beta=2)``.
"""

from jaxml.metrics.confusion import balanced_accuracy, f1, fbeta, precision, recall
from jaxml.metrics.curve_results import CostCurve, PrecisionRecallCurve, RocCurve
from jaxml.metrics.curves import best_threshold, cost_curve, pr_curve, roc_curve
from jaxml.metrics.functions import BY_NAME as BY_NAME
from jaxml.metrics.functions import custom
from jaxml.metrics.functions import find as find
from jaxml.metrics.interval_result import Interval
from jaxml.metrics.matrices import Averages, ConfusionMatrix, average_matrices, confusion_matrix
from jaxml.metrics.means import SQUARED_ERROR as SQUARED_ERROR
from jaxml.metrics.means import accuracy, brier_score, cost_error, error_rate, log_loss, mae, mse, r2, rmse
from jaxml.metrics.ranking import (
    average_precision,
    break_even_point,
    expected_total_cost,
    ranking_loss,
    roc_auc,
)
from jaxml.metrics.terms import Metric as Metric
from jaxml.metrics.terms import Term as Term
from jaxml.metrics.terms import mean_and_variance as mean_and_variance
from jaxml.metrics.terms import mean_and_variance_along as mean_and_variance_along
from jaxml.metrics.terms import term_mean as term_mean
from jaxml.metrics.terms import term_sum as term_sum
from jaxml.metrics.uncertainty import interval

__all__ = [
    "Averages",
    "ConfusionMatrix",
    "CostCurve",
    "Interval",
    "PrecisionRecallCurve",
    "RocCurve",
    "accuracy",
    "average_matrices",
    "average_precision",
    "balanced_accuracy",
    "best_threshold",
    "break_even_point",
    "brier_score",
    "confusion_matrix",
    "cost_curve",
    "cost_error",
    "custom",
    "error_rate",
    "expected_total_cost",
    "f1",
    "fbeta",
    "interval",
    "log_loss",
    "mae",
    "mse",
    "pr_curve",
    "precision",
    "r2",
    "ranking_loss",
    "recall",
    "rmse",
    "roc_auc",
    "roc_curve",
]
