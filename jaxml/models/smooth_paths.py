"""The shared-curvature solver on a block: on the terms themselves, or for wide data in the rows' span."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, sum_rows
from jaxml.models.basis import Coefficients, Design, Frame, expand, rounding_level, row_space, with_constant
from jaxml.models.moments import RowSets, geometry, row_sets, split_moments
from jaxml.models.objective import Objective
from jaxml.models.ridge_moments import MomentPath
from jaxml.models.shared_curvature import Problem, solve


class SharedCurvature(MomentPath):
    name = "shared curvature"

    def __init__(self, job: Job, design: Design, objective: Objective) -> None:
        super().__init__(job, design)
        self.objective = objective

    def cost(self, n_lines: int) -> Cost:
        n, size = self.job.length, self.design.terms.size
        return Cost(128 * size**2 + 64 * n, 16 * size, 4 * n * size**2, 20 * n * (size + 100) + size**3, size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, terms = self.job, self.design.terms
        fit = _fit(
            job.rows,
            row_sets(job, terms, splits),
            job.weights(splits),
            self.frame,
            np.array([terms.size_at(degree) for degree in hyper["degree"]]),
            hyper["alpha"],
            design=self.design,
            objective=self.objective,
            store_terms=16 * job.length * terms.size <= job.budget,
            small=small,
        )
        return Fits(self.frames(len(splits)), fit)


class DualSharedCurvature:
    name = "dual shared curvature"

    def __init__(self, job: Job, design: Design, objective: Objective) -> None:
        self.job, self.design, self.objective = job, design, objective

    def cost(self, n_lines: int) -> Cost:
        n, size = self.job.length, self.design.terms.size
        return Cost(16 * (n + size), 32 * size, 40 * n**3 + 2 * n**2 * size, 5 * n**3 + 4 * n * size, n)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        rows, weights = self.job.rows, self.job.weights(splits)
        return _fit_dual(
            rows, weights, hyper["alpha"][0], design=self.design, objective=self.objective, small=small
        )


@kernel
def _fit(
    rows: Rows,
    sets: RowSets,
    weights: Any,
    frame: Frame,
    sizes: Any,
    alphas: Any,
    *,
    design: Design,
    objective: Objective,
    store_terms: bool,
) -> Fit:
    y, size = rows.y[:, 0], design.terms.size
    grams = split_moments(design, frame, 0.0, rows, sets).gram[:, 0]
    shape = jax.vmap(lambda gram: geometry(design, frame, gram))(grams)
    start = jax.vmap(lambda weight: objective.start(y, weight, design.fit_intercept))(weights)

    def design_rows(tile: Rows, weights: Any) -> tuple[Any, Any, Any]:
        return expand(design.terms, frame, tile.X, tile.weight, axis=1), tile.y, weights

    by_row = weights.T
    stored = design_rows(rows, by_row) if store_terms else ()

    def over_rows(function: Callable[[Any, Any, Any], Any]) -> Any:
        if store_terms:
            return function(*stored)
        return sum_rows(lambda tile: function(*design_rows(*tile)), (rows, by_row))

    gram, penalty, means = _with_intercept(shape.gram, shape.penalty, shape.means, shape.mass)

    def along_alphas(line: tuple[Any, Any]) -> Any:
        return solve(
            Problem(objective, over_rows, start, gram, penalty, means, _free(design, size, line[0])), line[1]
        )

    coef, steps, residual, done = (jnp.moveaxis(a, 2, 0) for a in jax.lax.map(along_alphas, (sizes, alphas)))
    return _as_fit(coef, steps, residual, done & (shape.trusted & ~start.one_class)[:, None, None])


@kernel
def _fit_dual(rows: Rows, weights: Any, alphas: Any, *, design: Design, objective: Objective) -> Fits:
    # Without standardising, the splits' terms differ by their means alone, and they share one Gram matrix.
    common = None if design.standardize else row_space(design, rows)

    def of_split(weight: Any) -> Fits:
        space, live = common or row_space(design, rows._replace(weight=weight)), weight > 0
        values, vectors = jnp.linalg.eigh(jnp.where(live & live[:, None], space.gram, 0.0))
        noise = rounding_level(len(weight)) * values[-1]
        # The rows' coordinates in an orthonormal basis of their span, where the penalty is still the norm.
        root = jnp.sqrt(jnp.where(values > noise, values, 0.0))
        coordinates, mass = vectors * root, weight.sum()
        means = weight @ coordinates / mass * design.centred
        centred = (coordinates - means).T
        parts = products(centred * weight, centred), jnp.eye(len(means)), means, mass
        terms = jnp.hstack([jnp.ones_like(rows.y), coordinates])
        start = jax.vmap(lambda w: objective.start(rows.y[:, 0], w, design.fit_intercept))(weight[None])
        problem = Problem(
            objective,
            lambda function: function(terms, rows.y, weight[:, None]),
            start,
            *_with_intercept(*(part[None] for part in parts)),
            _free(design, terms.shape[1], terms.shape[1]),
        )
        inner, steps, residual, done = (array[:, 0] for array in solve(problem, alphas))
        multipliers = products(jnp.where(root > 0, inner[:, 1:] / root, 0.0), vectors) * live
        slopes = products(multipliers, space.terms.matrix) * space.terms.multiplier
        # Directions lost in the Gram matrix's rounding must be ones that the penalty would have removed.
        done &= (noise * start.curvature * weight.max() < objective.tol * alphas) & ~start.one_class
        fit = _as_fit(with_constant(inner[:, 0], slopes, space.terms.means), steps, residual, done)
        return Fits(space.frame, jax.tree.map(lambda array: array[None], fit))

    return jax.lax.map(of_split, weights)


def _with_intercept(gram: Any, penalty: Any, means: Any, mass: Any) -> tuple[Any, Any, Any]:
    gram, penalty = (jnp.pad(matrix, [(0, 0), (1, 0), (1, 0)]) for matrix in (gram, penalty))
    return gram.at[:, 0, 0].set(mass), penalty, jnp.pad(means, [(0, 0), (1, 0)])


def _free(design: Design, size: int, used: Any) -> Any:
    position = jnp.arange(size)
    return 1.0 * ((position < used) & (design.fit_intercept | (position > 0)))


def _as_fit(coef: Any, steps: Any, residual: Any, done: Any) -> Fit:
    status = jnp.where(done, np.int8(Status.OK), np.int8(Status.PENDING))
    return Fit(Coefficients(coef[..., None, :]), steps, residual, status)
