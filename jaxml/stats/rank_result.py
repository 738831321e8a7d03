"""The result of a test on the ranks of several models over several data sets."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from jaxml.plots.ranks import critical_difference
from jaxml.stats.result import Tested, p_text, percent, rejects

_MAX_SHOWN = 30


def conclusion_on(pvalue: float, level: float, wins: list[tuple[Any, Any]]) -> str:
    """A sentence on several models, from the test that all are alike and the (better, worse) pairs."""
    evidence = f"at the {percent(1 - level)} level ({p_text(pvalue)})"
    if not rejects(pvalue, level):
        return f"The data does not show that the models differ {evidence}, nor that they are equally good."
    beaten = {better: [str(worse) for name, worse in wins if name == better] for better, _ in wins}
    found = "; ".join(f"{better} is better than {' and '.join(worse)}" for better, worse in beaten.items())
    return f"The models differ {evidence}: {found or 'no single pair can be told apart, though'}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RankTest(Tested):
    """Whether any models differ in mean rank, and which.

    Attributes:
        statistic, pvalue, critical_value, df: Of the test that all are alike. For a test of pairs, those of
            the pair furthest apart.
        mean_ranks: A ``pandas.Series`` by model; 1 is best.
        critical_difference: How far apart two mean ranks must lie to differ at ``1 - level``.
        pairs: A row per pair ``a``, ``b``: the difference in mean rank as ``effect``, from ``low`` to
            ``high``, and its z as ``statistic``. The intervals and ``pvalue`` hold for all pairs at once.
        effect, low, high: Those of the pair furthest apart.
    """

    method: str
    statistic: float
    pvalue: float
    critical_value: float
    df: float | tuple[float, float] | None = None
    level: float
    n_data_sets: int
    mean_ranks: pd.Series
    critical_difference: float
    pairs: pd.DataFrame
    notes: tuple[str, ...] = ()

    def _widest(self, column: str) -> float:
        return float(self.pairs[column].iloc[self.pairs["effect"].abs().argmax()])

    effect = property(lambda self: self._widest("effect"))
    low = property(lambda self: self._widest("low"))
    high = property(lambda self: self._widest("high"))

    @property
    def significant_pairs(self) -> list[tuple[Any, Any]]:
        """Each as (better, worse). None counts unless the test as a whole is significant."""
        found = self.pairs[rejects(self.pairs["pvalue"], self.level) & self.significant]
        rows = zip(found["a"], found["b"], found["effect"], strict=True)
        return [(a, b) if effect < 0 else (b, a) for a, b, effect in rows]

    @property
    def conclusion(self) -> str:
        """What may be concluded, in a sentence."""
        return conclusion_on(self.pvalue, self.level, self.significant_pairs)

    def to_frame(self) -> pd.DataFrame:
        """A row per pair."""
        return self.pairs.copy()

    def plot(self, *, ax: Any = None) -> Any:
        """The critical-difference diagram: bars join models that were not told apart. Returns the axes."""
        return critical_difference(self.mean_ranks, self.significant_pairs, self.critical_difference, ax)

    def _headline(self) -> list[str]:
        ranks = ", ".join(f"{name} {rank:.4g}" for name, rank in self.mean_ranks.sort_values().items())
        return [
            f"{self.method} on {self.n_data_sets:,} data sets: statistic {self.statistic:.5g}, "
            f"critical value {self.critical_value:.5g}",
            self.conclusion,
            f"Mean ranks: {ranks}. Critical difference: {self.critical_difference:.4g}",
        ]

    def _shown_table(self) -> pd.DataFrame:
        return self.pairs

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"index": False, "max_rows": _MAX_SHOWN}
