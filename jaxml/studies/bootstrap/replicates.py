"""A model's fits on all the resamples: their coefficients, and their predictions for any rows."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from sklearn.utils import get_tags

from jaxml.core.compiling import float64, kernel, round_up
from jaxml.core.data import Data
from jaxml.core.devices import HOST_BUDGET
from jaxml.core.plan import TRAIN, Plan
from jaxml.core.protocol import Job, Model, Output
from jaxml.core.status import Status
from jaxml.engine.compiled import Fitted
from jaxml.engine.host_fit import output_of
from jaxml.engine.outcome import Outcome, Request
from jaxml.resampling.lazy import CountedPlan
from jaxml.storage.encoding import can_store
from jaxml.studies.bootstrap import coefficients
from jaxml.studies.stages.heads import features
from jaxml.studies.stages.run import StagedFits
from jaxml.studies.study import Study

_SMALL_PREDICTIONS = 200_000
_RARE_UNITS = 40
"""A class with this many rows, or groups, is missing from fewer than one resample in 1e17."""

Kept = list[tuple[np.ndarray, np.ndarray, Any]]


@dataclass(eq=False)
class Replicates:
    study: Study
    plan: CountedPlan
    model: Any
    """Fitted on all rows."""
    ok: np.ndarray
    coef: np.ndarray | None
    """(resample, output, term) with the intercept first, or None if the model has no coefficients."""
    n_undetermined: int
    kept: Kept | None
    """The fits, or None where they are too large or hold nothing: each prediction then fits again."""

    @classmethod
    def fit(cls, study: Study, plan: CountedPlan, model: Any = None) -> tuple["Replicates", Outcome]:
        """Given the ``model`` of an earlier call, the fits are not scored."""
        scored = model is None
        keep: Callable[[Any], Any] = _whole
        if not study.compiled:
            model = study.refit(0) if scored else model
            room = study.execution.memory_budget
            if study.execution.checkpoint:  # It holds no code, and a rerun may have another budget.
                room = HOST_BUDGET * can_store(model)
            if _size(model) * plan.n_splits > room:
                keep = _coefficients_only
        outcome = (
            study.prepare(plan, [], refit=scored, keep=keep)[1] if scored else _unscored(study, plan, keep)
        )
        refits = study.run(outcome)
        if model is None:
            model = study.refit(0, outcome, refits)
        if scored:
            study.mark_overflows(outcome)
        ok = outcome.status[:, 0] == Status.OK
        coef, n_undetermined = coefficients.of_resamples(model, outcome.kept, study, plan), 0
        if coef is not None:
            undetermined = np.isnan(coef).any(axis=(1, 2)) | _lacks_a_class(study.data, plan)
            coef[undetermined | ~ok], n_undetermined = np.nan, int(np.count_nonzero(undetermined & ok))
        usable = keep is _whole and not any(_is_empty(fits) for *_, fits in outcome.kept)
        study = replace(study, metrics=[])  # They are not needed again, and may not be picklable.
        return cls(study, plan, model, ok, coef, n_undetermined, outcome.kept if usable else None), outcome

    @cached_property
    def kind(self) -> Output:
        """What a prediction is."""
        if self.study.data.classes is None:
            return "value"
        return "probability" if hasattr(self.model, "predict_proba") else "score"

    def estimate(self, X: Any) -> np.ndarray:
        """(row, column): the predictions of the fit on all rows."""
        return output_of(self.model, self.kind, X, self.study.data)

    def predict(self, X: Any) -> np.ndarray:
        """(resample, row, column), and NaN for a failed resample."""
        study = self.study
        if get_tags(self.model).input_tags.pairwise:
            raise ValueError(
                "Each resample would need other columns of a precomputed X: let the estimator compute its "
                "own kernel or distances."
            )
        X = self.model._features(X) if study.compiled else X
        of_estimator = partial(output_of, kind=self.kind, X=X, data=study.data)
        if self.kept == []:
            self.kept = _kept_of(study, self.plan, _whole)
        blocks = self.kept or _kept_of(
            replace(study, compiled=False, recognises=False), self.plan, of_estimator
        )
        found = np.full((self.plan.n_splits, np.shape(X)[0], study.data.n_outputs), np.nan)
        for splits, positions, fits in blocks:
            if isinstance(fits, Fitted):
                found[splits] = _of_block(fits, X, self.kind)[positions]
            elif isinstance(fits, StagedFits):
                found[splits] = _of_block(fits.fits, features(fits.head, X), self.kind)[positions]
            else:
                found[splits] = of_estimator(fits) if self.kept else fits
        found[~self.ok] = np.nan
        return found

    def left_out(self, rows: np.ndarray) -> np.ndarray:
        """(resample, row): whether the resample lacks the row."""
        parts = np.array_split(np.arange(self.plan.n_splits), -(-self.plan.n_splits // 64))
        found = np.vstack([self.plan.small_counts(part, self.plan.n_rows)[:, rows] == 0 for part in parts])
        self.plan.forget()
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Compiled fits hold traced functions, which cannot be pickled. They are made again when needed."""
        compiled = any(isinstance(fits, Fitted | StagedFits) for *_, fits in self.kept or ())
        return vars(self) | ({"kept": []} if compiled else {})


def _whole(fits: Any) -> Any:
    return fits


def _coefficients_only(fits: Any) -> Any:
    return fits.fits if isinstance(fits, StagedFits) else coefficients.of_estimator(fits)


def _is_empty(fits: Any) -> bool:
    fits = fits.fits if isinstance(fits, StagedFits) else fits
    return isinstance(fits, Fitted) and fits.fit.params is None


def _size(estimator: Any) -> float:
    try:
        return len(pickle.dumps(estimator))
    except (pickle.PicklingError, AttributeError, TypeError):
        return np.inf


def _unscored(study: Study, plan: Plan, keep: Callable[[Any], Any]) -> Outcome:
    request = Request(refit=False, keep=keep)
    return Outcome(Job(study.data, plan, study.execution, request.squared_errors_suffice), request, 1)


def _kept_of(study: Study, plan: CountedPlan, keep: Callable[[Any], Any]) -> Kept:
    study.run(outcome := _unscored(study, plan, keep))
    plan.forget()
    return outcome.kept


def _lacks_a_class(data: Data, plan: CountedPlan) -> np.ndarray:
    """Per resample. Its coefficients are then infinite, or about other classes."""
    unit = np.arange(data.n_rows) if plan.source.unit is None else plan.source.unit
    rare = (each for each in data.weights_by_class() if 0 < len(np.unique(unit[each > 0])) < _RARE_UNITS)
    return ~plan.has_each(rare)[TRAIN]


def _of_block(fits: Fitted, X: np.ndarray, kind: Output) -> np.ndarray:
    padded = np.resize(X, (round_up(len(X)), X.shape[1]))
    small = len(padded) * len(fits.fit.status) <= _SMALL_PREDICTIONS
    with float64():
        found = _predict((fits.basis, fits.fit.params), padded, model=fits.model, kind=kind, small=small)
    return np.asarray(found)[:, : len(X)]


@kernel
def _predict(fitted: Any, X: Any, *, model: Model, kind: Output) -> Any:
    return jax.lax.map(lambda one: model.output(kind, model.predict(one[0], one[1], X)), fitted)
