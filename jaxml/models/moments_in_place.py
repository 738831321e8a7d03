"""Moments on a CPU, from the rows where they lie.

BLAS does half the work of XLA's product, which does not know that the result is symmetric, and X is never
copied. XLA is the quicker only where it has many polynomial terms to make.
"""

from contextlib import nullcontext
from typing import Any

import numpy as np

from jaxml.core.cores import in_threads, serial_lapack
from jaxml.core.data import Data
from jaxml.models.basis import Design, Frame
from jaxml.models.moments import Moments
from jaxml.resampling.pieces import Pieces

_TILE_CELLS, _SHORTEST_TILE = 2**16, 1024


def moments_in_place(
    design: Design, frame: Frame, y_shift: np.ndarray, data: Data, pieces: Pieces, n_threads: int
) -> Moments:
    """As ``split_moments``."""
    terms, size, weighted = design.terms, design.terms.size, data.weighted
    sets = pieces.sets
    if len(data.live_rows) < data.n_rows:
        sets = [rows[data.weight[rows] > 0] for rows in sets]
    runs, owner, thread = _share_out(sets, n_threads)
    sums, squares = np.zeros((len(runs), size + data.n_targets, size)), np.zeros((len(runs), data.n_targets))
    height = min(max(_TILE_CELLS // (size + data.n_targets), _SHORTEST_TILE), max(map(len, runs), default=1))
    # NumPy is several times slower where it has to repeat a short row.
    shift, factor = (
        np.tile(each, (height if size < 64 else 1, 1)) for each in (frame.shift, 1 / frame.scale)
    )

    def add(run: int, rows: np.ndarray) -> None:
        inner = _rows_of(data.X, rows)
        inner -= shift[: len(rows)]
        inner *= factor[: len(rows)]
        inner = terms.expand(inner.T)[1:].T if terms.degree > 1 else inner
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

    with serial_lapack if n_threads > 1 else nullcontext(), np.errstate(all="ignore"):
        in_threads(of_thread, range(n_threads))
        sums[:, 1:size, 0] = sums[:, 0, 1:]
        sums, squares = (np.tensordot(pieces.membership[..., owner], each, 1) for each in (sums, squares))
    return Moments(sums[:, :, :size], sums[:, :, size:], squares)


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
