"""What the tests take: vectors of scores, and the independent units that rows fall into."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxml.core.data import as_ordered, as_vector, check_choice, check_length, check_weights, encode
from jaxml.core.intervals import check_level, effective_count

ALTERNATIVES = ("two-sided", "less", "greater")
ROUNDING = 8 * np.finfo(float).eps
"""Relative to the scores that a difference was taken from."""


def tail_area(level: float, alternative: str = "two-sided") -> float:
    """The probability beyond the critical value."""
    check_choice("alternative", alternative, ALTERNATIVES)
    return (1 - check_level(level)) / (2 if alternative == "two-sided" else 1)


def as_scores(name: str, values: Any) -> np.ndarray:
    scores = as_vector(name, as_ordered(name, values))
    if len(scores) < 2:
        raise ValueError(f"A test needs at least 2 values, but {name} has {len(scores)}.")
    return scores


def rounding_of(*scores: np.ndarray) -> float:
    """How far apart differences of these scores can lie, and yet be equal but for rounding."""
    return ROUNDING * max(float(abs(each).max()) for each in scores)


def paired(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray]:
    a, b = as_scores("a", a), as_scores("b", b)
    if len(a) != len(b):
        raise ValueError(f"a has {len(a):,} scores but b has {len(b):,}: score both on the same splits.")
    return a, b


@dataclass(frozen=True)
class Units:
    """The rows that have weight, and the independent unit, a row or a group, of each."""

    rows: np.ndarray
    share: np.ndarray
    """Each of those rows' part of the total weight."""
    codes: np.ndarray
    count: int

    @classmethod
    def of(cls, n_rows: int, groups: Any = None, sample_weight: Any = None) -> "Units":
        weight = check_weights(sample_weight, n_rows)
        rows = np.flatnonzero(weight)
        codes = np.arange(len(rows))
        if groups is not None:
            labels = encode("groups", groups)[1]
            check_length("groups", labels, n_rows)
            codes = np.unique(labels[rows], return_inverse=True)[1]
        if not codes.any() and n_rows > 1:
            raise ValueError(f"A test needs at least 2 {'rows' if groups is None else 'groups'} with weight.")
        return cls(rows, weight[rows] / weight.sum(), codes, int(codes.max()) + 1)

    @property
    def are_plain(self) -> bool:
        """Whether they are single rows of equal weight, as the textbook tests assume."""
        return self.count == len(self.rows) and self.share.min() == self.share.max()

    @property
    def df(self) -> float:
        return self.count - 1.0 if self.are_plain else max(effective_count(self.totals(self.share)) - 1, 1.0)

    @property
    def description(self) -> str:
        """What to add to a method's name."""
        if self.count < len(self.rows):
            return f" on {self.count:,} whole groups"
        return "" if self.are_plain else " on weighted rows"

    def totals(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, self.count)

    def influence(self, share: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Each unit's pull on a weighted mean. The squares add up to the mean's variance.

        A unit draws the mean towards itself by its share, which the divisor undoes. For plain rows that is
        the usual n - 1.
        """
        rest = np.maximum(1 - self.totals(share), np.finfo(float).eps)
        return self.totals(share * deviation) / np.sqrt(rest)
