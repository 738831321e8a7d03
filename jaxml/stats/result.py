"""The result of a test of one quantity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.display import Shown
from jaxml.plots.estimates import estimates

_SMALLEST_P = 1e-300
_COLUMNS = ("effect", "low", "high", "statistic", "critical_value", "pvalue")
_CLAIMS = {"two-sided": "differs from", "less": "is below", "greater": "is above"}


def p_text(pvalue: float) -> str:
    return f"p < {_SMALLEST_P:g}" if pvalue < _SMALLEST_P else f"p = {pvalue:.3g}"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def rejects(pvalue: Any, level: float) -> Any:
    """Rounded, because 1 - 0.9 is just below 0.1."""
    return pvalue <= round(1 - level, 15)


class Tested(Shown):
    """What the results of all tests share."""

    pvalue: float
    level: float
    notes: tuple[str, ...]

    @property
    def significant(self) -> bool:
        return bool(rejects(self.pvalue, self.level))

    def _footnotes(self) -> list[str]:
        return list(self.notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HypothesisTest(Tested):
    """A test of whether ``quantity`` equals ``null``.

    Attributes:
        method: The test's name.
        statistic, pvalue: NaN if ``zero_variance`` leaves them undefined.
        critical_value: Where the statistic starts to be significant at ``1 - level``. NaN if it cannot be.
        effect, low, high: The estimate of the quantity, and its two-sided interval at ``level``.
        standard_error, df: Of the effect and of the statistic, or None where the method has none.
        zero_variance: Whether the data showed no spread to judge the effect by.
        notes: What to know before trusting the result.
    """

    method: str
    quantity: str
    statistic: float
    pvalue: float
    critical_value: float
    effect: float
    low: float
    high: float
    level: float
    null: float = 0.0
    alternative: str = "two-sided"
    standard_error: float | None = None
    df: float | tuple[float, float] | None = None
    zero_variance: bool = False
    notes: tuple[str, ...] = ()

    @property
    def conclusion(self) -> str:
        """What may be concluded, in a sentence."""
        if np.isnan(self.pvalue):
            return (
                f"The {self.quantity} is {self.effect:.4g} with zero variance, so there is nothing to judge "
                "it by and p is undefined. Use more, or more varied, data."
            )
        evidence = f"at the {percent(1 - self.level)} level ({p_text(self.pvalue)})"
        interval = f"{percent(self.level)} interval {self.low:.4g} to {self.high:.4g}"
        if not self.significant:
            return (
                f"The data does not show that the {self.quantity} {_CLAIMS[self.alternative]} {self.null:g} "
                f"{evidence}, nor that it equals it: the estimate is {self.effect:.4g}, {interval}."
            )
        claim = _CLAIMS["greater" if self.points_up else "less"]
        return f"The {self.quantity} {claim} {self.null:g} {evidence}: it is {self.effect:.4g}, {interval}."

    @property
    def points_up(self) -> bool:
        """Whether the evidence, significant or not, is for a value above ``null``."""
        return self.effect > self.null

    def to_frame(self) -> pd.DataFrame:
        """One row, with the effect and the test."""
        return pd.DataFrame({name: getattr(self, name) for name in _COLUMNS}, index=[self.quantity])

    def plot(self, *, ax: Any = None) -> Any:
        """The effect and its interval, measured from the value tested. Returns the axes."""
        table = self.to_frame().rename(columns={"effect": "coef"}) - self.null
        shift = f" - {self.null:g}" if self.null else ""
        label = f"{self.quantity}{shift}, with {percent(self.level)} interval"
        return estimates(table, [p_text(self.pvalue)], label, ax)

    def _headline(self) -> list[str]:
        return [self.method, self.conclusion]

    def _shown_table(self) -> pd.DataFrame:
        return self.to_frame()
