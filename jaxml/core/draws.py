"""Bootstrap resamples as counts, drawn on the host from the seed and the resample's number alone.

Drawing n positions and counting them is slow, because it scatters. Independent Poisson counts come straight
from a table, and given their total they are multinomial. So each resample starts from Poisson counts that
fall a little short of n, and only the shortfall is drawn position by position. The result is exactly
multinomial.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import pdtr

from jaxml.core.data import check_count, check_length, encode

GENERATOR = "SFC64, on the host"
"""For results to record."""

_FEWEST_CELLS, _MOST_CELLS, _USUAL_BATCH = 2**16, 2**18, 32
"""A smaller batch is mostly Python, which threads cannot share. A larger one leaves the cache."""
_TABLE_SIZE = 2**16
_UNDECIDED = 255
_SHORTFALL = 2.5
"""In standard deviations of the Poisson total, which then overshoots in 0.6% of resamples."""


@dataclass(frozen=True, eq=False)
class Draws:
    """All the resamples of one data set. A unit is what moves as a whole: a row, or a group of rows.

    >>> draws = Draws.of(np.ones(4), groups=["a", "b", "a", "c"], seed=0)
    >>> counts = draws.counts(0, 100)
    >>> counts.shape, set(counts.sum(axis=1).tolist()), draws.by_row(counts).shape
    ((100, 3), {3}, (100, 4))
    """

    n_units: int
    seed: int
    unit: np.ndarray | None = None
    """Each row's unit, or None if the rows are the units. A row without weight has an arbitrary one."""
    generator = GENERATOR

    @classmethod
    def of(cls, weight: np.ndarray, groups: Any, seed: int) -> "Draws":
        """Rows without weight are no units, so that they change nothing."""
        seed, live = check_count("seed", seed, 0), weight > 0
        if groups is None and live.all():
            return cls(len(weight), seed)
        codes = np.arange(len(weight)) if groups is None else encode("groups", groups)[1]
        check_length("groups", codes, len(weight))
        has_weight = np.bincount(codes, live) > 0
        return cls(int(has_weight.sum()), seed, np.maximum(np.cumsum(has_weight) - 1, 0)[codes])

    @property
    def batch(self) -> int:
        """How many resamples share a generator. Blocks that are multiples of this waste no draws."""
        return max(_FEWEST_CELLS // self.n_units, min(_MOST_CELLS // self.n_units, _USUAL_BATCH), 1)

    def counts(self, start: int, stop: int) -> np.ndarray:
        """(resamples, units) in uint8: how often each unit occurs in resamples ``start`` to ``stop``."""
        first, last = start // self.batch, (stop - 1) // self.batch
        parts = [self._draw_batch(number) for number in range(first, last + 1)]
        counts = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return counts[start - first * self.batch : stop - first * self.batch]

    def by_row(self, counts: np.ndarray) -> np.ndarray:
        """From (resamples, units) to (resamples, rows). Times the rows' weights, these are the resamples."""
        return counts if self.unit is None else counts.take(self.unit, axis=-1)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Sum (rows, columns) within units. Rows without weight must hold zeros."""
        if self.unit is None:
            return values
        return np.stack([np.bincount(self.unit, column, self.n_units) for column in values.T], axis=1)

    def parts(self, max_parts: int) -> np.ndarray:
        """A number per unit: its own or, of more than ``max_parts``, that of a random part of the units."""
        part = np.arange(self.n_units)
        if max_parts < self.n_units:
            part = np.random.default_rng(self.seed).permutation(part) % max_parts
        return part.astype(np.min_scalar_type(max_parts))

    def jackknife(self, max_parts: int = 200) -> Iterator[np.ndarray]:
        """Counts per unit that each leave out one of the ``parts``.

        Cumulants add over independent units, so parts tell a statistic's skewness as single units do.
        """
        part = self.parts(max_parts)
        return ((part != left_out).view(np.uint8) for left_out in range(min(self.n_units, max_parts)))

    def _draw_batch(self, number: int) -> np.ndarray:
        n, size = self.n_units, self.batch * self.n_units
        bits = np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=(number,)))
        random = np.random.Generator(bits)
        cumulative, table = _poisson_table(n)
        cell = bits.random_raw(-(-size // 4)).view(np.uint16)[:size]
        flat = table.take(cell)
        undecided = np.flatnonzero(flat == _UNDECIDED)
        uniform = (cell[undecided] + random.random(len(undecided))) / _TABLE_SIZE
        flat[undecided] = np.searchsorted(cumulative, uniform)
        counts = flat.reshape(self.batch, n)
        short = n - counts.sum(axis=1, dtype=np.uint32).astype(int)
        counts[short < 0], short[short < 0] = 0, n
        position = np.repeat(np.arange(0, size, n), short) + random.integers(n, size=short.sum())
        np.add.at(flat, position, np.uint8(1))
        return counts


@lru_cache(16)
def _poisson_table(n_units: int) -> tuple[np.ndarray, np.ndarray]:
    """The distribution function, and its inverse on equal cells. A cell with a step in it is undecided."""
    cumulative = pdtr(np.arange(32), max(1 - _SHORTFALL / n_units**0.5, 0.1))
    edges = np.searchsorted(cumulative, np.arange(_TABLE_SIZE + 1) / _TABLE_SIZE)
    return cumulative, np.where(edges[:-1] == edges[1:], edges[:-1], _UNDECIDED).astype(np.uint8)
