"""Least squares on many rows: fold moments, one decomposition for all alphas, scores as quadratic forms."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import namespace, outer
from jaxml.core.compiling import kernel
from jaxml.core.cores import THREADED_MATRIX, across_cores, across_devices, in_parts, n_parts, n_threads_for
from jaxml.core.devices import on_one_cpu
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import Rows, products
from jaxml.models.basis import Coefficients, Design, Frame, expand, shared_frame, typical
from jaxml.models.moments import Moments, counted_moments, geometry, split_moments, sum_with_counts
from jaxml.models.moments_in_place import moments_in_place
from jaxml.models.row_sets import Counts, RowSets, counts_of, goes_by_counts, pieces_of, row_sets
from jaxml.models.spectrum import (
    Method,
    error_yardstick,
    refit_status,
    solve_ridges,
    squared_error,
    status_from,
)

_ROW_OVERHEAD = 100
"""Fetching and scaling a number takes as long as this many of a matrix product's operations."""
_RESIDUAL_COST = 4
"""Scoring one fit from its residuals costs as much as the test side's moments of this many terms."""
_COEFFICIENT_SLACK = 1e-5
"""Scores may be right while coefficients are not, since collinear terms' errors cancel, but only so far."""


class MomentPath:
    """What the paths that start from moments have in common."""

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design
        self.frame = shared_frame(design, job.data)
        self.y_shift = typical(job.data.y, job.data) * design.centred

    def moments(self, splits: np.ndarray, small: bool) -> Moments:
        job, size = self.job, self.design.terms.size
        if job.streams and 64 * (job.plan.n_splits + 1) * (size**2 + job.plan.n_splits) <= job.budget:
            return jax.tree.map(lambda array: array[splits], self._of_every_split)
        return self._from_rows(splits, small)

    @cached_property
    def _of_every_split(self) -> Moments:
        """So that one pass over a file serves all blocks."""
        return jax.tree.map(np.asarray, self._from_rows(np.arange(self.job.plan.n_splits + 1), False))

    def _from_rows(self, splits: np.ndarray, small: bool) -> Moments:
        job, design, terms = self.job, self.design, self.design.terms
        of_rows = partial(_moments, frame=self.frame, y_shift=self.y_shift, design=design, small=small)
        if goes_by_counts(job, terms):
            return across_cores(partial(of_rows, job.rows), counts_of(job, splits), threads=not small)
        pieces = pieces_of(job.plan, splits)
        work = sum(map(len, pieces.sets)) * terms.size * (terms.size + job.data.n_targets + _ROW_OVERHEAD)
        if on_one_cpu() and type(job.data.X) is np.ndarray and (terms.degree == 1 or small):
            # Each thread has sums of its own.
            n_threads = n_threads_for(work) if 32 * n_parts() * terms.size**2 < job.budget else 1
            return moments_in_place(design, self.frame, self.y_shift, job.data, pieces, n_threads)
        n_threads = n_threads_for(work) if terms.size < THREADED_MATRIX and not small else 1
        sets = row_sets(job, terms, pieces)
        return job.sum_over(
            sets.tiles, lambda rows, tiles: of_rows(rows, sets._replace(tiles=tiles)), n_threads
        )

    def frames(self, count: int) -> Frame:
        return Frame(*(np.broadcast_to(array, (count, len(array))) for array in self.frame))

    def coefficients(self, coef: Any, degrees: np.ndarray) -> Coefficients:
        """A solution that was accepted at alpha 0 has full rank."""
        rank = np.array([self.design.terms.size_at(degree) - 1 for degree in degrees])
        return Coefficients(coef, np.broadcast_to(rank[:, None], coef.shape[:-2]))


class RidgeFromMoments(MomentPath):
    def __init__(self, job: Job, design: Design, method: Method = "whitened") -> None:
        super().__init__(job, design)
        self.name, self.method = "float32 " * design.single + "moments", method

    def cost(self, n_lines: int) -> Cost:
        size, targets, plan = self.design.terms.size, self.job.data.n_targets, self.job.plan
        rows_per_split = self.job.length * plan.n_repeats / max(plan.n_splits, 1)
        n_matrices = 8 if on_one_cpu() else 12 + 3 * n_lines
        split_bytes = 8 * size * (n_matrices * size + 6 * targets) + 8 * rows_per_split
        split_flops = 2 * rows_per_split * size * (size + targets) + 40 * n_lines * size**3
        # Summing the sets is quadratic in a block's splits: the constant keeps them to a few hundred.
        least_bytes = 0 if goes_by_counts(self.job, self.design.terms) else self.job.budget / 256
        return Cost(
            max(split_bytes, least_bytes),
            48 * size * targets,
            split_flops,
            6 * size**2 * targets,
            size,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, size, alphas = self.job, self.design.terms.size, hyper["alpha"]
        n_fits, lone = alphas.size * job.data.n_targets, alphas.shape[1] == 1 and not np.ptp(alphas)
        task = _Task(
            self.design,
            tuple(hyper["degree"].tolist()),
            "lone" if lone else self.method,
            job.plan.n_splits > 0,
        )
        shared = {"frame": self.frame, "y_shift": self.y_shift, "alphas": alphas, "task": task}
        if goes_by_counts(job, self.design.terms) and _RESIDUAL_COST * n_fits <= size:
            solve = partial(_from_counts, rows=job.rows, small=small, **shared)
            found = across_cores(solve, counts_of(job, splits), threads=not small)
        elif on_one_cpu():
            cells = size * (len(alphas) * size + n_fits)
            found = in_parts(
                partial(_fit_and_score, **shared), self.moments(splits, small), cells, 20 * size * cells
            )
        else:
            found = across_devices(partial(_from_moments, small=small, **shared), self.moments(splits, small))
        coef, errors, error, coef_error = found
        error, errors = np.array(error), None if errors is None else np.asarray(errors).swapaxes(0, 1)
        status = status_from(error * self.design.strictness)
        if (refit := splits == self.job.plan.n_splits).any():
            error[refit] = np.asarray(coef_error)[-1]
            status[refit] = refit_status(self.design, self.frame, np.asarray(coef)[-1], error[-1])
        fit = Fit(self.coefficients(coef, hyper["degree"]), None, error * self.design.rounding, status)
        return Fits(self.frames(len(splits)), fit, errors)


@kernel
def _moments(rows: Rows, sets: RowSets | Counts, frame: Frame, y_shift: Any, *, design: Design) -> Moments:
    return split_moments(design, frame, y_shift, rows, sets)


class _Task(NamedTuple):
    design: Design
    degrees: tuple[int, ...]
    method: Method
    scored: bool


@kernel
def _from_counts(counts: Counts, rows: Rows, frame: Frame, y_shift: Any, alphas: Any, *, task: _Task) -> Any:
    """Few fits per split are tested on their residuals. All the rows then judge their rounding errors."""
    train, whole = counted_moments(
        task.design, frame, y_shift, rows, counts, lambda part: (part, jnp.ones_like(part[:1]))
    )
    sides = jax.tree.map(lambda *each: jnp.stack(jnp.broadcast_arrays(*each), axis=1), train, whole)
    coef, errors, *estimates = _fit_and_score(sides, frame, y_shift, alphas, task=task)

    def of_tile(tile: Rows, counts: Any) -> Any:
        eta = products(coef, expand(task.design.terms, frame, tile.X, tile.weight, axis=1))
        weight = jnp.where(counts == 0, tile.weight, 0.0)[:, None, None, None]
        return jnp.where(weight > 0, weight * (eta - tile.y.T) ** 2, 0.0).sum(axis=-1), weight.sum(axis=-1)

    squares, mass = sum_with_counts(of_tile, rows, counts, coef[..., 0].size)
    return coef, errors.at[:, TEST].set(squares / mass), *estimates


def _fit_and_score(moments: Moments, frame: Frame, y_shift: Any, alphas: Any, *, task: _Task) -> Any:
    """By split: the coefficients, both sides' squared errors, and estimates of the rounding in each."""
    xp, design = namespace(moments.gram), task.design
    train, test = (Moments(*(each[:, side] for each in moments)) for side in (TRAIN, TEST))
    shape = geometry(design, frame, train.gram)
    ridges = solve_ridges(design, shape, train, y_shift, alphas, task.degrees, task.method)
    coef, coef_error = ridges.coef + outer(y_shift, np.arange(design.terms.size) == 0), ridges.coef_error
    if not task.scored:
        return coef, None, coef_error, coef_error
    found = [squared_error(ridges.coef, side, design.strictness) for side in (train, test)]
    mse, precise = (xp.stack(sides, axis=1) for sides in zip(*found, strict=True))

    modes = xp.concatenate([-shape.means[:, None, None] @ ridges.vectors, ridges.vectors], axis=2)
    on_test = abs((test.gram[:, None] @ modes * modes).sum(axis=2)) / test.gram[:, :1, :1]
    on_either = xp.fmax(on_test[:, :, None], ridges.share / train.gram[:, None, :1, :1])
    error = (ridges.error(on_either) / error_yardstick(xp.fmax(mse[:, 0], mse[:, 1]), train)).max(axis=-1)
    error = xp.maximum(error, _COEFFICIENT_SLACK * coef_error)
    return coef, xp.where(precise, mse, np.nan), error, coef_error


_from_moments = kernel(_fit_and_score)
