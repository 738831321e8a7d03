"""What all linear estimators share. ``fit`` is a sweep of one candidate on all rows."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml.core.data import Data, check_count, check_data, check_features, feature_names, unknown
from jaxml.core.plan import Plan
from jaxml.core.protocol import Hyper, Job, Route
from jaxml.core.status import FitError, FitWarning, Status, describe_failures
from jaxml.engine.compiled import Fitted, run_compiled
from jaxml.engine.outcome import Outcome, Request
from jaxml.features import Terms
from jaxml.models.basis import Design, expand, in_original_units
from jaxml.models.linear import Linear, routes

_PREDICTION_CELLS = 2**18


class LinearEstimator(BaseEstimator):
    """Minimises ``sum(weight * loss(y, eta)) + alpha / 2 * |theta|**2``, the intercept unpenalised."""

    batched = ("degree", "alpha")
    """The parameters that a kernel takes as arrays. Sweeping any other compiles once per value."""
    _plain_solver = "qr"
    degree: int
    standardize: bool | str
    fit_intercept: bool
    solver: str
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = check_data(X, y, sample_weight, classifier=isinstance(self, ClassifierMixin))
        return self.fit_checked(data)

    def fit_checked(self, data: Data, fitted: Fitted | None = None) -> Self:
        """Fit to validated data, or adopt the fit that a study has already made."""
        if fitted is None:
            job = Job(data, Plan.refit_only(data.n_rows))
            found = self.routes(job, np.zeros(1, int), {})
            fitted = run_compiled(found, Outcome(job, Request(progress=False), 1)).find(0)
        assert fitted is not None and isinstance(fitted.model, Linear)
        status = Status(int(fitted.fit.status))
        message = f"{type(self).__name__}: {describe_failures(np.array([status]))}."
        if status == Status.NOT_FINITE:
            raise FitError(message)
        self._adopt(data, fitted.model.design.terms, fitted)
        self.status_ = status
        if status != Status.OK:
            warnings.warn(f"{message} The coefficients are the solver's last.", FitWarning, stacklevel=3)
        return self

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        """Check the parameters, and say how to fit candidates that differ in the ``batched`` ones only."""
        if self.solver not in ("auto", self._plain_solver):
            raise unknown("solver", self.solver, ["auto", self._plain_solver])
        if self.standardize not in (False, True, "terms"):
            raise ValueError(f"standardize must be False, True or 'terms', not {self.standardize!r}.")
        if self.fit_intercept not in (False, True):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        hyper: Hyper = {
            "degree": _check_degrees(swept.get("degree", [self.degree])),
            "alpha": _check_alphas(swept.get("alpha", [getattr(self, "alpha", 0.0)])),
        }
        hyper = {name: np.broadcast_to(values, len(candidates)) for name, values in hyper.items()}
        standardize = "terms" if self.standardize == "terms" else bool(self.standardize)
        model = self._model(
            Design(Terms(job.data.X.shape[1], 1), standardize, bool(self.fit_intercept)), job.data
        )
        found = routes(model, job, hyper, fast=self.solver == "auto")
        return [route._replace(candidates=candidates[route.candidates]) for route in found]

    def _model(self, design: Design, data: Data) -> Linear:
        return Linear(design)

    def _adopt(self, data: Data, terms: Terms, fitted: Fitted) -> None:
        # A sweep's kernel has room for its highest degree, whose further terms are zero here.
        self._terms = Terms(terms.n_columns, int(self.degree))
        self._frame, self._coef = fitted.basis, fitted.fit.params.coef[:, : self._terms.size]
        self._one_column = data.labels.ndim == 1
        raw = in_original_units(self._terms, self._frame, self._coef)[0]
        squeeze = self._one_column and data.classes is None
        self.coef_, self.intercept_ = (raw[0, 1:], float(raw[0, 0])) if squeeze else (raw[:, 1:], raw[:, 0])
        self.n_features_in_ = terms.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if data.feature_names is not None:
            self.feature_names_in_ = data.feature_names
        if data.classes is not None:
            self.classes_ = data.classes
        if fitted.fit.params.rank is None:
            self.n_iter_ = int(fitted.fit.steps)
        elif not hasattr(self, "alpha"):
            self.rank_ = int(fitted.fit.params.rank)

    @property
    def term_names_(self) -> list[str]:
        """The name of each entry of ``coef_``."""
        check_is_fitted(self)
        return self._terms.names(
            getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        )

    def _eta(self, X: Any) -> np.ndarray:
        """In the working basis, where large raw terms do not cancel. NumPy spares a compilation."""
        check_is_fitted(self)
        matrix = check_features(X)
        validate_data(self, X if feature_names(X) is not None else matrix, reset=False, skip_check_array=True)
        eta = np.empty((len(matrix), len(self._coef)))
        size = max(_PREDICTION_CELLS // self._terms.size, 16)
        for start in range(0, len(matrix), size):
            eta[start : start + size] = (
                expand(self._terms, self._frame, matrix[start : start + size], axis=1) @ self._coef.T
            )
        return eta[:, 0] if self._one_column else eta


def _check_degrees(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        check_count("degree", values.min().item(), 1)
        return values.astype(int)
    return np.array(
        [check_count("degree", int(v) if isinstance(v, float) and v % 1 == 0 else v, 1) for v in values]
    )


def _check_alphas(values: Any) -> np.ndarray:
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iuf"):
        for value in values:
            if not isinstance(value, Real):
                raise ValueError(f"alpha must be a number >= 0, not {value!r}. Lists belong in a dict grid.")
    alphas = np.asarray(values, float)
    if (bad := ~(np.isfinite(alphas) & (alphas >= 0))).any():
        raise ValueError(f"alpha must be finite and >= 0 (never negative), not {alphas[bad][0]:g}.")
    return alphas
