"""The shared-curvature solver on a block: on the terms themselves, or for wide data in the rows' span."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import bordered, from_diagonal, namespace
from jaxml.core.compiling import kernel
from jaxml.core.cores import across_devices
from jaxml.core.loops import loops
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products
from jaxml.models.basis import Coefficients, Design, Frame, rounding_level, row_space, with_constant
from jaxml.models.l1.terms import to_model_terms
from jaxml.models.moments.path import MomentPath
from jaxml.models.moments.sums import Geometry, geometry
from jaxml.models.objective import Objective
from jaxml.models.smooth.on_host import OnHost
from jaxml.models.smooth.passes import OnRows, Tile, in_kernel, in_one_tile
from jaxml.models.smooth.problem import Problem
from jaxml.models.smooth.shared_curvature import solve

_SINGLE_TOL = 1e-4
"""Smaller steps are lost in the rounding of a float32 gradient."""
_WHOLE_HESSIAN = 200
"""Up to this many coefficients, the links between classes are cheaper to compute than to do without."""
_TINY_FIT = 256
"""Lone fits of up to this many rows come in loops, and NumPy's overhead would treble their time."""
_DENSE_BASIS = 64
"""Up to this many terms, one product is quicker than the steps that would spare its zeros."""


class SharedCurvature(MomentPath):
    def __init__(self, job: Job, design: Design, objective: Objective) -> None:
        super().__init__(job, design)
        self.name = "float32 " * design.single + "shared curvature"
        self.objective = replace(objective, tol=max(objective.tol, _SINGLE_TOL * design.single))
        # An L1 penalty's steps are loops of their own, which only a kernel runs quickly.
        self.on_host = job.on_host and not design.termwise

    def cost(self, n_lines: int) -> Cost:
        n, size, outputs = self.job.length, self.design.terms.size, self.objective.n_outputs
        block = size * outputs // _n_blocks(self.objective, size, self.design.termwise)
        fit_flops = outputs * (20 * n * (size + 100) + size * block**2)
        split_bytes = outputs * (128 * size * block + 64 * n)
        # On the host, BLAS's idle threads would spin on the cores that each pass needs.
        order = 0 if self.on_host else block
        return Cost(split_bytes, 16 * size * outputs, 4 * n * size * block * outputs, fit_flops, order)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, design, objective = self.job, self.design, self.objective
        store_terms = 16 * job.length * design.terms.size <= job.budget
        grams, frames = self.training_grams(splits, small), self.frames(len(splits))
        if self.on_host and (job.plan.n_splits or job.length > _TINY_FIT or not small):
            with np.errstate(all="ignore"):  # As in a kernel, failure shows as NaN.
                pose = OnHost(objective, design, self.frame, job, job.weights(splits), store_terms).pose
                return Fits(frames, _of_lines(objective, design, self.frame, grams, pose, hyper))
        static = {"design": design, "objective": objective, "store_terms": store_terms, "small": small}
        fit = partial(_fit, rows=job.rows, frame=self.frame, hyper=hyper, **static)
        return Fits(frames, across_devices(fit, (grams, job.resident_weights(splits))))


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
    grams, weights = splits
    pose = in_kernel(objective, design, frame, rows, weights, store_terms)
    return _of_lines(objective, design, frame, grams, pose, hyper)


def _of_lines(
    objective: Objective,
    design: Design,
    frame: Frame,
    grams: Any,
    pose: Callable[[Hyper], OnRows],
    hyper: Hyper,
) -> Fit:
    coordinates = _coordinates(design, geometry(design, frame, grams))

    def of_line(line: Hyper) -> Fit:
        used = design.terms.degrees <= line["degree"]
        return _along_alphas(objective, design, pose(line), coordinates, used, line)

    fit = loops(grams).map(of_line, hyper)
    return jax.tree.map(lambda array: namespace(array).moveaxis(array, 2, 0), fit)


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
        coordinates = _coordinates(design, jax.tree.map(lambda array: array[None], shape))
        terms = jnp.hstack([jnp.ones_like(rows.y), spanned])
        stored = Tile(terms, jnp.column_stack([y, objective.weights(y, weight)]))

        def of_line(line: Hyper) -> Fit:
            at_line, used = objective.at(line), jnp.ones(len(root) + 1, bool)
            start = at_line.start(y, weight[None], design.fit_intercept)
            on_rows = OnRows(start, in_one_tile(at_line, stored))
            fit = _along_alphas(objective, design, on_rows, coordinates, used, line)
            fit = jax.tree.map(lambda array: array[:, 0], fit)
            inner = fit.params.coef
            multipliers = products(jnp.where(root > 0, inner[..., 1:] / root, 0.0), vectors) * live
            slopes = products(multipliers, space.terms.matrix) * space.terms.multiplier
            # Directions lost in the Gram matrix's rounding must be ones that the penalty would have removed.
            complete = noise * start.curvature[0] * weight.max() < objective.tol * line["alpha"]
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
    xp, size = namespace(shape.gram), shape.gram.shape[-1]
    basis, gram, penalty = xp.broadcast_to(xp.eye(size), shape.gram.shape), shape.gram, shape.penalty
    l1, trusted = None, shape.trusted
    if design.termwise:
        own = to_model_terms(design, shape)
        basis, gram, trusted = own.basis, own.gram * shape.mass[:, None, None], own.trusted
        penalty, l1 = from_diagonal(1 / own.spread**2), xp.pad(1 / own.spread, [(0, 0), (1, 0)])
    constant = xp.broadcast_to(xp.eye(1, size + 1), (len(gram), 1, size + 1))
    basis = xp.concatenate([constant, with_constant(0.0, basis, shape.means[:, None])], axis=1)
    penalty = bordered(xp.broadcast_to(penalty, gram.shape))
    return _Coordinates(basis, bordered(gram, shape.mass), penalty, l1, trusted)


def _n_blocks(objective: Objective, size: int, sparse: bool) -> int:
    return 1 if sparse or size * objective.n_outputs <= _WHOLE_HESSIAN else objective.n_outputs


def _along_alphas(
    objective: Objective, design: Design, on_rows: OnRows, coordinates: _Coordinates, used: Any, line: Hyper
) -> Fit:
    """By (alpha, split)."""
    (start, passes), (basis, gram, penalty, l1, trusted) = on_rows, coordinates
    free = 1.0 * (start.fitted[..., None] & used & (design.fit_intercept | (np.arange(len(used)) > 0)))
    if l1 is not None:
        penalty, l1 = (1 - line["l1_ratio"]) * penalty, line["l1_ratio"] * l1
    n_blocks, typical = _n_blocks(objective, len(used), l1 is not None), start.curvature[:, None, None] * gram
    many, linear = len(used) > _DENSE_BASIS, design.terms.degree == 1
    sparse = many and (linear or l1 is None), many and (linear or l1 is not None)
    problem = Problem(objective, passes, start, basis, typical, penalty, l1, free, n_blocks, *sparse)
    coef, steps, residual, done = solve(problem, line["alpha"])
    status = namespace(done).where(done & trusted, np.int8(Status.OK), np.int8(Status.PENDING))
    return Fit(Coefficients(coef), steps, residual, status)
