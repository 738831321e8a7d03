"""The shared-curvature solver on a block: on the terms themselves, or for wide data in the rows' span."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.cores import across_devices
from jaxml.core.plan import TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, sum_rows
from jaxml.models.basis import Coefficients, Design, Frame, expand, rounding_level, row_space, with_constant
from jaxml.models.moment_path import MomentPath
from jaxml.models.moments import Geometry, geometry
from jaxml.models.objective import Objective
from jaxml.models.problem import Problem
from jaxml.models.shared_curvature import solve
from jaxml.models.sparse import to_model_terms

_SINGLE_TOL = 1e-4
"""Smaller steps are lost in the rounding of a float32 gradient."""
_WHOLE_HESSIAN = 200
"""Up to this many coefficients, the links between classes are cheaper to compute than to do without."""


class SharedCurvature(MomentPath):
    def __init__(self, job: Job, design: Design, objective: Objective) -> None:
        super().__init__(job, design)
        self.name = "float32 " * design.single + "shared curvature"
        self.objective = replace(objective, tol=max(objective.tol, _SINGLE_TOL * design.single))

    def cost(self, n_lines: int) -> Cost:
        n, size, outputs = self.job.length, self.design.terms.size, self.objective.n_outputs
        block = size * outputs // _n_blocks(self.objective, size, self.design.termwise)
        fit_flops = outputs * (20 * n * (size + 100) + size * block**2)
        split_bytes = outputs * (128 * size * block + 64 * n)
        return Cost(split_bytes, 16 * size * outputs, 4 * n * size * block * outputs, fit_flops, block)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, terms = self.job, self.design.terms
        fit = partial(
            _fit,
            rows=job.rows,
            frame=self.frame,
            hyper=hyper,
            design=self.design,
            objective=self.objective,
            store_terms=16 * job.length * terms.size <= job.budget,
            small=small,
        )
        by_split = np.asarray(self.moments(splits, small).gram)[:, TRAIN], job.resident_weights(splits)
        return Fits(self.frames(len(splits)), across_devices(fit, by_split))


class DualSharedCurvature:
    name = "dual shared curvature"

    def __init__(self, job: Job, design: Design, objective: Objective) -> None:
        self.job, self.design, self.objective = job, design, objective

    def cost(self, n_lines: int) -> Cost:
        n, size, outputs = self.job.length, self.design.terms.size, self.objective.n_outputs
        fit_flops = outputs * (5 * n**3 + 4 * n * size)
        return Cost(16 * (n + size), 32 * size * outputs, 40 * n**3 + 2 * n**2 * size, fit_flops, n)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        fit = partial(_fit_dual, self.job.rows, hyper=hyper, design=self.design, objective=self.objective)
        return across_devices(partial(fit, small=small), self.job.weights(splits))


@kernel
def _fit(
    splits: tuple[Any, Any],
    rows: Rows,
    frame: Frame,
    hyper: Hyper,
    *,
    design: Design,
    objective: Objective,
    store_terms: bool,
) -> Fit:
    y, (grams, weights) = rows.y[:, 0], splits
    coordinates = jax.vmap(lambda gram: _coordinates(design, geometry(design, frame, gram)))(grams)

    def design_rows(tile: Rows, weights: Any) -> tuple[Any, Any, Any]:
        terms = expand(design.terms, frame, tile.X, tile.weight, axis=1)
        return design.for_products(terms), tile.y[:, 0], weights

    by_row = jax.vmap(partial(objective.weights, y))(weights).T
    stored = design_rows(rows, by_row) if store_terms else ()

    def over_rows(function: Callable[[Any, Any, Any], Any]) -> Any:
        if store_terms:
            return function(*stored)
        return sum_rows(lambda tile: function(*design_rows(*tile)), (rows, by_row))

    def of_line(line: Hyper) -> Fit:
        used = design.terms.degrees <= line["degree"]
        return _along_alphas(objective.at(line), design, over_rows, y, weights, coordinates, used, line)

    return jax.tree.map(lambda array: jnp.moveaxis(array, 2, 0), jax.lax.map(of_line, hyper))


@kernel
def _fit_dual(rows: Rows, weights: Any, hyper: Hyper, *, design: Design, objective: Objective) -> Fits:
    # Without standardising, the splits' terms differ by their means alone, and they share one Gram matrix.
    common, y = None if design.standardize else row_space(design, rows), rows.y[:, 0]

    def of_split(weight: Any) -> Fits:
        space, live = common or row_space(design, rows._replace(weight=weight)), weight > 0
        values, vectors = jnp.linalg.eigh(jnp.where(live & live[:, None], space.gram, 0.0))
        noise = rounding_level(len(weight)) * values[-1]
        # The rows' coordinates in an orthonormal basis of their span, where the penalty is still the norm.
        root = jnp.sqrt(jnp.where(values > noise, values, 0.0))
        spanned, mass, identity = vectors * root, weight.sum(), jnp.eye(len(root))
        means = weight @ spanned / mass * design.centred
        centred = (spanned - means).T
        shape = Geometry(products(centred * weight, centred), identity, means, mass, jnp.bool(True), identity)
        coordinates = jax.tree.map(lambda array: array[None], _coordinates(design, shape))
        stored = jnp.hstack([jnp.ones_like(rows.y), spanned]), y, objective.weights(y, weight)[:, None]

        def of_line(line: Hyper) -> Fit:
            at_line, used = objective.at(line), jnp.ones(len(root) + 1, bool)
            fit = _along_alphas(
                at_line, design, lambda f: f(*stored), y, weight[None], coordinates, used, line
            )
            fit = jax.tree.map(lambda array: array[:, 0], fit)
            inner = fit.params.coef
            multipliers = products(jnp.where(root > 0, inner[..., 1:] / root, 0.0), vectors) * live
            slopes = products(multipliers, space.terms.matrix) * space.terms.multiplier
            # Directions lost in the Gram matrix's rounding must be ones that the penalty would have removed.
            curvature = at_line.start(y, weight, design.fit_intercept).curvature
            complete = noise * curvature * weight.max() < objective.tol * line["alpha"]
            return fit._replace(
                params=Coefficients(with_constant(inner[..., 0], slopes, space.terms.means)),
                status=jnp.where(
                    complete & jnp.isfinite(slopes).all(axis=(1, 2)), fit.status, np.int8(Status.PENDING)
                ),
            )

        return Fits(space.frame, jax.lax.map(of_line, hyper))

    return jax.lax.map(of_split, weights)


class _Coordinates(NamedTuple):
    """As in ``Problem``, for an ``l1_ratio`` of 0 in ``penalty`` and of 1 in ``l1``."""

    basis: Any
    gram: Any
    penalty: Any
    l1: Any
    trusted: Any


def _coordinates(design: Design, shape: Geometry) -> _Coordinates:
    """Centred working terms, or for an L1 penalty the model's own."""
    basis, gram, penalty, l1, trusted = (
        jnp.eye(len(shape.gram)),
        shape.gram,
        shape.penalty,
        None,
        shape.trusted,
    )
    if design.termwise:
        own = to_model_terms(design, shape)
        basis, gram, penalty = own.basis, own.gram * shape.mass, jnp.diag(1 / own.spread**2)
        l1, trusted = jnp.append(0.0, 1 / own.spread), own.trusted
    basis = jnp.vstack([jnp.eye(1, len(basis) + 1), with_constant(0.0, basis, shape.means)])
    return _Coordinates(
        basis, jnp.pad(gram, (1, 0)).at[0, 0].set(shape.mass), jnp.pad(penalty, (1, 0)), l1, trusted
    )


def _n_blocks(objective: Objective, size: int, sparse: bool) -> int:
    return 1 if sparse or size * objective.n_outputs <= _WHOLE_HESSIAN else objective.n_outputs


def _along_alphas(
    objective: Objective,
    design: Design,
    over_rows: Any,
    y: Any,
    weights: Any,
    coordinates: _Coordinates,
    used: Any,
    line: Hyper,
) -> Fit:
    """By (alpha, split)."""
    start = jax.vmap(lambda weight: objective.start(y, weight, design.fit_intercept))(weights)
    free = 1.0 * (start.fitted[..., None] & used & (design.fit_intercept | (np.arange(len(used)) > 0)))
    basis, gram, penalty, l1, trusted = coordinates
    if l1 is not None:
        penalty, l1 = (1 - line["l1_ratio"]) * penalty, line["l1_ratio"] * l1
    n_blocks = _n_blocks(objective, len(used), l1 is not None)
    problem = Problem(
        objective, over_rows, start, basis, gram, penalty, l1, free, n_blocks, design.terms.degree == 1
    )
    coef, steps, residual, done = solve(problem, line["alpha"])
    status = jnp.where(done & trusted, np.int8(Status.OK), np.int8(Status.PENDING))
    return Fit(Coefficients(coef), steps, residual, status)
