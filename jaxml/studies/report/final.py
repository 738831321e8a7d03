"""Score one fitted model on the test rows, beside a baseline that ignores the features."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxml.metrics import interval
from jaxml.metrics.registry import recipe_named
from jaxml.studies.report.dataset import Dataset


def outputs(model: Any, train: Dataset, test: Dataset) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By what a metric reads: the model's predictions, and the baseline's."""
    n_rows, predicted = len(test.y), np.ravel(model.predict(test.X))
    if not train.classify:
        return {"value": (predicted, np.full(n_rows, np.average(train.y, weights=train.weight)))}
    classes = np.union1d(train.y, test.y)
    shares = np.bincount(np.searchsorted(classes, train.y), train.weight, len(classes))
    found = {"label": (predicted, np.full(n_rows, classes[shares.argmax()]))}
    if hasattr(model, "predict_proba"):
        probability = np.zeros((n_rows, len(classes)))
        probability[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(test.X)
        found["probability"] = probability, np.tile(shares / shares.sum(), (n_rows, 1))
        found["score"] = found["probability"]
    return found


def score(
    metrics: list[str],
    predictions: dict[str, Any],
    train: Dataset,
    test: Dataset,
    seed: int,
    notes: list[str],
) -> pd.DataFrame:
    """A row per metric. A gain is the paired difference from the baseline, positive for a better model."""
    rows: dict[str, tuple[float, ...]] = {}
    remarks: dict[str, list[str]] = {}
    classes = np.union1d(train.y, test.y).tolist() if train.classify else []
    for name in metrics:
        metric = recipe_named(name)
        if classes and "labels" in metric.options:
            metric = metric.with_options({"labels": classes})
        ours, trivial = predictions[metric.reads]
        estimate = partial(interval, metric, test.y, ours, seed=seed, **test.keywords)
        try:
            own, paired = estimate(), estimate(baseline=trivial)
        except ValueError as error:
            if rows:
                notes.append(f"The test rows give no {name}. {error}")
                continue
            raise ValueError(f"The test rows are too few to judge by. {error} Set more aside.") from None
        sign = 1 if metric.metric(tuple(classes)).higher_is_better else -1
        gain = sign * paired.estimate, *sorted([sign * paired.low, sign * paired.high])
        rows[name] = own.estimate, own.low, own.high, own.estimate - paired.estimate, *gain
        remarks.setdefault(" ".join(own.notes), []).append(name)
    notes += [f"On {' and '.join(names)}: {text}" for text, names in remarks.items() if text]
    columns = ["test", "low", "high", "baseline", "gain", "gain_low", "gain_high"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("metric")
