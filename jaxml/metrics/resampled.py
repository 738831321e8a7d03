"""A metric as a function of how often each unit is drawn, for a block of resamples at a time."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import cpu_count

from jaxml.core.cores import serial_lapack
from jaxml.core.draws import Draws
from jaxml.core.intervals import jackknife_influence
from jaxml.core.status import warn
from jaxml.metrics.inputs import Sample
from jaxml.metrics.ranking import Ranked
from jaxml.metrics.terms import Metric, as_score, mean_and_variance, ratio, term_mean

_BLOCK_CELLS = 2**18
_THREADED_CELLS, _MAX_THREADS = 2**22, 4
_MAX_TABLE_CELLS = 2**25
_JACKKNIFE_PARTS = 100
_ROUNDING = 1e-13
_FEW_UNITS, _FEW_IN_TAIL = 10, 4
_MANY_UNDEFINED = 0.05


@dataclass(eq=False)
class Statistic:
    """``function`` takes counts with the axes (resample, unit), and gives NaN where it is undefined."""

    draws: Draws
    n_rows: int
    function: Callable[[np.ndarray], np.ndarray]
    thread_safe: bool = True

    def influence(self) -> np.ndarray:
        """Of each unit, or of each of some random parts."""
        part, size = self.draws.parts(_JACKKNIFE_PARTS), max(_BLOCK_CELLS // self.n_rows, 1)
        numbers = np.arange(part.max() + 1, dtype=part.dtype)

        def of_block(start: int) -> np.ndarray:
            return self.function((part != numbers[start : start + size, None]).view(np.uint8))

        return jackknife_influence(self._map(of_block, range(0, len(numbers), size), len(numbers)))

    def __sub__(self, other: "Statistic") -> "Statistic":
        def difference(counts: np.ndarray) -> np.ndarray:
            return self.function(counts) - other.function(counts)

        return Statistic(self.draws, self.n_rows, difference, self.thread_safe)

    def replicates(self, n_resamples: int) -> np.ndarray:
        size, batch = max(_BLOCK_CELLS // self.n_rows, 1), self.draws.batch
        drawn = max(size // batch, 1) * batch

        def of_block(start: int) -> np.ndarray:
            counts = self.draws.counts(start, min(start + drawn, n_resamples))
            return np.concatenate(
                [self.function(counts[at : at + size]) for at in range(0, len(counts), size)]
            )

        return self._map(of_block, range(0, n_resamples, drawn), n_resamples)

    def _map(
        self, function: Callable[[int], np.ndarray], starts: Iterable[int], n_resamples: int
    ) -> np.ndarray:
        if not self.thread_safe or n_resamples * self.n_rows < _THREADED_CELLS:
            return np.concatenate(list(map(function, starts)))
        with serial_lapack, ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            return np.concatenate(list(pool.map(function, starts)))


class OfSums(Statistic):
    """A function of sums over the units, so that a block of resamples is one matrix product."""

    def __init__(self, draws: Draws, table: np.ndarray, finish: Callable[[np.ndarray], np.ndarray]) -> None:
        """``table`` has the axes (unit, column). ``finish`` must not change when all sums are scaled."""
        super().__init__(draws, table.shape[0], lambda counts: finish(counts.astype(float) @ table))
        self.table, self.finish = table, finish

    def influence(self) -> np.ndarray:
        return jackknife_influence(self.finish(self.table.sum(axis=0) - self.table))

    def __sub__(self, other: Statistic) -> Statistic:
        if not isinstance(other, OfSums):
            return super().__sub__(other)
        width, second = self.table.shape[1], other.finish
        return OfSums(
            self.draws,
            np.hstack([self.table, other.table]),
            lambda sums: self.finish(sums[..., :width]) - second(sums[..., width:]),
        )


def describe_cover(subject: str, unit: str) -> str:
    return f"{subject} on the population that these {unit}s were drawn from; not the effect of retraining"


def make_draws(n_rows: int, weight: np.ndarray | None, groups: Any, seed: int) -> Draws:
    draws = Draws.of(np.ones(n_rows, bool) if weight is None else weight, groups, seed)
    if draws.n_units < 2:
        raise ValueError(f"Resampling needs at least 2 {'rows' if groups is None else 'groups'} with weight.")
    return draws


def resampling_notes(replicates: np.ndarray, draws: Draws, unit: str, level: float) -> list[str]:
    """Of one replicate per resample. Also warns if many are undefined, and refuses if all are."""
    notes = []
    if count := np.isnan(replicates).sum():
        notes.append(
            f"{count:,} of {len(replicates):,} resamples leave the metric undefined, as when a class is "
            "not drawn. They are left out."
        )
        if count == len(replicates):
            raise ValueError("The metric is undefined on every resample: check that it allows repeated rows.")
        if count > _MANY_UNDEFINED * len(replicates):
            warn(f"{notes[0]} The interval may be too narrow: add rows of rare classes.")
    if len(replicates) * (1 - level) / 2 < _FEW_IN_TAIL:
        notes.append("Few resamples lie beyond the ends, so those depend on the seed: raise n_resamples.")
    if draws.n_units < _FEW_UNITS:
        notes.append(f"With only {draws.n_units} {unit}s, the interval may cover less often than stated.")
    return notes


def without_optimism(estimate: Any, replicates: np.ndarray) -> np.ndarray:
    """Scale the replicates of a least cost over thresholds, so that their mean is free of its bias.

    Such a minimum is too low by an amount that grows as the noise's variance to the power 2/3. Resampling
    doubles that variance, so the further drop that it shows tells the first.
    """
    mean = np.nanmean(replicates, axis=0)
    return replicates * ratio(estimate + np.maximum(estimate - mean, 0) / (2 ** (2 / 3) - 1), mean, 1.0)


def row_masses(draws: Draws, counts: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return draws.by_row(counts) if weight is None else draws.by_row(counts) * weight


def of_built_in(metric: Metric, sample: Sample, draws: Draws) -> Statistic:
    y, prediction, weight, _ = sample
    term = metric.term
    if isinstance(term.function, Ranked):
        of_masses = term.function.prepare(y[:, 0], prediction, keep_rows=True)
        return Statistic(draws, len(y), lambda counts: of_masses(row_masses(draws, counts, weight)))
    if term.columns is None or len(y) * term.width(y.shape[1]) <= _MAX_TABLE_CELLS:
        return _of_sums(metric, sample, draws)

    def one_by_one(counts: np.ndarray) -> np.ndarray:
        masses = row_masses(draws, counts, weight)
        scores = metric.score(np.array([term_mean(term, y, prediction, 1.0 * mass) for mass in masses]), None)
        if metric.needs_class is None:
            return scores
        return np.where(masses @ (y[:, 0] == metric.needs_class), scores, np.nan)

    return Statistic(draws, len(y), one_by_one)


def _of_sums(metric: Metric, sample: Sample, draws: Draws) -> OfSums:
    y, prediction, weight, _ = sample
    with np.errstate(over="ignore"):
        columns = [np.ones((len(y), 1)), metric.term.function(y, prediction)]
        if metric.needs_spread:
            deviation = y - mean_and_variance(y, weight)[0]
            columns += [deviation, deviation**2]
    if metric.needs_class is not None:
        columns.append(y == metric.needs_class)
    table, edges = np.hstack(columns), np.cumsum([part.shape[1] for part in columns[1:-1]], dtype=int)
    if weight is not None:
        table = np.where(weight[:, None] > 0, table, 0) * weight[:, None]

    def finish(sums: np.ndarray) -> np.ndarray:
        mean, *more = np.split(ratio(sums[..., 1:], sums[..., :1]), edges, axis=-1)
        variance = None
        if metric.needs_spread:
            variance = more[1] - more[0] ** 2
            variance[variance <= _ROUNDING * more[1]] = 0
        with np.errstate(invalid="ignore"):
            scores = metric.score(mean, variance)
        if metric.needs_class is None:
            return scores
        return np.where(more[-1][..., 0] > _ROUNDING, scores, np.nan)

    return OfSums(draws, draws.by_unit(table), finish)


def of_function(
    function: Callable[..., Any],
    y: np.ndarray,
    prediction: np.ndarray,
    weight: np.ndarray | None,
    draws: Draws,
) -> Statistic:
    """A user's function gets repeated rows, so it need not know of weights."""
    live = np.ones(len(y), np.uint8) if weight is None else (weight > 0).view(np.uint8)

    def of_rows(rows: np.ndarray) -> float:
        weights = {} if weight is None or (weight[rows] == 1).all() else {"sample_weight": weight[rows]}
        return as_score(function(y[rows], prediction[rows], **weights))

    def one_by_one(counts: np.ndarray) -> np.ndarray:
        values = np.full(len(counts), np.nan)
        for number, repeats in enumerate(draws.by_row(counts) * live):
            try:
                values[number] = of_rows(np.repeat(np.arange(len(y)), repeats))
            except (ValueError, ArithmeticError):
                if (counts[number] == 1).all():  # On the data itself, it is the user's error to see.
                    raise
        return values

    return Statistic(draws, len(y), one_by_one, thread_safe=False)
