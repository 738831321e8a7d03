"""Exact leave-one-out for ridge: a held-out residual is the ordinary one over ``1 - leverage``.

The identity needs the same penalty in every split, so it does not serve ``standardize``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, sum_rows, take, tile_size
from jaxml.metrics import SQUARED_ERROR, term_sum
from jaxml.models.basis import Design, Frame, expand, own_frame, with_level
from jaxml.models.moments.path import MomentPath
from jaxml.models.moments.sums import Moments, geometry
from jaxml.models.plain.qr import Factor, factorise, whiten
from jaxml.models.ridge.spectrum import (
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

    @property
    def _pooled(self) -> bool:
        """Whether only the mean over the targets of their squared errors is wanted."""
        return self.job.pools_targets and all(self.job.squared_errors_suffice)

    @property
    def _n_columns(self) -> int:
        """How many targets each row is worked through for."""
        n_targets = self.job.data.n_targets
        return min(n_targets, self.design.terms.size + 1) if self._pooled else n_targets

    def cost(self, n_lines: int) -> Cost:
        size, targets = self.design.terms.size, self._n_columns
        return Cost(
            16,
            8 + 32 * (1 if self._pooled else targets),
            2 * n_lines * size**2,
            4 * size * (1 + targets),
            size,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        self._moments = self._moments or self.moments(np.array([self.job.plan.n_splits]), small)
        left_out, coef, coef_error = _leave_out(
            self.job.rows,
            _held_out_tiles(self.job, splits, hyper["alpha"].size * self._n_columns),
            self._moments,
            self.frame,
            self.y_shift,
            hyper["alpha"],
            design=self.design,
            degrees=tuple(hyper["degree"].tolist()),
            predict=not self.job.squared_errors_suffice[TEST],
            pooled=self._pooled,
            small=small,
        )
        fits = _as_fits(self.job, splits, left_out, refit_status(self.design, self.frame, coef, coef_error))
        params = self.coefficients(np.asarray(coef)[None], hyper["degree"])
        return fits._replace(basis=self.frames(1), fit=fits.fit._replace(params=params))


class RidgeByQrLeverage:
    """The same identity for terms too collinear for moments, at the price of a factorisation per alpha."""

    name = "QR leverage"

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design

    def cost(self, n_lines: int) -> Cost:
        size, targets = self.design.terms.size, self.job.data.n_targets
        return Cost(16, 16 + 64 * targets, 0, 4 * size * (size + targets), size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        tiles = _held_out_tiles(self.job, splits, self.job.data.n_targets)
        left_out = _leave_out_by_qr(
            self.job.rows, tiles, hyper["degree"], hyper["alpha"], design=self.design, small=small
        )
        return _as_fits(self.job, splits, left_out, Status.PENDING)


class _LeftOut(NamedTuple):
    """Per held-out row."""

    train: Any
    test: Any
    prediction: Any
    error: Any


class _Products(NamedTuple):
    """Leaving a row out moves the solution along ``inverse @ row``. These are the row's products with..."""

    fitted: Any
    """the solution,"""
    variance: Any
    """that direction,"""
    slope: Any
    """the direction that the residuals pull in;"""
    length: Any
    """and the direction's squared length on the data."""


def _held_out_tiles(job: Job, splits: np.ndarray, cells_per_row: int) -> np.ndarray:
    size = tile_size(min(len(splits), 2**19 / cells_per_row))
    return np.resize(job.plan.test_rows.take(splits, mode="clip"), (-(-len(splits) // size), size)).astype(
        np.int32
    )


def _as_fits(job: Job, splits: np.ndarray, tiled: _LeftOut, of_refit: Any) -> Fits:
    found = jax.tree.map(lambda array: np.asarray(array).reshape(-1, *array.shape[2:])[: len(splits)], tiled)
    status = status_from(found.error)
    status[splits == job.plan.n_splits] = of_refit
    return Fits(None, Fit(None, None, found.error, status), (found.train, found.test), found.prediction)


def _without_row(
    y: Any,
    weight: Any,
    row: _Products,
    mass: Any,
    mse: Any,
    error: Callable[[Any], Any],
    pool: Callable[[Any], Any] = lambda array: array,
) -> _LeftOut:
    """``error(magnifier)`` estimates the relative error. Targets are the last axis, where there are any."""
    magnifier = 1 / (1 - weight * row.variance)
    residual = (y - row.fitted) * magnifier[..., None]
    move = weight[..., None] * residual
    others = mass * mse + pool(move * (2 * row.slope + move * row.length[..., None] - residual))
    # That subtraction cancels when this row carries nearly all the error or all the weight.
    kept = (others * TOLERANCE >= 32 * EPS * mass * mse).all(axis=-1) & (weight < mass * (1 - 1e-6))
    estimate = jnp.where(kept, error(jnp.abs(magnifier)), jnp.inf).astype(jnp.float32)
    return _LeftOut(others * (1 / (mass - weight[..., None])), pool(residual**2), y - residual, estimate)


def _fewer_targets(cross: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A rotation (targets, terms + 1) that keeps every sum of squared errors, and its action on rows of y.

    All fits lie in the span of the targets' products with the terms. What a row of y has outside that span
    is never fitted, so one more column, which holds its length, stands for it.
    """
    basis = jnp.linalg.qr(cross)[0]

    def rotate(y: Any) -> Any:
        inside = y @ basis
        return jnp.column_stack([inside, jnp.linalg.norm(y - products(inside, basis), axis=1)])

    return jnp.pad(basis, [(0, 0), (0, 1)]), rotate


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
    pooled: bool,
) -> Any:
    moments = jax.tree.map(lambda array: array[0, TRAIN], moments)
    shape = geometry(design, frame, moments.gram)
    ridges = solve_ridges(design, shape, moments, y_shift, alphas, degrees)
    gain, share, mass = ridges.gain, ridges.share, shape.mass

    def from_residuals(tile: Rows) -> Any:
        fitted = ridges.coef @ expand(design.terms, frame, tile.X, tile.weight)
        return jnp.where(tile.weight > 0, (tile.y - y_shift).T - fitted, 0.0) ** 2 @ tile.weight / mass

    mse, precise = squared_error(ridges.coef, moments)
    mse = jax.lax.cond(precise.all(), lambda: mse, lambda: sum_rows(from_residuals, rows))

    loadings, constant = ridges.loadings, moments.cross[:, 0] / mass * design.fit_intercept
    if rotated := pooled and len(y_shift) > design.terms.size + 1:
        rotation, rotate = _fewer_targets(moments.cross)
        loadings, constant = jnp.einsum("datm,ts->dasm", loadings, rotation), constant @ rotation

    def pool(array: Any) -> Any:
        return array.sum(axis=-1, keepdims=True) / len(y_shift) if pooled else array

    solution = gain[:, :, None] * loadings
    pull = gain[:, :, None] * (loadings - share[:, :, None] * solution)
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
        weight = tile.weight[:, None, None]
        base_error = jnp.sqrt(variance) * fit_error + weight * variance * leverage_error + EPS
        row = _Products(constant + fitted, variance, slope, length)
        y = rotate(tile.y - y_shift) if rotated else tile.y - y_shift
        found = _without_row(
            y[:, None, None], weight, row, mass, pool(mse), lambda magnifier: base_error * magnifier, pool
        )
        # Fused with the copy into the result, the arithmetic would run on one core.
        return jax.lax.optimization_barrier(
            found._replace(prediction=found.prediction + y_shift if predict else None)
        )

    return jax.lax.map(of_tile, held_out_rows), with_level(ridges.coef, y_shift), ridges.coef_error


@kernel
def _leave_out_by_qr(
    rows: Rows, held_out_rows: Any, degrees: Any, alphas: Any, *, design: Design
) -> _LeftOut:
    frame, mass = own_frame(rows, design.centred), rows.weight.sum()
    of_constant = design.fit_intercept / mass

    def of_fit(factor: Factor, alpha: Any) -> _LeftOut:
        basis = whiten(factor, alpha / mass)
        solution = basis.data.T @ factor.target
        pull = basis.data.T @ (factor.target - basis.data @ solution)
        rounding = EPS * jnp.linalg.norm(factor.norms[:, None] * basis.slopes, axis=0).max(initial=8)

        def centred(tile: Rows) -> tuple[Any, Any]:
            return expand(design.terms, frame, tile.X, axis=1)[:, 1:] - factor.means, tile.y - factor.y_mean

        def squared_residuals(tile: Rows) -> Any:
            terms, y = centred(tile)
            return term_sum(SQUARED_ERROR, y, terms @ (basis.slopes @ solution), tile.weight)

        mse = sum_rows(squared_residuals, rows) / mass

        def of_tile(index: Any) -> _LeftOut:
            tile = take(rows, index)
            terms, y = centred(tile)
            modes = terms @ basis.slopes
            variance, length = (
                (each**2).sum(axis=1) / mass + of_constant for each in (modes, modes @ basis.data.T)
            )
            row = _Products(modes @ solution, variance, modes @ pull, length)
            # Refitting without the row would round as much, so only what leverage adds is held against it.
            found = _without_row(
                y, tile.weight, row, mass, mse, lambda m: jnp.where(m < 2, 0.0, rounding * m)
            )
            error = jnp.where(basis.accuracy.lost, jnp.inf, found.error)
            return found._replace(prediction=found.prediction + factor.y_mean, error=error)

        return jax.lax.map(of_tile, held_out_rows)

    factors = jax.vmap(lambda degree: factorise(design, frame, rows, degree))(degrees)
    found = jax.lax.map(lambda line: jax.lax.map(partial(of_fit, line[0]), line[1]), (factors, alphas))
    return jax.tree.map(lambda array: jnp.moveaxis(array, (0, 1), (2, 3)), found)
