"""Least squares with more terms than rows: decompose the rows' Gram matrix, once for all alphas."""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import EPS, kernel
from jaxml.core.cores import across_cores, serial_lapack
from jaxml.core.devices import on_cpu
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import products
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import Coefficients, Design, Frame
from jaxml.models.ridge.gram import MAX_SERIAL_ROWS, RowGram, reads_in_place, row_gram
from jaxml.models.ridge.spectrum import status_from


class _Dual(NamedTuple):
    """One training set's problem, with every row scaled by the root of its weight."""

    vectors: Any
    gain: Any
    """(alpha, mode): the diagonal of the inverse."""
    solution: Any
    """(alpha, target, row)"""
    y_mean: Any
    error: Any


class _Solved(NamedTuple):
    multipliers: Any
    """(alpha, target, row): the slopes are this combination of the rows."""
    y_mean: Any


class RidgeDual:
    name = "dual"

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design
        self._y = np.pad(job.data.y, [(0, job.length - job.data.n_rows), (0, 0)])
        self._weight = job.weights(np.array([job.plan.n_splits]))[0]
        self._serial = on_cpu() and job.length <= MAX_SERIAL_ROWS
        self._of_all_rows: RowGram | None = None

    def cost(self, n_lines: int) -> Cost:
        n, size, targets = self.job.length, self.design.terms.size, self.job.data.n_targets
        own_terms = bool(self.design.standardize) * n * size
        return Cost(
            48 * n**2 + 24 * own_terms * (not reads_in_place(self.design)),
            32 * (size + n) * targets,
            40 * n**3 + 2 * n * own_terms,
            4 * n * size * targets,
            n,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, design = self.job, self.design
        weights = np.stack([job.weights(splits, side) for side in (TRAIN, TEST)], axis=1)
        if design.standardize:
            spaces = [row_gram(job, design, weight, small) for weight in weights[:, TRAIN]]
            shared, own = None, spaces[0].gram.__array_namespace__().stack([space.gram for space in spaces])
        else:  # The splits' terms then differ by their means alone.
            spaces = [self._shared(small)] * len(splits)
            shared, own = spaces[0].gram, None
        alphas = hyper["alpha"][0]
        solve = partial(_fit_and_score, shared=shared, y=self._y, alphas=alphas, design=design, small=small)
        with serial_lapack if self._serial else nullcontext():
            found = across_cores(solve, (weights, own), threads=self._serial and not small)
        (multipliers, y_mean), errors, error = jax.tree.map(np.asarray, found)

        def fitted(k: int) -> tuple[Frame, Coefficients]:
            solved = _Solved(multipliers[k], y_mean[k])
            return spaces[k].frame, self._coefficients(spaces[k], solved, weights[k, TRAIN])

        # Slopes take a pass over the terms, so a split gets them only if something will predict from them.
        kept = list(range(len(splits)))
        if all(job.squared_errors_suffice):
            kept = kept[-1:] if splits[-1] == job.plan.n_splits else []
        frames, params = jax.tree.map(lambda *a: np.stack(a), *map(fitted, kept)) if kept else (None, None)
        return Fits(frames, Fit(params, None, error, status_from(error)), errors)

    def _shared(self, small: bool) -> RowGram:
        self._of_all_rows = self._of_all_rows or row_gram(self.job, self.design, self._weight, small)
        return self._of_all_rows

    @np.errstate(all="ignore")
    def _coefficients(self, space: RowGram, solved: _Solved, weight: np.ndarray) -> Coefficients:
        """With the axes (line, point)."""
        design, shape = self.design, (1, *solved.multipliers.shape[:2])
        found = space.combine(np.vstack([solved.multipliers.reshape(-1, len(weight)), weight / weight.sum()]))
        origin = found[-1] * design.centred + space.means * space.multiplier
        slopes, coef = found[:-1].reshape(*shape, -1), np.empty((*shape, design.terms.size))
        coef[..., 0] = solved.y_mean * design.fit_intercept - np.einsum("latp,p->lat", slopes, origin)
        np.multiply(slopes, space.multiplier, out=coef[..., 1:])
        return Coefficients(coef, np.full(shape[:2], np.count_nonzero(weight) - design.centred))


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
        space, weight = self._shared(small), self._weight
        with serial_lapack if self._serial else nullcontext():
            solved, errors, held_out, error = _leave_out(
                space.gram, self._y, weight, held_out_rows, hyper["alpha"][0], design=self.design, small=small
            )
        params = self._coefficients(space, jax.tree.map(np.asarray, solved), weight)
        frame, params = jax.tree.map(lambda array: array[None], (space.frame, params))
        return Fits(frame, Fit(params, None, error, status_from(np.asarray(error))), errors, held_out)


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
    solution = products(gain[:, None] * ((y - y_mean).T * root @ vectors), vectors)
    error = EPS * (values[-1] + magnitude / live.sum()) * gain.max(axis=1)
    return _Dual(vectors, gain, solution, y_mean, error)


def _solved(design: Design, dual: _Dual, weight: Any) -> _Solved:
    multipliers = dual.solution * jnp.sqrt(weight)
    multipliers -= design.centred * multipliers.sum(axis=-1, keepdims=True) * weight / weight.sum()
    return _Solved(multipliers, dual.y_mean)


@kernel
def _fit_and_score(batch: tuple[Any, Any], shared: Any, y: Any, alphas: Any, *, design: Design) -> Any:
    """``batch`` has each split's weights on both sides, and its Gram matrix unless there is a shared one."""

    def of_split(sides: Any, own: Any) -> Any:
        weight, gram = sides[TRAIN], shared if own is None else own
        dual = _solve(design, gram, y, weight, alphas)
        solved = _solved(design, dual, weight)
        fitted = solved.multipliers @ gram
        fitted -= (fitted @ weight / weight.sum() * design.centred)[..., None]
        squares = ((y - dual.y_mean * design.fit_intercept).T - fitted) ** 2
        # Without its slopes a split cannot be scored again, so NaN must not ask for that: an empty side,
        # which no study counts, scores 0, and any other NaN declines the fit.
        errors = [
            jnp.where(side.any(), jnp.where(side > 0, squares, 0.0) @ side / side.sum(), 0.0)
            for side in sides
        ]
        error = jnp.where(jnp.isnan(sum(errors)).any(axis=1), jnp.inf, dual.error)
        return solved, (errors[TRAIN][None], errors[TEST][None]), error[None]

    return jax.vmap(of_split)(*batch)


@kernel
def _leave_out(gram: Any, y: Any, weight: Any, held_out_rows: Any, alphas: Any, *, design: Design) -> Any:
    mass, dual = weight.sum(), _solve(design, gram, y, weight, alphas)
    root = jnp.sqrt(weight)
    # With an intercept, the inverse is taken on the complement of the constant.
    vectors = dual.vectors - design.centred * jnp.outer(root, root @ dual.vectors) / mass
    move = dual.solution / products(dual.gain, vectors**2)[:, None]
    pull = products(dual.solution @ vectors * dual.gain[:, None], vectors)
    length = products(dual.gain**2, vectors**2)[:, None]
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
    errors = per_split(train), per_split(residual**2)
    return _solved(design, dual, weight), errors, per_split(y.T - residual), error
