"""What the paths that start from moments have in common: one frame, and the choice of how to make them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.cores import (
    FETCH_FLOPS,
    THREADED_MATRIX,
    across_cores,
    across_devices,
    n_parts,
    n_threads_for,
)
from jaxml.core.plan import TRAIN
from jaxml.core.protocol import Job
from jaxml.models.basis import Coefficients, Design, Frame, shared_frame, typical
from jaxml.models.moments.in_place import moments_in_place
from jaxml.models.moments.row_sets import counts_of, goes_by_counts, pieces_of, row_sets
from jaxml.models.moments.sums import Moments, counted_grams, split_moments
from jaxml.resampling.pieces import Pieces

_FEW_TARGETS, _FEW_SPLITS, _FEW_CELLS = 32, 100, 3_000_000
"""Up to here, a kernel would save some milliseconds, and take a second to compile."""

_moments, _grams = kernel(split_moments), kernel(counted_grams)


def reads_in_place(job: Job, design: Design) -> bool:
    """If so, ``moments_by_part`` serves, and nothing is compiled."""
    data, terms = job.data, design.terms
    cells = data.n_rows * terms.size * max(job.plan.n_splits / _FEW_SPLITS, 1)
    suits = data.n_targets <= _FEW_TARGETS and (terms.degree == 1 or cells <= _FEW_CELLS)
    return suits and job.on_host and not goes_by_counts(job, terms)


class MomentPath:
    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design
        self.frame = shared_frame(design, job.data)
        self.y_shift = typical(job.data.y, job.data) * design.centred

    def moments(self, splits: np.ndarray, small: bool) -> Moments:
        """With leading axes (splits, 2): the training side, then the test side."""
        job, size = self.job, self.design.terms.size
        if reads_in_place(job, self.design):
            return self.moments_by_part(splits)(slice(None))
        if job.streams and 64 * (job.plan.n_splits + 1) * (size**2 + job.plan.n_splits) <= job.budget:
            return jax.tree.map(lambda array: array[splits], self._of_every_split)
        return self._from_kernel(splits, small)

    def training_grams(self, splits: np.ndarray, small: bool) -> np.ndarray:
        if not goes_by_counts(self.job, self.design.terms):
            return np.asarray(self.moments(splits, small).gram)[:, TRAIN]
        of_counts = partial(_grams, rows=self.job.rows, frame=self.frame, design=self.design, small=small)
        return np.asarray(across_devices(of_counts, counts_of(self.job, splits)))

    def moments_by_part(self, splits: np.ndarray) -> Callable[[slice], Moments]:
        job, pieces = self.job, pieces_of(self.job.plan, splits)
        has_room = 32 * n_parts() * self.design.terms.size**2 < job.budget  # For each thread's own sums.
        n_threads = self._n_threads(pieces) if has_room else 1
        return moments_in_place(self.design, self.frame, self.y_shift, job.data, pieces, n_threads)

    @cached_property
    def _of_every_split(self) -> Moments:
        """So that one pass over a file serves all blocks."""
        return jax.tree.map(np.asarray, self._from_kernel(np.arange(self.job.plan.n_splits + 1), False))

    def _from_kernel(self, splits: np.ndarray, small: bool) -> Moments:
        job, terms = self.job, self.design.terms
        of_rows = partial(_moments, frame=self.frame, y_shift=self.y_shift, design=self.design, small=small)
        if goes_by_counts(job, terms):
            return across_cores(partial(of_rows, job.rows), counts_of(job, splits), threads=not small)
        sets = row_sets(job, terms, pieces := pieces_of(job.plan, splits))
        n_threads = self._n_threads(pieces) if terms.size < THREADED_MATRIX and not small else 1
        return job.sum_over(
            sets.tiles, lambda rows, tiles: of_rows(rows, sets._replace(tiles=tiles)), n_threads
        )

    def _n_threads(self, pieces: Pieces) -> int:
        n_rows, size = sum(map(len, pieces.sets)), self.design.terms.size
        return n_threads_for(n_rows * size * (size + self.job.data.n_targets + FETCH_FLOPS))

    def frames(self, count: int) -> Frame:
        return Frame(*(np.broadcast_to(array, (count, len(array))) for array in self.frame))

    def coefficients(self, coef: Any, degrees: np.ndarray) -> Coefficients:
        """A solution that was accepted at alpha 0 has full rank."""
        rank = np.array([self.design.terms.size_at(degree) - 1 for degree in degrees])
        return Coefficients(coef, np.broadcast_to(rank[:, None], coef.shape[:-2]))
