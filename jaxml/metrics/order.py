"""Two classes in order of score. Rows are sorted once, and a resample is a running sum over that order.

Each class is sorted on its own: NumPy sorts bare values twice as fast as it finds their order, and the
measures need only to know how many rows of one class precede each row of the other.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from jaxml.core.cores import in_threads
from jaxml.core.sorting import argsort, sorts_on_device
from jaxml.metrics.terms import ratio

NEGATIVE, POSITIVE = 0, 1
_THREADED_ROWS = 100_000


class Order:
    """Pairs hold the negatives and then the positives, each from the highest score down."""

    def __init__(self, members: tuple[np.ndarray, np.ndarray], score: np.ndarray, keep_rows: bool) -> None:
        """``members`` are masks. Weights and resamples need ``keep_rows``."""

        def sort(member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rows = np.flatnonzero(member)
            key = score.take(rows)
            np.negative(key, out=key)
            if not (keep_rows or sorts_on_device(key)):
                key.sort()
                return key, rows[:0]
            order = argsort(key)
            return key.take(order), rows.take(order)

        self._map: Any = in_threads if len(score) >= _THREADED_ROWS else map
        self.keys, self.rows = zip(*self._map(sort, members), strict=True)
        """Minus the scores, ascending, and the rows that they came from."""

    @cached_property
    def negatives_reached(self) -> np.ndarray:
        """Per positive, the number of negatives that score at least as high."""
        negatives, positives = self.keys
        halves = positives[: len(positives) // 2], positives[len(positives) // 2 :]
        return np.concatenate(list(self._map(lambda half: negatives.searchsorted(half, "right"), halves)))

    @cached_property
    def negatives_above(self) -> np.ndarray | None:
        """Per positive, the number that score higher. None if no tie makes that differ."""
        negatives, positives = self.keys
        if not len(negatives):
            return None
        tied = np.flatnonzero(negatives.take(self.negatives_reached - 1) == positives)
        if not len(tied):
            return None
        above = self.negatives_reached.copy()
        above[tied] = negatives.searchsorted(positives.take(tied))
        return above

    @cached_property
    def positives_reached(self) -> np.ndarray:
        ends = _ends_of_ties(self.keys[POSITIVE])
        return ends if len(ends) == len(self.keys[POSITIVE]) else np.repeat(ends, np.diff(ends, prepend=0))

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Infinity and each distinct score, and how many negatives and positives score at least that."""
        keys = np.concatenate([[-np.inf], *self.keys])
        merged = keys.argsort(kind="stable")  # This finds the two sorted runs, and merges them.
        keys = keys.take(merged)
        last = _ends_of_ties(keys) - 1
        positives = (merged > len(self.keys[NEGATIVE])).cumsum().take(last)
        return -keys.take(last), last - positives, positives


def _ends_of_ties(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(keys[1:] != keys[:-1], len(keys) > 0)) + 1


class Tally:
    """An order with a mass on each row. Leading axes of the masses are resamples, and carry through."""

    def __init__(self, order: Order, mass: np.ndarray | None) -> None:
        self.order = order
        if mass is not None and mass.dtype.kind == "f" and not 1e-50 < mass.max() < 1e50:
            # The mass of pairs would leave the floats' range.
            mass = np.ldexp(mass, -np.frexp(mass.max())[1])
        self._mass = None if mass is None else [mass.take(rows, axis=-1) for rows in order.rows]
        self._running: dict[int, np.ndarray] = {}

    def top(self, side: int, counts: np.ndarray) -> np.ndarray:
        """The mass of a class's highest rows, for each number of rows in ``counts``."""
        if self._mass is None:
            return counts
        if side not in self._running:
            mass = self._mass[side]
            # Whole numbers add up ten times as fast as floats, whose every addition waits for the last.
            running = np.empty((*mass.shape[:-1], mass.shape[-1] + 1), np.result_type(mass, np.int64))
            running[..., 0], running[..., 1:] = 0, mass
            self._running[side] = running.cumsum(axis=-1, out=running)
        return self._running[side].take(counts, axis=-1)

    def total(self, side: int) -> np.ndarray:
        return 1.0 * self.top(side, np.array([len(self.order.keys[side])]))[..., 0]

    @cached_property
    def positive_mass(self) -> np.ndarray:
        if self._mass is None:
            return self.total(POSITIVE)
        return 1.0 * self._mass[POSITIVE].sum(axis=-1, dtype=np.result_type(self._mass[POSITIVE], np.int64))

    def mean_over_positives(self, values: np.ndarray) -> np.ndarray:
        total = (
            values.sum() if self._mass is None else np.einsum("...r,...r->...", self._mass[POSITIVE], values)
        )
        return ratio(total, self.positive_mass)

    def at_thresholds(self) -> tuple[np.ndarray, np.ndarray]:
        """The false and the true positives at each of the order's steps."""
        _, negatives, positives = self.order.steps
        return 1.0 * self.top(NEGATIVE, negatives), 1.0 * self.top(POSITIVE, positives)


def misranked(tally: Tally) -> np.ndarray:
    """The share of (positive, negative) pairs in the wrong order, a tie counting a half."""
    order = tally.order
    beaten_by = tally.mean_over_positives(tally.top(NEGATIVE, order.negatives_reached))
    if order.negatives_above is not None:
        beaten_by = (beaten_by + tally.mean_over_positives(tally.top(NEGATIVE, order.negatives_above))) / 2
    return np.minimum(ratio(beaten_by, tally.total(NEGATIVE)), 1)


def well_ranked(tally: Tally) -> np.ndarray:
    return 1 - misranked(tally)


def mean_precision(tally: Tally) -> np.ndarray:
    true = tally.top(POSITIVE, tally.order.positives_reached)
    flagged = true + tally.top(NEGATIVE, tally.order.negatives_reached)
    # Nothing is flagged only at a positive without mass, whose precision does not count.
    return np.minimum(tally.mean_over_positives(true / np.maximum(flagged, np.finfo(float).tiny)), 1)


def break_even(tally: Tally) -> np.ndarray:
    return break_even_of(*tally.at_thresholds())


def break_even_of(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Precision equals recall where as many rows are flagged as are positive. A tie is flagged in part."""
    return ratio(interpolate(true[..., -1:], false + true, true, "left")[..., 0], true[..., -1])


def interpolate(at: np.ndarray, x: np.ndarray, y: np.ndarray, side: Any) -> np.ndarray:
    """Along the last axis, where x never falls. At a jump, the value on the given side."""
    after = _search(at, x, side).clip(1, x.shape[-1] - 1)
    x0, x1, y0, y1 = (
        np.take_along_axis(array, index, -1) for array in (x, y) for index in (after - 1, after)
    )
    return y0 + (y1 - y0) * ratio(at - x0, x1 - x0, float(side == "right")).clip(0, 1)


def precision_at(at: np.ndarray, recall: np.ndarray, precision: np.ndarray, side: Any) -> np.ndarray:
    """That of the first threshold whose recall reaches ``at``, or on the right side, passes it."""
    first = np.minimum(_search(at, recall, side), (recall < recall[..., -1:]).sum(axis=-1, keepdims=True))
    return np.take_along_axis(precision, first, -1)


def _search(at: np.ndarray, x: np.ndarray, side: Any) -> np.ndarray:
    """``searchsorted`` along the last axis."""
    pairs = zip(x.reshape(-1, x.shape[-1]), at.reshape(-1, at.shape[-1]), strict=True)
    return np.array([row.searchsorted(points, side) for row, points in pairs]).reshape(at.shape)


def lower_envelope(false: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cost curve's corners (x, y), and the step whose line is lowest from each corner on.

    Those steps are the corners of the ROC curve's convex hull, which pooling adjacent violators finds in
    linear time (Fawcett and Niculescu-Mizil 2007). Two lines cross where x is the negatives' share of the
    rates between their steps.
    """
    false_rate, miss_rate = false / false[-1], 1 - true / true[-1]
    more_false = np.diff(false_rate)
    length = more_false - np.diff(miss_rate)
    moves = np.flatnonzero(length > 0)
    pooled = isotonic_regression(more_false[moves] / length[moves], weights=length[moves])
    x = np.concatenate([[0], pooled.x[pooled.blocks[:-1]], [1]])
    steps = np.concatenate([[0], moves[pooled.blocks[1:] - 1] + 1, moves[-1:] + 1])
    wide = np.append(np.diff(x) > 0, True)
    x, steps = x[wide], steps[wide]
    return x, x * miss_rate[steps] + (1 - x) * false_rate[steps], steps


def on_envelopes(tally: Tally, function: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
    """``function(x, y)`` of each resample's cost curve, or NaN where a class is missing."""
    false, true = tally.at_thresholds()
    values = np.full((*false.shape[:-1], *shape), np.nan)
    for index in np.ndindex(false.shape[:-1]):
        if false[index][-1] > 0 and true[index][-1] > 0:
            values[index] = function(*lower_envelope(false[index], true[index])[:2])
    return values


def area_under_envelope(tally: Tally) -> np.ndarray:
    return on_envelopes(tally, lambda x, y: np.trapezoid(y, x))
