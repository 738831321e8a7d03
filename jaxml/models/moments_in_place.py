"""Moments on a CPU, from the rows where they lie.

BLAS does half the work of XLA's product, which does not know that the result is symmetric, and X is never
copied. XLA is the quicker only where it has many polynomial terms to make.
"""

from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from jaxml.core.cores import in_threads
from jaxml.core.data import Data
from jaxml.models.basis import Design, Frame
from jaxml.models.moments import Moments
from jaxml.resampling.pieces import Pieces

_TILE_CELLS, _SHORTEST_TILE = 2**16, 1024


def moments_in_place(
    design: Design, frame: Frame, y_shift: np.ndarray, data: Data, pieces: Pieces, n_threads: int
) -> Moments:
    """As ``split_moments``. Each thread takes its share of every set."""
    terms, n_sets = design.terms, len(pieces.sets)
    sets = pieces.sets if data.weight.all() else [rows[data.weight[rows] > 0] for rows in pieces.sets]
    height = max(_TILE_CELLS // (terms.size + data.n_targets), _SHORTEST_TILE)
    height = min(height, max(map(len, sets)) or 1)
    # NumPy is several times slower where it has to repeat a short row.
    shift, factor = (np.tile(each, (height, 1)) for each in (frame.shift, 1 / frame.scale))

    def add(rows: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
        inner = _rows_of(data.X, rows)
        inner -= shift[: len(rows)]
        inner *= factor[: len(rows)]
        inner = terms.expand(inner.T)[1:].T if terms.degree > 1 else inner
        outer = np.ones((1 + data.n_targets, len(rows)))
        np.subtract(_rows_of(data.y, rows), y_shift, out=outer[1:].T)
        if data.weighted:
            outer *= np.sqrt(data.weight[rows])
            inner *= outer[0, :, None]
        squares += np.vecdot(outer[1:], outer[1:])
        inner, outer = design.for_products(inner), design.for_products(outer)
        edge = np.column_stack([outer @ outer[0], outer @ inner])
        sums[0] += edge[0]
        sums[1 : terms.size, 1:] += inner.T @ inner
        sums[terms.size :] += edge[1:]

    @np.errstate(all="ignore")
    def of_thread(number: int) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((n_sets, terms.size + data.n_targets, terms.size))
        squares = np.zeros((n_sets, data.n_targets))
        for rows, *totals in zip(sets, sums, squares, strict=True):
            own = rows[len(rows) * number // n_threads : len(rows) * (number + 1) // n_threads]
            for start in range(0, len(own), height):
                add(own[start : start + height], *totals)
        sums[:, 1 : terms.size, 0] = sums[:, 0, 1:]
        return sums, squares

    with np.errstate(all="ignore"):
        sums, squares = (
            np.tensordot(pieces.membership[..., :n_sets], reduce(iadd, parts), 1)
            for parts in zip(*in_threads(of_thread, range(n_threads)), strict=True)
        )
    return Moments(sums[:, :, : terms.size], sums[:, :, terms.size :], squares)


def _rows_of(array: Any, rows: np.ndarray) -> np.ndarray:
    """``take`` is the quicker, but it would first copy all of an array in another order."""
    return array.take(rows, axis=0) if array.flags.c_contiguous else array[rows]
