"""Moments on a CPU, from the rows where they lie.

BLAS does half the work of XLA's product, which does not know that the result is symmetric, and X is never
copied. Polynomial terms are stored, so they come this way only if they are few.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from jaxml.core.cores import in_threads, serial_lapack
from jaxml.core.data import Data
from jaxml.features import Terms
from jaxml.models.basis import Design, Frame, expand
from jaxml.models.moments import Moments
from jaxml.resampling.pieces import Pieces

_TILE_CELLS, _SHORTEST_TILE = 2**16, 1024
_SHORT_ROW = 256
"""NumPy is several times slower where it has to repeat a shorter one."""


def moments_in_place(
    design: Design, frame: Frame, y_shift: np.ndarray, data: Data, pieces: Pieces, n_threads: int
) -> Callable[[slice], Moments]:
    """As ``split_moments``, for a run of the splits. A run is added up only when it is wanted."""
    size, weighted = design.terms.size, data.weighted
    sets = pieces.sets
    if len(data.live_rows) < data.n_rows:
        sets = [rows[data.weight[rows] > 0] for rows in sets]
    runs, owner, thread = _share_out(sets, n_threads)
    sums, squares = np.zeros((len(runs), size + data.n_targets, size)), np.zeros((len(runs), data.n_targets))
    height = min(
        max(_TILE_CELLS // (size + data.n_targets), _SHORTEST_TILE, 4 * size), max(map(len, runs), default=1)
    )
    terms_at = _reader(design.terms, frame, data.X, height)

    def add(run: int, rows: np.ndarray) -> None:
        inner = terms_at(rows)
        edge = np.ones((1 + data.n_targets, len(rows)))  # The constant, and the targets.
        np.subtract(_rows_of(data.y, rows), y_shift, out=edge[1:].T)
        if weighted:
            edge *= np.sqrt(data.weight[rows])
            inner *= edge[0, :, None]
        squares[run] += np.vecdot(edge[1:], edge[1:])
        inner, edge = design.for_products(inner), design.for_products(edge)
        border = np.column_stack([edge @ edge[0], edge @ inner])
        sums[run, 0] += border[0]
        sums[run, size:] += border[1:]
        sums[run, 1:size, 1:] += inner.T @ inner

    @np.errstate(all="ignore")
    def of_thread(number: int) -> None:
        for run in np.flatnonzero(thread == number).tolist():
            for start in range(0, len(runs[run]), height):
                add(run, runs[run][start : start + height])

    @np.errstate(all="ignore")
    def of_splits(splits: slice) -> Moments:
        membership = pieces.membership[splits][..., owner]
        used = np.flatnonzero(membership.any(axis=(0, 1)))
        span = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        found, of_targets = (np.tensordot(membership[..., span], each[span], 1) for each in (sums, squares))
        return Moments(found[:, :, :size], found[:, :, size:], of_targets)

    with serial_lapack if n_threads > 1 else nullcontext():
        in_threads(of_thread, range(n_threads))
    sums[:, 1:size, 0] = sums[:, 0, 1:]
    return of_splits


@np.errstate(all="ignore")
def _reader(terms: Terms, frame: Frame, X: np.ndarray, height: int) -> Callable[[np.ndarray], np.ndarray]:
    """From up to ``height`` positions to a new array of those rows' working terms, without the constant."""
    if terms.degree > 1:
        return partial(_rows_of, expand(terms, frame, X, axis=1)[:, 1:].copy())
    repeats = height if terms.size < _SHORT_ROW else 1
    shift, factor = (np.tile(each, (repeats, 1)) for each in (frame.shift, 1 / frame.scale))

    def read(rows: np.ndarray) -> np.ndarray:
        columns = _rows_of(X, rows)
        columns -= shift[: len(rows)]
        columns *= factor[: len(rows)]
        return columns

    return read


def _share_out(sets: list[np.ndarray], n_threads: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Runs of rows, each with the number of its set and of its thread. The threads get equally many rows."""
    ends = np.cumsum([0, *map(len, sets)])
    shares = ends[-1] * np.arange(n_threads) // n_threads
    cuts = np.union1d(ends, shares)
    owner, thread = (starts.searchsorted(cuts[:-1], "right") - 1 for starts in (ends, shares))
    places = zip(owner, cuts[:-1] - ends[owner], np.diff(cuts), strict=True)
    return [sets[number][start : start + length] for number, start, length in places], owner, thread


def _rows_of(array: Any, rows: np.ndarray) -> np.ndarray:
    """``take`` is the quicker, but it would first copy all of an array in another order."""
    return array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
