"""Least squares with more terms than rows: decompose the rows' Gram matrix, once for all alphas."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import Rows, products
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import Coefficients, Design, RowSpace, row_space, with_constant
from jaxml.models.spectrum import status_from


class _Dual(NamedTuple):
    """One training set's problem, with every row scaled by the root of its weight."""

    vectors: Any
    gain: Any
    """(alpha, mode): the diagonal of the inverse."""
    solution: Any
    """(alpha, target, row)"""
    y_mean: Any
    error: Any


class RidgeDual:
    name = "dual"

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design

    def cost(self, n_lines: int) -> Cost:
        n, size, targets = self.job.length, self.design.terms.size, self.job.data.n_targets
        own_terms = bool(self.design.standardize) * n * size
        return Cost(
            48 * n**2 + 24 * own_terms,
            32 * size * targets,
            40 * n**3 + 2 * n * own_terms,
            4 * n * size * targets,
            n,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        weights = np.stack([self.job.weights(splits, side) for side in (TRAIN, TEST)], axis=1)
        return _fit_and_score(self.job.rows, weights, hyper["alpha"][0], design=self.design, small=small)


class RidgeDualByLeverage(RidgeDual):
    """Leave-one-out from the inverse's diagonal. Like the primal form, it does not serve ``standardize``."""

    name = "dual leverage"

    def cost(self, n_lines: int) -> Cost:
        # A block decomposes the same matrix however few splits it has, so only alphas are worth dividing.
        size, targets = self.design.terms.size, self.job.data.n_targets
        return Cost(0, (64 + 32 * size / self.job.length) * targets, 0, 0, self.job.length)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        # The refit's slot reads a row past the data, which stands for leaving nothing out.
        held_out_rows = np.append(self.job.plan.test_rows, self.job.length)[splits]
        return _leave_out(self.job.rows, held_out_rows, hyper["alpha"][0], design=self.design, small=small)


def _solve(design: Design, gram: Any, y: Any, weight: Any, alphas: Any) -> _Dual:
    root, share, live = jnp.sqrt(weight), weight / weight.sum(), weight > 0
    gram = jnp.where(live & live[:, None], gram, 0.0)
    magnitude = weight @ jnp.diagonal(gram)
    row_means = gram @ share * design.centred
    scaled = (gram - row_means - row_means[:, None] + share @ row_means) * jnp.outer(root, root)
    # The target has no part along rows without weight, or along the constant. Giving those directions
    # a large eigenvalue keeps them out of the condition estimate.
    unused = jnp.diag(1.0 * ~live) + design.centred * jnp.outer(root, root) / weight.sum()
    values, vectors = jnp.linalg.eigh(scaled + magnitude / live.sum() * unused)
    gain = 1 / (jnp.maximum(values, 0) + alphas[:, None])
    y_mean = mean_and_variance(y, weight)[0] * design.centred
    solution = (gain[:, None] * ((y - y_mean).T * root @ vectors)) @ vectors.T
    error = EPS * (values[-1] + magnitude / live.sum()) * gain.max(axis=1)
    return _Dual(vectors, gain, solution, y_mean, error)


def _multipliers(design: Design, dual: _Dual, weight: Any) -> Any:
    """(alpha, target, row): the slopes are this combination of the rows."""
    multipliers = dual.solution * jnp.sqrt(weight)
    return multipliers - design.centred * multipliers.sum(axis=-1, keepdims=True) * weight / weight.sum()


def _coefficients(design: Design, space: RowSpace, dual: _Dual, weight: Any) -> Coefficients:
    terms = space.terms
    slopes = products(_multipliers(design, dual, weight), terms.matrix)
    constant = (
        dual.y_mean * design.fit_intercept - slopes @ (terms.matrix @ weight) / weight.sum() * design.centred
    )
    rank = jnp.count_nonzero(weight) - design.centred
    return Coefficients(
        with_constant(constant, slopes * terms.multiplier, terms.means), jnp.full(len(slopes), rank)
    )


@kernel
def _fit_and_score(rows: Rows, weights: Any, alphas: Any, *, design: Design) -> Fits:
    def of_split(sides: Any) -> Fits:
        weight = sides[TRAIN]
        # Without standardising, the splits' terms differ by their means alone, and vmap shares the Gram.
        space = row_space(design, rows._replace(weight=weight) if design.standardize else rows)
        dual = _solve(design, space.gram, rows.y, weight, alphas)
        fitted = _multipliers(design, dual, weight) @ space.gram
        fitted -= (fitted @ weight / weight.sum() * design.centred)[..., None]
        squares = ((rows.y - dual.y_mean * design.fit_intercept).T - fitted) ** 2
        errors = tuple(jnp.where(side > 0, squares, 0.0) @ side / side.sum() for side in sides)
        fit = Fit(_coefficients(design, space, dual, weight), None, dual.error, status_from(dual.error))
        return Fits(space.frame, *jax.tree.map(lambda array: array[None], (fit, errors)))

    return jax.vmap(of_split)(weights)


@kernel
def _leave_out(rows: Rows, held_out_rows: Any, alphas: Any, *, design: Design) -> Fits:
    space = row_space(design, rows)
    weight, mass = rows.weight, rows.weight.sum()
    dual = _solve(design, space.gram, rows.y, weight, alphas)
    root = jnp.sqrt(weight)
    # With an intercept, the inverse is taken on the complement of the constant.
    vectors = dual.vectors - design.centred * jnp.outer(root, root @ dual.vectors) / mass
    move = dual.solution / (dual.gain @ vectors.T**2)[:, None]
    pull = (dual.solution @ vectors * dual.gain[:, None]) @ vectors.T
    length = (dual.gain**2 @ vectors.T**2)[:, None]
    # Training residuals are alpha times the dual solution, from which a held-out row's part is removed.
    total = (dual.solution**2).sum(axis=-1, keepdims=True)
    others = total - move * (2 * pull - move * length)
    train = alphas[:, None, None] ** 2 * others / (mass - weight)
    residual = move / root
    # A row without weight has no dual variable, and one that holds all the error cancels the sum.
    error = jnp.where((weight > 0) & (others >= 1e-5 * total).all(axis=1), dual.error[:, None], jnp.inf)

    def per_split(array: Any) -> Any:
        return jnp.moveaxis(array, -1, 0)[held_out_rows, None]

    error = jnp.where(held_out_rows[:, None, None] < len(weight), per_split(error), dual.error)
    params = jax.tree.map(lambda array: array[None, None], _coefficients(design, space, dual, weight))
    return Fits(
        jax.tree.map(lambda array: array[None], space.frame),
        Fit(params, None, error, status_from(error)),
        (per_split(train), per_split(residual**2)),
        per_split(rows.y.T - residual),
    )
