"""Moments on a CPU, from the rows where they lie.

BLAS does half the work of XLA's product, which does not know that the result is symmetric. X is never copied,
and nothing is compiled. XLA is still the quicker at making many polynomial terms, and with many targets.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from jaxml.core.cores import in_threads, serial_lapack
from jaxml.core.data import Data
from jaxml.models.basis import Design, Frame
from jaxml.models.moments.sums import Moments
from jaxml.resampling.pieces import Pieces

_TILE_CELLS, _SHORTEST_TILE = 2**16, 1024
_SHORT_ROW = 256
"""NumPy is several times slower where it has to repeat a shorter one."""


def moments_in_place(
    design: Design, frame: Frame, y_shift: np.ndarray, data: Data, pieces: Pieces, n_threads: int
) -> Callable[[slice], Moments]:
    """As ``split_moments``, for a run of the splits. A run is added up only when it is wanted."""
    size, sets = design.terms.size, pieces.sets
    if len(data.live_rows) < data.n_rows:
        sets = [rows[data.weight[rows] > 0] for rows in sets]
    # With the sets end to end, each thread takes an equal share. A segment lies within one set and one share.
    ends = np.cumsum([0, *map(len, sets)])
    order = sets[0] if len(sets) == 1 else np.concatenate(sets)
    shares = len(order) * np.arange(n_threads + 1) // n_threads
    cuts = np.union1d(ends, shares)
    owner = ends.searchsorted(cuts[:-1], "right") - 1
    sums, squares = (
        np.zeros((len(owner), size + data.n_targets, size)),
        np.zeros((len(owner), data.n_targets)),
    )
    height = min(max(_TILE_CELLS // (size + data.n_targets), _SHORTEST_TILE, 4 * size), len(order) + 1)
    read = _reader(design, frame, y_shift, data, height)

    @np.errstate(all="ignore")
    def of_share(number: int) -> None:
        for start in range(shares[number], shares[number + 1], height):
            terms, border = read(order[start : min(start + height, shares[number + 1])])
            first, last = cuts.searchsorted([start + 1, start + len(terms)]).tolist()
            for segment in range(first - 1, last):
                rows = slice(max(cuts[segment] - start, 0), cuts[segment + 1] - start)
                _add(design, terms[rows], border[rows], sums[segment], squares[segment])

    @np.errstate(all="ignore")
    def of_splits(splits: slice) -> Moments:
        membership = pieces.membership[splits][..., owner]
        used = np.flatnonzero(membership.any(axis=(0, 1)))
        span = slice(used[0], used[-1] + 1) if len(used) else slice(0)
        found, of_targets = (np.tensordot(membership[..., span], each[span], 1) for each in (sums, squares))
        return Moments(found[:, :, :size], found[:, :, size:], of_targets)

    with serial_lapack if n_threads > 1 else nullcontext():
        in_threads(of_share, range(n_threads))
    sums[:, 1:size, 0] = sums[:, 0, 1:]
    return of_splits


def _add(
    design: Design, terms: np.ndarray, border: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    size = design.terms.size
    squares += np.einsum("rt,rt->t", border[:, 1:], border[:, 1:])
    terms, border = design.for_products(terms), design.for_products(border)
    edges = np.column_stack([border[:, 0] @ border, border.T @ terms])
    sums[0] += edges[0]
    sums[size:] += edges[1:]
    sums[1:size, 1:] += terms.T @ terms


def _reader(
    design: Design, frame: Frame, y_shift: np.ndarray, data: Data, height: int
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Of up to ``height`` rows: the terms after the constant, and a border of the constant and the targets.

    Both are multiplied by the roots of the weights.
    """
    repeats, weighted = height if data.X.shape[1] < _SHORT_ROW else 1, data.weighted
    with np.errstate(over="ignore"):
        shift, factor = (np.tile(each, (repeats, 1)) for each in (frame.shift, 1 / frame.scale))

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms = _rows_of(data.X, rows)
        terms -= shift[: len(rows)]
        terms *= factor[: len(rows)]
        terms = design.terms.expand(terms.T)[1:].T if design.terms.degree > 1 else terms
        border = np.ones((len(rows), 1 + data.n_targets), order="F")
        np.subtract(_rows_of(data.y, rows), y_shift, out=border[:, 1:])
        if weighted:
            border *= np.sqrt(data.weight[rows, None])
            terms *= border[:, :1]
        return terms, border

    return read


def _rows_of(array: Any, rows: np.ndarray) -> np.ndarray:
    """``take`` is the quicker, but it would first copy all of an array in another order."""
    return array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
