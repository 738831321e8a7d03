"""The two passes over the model's terms that a dual fit makes: for the rows' Gram matrix, and for the slopes.

On a CPU, plain columns are read where they lie, a tile at a time. BLAS then does half the work of XLA's
product, which does not know that the result is symmetric, and X is never copied.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.cores import in_threads, n_parts, serial_lapack
from jaxml.core.devices import on_cpu
from jaxml.core.protocol import Job
from jaxml.core.tiles import Rows, products
from jaxml.models.basis import Design, Frame, RowSpace, row_space

MAX_SERIAL_ROWS = 1024
"""Up to here, a matrix of rows by rows is best left to one core, with other work on the other cores."""
_TILE_COLUMNS = 1024
_SMALLEST_SPREAD = 1e-140


class RowGram(NamedTuple):
    """Of the model's terms, which are ``(working terms - means) * multiplier``."""

    gram: Any
    """(padded rows, padded rows)"""
    frame: Frame
    means: Any
    multiplier: Any
    combine: Callable[[np.ndarray], np.ndarray]
    """From (combinations, padded rows) to (combinations, terms)."""


def reads_in_place(design: Design) -> bool:
    """If not, a ``RowGram`` holds all the terms of all the rows."""
    return design.terms.degree == 1 and on_cpu()


def row_gram(job: Job, design: Design, weight: np.ndarray, small: bool) -> RowGram:
    """Means and scales come from the padded rows that have this ``weight``."""
    if reads_in_place(design):
        return _of_columns(job, design, weight[: job.data.n_rows])
    frame, terms, gram = _row_space(job.rows._replace(weight=weight), design=design, small=small)

    def combine(rows: np.ndarray) -> np.ndarray:
        return np.asarray(_combine(rows, terms.matrix, small=small))

    frame, means, multiplier = jax.tree.map(np.asarray, (frame, terms.means, terms.multiplier))
    return RowGram(gram, frame, means, multiplier, combine)


@kernel
def _row_space(rows: Rows, *, design: Design) -> RowSpace:
    return row_space(design, rows)


@kernel
def _combine(rows: Any, matrix: Any) -> Any:
    return products(rows, matrix)


def _of_columns(job: Job, design: Design, weight: np.ndarray) -> RowGram:
    X, share, unused = np.asarray(job.data.X), weight / weight.sum(), job.data.weight == 0
    n_rows, n_columns = X.shape
    shift, means, multiplier = np.zeros((3, n_columns))

    def shifted(columns: slice) -> np.ndarray:
        tile = X[:, columns] - shift[columns]
        tile[unused] = 0
        return tile

    def gram_of(columns: slice) -> np.ndarray:
        shift[columns] = share @ X[:, columns] * design.centred
        tile = shifted(columns)
        # The shift is the mean but for its rounding, which shows under a large offset.
        means[columns] = share @ tile * design.centred
        variance = np.einsum("r,rc,rc->c", share, tile, tile) - means[columns] ** 2
        spread = np.sqrt(np.maximum(variance, 0))
        factor = _multiplier(design, spread, shift[columns], tile, share)
        multiplier[columns] = factor
        if (factor != 1).any():
            tile *= factor
        return tile @ tile.T

    def combine(rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), n_columns))

        def fill(columns: slice) -> int:
            centred = rows[:, :n_rows] @ shifted(columns) - np.outer(rows.sum(axis=1), means[columns])
            found[:, columns] = centred * multiplier[columns]
            return 0

        _sum_over_tiles(fill, X.shape)
        return found

    gram = np.pad(_sum_over_tiles(gram_of, X.shape), (0, job.length - n_rows))
    return RowGram(gram, Frame(shift, np.ones(n_columns)), means, multiplier, combine)


def _multiplier(
    design: Design, spread: np.ndarray, shift: np.ndarray, tile: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """0 for a constant column. NaN, which declines the fit, where squaring has left float64's range."""
    constant = spread <= 2 * EPS * np.abs(shift)
    if not design.standardize:
        return 1.0 - constant
    lost, faint = ~np.isfinite(spread), np.flatnonzero(spread < _SMALLEST_SPREAD)
    lost[faint] = np.ptp(tile[:, faint][share > 0], axis=0) > 0
    return np.select([lost, constant], [np.nan, 0.0], 1 / spread)


def _sum_over_tiles(function: Callable[[slice], Any], shape: tuple[int, int]) -> Any:
    """Each core takes a run of columns, and no idle BLAS thread is left spinning."""
    n_rows, n_columns = shape
    serial = n_rows <= MAX_SERIAL_ROWS
    n_runs = min(n_parts(), -(-n_columns // _TILE_COLUMNS)) if serial else 1
    per_run = -(-n_columns // (n_runs * max(_TILE_COLUMNS, n_rows)))
    edges = np.linspace(0, n_columns, n_runs * per_run + 1).astype(int)

    def of_run(run: int) -> Any:
        with np.errstate(all="ignore"):
            tiles = (slice(*edges[tile : tile + 2]) for tile in range(run * per_run, (run + 1) * per_run))
            return reduce(iadd, map(function, tiles))

    with serial_lapack if serial else nullcontext():
        return reduce(iadd, in_threads(of_run, range(n_runs)))
