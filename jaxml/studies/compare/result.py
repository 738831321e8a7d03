"""The result of ``compare``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.display import rounded
from jaxml.core.plan import Plan
from jaxml.core.status import FitError
from jaxml.plots.axes import name_sides
from jaxml.plots.estimates import estimates
from jaxml.plots.ranks import critical_difference
from jaxml.stats.rank_result import conclusion_on
from jaxml.stats.result import Tested, percent

_MAX_SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Tested):
    """Whether the models differ, which do, and by how much.

    Attributes:
        method: The tests and the correction that were used.
        statistic, pvalue, critical_value: Of the test that all the models are equally good. Unless that is
            Friedman's, they are the clearest pair's, corrected for the number of pairs.
        effect, low, high: Of the clearest pair; for two models, the first's score minus the second's.
        pairs: A row per pair: the ``effect`` a - b from ``low`` to ``high``, and the ``better`` one if that
            is shown. The intervals and ``pvalue`` hold for all pairs at once.
        scores: A column per model, and a row per split or per data set. NaN where a fit failed.
        mean: Each model's mean score, or over several data sets its mean rank. NaN if a fit failed.
        splits: The splits, to pass as ``cv``. None for several data sets.
        notes: What to know before trusting the result.
    """

    method: str
    metric: str
    higher_is_better: bool
    level: float
    statistic: float
    pvalue: float
    critical_value: float
    effect: float
    low: float
    high: float
    pairs: pd.DataFrame
    scores: pd.DataFrame
    mean: pd.Series
    splits: Plan | None
    notes: tuple[str, ...]

    @property
    def significant_pairs(self) -> list[tuple[Any, Any]]:
        """Each as (better, worse)."""
        rows = zip(self.pairs["a"], self.pairs["b"], self.pairs["better"], strict=True)
        return [(better, b if better == a else a) for a, b, better in rows if better is not None]

    @property
    def best(self) -> Any:
        """The model with the best ``mean``, whether or not its lead is significant."""
        if self.mean.isna().all():
            raise FitError("Every model has a failed fit, so none is the best: see result.scores.")
        return self._ordered.index[0]

    @property
    def _ordered(self) -> pd.Series:
        return self.mean.sort_values(
            ascending=self.splits is None or not self.higher_is_better, kind="stable"
        )

    @property
    def conclusion(self) -> str:
        """What may be concluded, in a sentence."""
        if np.isnan(self.pvalue):
            return "Nothing may be concluded, because no pair could be tested: see the notes."
        return conclusion_on(self.pvalue, self.level, self.significant_pairs)

    def to_frame(self) -> pd.DataFrame:
        """A row per pair."""
        return self.pairs.copy()

    def plot(self, *, ax: Any = None) -> Any:
        """Each pair's difference with its interval. Returns the axes.

        For more than two models on several data sets, the critical-difference diagram.
        """
        if self.splits is None and self.mean.count() > 2:
            return critical_difference(self.mean.dropna(), self.significant_pairs, None, ax)
        labels = [f"{a} - {b}" for a, b in zip(self.pairs["a"], self.pairs["b"], strict=True)]
        kind = "simultaneous intervals" if len(labels) > 1 else "interval"
        x = f"difference in {self.metric}, with {percent(self.level)} {kind}"
        ax = estimates(self.pairs.rename(columns={"effect": "coef"}), labels, x, ax)
        name_sides(ax, *("second is better", "first is better")[:: 1 if self.higher_is_better else -1])
        return ax

    def _headline(self) -> list[str]:
        means = ", ".join(f"{name} {rounded(value, 5)}" for name, value in self._ordered.items())
        score = f"{self.metric} ({'higher' if self.higher_is_better else 'lower'} is better)"
        what = f"rank by {self.metric} (1 is best)" if self.splits is None else score
        return [self.conclusion, f"Mean {what}: {means}", f"Method: {self.method}"]

    def _shown_table(self) -> pd.DataFrame:
        return self.pairs.assign(better=["" if name is None else name for name in self.pairs["better"]])

    def _layout(self) -> dict[str, Any]:
        return {"float_format": lambda value: rounded(value, 4), "index": False, "max_rows": _MAX_SHOWN}
