"""What a metric is to the engine: a formula in the weighted means of some terms per row.

The terms are written once, for NumPy and JAX arrays alike, so the same code scores inside kernels, under
the caller's ``jit`` and on the host. Here classes are numbered from 0, and on the host a weight of None
means that all rows count alike.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.protocol import Output

_CHUNK_ROWS = 2**15
"""On the host, temporaries of this length stay in the cache."""
_DOT_ROWS = 2**13
"""At this length, BLAS takes a dot product without waking its threads."""


class Term(NamedTuple):
    """A function of ``y`` and one of the model's outputs."""

    reads: Output
    function: Callable[..., Any]
    per_row: bool = True
    """If not, it takes all the rows of a side, and their weights, and returns one number on the host."""
    columns: int | None = None
    """How many values a row gives, if not one per target."""
    host_sum: Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray] | None = None
    """A quicker way to the weighted sum, for NumPy arrays."""

    def width(self, n_targets: int) -> int:
        return (self.columns or n_targets) if self.per_row else 1


@dataclass(frozen=True)
class Metric:
    name: str
    term: Term
    higher_is_better: bool = False
    finish: Callable[[Any, Any], Any] | None = None
    """From the term's mean and the variance of y to the score, when they differ."""
    needs_spread: bool = False
    """Whether it is undefined on rows whose y is constant."""
    needs_class: int | None = None
    """A class without which rows say nothing about it."""
    source: Any = field(default=None, compare=False, repr=False)
    """What it was made from, so that it can be made again for other classes."""

    @property
    def ranks(self) -> bool:
        """Whether it judges the order of the rows' scores."""
        return not self.term.per_row and (self.needs_spread or self.term.reads == "score")

    @property
    def is_plain_mean(self) -> bool:
        """Whether it is the mean of one value per row, and nothing more."""
        return self.term.per_row and self.finish is None

    def score(self, mean: Any, variance: Any) -> Any:
        """From the term's mean per column, along the last axis. Several targets count equally."""
        scores = mean if self.finish is None else self.finish(mean, variance)
        return scores[..., 0] if scores.shape[-1] == 1 else scores.mean(axis=-1)


def namespace(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def ratio(part: Any, whole: Any, otherwise: float = np.nan) -> Any:
    """``part / whole`` where the whole is positive."""
    xp = namespace(part, whole)
    return xp.where(whole > 0, part / xp.where(whole > 0, whole, 1), otherwise)


def mean_of_known(values: Any, weight: Any) -> Any:
    """The weighted mean along the last axis, which stays. NaN values are left out."""
    xp = namespace(values, weight)
    known = ~xp.isnan(values)
    total, mass = (xp.where(known, part, 0).sum(axis=-1, keepdims=True) for part in (values * weight, weight))
    return ratio(total, mass)


def mean_and_variance_along(y: Any, weight: Any) -> tuple[Any, Any]:
    """Along the last axis. Measuring from one of the rows makes a constant's variance exactly zero."""
    origin, share = y[..., weight.argmax(axis=-1)], weight / weight.sum(axis=-1, keepdims=True)
    deviation = namespace(y, weight).where(weight > 0, y - origin[..., None], 0.0)
    mean = (share * deviation).sum(axis=-1)
    return origin + mean, (share * (deviation - mean[..., None]) ** 2).sum(axis=-1)


def mean_and_variance(y: Any, weight: Any) -> tuple[Any, Any]:
    """The same per column, and on the host in one pass."""
    if namespace(y, weight) is jnp:
        return mean_and_variance_along(y.T, weight)
    origin, mass = y[0 if weight is None else weight.argmax()], len(y) if weight is None else weight.sum()
    mean, square = sum_deviations(y, origin, weight) / mass
    if (mean**2 > 0.99 * square).any():  # That row is an outlier, and the difference below would cancel.
        origin = origin + mean
        mean, square = sum_deviations(y, origin, weight) / mass
    return origin + mean, square - mean**2


@np.errstate(invalid="ignore", over="ignore")
def sum_deviations(
    y: np.ndarray, centre: np.ndarray, weight: Any, powers: tuple[int, ...] = (1, 2)
) -> np.ndarray:
    """(power, column): the weighted sums of ``y - centre`` and of its squares, in one pass on the host."""
    centre, totals = np.broadcast_to(centre, y.shape), np.zeros((len(powers), y.shape[1]))
    for start in range(0, len(y), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        deviation = y[rows] - centre[rows]
        weighted = deviation if weight is None else deviation * weight[rows, None]
        totals += [
            _column_products(weighted, deviation) if power == 2 else np.einsum("rc->c", weighted)
            for power in powers
        ]
    if weight is not None and np.isnan(totals).any() and not (live := weight > 0).all():
        return sum_deviations(y[live], centre[live], weight[live], powers)
    return totals


def _column_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if len(left) % _DOT_ROWS or left.shape[1] > 1:
        return np.einsum("rc,rc->c", left, right)
    return np.vecdot(left.reshape(-1, _DOT_ROWS), right.reshape(-1, _DOT_ROWS)).sum(keepdims=True)


def term_mean(term: Term, y: Any, prediction: Any, weight: Any) -> Any:
    """Per column, for y with shape (rows, targets). A term per row may have more axes between those."""
    if not term.per_row:
        return np.array([as_score(apply_to_rows(term.function, y, prediction, weight))])
    return term_sum(term, y, prediction, weight) / (len(y) if weight is None else weight.sum())


def as_score(value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f"A metric must return one number, but this one returned a {type(value).__name__}.")
    return float(array.item())


def apply_to_rows(function: Callable[..., Any], y: np.ndarray, prediction: np.ndarray, weight: Any) -> Any:
    """Call a metric as a user would: single columns as vectors, and weights only if they matter."""
    arrays = [array[:, 0] if array.shape[1] == 1 else array for array in (y, prediction)]
    if weight is not None and not (live := weight > 0).all():
        *arrays, weight = (array.compress(live, axis=0) for array in (*arrays, weight))
    uniform = weight is None or (weight == 1).all()
    return function(*arrays, **({} if uniform else {"sample_weight": weight}))


def term_sum(term: Term, y: Any, prediction: Any, weight: Any) -> Any:
    if namespace(y, prediction, weight) is jnp:
        return _masked_sum(term.function(y, prediction), weight)
    if term.host_sum is not None and prediction.ndim == 2:
        return term.host_sum(y, prediction, weight)
    total: Any = 0.0
    length = max(_CHUNK_ROWS // math.prod(prediction.shape[1:-1]), 1)
    for start in range(0, len(y), length):
        rows = slice(start, start + length)
        values = np.asarray(term.function(y[rows], prediction[rows]))
        # Not BLAS products, whose threads would go on spinning and slow the next kernel.
        part = np.einsum("r...->...", values) if weight is None else np.einsum("r...,r", values, weight[rows])
        if weight is not None and np.isnan(part).any():
            part = _masked_sum(values, weight[rows])
        total = total + part
    return total


def _masked_sum(values: Any, weight: Any) -> Any:
    """A row without weight may hold anything, and ``0 * inf`` is NaN."""
    weight = weight.reshape(-1, *[1] * (values.ndim - 1))
    return (namespace(values, weight).where(weight > 0, values, 0.0) * weight).sum(axis=0)
