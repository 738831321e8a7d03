"""Each kind of model's coefficients, as one array: (output, term) with the intercept first."""

from typing import Any

import jax
import numpy as np

from jaxml.core.data import Data
from jaxml.core.plan import TRAIN, Plan
from jaxml.engine.compiled import Fitted
from jaxml.estimators.function import FunctionModel
from jaxml.estimators.linear import LinearEstimator
from jaxml.estimators.tabular import Tabular
from jaxml.models.basis import Frame, in_original_units
from jaxml.studies.stages.run import StagedFits
from jaxml.studies.study import Study


def of_estimator(model: Any) -> np.ndarray | None:
    """None for a model without any that mean the same from one resample to the next."""
    if isinstance(model := _bare(model), FunctionModel):
        return None if model.standardize else _flattened(jax.tree.map(lambda a: a[None], model.params_))[0]
    if not isinstance(coef := getattr(model, "coef_", None), np.ndarray):
        return None
    coef = np.atleast_2d(coef)
    intercept = np.broadcast_to(np.ravel(getattr(model, "intercept_", 0.0)), len(coef))
    return np.column_stack([intercept, coef]).astype(float)


def of_resamples(
    whole: Any, kept: list[tuple[np.ndarray, np.ndarray, Any]], study: Study, plan: Plan
) -> np.ndarray | None:
    """With a leading axis of resamples, and NaN for those that do not determine them."""
    if (estimate := of_estimator(model := _bare(whole))) is None:
        return None
    coef, must_match = np.full((plan.n_splits, *estimate.shape), np.nan), not is_penalised(model, estimate)
    for splits, positions, fits in kept:
        if isinstance(fits := fits.fits if isinstance(fits, StagedFits) else _bare(fits), Fitted):
            found, rank = _of_block(model, fits), getattr(fits.fit.params, "rank", None)
        else:
            found = np.asarray(fits if isinstance(fits, np.ndarray) else of_estimator(fits))[None]
            rank = getattr(fits, "rank_", None)
        if found.shape[1:] != estimate.shape:
            continue
        if must_match and rank is not None:
            found = np.where(np.reshape(rank, (-1, 1, 1)) < estimate.shape[1] - 1, np.nan, found)
        coef[splits] = found[positions]
    if must_match and isinstance(model, LinearEstimator):
        # A solver gives exactly zero to a constant term, but so do tied counts to one that varies.
        zero = ((coef == 0) & (estimate != 0)).any(axis=1) & (np.arange(coef.shape[2]) > 0)
        for split in np.flatnonzero(zero.any(axis=1)).tolist():
            X = study.features(np.unique(plan.rows(split, TRAIN)))
            columns = np.asarray(whole.encode(X) if isinstance(whole, Tabular) else X, float).T
            if not np.ptp(model._terms.expand(columns, zero[split]), axis=1).all():
                coef[split] = np.nan
    return coef


def is_penalised(model: Any, estimate: np.ndarray) -> bool:
    """Whether anything but the rows may decide the coefficients, the choice of the least norm included."""
    model = _bare(model)
    n_terms, params = estimate.shape[1] - 1, model.get_params(deep=False)
    if getattr(model, "rank_", n_terms) < n_terms or params.get("positive"):
        return True
    if (
        hasattr(model, "rank_")
        or params.get("C") == np.inf
        or ("penalty" in params and params["penalty"] is None)
    ):
        return False
    return not np.array_equal(params.get("alpha", 1), 0)


def has_intercept(model: Any) -> bool:
    model = _bare(model)
    return bool(np.any(getattr(model, "intercept_", 0)) or getattr(model, "fit_intercept", False))


def names(model: Any, data: Data, count: int) -> list[str]:
    """Of the ``count`` terms after the intercept."""
    if isinstance(_bare(model), FunctionModel):
        return [
            f"params{jax.tree_util.keystr(path)}{list(index) if index else ''}"
            for path, leaf in jax.tree.leaves_with_path(_bare(model).params_)
            for index in np.ndindex(np.shape(leaf))
        ]
    if isinstance(model, LinearEstimator | Tabular) and len(model.term_names_) == count:
        return model.term_names_
    named = data.feature_names is not None and len(data.feature_names) == count
    return list(np.asarray(data.feature_names)) if named else [f"x{number}" for number in range(count)]


def _bare(model: Any) -> Any:
    return model.model_ if isinstance(model, Tabular) else model


def _flattened(params: Any) -> np.ndarray:
    leaves = [np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(params)]
    return np.hstack([np.zeros((len(leaves[0]), 1)), *leaves])[:, None]


def _of_block(model: Any, fits: Fitted) -> np.ndarray:
    if isinstance(model, FunctionModel):
        return _flattened(fits.fit.params.params)
    linear: Any = fits.model
    terms = model._terms if isinstance(model, LinearEstimator) else linear.design.terms
    frames, working = fits.basis, fits.fit.params.coef
    if all((array == array[0]).all() for array in frames):
        raw = in_original_units(terms, Frame(*(array[0] for array in frames)), working)[0]
    else:
        parts = zip(*frames, working, strict=True)
        raw = np.stack([in_original_units(terms, Frame(*frame), coef)[0] for *frame, coef in parts])
    if hasattr(model, "classes_") and raw.shape[1] > 1 and model.fit_intercept:
        raw[..., 0] -= raw[..., 0].mean(axis=1, keepdims=True)
    return raw
