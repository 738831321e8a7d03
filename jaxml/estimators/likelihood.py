"""The likelihood view of a linear model.

Standard errors cost several times as much as a fit, and most fits are never asked for them. So an unpenalised
fit holds on to the private copy of the rows that its kernels read, until it is first summarised or pickled.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from jaxml.core.compiling import float64
from jaxml.core.intervals import check_level
from jaxml.core.protocol import Job
from jaxml.core.status import Status
from jaxml.engine.compiled import Fitted
from jaxml.estimators.inference import Inference, check_errors
from jaxml.estimators.linear import LinearEstimator
from jaxml.estimators.summary import Summary
from jaxml.models.basis import Design, in_original_units
from jaxml.models.inference.information import Information, information

_NO_MAXIMUM = (
    "The likelihood has no finite maximum, as when the classes are separable or a group's counts are all "
    "zero, so the coefficients only show where the solver stopped. Drop or merge the columns that cause it, "
    "or use alpha > 0 for prediction."
)


class _Evidence:
    """A fit's ``Information``, computed when first needed, or the reason why it has none."""

    def __init__(self, source: Callable[[], Information | None] | Information | str) -> None:
        self._source = source

    def information(self) -> Information | str:
        source = self._source
        if callable(source):
            self._source = source = source() or f"{_NO_MAXIMUM} A loose tol can have the same effect."
        return source

    def __reduce__(self) -> Any:
        return _Evidence, (self.information(),)


class Likelihood(LinearEstimator):
    """A linear estimator whose loss may be a negative log-likelihood."""

    @property
    def _family(self) -> str | None:
        """One of "gaussian", "binomial" and "poisson", or None for a loss that is none of theirs."""
        return "gaussian"

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        super()._adopt(job, fitted)
        design = Design(self._terms, self.standardize, bool(self.fit_intercept))
        self._has_constant, self._target_names = design.centred, job.data.target_names
        if obstacle := self._obstacle(job):
            self._evidence = _Evidence(obstacle)
            return
        with float64():
            rows = job.rows
        family, frame, coef = str(self._family), self._frame, self._contrasts()
        self._evidence = _Evidence(
            lambda: information(family, design, frame, jax.tree.map(np.asarray, rows), coef)
        )

    def _obstacle(self, job: Job) -> str:
        """Why classical inference does not apply to the fit just made, if it does not."""
        data = job.data
        if alpha := getattr(self, "alpha", 0):
            return (
                f"The penalty (alpha={alpha:g}) biases the coefficients towards zero, so classical standard "
                "errors, p-values, intervals, AIC and BIC do not apply. Fit with alpha=0 to get them."
            )
        if getattr(self, "class_weight", None) is not None:
            return (
                "class_weight fits other class frequencies than the data's, so this is no likelihood and has "
                "no classical standard errors. Fit with class_weight=None to get them."
            )
        family = self._family
        if family is None or (
            family == "binomial"
            and data.classes is None
            and not np.isin(data.y[data.live_rows], (0, 1)).all()
        ):
            return (
                "The loss is no known likelihood of this y. Standard errors need jm.losses.squared, "
                "jm.losses.poisson, or jm.losses.logistic with y in {0, 1}."
            )
        if (n_terms := self._terms.size - (not self.fit_intercept)) > (n_rows := len(data.live_rows)):
            return (
                f"With {n_terms:,} coefficients for {n_rows:,} rows, the data does not determine them all. "
                "Use more rows, fewer columns or a lower degree to get standard errors."
            )
        if job.streams:
            return "Standard errors need the rows in memory, and these were streamed. Raise memory_budget."
        if self.status_ == Status.NOT_CONVERGED:
            return "The fit did not converge, and standard errors need its optimum. Raise max_iter."
        return "" if self.status_ == Status.OK else _NO_MAXIMUM

    @property
    def _multinomial(self) -> bool:
        return len(getattr(self, "classes_", ())) > 2

    def _contrasts(self) -> np.ndarray:
        """The working coefficients. Those of several classes mean something only as differences."""
        return self._coef[1:] - self._coef[0] if self._multinomial else self._coef

    def summary(
        self, *, level: float = 0.95, errors: str = "auto", frequency_weights: bool = False
    ) -> Summary:
        """The coefficients with standard errors, tests and intervals, and the fit's likelihood.

        They hold for an unpenalised model that was chosen before seeing y. Any other fit gets its
        coefficients alone, and the reason. Several classes are each contrasted with the first.

        Args:
            level: The intervals' coverage.
            errors: "classical", or a sandwich estimate that allows any variance of y: "HC0" to "HC3".
                "robust" is HC3 for least squares and HC0 otherwise. "auto" is classical, except for a
                logistic or Poisson fit with unequal relative weights, where only robust errors are valid.
            frequency_weights: Whether the fit's ``sample_weight`` counts repeated rows. If not, the weights
                are relative, and their scale changes nothing.

        >>> import jaxml as jm
        >>> model = jm.LinearRegression().fit([[0], [1], [2], [3], [4]], [1, 3, 4, 7, 10])
        >>> model.summary().std_error.round(3).to_dict()
        {'intercept': 0.566, 'x0': 0.231}
        """
        check_is_fitted(self)
        check_errors(errors)
        level, found = check_level(level), self._evidence.information()
        coef = in_original_units(self._terms, self._frame, self._contrasts())[0]
        title, first = type(self).__name__, int(not self._has_constant)
        if hasattr(self, "classes_"):
            labels = self.classes_.tolist()
            title += f" of {'each class' if self._multinomial else repr(labels[1])} against {labels[0]!r}"
        index = self._index(first)
        is_slope = np.tile(np.arange(first, self._terms.size) > 0, len(coef))

        def table(columns: dict[str, np.ndarray]) -> pd.DataFrame:
            columns = {"coef": coef} | columns
            return pd.DataFrame({name: values[:, first:].ravel() for name, values in columns.items()}, index)

        if isinstance(found, str):
            return Summary(title, table({}), is_slope, [found])
        inference = Inference(found, frequency_weights)
        errors = inference.resolve(errors)
        return Summary(
            title,
            table(inference.table(coef, errors, level)),
            is_slope,
            inference.notes(errors),
            pd.DataFrame(inference.figures(), self._outputs() if inference.gaussian else None),
            errors=errors,
            level=level,
            n_observations=inference.n_observations,
            rank=inference.rank,
            df_residual=inference.df_residual,
        )

    def _outputs(self) -> pd.Index:
        if self._multinomial:
            return pd.Index(self.classes_[1:], name="class")
        return pd.Index(self._target_names or range(len(self._coef)), name="target", tupleize_cols=False)

    def _index(self, first: int) -> pd.Index:
        names = self.term_names_
        terms = pd.Index(
            ["(intercept)" if "intercept" in names else "intercept", *names][first:], name="term"
        )
        return pd.MultiIndex.from_product([self._outputs(), terms]) if len(self._coef) > 1 else terms
