"""Exact leave-one-out for ridge: a held-out residual is the ordinary one over ``1 - leverage``.

The identity needs the same penalty in every split, so it does not serve ``standardize``.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.plan import TEST
from jaxml.core.protocol import Cost, Fit, Fits, Hyper
from jaxml.core.tiles import Rows, sum_rows, take, tile_size
from jaxml.models.basis import Design, Frame, expand
from jaxml.models.moments import Moments, RowSets, geometry, row_sets, split_moments
from jaxml.models.ridge_moments import MomentPath
from jaxml.models.spectrum import (
    TOLERANCE,
    error_yardstick,
    refit_status,
    solve_ridges,
    squared_error,
    status_from,
)


class RidgeByLeverage(MomentPath):
    name = "leverage"
    _moments: Moments | None = None

    def cost(self, n_lines: int) -> Cost:
        size, targets = self.design.terms.size, self.job.data.n_targets
        return Cost(16, 8 + 32 * targets, 2 * n_lines * size**2, 4 * size * (1 + targets), size)

    def _all_rows(self, small: bool) -> Moments:
        sets = row_sets(self.job, self.design.terms, np.array([self.job.plan.n_splits]))
        return _all_rows(self.job.rows, sets, self.frame, self.y_shift, design=self.design, small=small)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        self._moments = self._moments or self._all_rows(small)
        plan, count = self.job.plan, len(splits)
        size = tile_size(min(count, 2**19 / (hyper["alpha"].size * self.job.data.n_targets)))
        held_out_rows = np.resize(plan.test_rows.take(splits, mode="clip"), (-(-count // size), size))
        per_row, coef, coef_error = _leave_out(
            self.job.rows,
            held_out_rows.astype(np.int32),
            self._moments,
            self.frame,
            self.y_shift,
            hyper["alpha"],
            design=self.design,
            degrees=tuple(hyper["degree"].tolist()),
            predict=not self.job.squared_errors_suffice[TEST],
            small=small,
        )
        train, test, held_out, error = jax.tree.map(
            lambda a: np.asarray(a).reshape(-1, *a.shape[2:])[:count], per_row
        )
        status = status_from(error)
        status[splits == plan.n_splits] = refit_status(self.design, self.frame, coef, coef_error)
        fit = Fit(self.coefficients(np.asarray(coef)[None], hyper["degree"]), None, error, status)
        return Fits(self.frames(1), fit, (train, test), held_out)


@kernel
def _all_rows(rows: Rows, sets: RowSets, frame: Frame, y_shift: Any, *, design: Design) -> Moments:
    return jax.tree.map(lambda array: array[0, 0], split_moments(design, frame, y_shift, rows, sets))


@kernel
def _leave_out(
    rows: Rows,
    held_out_rows: Any,
    moments: Moments,
    frame: Frame,
    y_shift: Any,
    alphas: Any,
    *,
    design: Design,
    degrees: tuple[int, ...],
    predict: bool,
) -> Any:
    shape = geometry(design, frame, moments.gram)
    ridges = solve_ridges(design, shape, moments, y_shift, alphas, degrees)
    gain, share, mass = ridges.gain, ridges.share, shape.mass

    def from_residuals(tile: Rows) -> Any:
        fitted = ridges.coef @ expand(design.terms, frame, tile.X, tile.weight)
        return jnp.where(tile.weight > 0, (tile.y - y_shift).T - fitted, 0.0) ** 2 @ tile.weight / mass

    mse, precise = squared_error(ridges.coef, moments)
    mse = jax.lax.cond(precise.all(), lambda: mse, lambda: sum_rows(from_residuals, rows))

    # Leaving a row out moves the solution along inverse @ row. The training error then changes by the
    # residuals' product with that direction (``pull``), and by the direction's length on the data.
    solution = gain[:, :, None] * ridges.loadings
    pull = gain[:, :, None] * (ridges.loadings - share[:, :, None] * solution)
    constant = moments.cross[:, 0] / mass * design.fit_intercept
    of_constant = design.fit_intercept / mass
    fit_error = (ridges.error(1 / gain) / error_yardstick(mse, moments)).max(axis=-1)
    leverage_error = ridges.rounding * (gain * ridges.mode_length**2).max(axis=-1)

    def as_columns(*arrays: Any) -> Any:
        """(degree, mode, array x alpha x target), so that one matrix product serves them all."""
        return jnp.stack(arrays, axis=1).reshape(len(degrees), -1, gain.shape[-1]).mT

    linear, quadratic = as_columns(solution, pull), as_columns(gain, gain**2 * share)

    def per_row(matrix: Any, columns: Any, like: Any) -> Any:
        found = (matrix @ columns).reshape(len(degrees), matrix.shape[1], 2, *like.shape[1:-1])
        return found[:, :, 0].swapaxes(0, 1), found[:, :, 1].swapaxes(0, 1)

    def of_tile(index: Any) -> Any:
        tile = take(rows, index)
        modes = (expand(design.terms, frame, tile.X, axis=1)[:, 1:] - shape.means) @ ridges.vectors
        fitted, slope = per_row(modes, linear, solution)
        variance, length = (each + of_constant for each in per_row(modes**2, quadratic, gain))
        weight, target = tile.weight[:, None, None], tile.y[:, None, None]
        leverage = weight * variance
        magnifier = 1 / (1 - leverage)
        residual = ((target - y_shift) - constant - fitted) * magnifier[..., None]
        move = weight[..., None] * residual
        others = mass * mse + move * (2 * slope + move * length[..., None] - residual)

        error = (jnp.sqrt(variance) * fit_error + leverage * leverage_error + EPS) * jnp.abs(magnifier)
        # The subtraction above cancels when this row carries nearly all the error or all the weight.
        kept = (others * TOLERANCE >= 64 * EPS * mass * mse).all(axis=-1) & (weight < mass * (1 - 1e-6))
        train = others * (1 / (mass - weight[..., None]))
        error = jnp.where(kept, error, jnp.inf).astype(jnp.float32)
        # Fused with the copy into the result, the arithmetic would run on one core.
        return jax.lax.optimization_barrier(
            (train, residual**2, target - residual if predict else None, error)
        )

    coef = ridges.coef + jnp.outer(y_shift, jnp.arange(design.terms.size) == 0)
    return jax.lax.map(of_tile, held_out_rows), coef, ridges.coef_error
