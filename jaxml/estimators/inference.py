"""Wald tests, intervals and information criteria, under one reading of the weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from jaxml.core.data import check_weights, unknown
from jaxml.models.inference.information import Information

NO_DEGREES_OF_FREEDOM = (
    "The fit has no residual degrees of freedom, so the noise cannot be estimated. "
    "Use more rows, fewer columns or a lower degree."
)
_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_ERRORS = ("auto", "classical", "robust", *_LEVERAGE_POWER)
_OVERDISPERSION_LEVEL = 0.001


def check_errors(errors: Any) -> None:
    if errors not in _ERRORS:
        raise unknown("errors", errors, _ERRORS)


@dataclass(frozen=True)
class Inference:
    """Arrays have the axes (output, term), or one value per target."""

    found: Information
    frequency_weights: bool

    def __post_init__(self) -> None:
        if not isinstance(self.frequency_weights, bool | np.bool_):
            raise ValueError(
                f"frequency_weights must be True or False, not {self.frequency_weights!r}. "
                "The weights themselves go to fit, as sample_weight."
            )

    @property
    def gaussian(self) -> bool:
        return self.found.family == "gaussian"

    @property
    def repeats(self) -> float:
        """How many observations an average row stands for."""
        return self.found.mean_weight if self.frequency_weights else 1.0

    @property
    def n_observations(self) -> float:
        return round(self.found.n_rows * self.repeats, 6)

    @property
    def rank(self) -> int:
        """The free coefficients of one likelihood: of one target, or of all the classes together."""
        return self.found.span.rank * (1 if self.gaussian else len(self.found.classical))

    @property
    def df_residual(self) -> float:
        return max(self.n_observations - self.rank, 0)

    @property
    def noise_variance(self) -> np.ndarray:
        """That of a row of mean weight. For the other families, Pearson's estimate of the dispersion."""
        return self.found.squares * self.repeats / (self.df_residual or np.nan)

    def noise_share(self, sample_weight: Any, n_rows: int) -> Any:
        """The noise variance of new rows, relative to ``noise_variance``."""
        if sample_weight is None:
            return 1.0
        if self.frequency_weights:
            raise ValueError("A frequency does not change a row's noise: leave sample_weight out.")
        with np.errstate(divide="ignore"):
            return self.found.mean_weight / check_weights(sample_weight, n_rows)

    @property
    def _pseudo_likelihood(self) -> bool:
        return self.found.weighted and not (self.gaussian or self.frequency_weights)

    def resolve(self, errors: str) -> str:
        """The name of the standard errors that ``errors`` asks for."""
        if errors == "auto":
            errors = "robust" if self._pseudo_likelihood else "classical"
        if errors == "robust":
            return "HC3" if self.gaussian else "HC0"
        if _LEVERAGE_POWER.get(errors) and not self.gaussian:
            raise ValueError(f"errors={errors!r} is for least squares only: use 'HC0' or 'HC1'.")
        return errors

    def std_error(self, errors: str) -> np.ndarray:
        found, df = self.found, self.df_residual or np.nan
        if errors == "classical":
            variance = self.noise_variance if self.gaussian else np.ones(1)
            error = found.classical * np.sqrt(variance[:, None] / self.repeats)
        else:
            inflation = (self.n_observations if errors == "HC1" else df) / df
            error = found.sandwich[int(self.frequency_weights), _LEVERAGE_POWER[errors]] * np.sqrt(inflation)
        return np.where(found.estimable, error, np.nan)

    def critical_value(self, level: float) -> float:
        tail = (1 - level) / 2
        return -float(special.stdtrit(self.df_residual, tail) if self.gaussian else special.ndtri(tail))

    def table(self, coef: np.ndarray, errors: str, level: float) -> dict[str, np.ndarray]:
        error = self.std_error(errors)
        statistic, reach = coef / np.where(error > 0, error, np.nan), self.critical_value(level) * error
        # From the lower tail, which keeps its digits where one minus the upper would be 0.
        tail = (
            special.stdtr(self.df_residual, -abs(statistic))
            if self.gaussian
            else special.ndtr(-abs(statistic))
        )
        return {
            "std_error": error,
            "t" if self.gaussian else "z": statistic,
            "pvalue": 2 * tail,
            "low": coef - reach,
            "high": coef + reach,
        }

    def figures(self) -> dict[str, np.ndarray]:
        """As in statsmodels, the criteria count the coefficients but not the noise variance."""
        found, count = self.found, self.n_observations
        if self.gaussian:
            with np.errstate(divide="ignore"):
                log_likelihood = -count / 2 * (np.log(2 * np.pi * found.squares / found.n_rows) + 1)
            log_likelihood += 0.0 if self.frequency_weights else found.log_density
        else:
            log_likelihood = np.array([found.log_density * self.repeats])
        return ({"noise_variance": self.noise_variance} if self.gaussian else {}) | {
            "log_likelihood": log_likelihood,
            "aic": 2 * self.rank - 2 * log_likelihood,
            "bic": np.log(count) * self.rank - 2 * log_likelihood,
        }

    def notes(self, errors: str) -> list[str]:
        found, df, design, notes = self.found, self.df_residual, self.found.span.design, []
        if count := np.count_nonzero(~found.estimable):
            notes.append(
                f"The terms are collinear, so the data does not determine {count:,} of them. Those have no "
                "standard error, and their values are one choice among many. Drop redundant columns."
            )
        if not df and (self.gaussian or errors != "classical"):
            notes.append(NO_DEGREES_OF_FREEDOM)
        elif self.gaussian and not found.squares.all():
            notes.append(
                "The fit is perfect up to rounding: with zero variance, t and p are undefined. "
                "Check that y is not computed from X."
            )
        elif np.isnan(self.std_error(errors)[:, found.estimable]).any():
            notes.append(
                f"{errors} is undefined for coefficients that rest on a row of leverage 1, such as a "
                "category's only row. Merge rare categories, or use errors='classical'."
            )
        if found.weighted and not self.frequency_weights:
            meaning = "inverse variances" if self.gaussian else "making this a pseudo-likelihood"
            notes.append(
                f"The weights are taken as relative, {meaning}, and scaled to a mean of 1. "
                "If they count repeated rows, pass frequency_weights=True."
            )
        if found.family == "poisson" and errors == "classical" and df:
            dispersion = self.noise_variance[0]
            if special.chdtrc(df, df * dispersion) < _OVERDISPERSION_LEVEL:
                notes.append(
                    f"y's variance is {dispersion:.3g} times a Poisson count's, so these standard errors are "
                    "too small. Use errors='robust'."
                )
        if design.centred and not design.fit_intercept:
            notes.append("The intercept is not free: it follows from the slopes and the terms' means.")
        return notes
