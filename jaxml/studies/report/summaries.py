"""Results as plain values, for JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxml.estimators.tabular import Tabular
from jaxml.studies.compare.result import Comparison
from jaxml.studies.result import SweepResult

_SHOWN_TERMS = 20


def plain(value: Any) -> Any:
    """A table becomes a list of its rows, and NaN becomes None."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else repr(value)


def of_sweep(result: SweepResult) -> dict[str, Any]:
    names = ("path", "metric", "best_params", "best_score", "one_se_params", "on_edge")
    return {name: getattr(result, name) for name in names} | {
        "n_splits": result.splits.n_splits,
        "table": result.to_frame(),
    }


def of_model(model: Tabular) -> dict[str, Any]:
    """Coefficients are in the original units, with a row for each of more than two classes."""
    summary = {"model": type(model.model_).__name__}
    if not (hasattr(model, "coef_") and hasattr(model, "intercept_")):
        return summary
    coefficients = model.coef_ if np.size(model.intercept_) > 1 else np.ravel(model.coef_)
    return summary | {
        "intercept": np.squeeze(model.intercept_),
        "terms": model.term_names_,
        "coefficients": coefficients,
    }


def of_comparison(result: Comparison) -> dict[str, Any]:
    names = ("conclusion", "best", "pvalue", "significant", "metric", "higher_is_better", "mean")
    return {name: getattr(result, name) for name in (*names, "method", "pairs", "notes")}


def equation(model: dict[str, Any], about: dict[str, Any]) -> list[str]:
    """Lines for a linear model's first terms."""
    if "terms" not in model:
        return []
    classes = about["classes"] or []
    values = np.column_stack([np.ravel(model["intercept"]), np.atleast_2d(model["coefficients"])])
    terms = list(zip(["intercept", *model["terms"]], values.T, strict=False))
    subject = f"the log odds of {classes[1]!r}" if classes else repr(about["target"])
    if len(classes) > 2:
        subject = f"the scores of {', '.join(map(repr, classes))}"
    lines = [f"Refitted on all rows, {model['model']} gives {subject} in the original units:"]
    lines += ["".join(f"{value:14.6g}" for value in row) + f"  {name}" for name, row in terms[:_SHOWN_TERMS]]
    if len(terms) > _SHOWN_TERMS:
        lines.append(f"and {len(terms) - _SHOWN_TERMS:,} more terms, which --json lists.")
    return lines
