"""Least squares on many rows: fold moments, one decomposition for all alphas, scores as quadratic forms."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import namespace
from jaxml.core.compiling import kernel
from jaxml.core.cores import THREADED_MATRIX, across_cores, in_parts, n_parts
from jaxml.core.devices import on_cpu
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import Rows, products
from jaxml.models.basis import Design, Frame, expand, with_level
from jaxml.models.moments.path import MomentPath, reads_in_place
from jaxml.models.moments.row_sets import Counts, counts_of, goes_by_counts
from jaxml.models.moments.sums import Moments, counted_moments, geometry, sum_with_counts
from jaxml.models.ridge.spectrum import (
    error_yardstick,
    refit_status,
    solve_ridges,
    squared_error,
    status_from,
)

_UNFUSED_CELLS = 2**16
"""With more coefficients to a split, XLA's fused arithmetic repays its compiling."""
_CACHED_TERMS = 64
"""On a CPU, larger matrices are faster one split at a time, while they are in the cache."""
_RESIDUAL_COST = 4
"""Scoring one fit from its residuals costs as much as the test side's moments of this many terms."""
_COEFFICIENT_SLACK = 1e-5
"""Scores may be right while coefficients are not, since collinear terms' errors cancel, but only so far."""


class RidgeFromMoments(MomentPath):
    def __init__(self, job: Job, design: Design) -> None:
        super().__init__(job, design)
        self.name = "float32 " * design.single + "moments"

    def cost(self, n_lines: int) -> Cost:
        size, targets, plan = self.design.terms.size, self.job.data.n_targets, self.job.plan
        rows_per_split = self.job.length * plan.n_repeats / max(plan.n_splits, 1)
        n_matrices = 8 if on_cpu() and size > _CACHED_TERMS else 12 + 3 * n_lines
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
        coef, errors, error, coef_error = self._solve(splits, hyper, small)
        error, errors = np.array(error), None if errors is None else np.asarray(errors).swapaxes(0, 1)
        status = status_from(error * self.design.strictness)
        if (refit := splits == self.job.plan.n_splits).any():
            error[refit] = np.asarray(coef_error)[-1]
            status[refit] = refit_status(self.design, self.frame, np.asarray(coef)[-1], error[-1])
        fit = Fit(self.coefficients(coef, hyper["degree"]), None, error * self.design.rounding, status)
        return Fits(self.frames(len(splits)), fit, errors)

    def _solve(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Any:
        """As ``_fit_and_score``."""
        job, size, alphas = self.job, self.design.terms.size, hyper["alpha"]
        n_fits, lone = alphas.size * job.data.n_targets, alphas.shape[1] == 1 and not np.ptp(alphas)
        task = _Task(self.design, tuple(hyper["degree"].tolist()), lone, scored=job.plan.n_splits > 0)
        shared = {"frame": self.frame, "y_shift": self.y_shift, "alphas": alphas, "task": task}
        if reads_in_place(job, self.design) and n_fits * size <= _UNFUSED_CELLS:
            moments, cells = (
                self.moments_by_part(splits),
                size * ((1 if lone else len(alphas)) * size + n_fits),
            )
            return in_parts(
                lambda part: _fit_and_score(moments(part), **shared), len(splits), cells, 20 * size * cells
            )
        shared["small"], spreads = small, not small and (size < THREADED_MATRIX or len(splits) >= n_parts())
        if goes_by_counts(job, self.design.terms) and _RESIDUAL_COST * n_fits <= size:
            solve = partial(_from_counts, rows=job.rows, **shared)
            return across_cores(solve, counts_of(job, splits), threads=spreads)
        return across_cores(partial(_from_moments, **shared), self.moments(splits, small), threads=spreads)


class _Task(NamedTuple):
    design: Design
    degrees: tuple[int, ...]
    lone: bool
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
    train, test = moments.sides
    shape = geometry(design, frame, train.gram)
    ridges = solve_ridges(design, shape, train, y_shift, alphas, task.degrees, task.lone)
    if not task.scored:
        return with_level(ridges.coef, y_shift), None, ridges.coef_error, ridges.coef_error
    modes = xp.concatenate([-shape.means[:, None, None] @ ridges.vectors, ridges.vectors], axis=2)
    on_test = abs((test.gram[:, None] @ modes * modes).sum(axis=2)) / test.gram[:, :1, :1]
    error = ridges.error(xp.fmax(on_test[:, :, None], ridges.share / train.gram[:, None, :1, :1]))
    return judged(design, ridges.coef, y_shift, (train, test), error, ridges.coef_error)


def judged(
    design: Design, coef: Any, y_shift: Any, sides: tuple[Moments, Moments], error: Any, coef_error: Any
) -> Any:
    """``_fit_and_score``'s result, from solutions for the shifted target and the ``error`` in their eta."""
    xp, found = namespace(coef), [squared_error(coef, side, design.strictness) for side in sides]
    relative = (error / error_yardstick(xp.fmax(found[TRAIN][0], found[TEST][0]), sides[TRAIN])).max(axis=-1)
    mse = xp.stack([xp.where(precise, each, np.nan) for each, precise in found], axis=-4)
    return with_level(coef, y_shift), mse, xp.maximum(relative, _COEFFICIENT_SLACK * coef_error), coef_error


@kernel
def _from_moments(moments: Moments, frame: Frame, y_shift: Any, alphas: Any, *, task: _Task) -> Any:
    solve = partial(_fit_and_score, frame=frame, y_shift=y_shift, alphas=alphas, task=task)
    if not on_cpu() or task.design.terms.size <= _CACHED_TERMS:
        return solve(moments)
    in_turn = jax.lax.map(solve, jax.tree.map(lambda array: array[:, None], moments))
    return jax.tree.map(lambda array: array[:, 0], in_turn)
