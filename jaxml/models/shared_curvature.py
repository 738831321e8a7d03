"""Smooth losses of eta, for all splits at once.

The splits' coefficients are the rows of one matrix, so a gradient for all is two matrix products. They
walk down the alphas together, each starting where the last one ended. Steps are L-BFGS on top of a stored
Hessian, which is shared along the way and between the splits; it is recomputed only when slow progress
has cost as much as that would, and becomes each split's own if sharing still stalls. Each fit stops on
its own gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxml.models.objective import Objective, Start
from jaxml.solvers import relative_step

_MAX_PRICE = 32
"""The most passes to spend before a new Hessian, so that several fit within ``max_iter``."""
_MEMORY = 6
_MIN_PIVOT = 1e-10
"""Curvature below this share of its first value means collinear terms or separable classes."""


class Problem(NamedTuple):
    """Arrays have a leading axis of splits. Coefficients are those of each split's centred terms."""

    objective: Objective
    over_rows: Callable[[Callable[[Any, Any, Any], Any]], Any]
    """Adds up a function of (terms, y, weights), all with the row as their first axis."""
    start: Start
    gram: Any
    penalty: Any
    means: Any
    free: Any
    """(terms,): 1 where this degree has the term."""

    @property
    def mass(self) -> Any:
        return self.gram[:, 0, 0]

    def uncentred(self, x: Any) -> Any:
        return x - (jnp.arange(x.shape[-1]) == 0) * (self.means * x).sum(axis=-1, keepdims=True)

    def gradient(self, x: Any) -> Any:
        coef = self.uncentred(x).T
        total = self.over_rows(
            lambda terms, y, w: jnp.einsum("rs,rp->sp", self.objective.rows(1, y, terms @ coef, w), terms)
        )
        return (total - self.means * total[:, :1]) * self.free

    def hessian(self, x: Any, own: Any) -> Any:
        coef = self.uncentred(x).T

        def of_rows(terms: Any, y: Any, w: Any) -> Any:
            curvature = jnp.maximum(self.objective.rows(2, y, terms @ coef, w), 0) / self.mass
            curvature = jnp.where(own, curvature, curvature.mean(axis=1, keepdims=True))

            def add(split: Any, hessians: Any) -> Any:
                return hessians.at[split].set(
                    jnp.einsum("rp,rq->pq", terms * curvature[:, split, None], terms)
                )

            return jax.lax.fori_loop(0, jnp.where(own, len(x), 1), add, jnp.zeros_like(self.gram))

        total = self.over_rows(of_rows)
        total = jnp.where(own, total, total[0]) * self.mass[:, None, None]
        total = total - self.means[:, :, None] * total[:, :1]
        total = total - total[:, :, :1] * self.means[:, None]
        # A split differs from the pool mostly as its Gram matrix does, and that is known.
        per_row = self.gram / self.mass[:, None, None]
        return total + jnp.where(own, 0.0, total[:, :1, :1] * (per_row - per_row.mean(axis=0)))


class _Walk(NamedTuple):
    """What one alpha hands to the next. None of it depends on alpha."""

    x: Any
    gradient: Any
    pull: Any
    """``penalty @ x``"""
    hessian: Any
    history: Any
    """(memory, 3, splits, terms), newest first: past steps, and their changes to gradient and pull."""
    own: Any
    """Whether the splits have stopped sharing a Hessian."""
    debt: Any
    """Passes spent since the last Hessian that a fresh one might have saved."""


class _Search(NamedTuple):
    walk: _Walk
    factor: Any
    step: Any
    length: Any
    radius: Any
    residual: Any
    done: Any
    sound: Any
    steps: Any
    rounds: Any
    refreshes: Any


def solve(problem: Problem, alphas: Any) -> tuple[Any, Any, Any, Any]:
    """Coefficients, steps, residuals and whether each fit converged, by (alpha, split). Alphas must rise."""
    x = jnp.outer(problem.start.intercept, jnp.arange(len(problem.free)) == 0)
    hessian = problem.start.curvature[:, None, None] * problem.gram
    history = jnp.zeros((_MEMORY, 3, *x.shape))
    walk = _Walk(x, problem.gradient(x), jnp.zeros_like(x), hessian, history, jnp.bool(False), jnp.int32(0))
    return jax.lax.scan(lambda walk, alpha: _minimise(problem, walk, alpha), walk, alphas, reverse=True)[1]


def _minimise(problem: Problem, walk: _Walk, alpha: Any) -> tuple[_Walk, Any]:
    objective, start, free = problem.objective, problem.start, problem.free
    n_splits, size = walk.x.shape
    typical = start.curvature[:, None, None] * problem.gram
    metric = typical + alpha * problem.penalty
    diagonal = jnp.diagonal(metric, axis1=1, axis2=2)

    def norm(vector: Any) -> Any:
        """The root mean square change in eta, with the penalty's share."""
        return jnp.sqrt(_dot(vector, _apply(metric, vector)) / (start.curvature * problem.mass))

    def slope(walk: _Walk) -> Any:
        """The largest entry of the mean-loss gradient, in the same units but free of any stored Hessian."""
        squares = jnp.where(diagonal > 0, (walk.gradient + alpha * walk.pull) ** 2 / diagonal, 0.0)
        return jnp.sqrt(squares.max(axis=1) / (start.curvature * problem.mass))

    def move(search: _Search) -> _Search:
        walk, active = search.walk, ~search.done & search.sound
        fraction = jnp.minimum(1, search.radius / search.length)
        step = jnp.where(active[:, None], fraction[:, None] * search.step, 0.0)
        gradient, pull = problem.gradient(walk.x + step), _apply(problem.penalty, step) * free
        before = _dot(walk.gradient + alpha * walk.pull, step)
        after = _dot(gradient + alpha * (walk.pull + pull), step)
        accepted = after <= -0.5 * before
        shrink = jnp.fmax(0.1, jnp.minimum(0.5, before / (before - after)))
        radius = jnp.where(accepted, 3 * search.radius, shrink * fraction * search.length)
        record = jnp.stack([step, gradient - walk.gradient, pull])
        history = jnp.concatenate([record[None], walk.history[:-1]])
        keep = accepted[:, None]
        walk = walk._replace(
            x=jnp.where(keep, walk.x + step, walk.x),
            gradient=jnp.where(keep, gradient, walk.gradient),
            pull=jnp.where(keep, walk.pull + pull, walk.pull),
            history=jnp.where((active & jnp.isfinite(after))[:, None], history, walk.history),
            debt=walk.debt + (search.rounds > 2),
        )
        return search._replace(walk=walk, radius=radius, steps=search.steps + active)

    def refresh(search: _Search) -> _Search:
        walk = search.walk
        own = walk.own | (search.refreshes > 0) | (alpha == 0) | ~search.sound.all()
        # Damping in proportion to the gradient covers directions in which a robust loss is straight.
        damping = 0.03 * slope(walk) / start.unit + _MIN_PIVOT / 100
        hessian = problem.hessian(walk.x, own) + damping[:, None, None] * typical
        walk = walk._replace(
            hessian=hessian, history=jnp.zeros_like(walk.history), own=own, debt=jnp.int32(0)
        )
        return search._replace(walk=walk, refreshes=search.refreshes + 1)

    def factorise(search: _Search) -> _Search:
        matrix = (search.walk.hessian + alpha * problem.penalty) * jnp.outer(free, free) + jnp.diag(1 - free)
        factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
        pivots = jnp.diagonal(factor, axis1=1, axis2=2) ** 2
        return search._replace(factor=factor, sound=(pivots > _MIN_PIVOT * diagonal * free).all(axis=1))

    def needs_own(search: _Search) -> Any:
        return ~search.sound.all() & ~search.walk.own

    def iterate(search: _Search) -> _Search:
        first = search.rounds == 0
        moving = ~first & (search.sound & (search.residual > objective.tol)).any()
        search = jax.lax.cond(moving, move, lambda same: same, search)
        price = jnp.minimum(2 + size / jnp.where(search.walk.own, 6, 4 * n_splits), _MAX_PRICE)
        stale = (search.walk.debt >= price) | (~first & ~moving) | needs_own(search)
        search = jax.lax.cond(stale, refresh, lambda same: same, search)
        search = jax.lax.cond(stale | first, factorise, lambda same: same, search)
        step = -_quasi_newton(search.factor, search.walk, alpha) * free
        length = norm(step)
        residual = relative_step(jnp.maximum(length, slope(search.walk)), norm(search.walk.x), start.unit)
        # Without a penalty the optimum may lie at infinity, which only a fresh Hessian reveals.
        done = (residual <= objective.tol) & ((alpha > 0) | stale | search.done)
        return search._replace(
            step=step, length=length, residual=residual, done=done, rounds=search.rounds + 1
        )

    def unfinished(search: _Search) -> Any:
        open_fits = ~search.done & search.sound & ~jnp.isnan(search.residual)
        return (open_fits.any() | needs_own(search)) & (search.rounds <= objective.max_iter)

    zeros, no = jnp.zeros(n_splits), jnp.zeros(n_splits, bool)
    steps, none = jnp.zeros(n_splits, jnp.int32), jnp.int32(0)
    search = _Search(
        walk, jnp.zeros_like(metric), walk.x, zeros, 2 * start.unit, zeros, no, ~no, steps, none, none
    )
    search = jax.lax.while_loop(unfinished, iterate, search)
    x = search.walk.x + search.step
    return search.walk, (problem.uncentred(x), search.steps, search.residual, search.done & search.sound)


def _quasi_newton(factor: Any, walk: _Walk, alpha: Any) -> Any:
    """The inverse Hessian times the gradient, by L-BFGS's two loops around the stored factor."""
    steps = walk.history[:, 0]
    changes = walk.history[:, 1] + alpha * walk.history[:, 2]
    curvature = _dot(steps, changes)
    inverse = jnp.where(curvature > 0, 1 / curvature, 0.0)

    def newest_first(vector: Any, pair: Any) -> tuple[Any, Any]:
        step, change, inverse = pair
        share = inverse * _dot(step, vector)
        return vector - share[:, None] * change, share

    def oldest_first(vector: Any, pair: Any) -> tuple[Any, None]:
        step, change, inverse, share = pair
        return vector + (share - inverse * _dot(change, vector))[:, None] * step, None

    vector, shares = jax.lax.scan(newest_first, walk.gradient + alpha * walk.pull, (steps, changes, inverse))
    vector = cho_solve((factor, True), vector[..., None])[..., 0]
    return jax.lax.scan(oldest_first, vector, (steps, changes, inverse, shares), reverse=True)[0]


def _dot(a: Any, b: Any) -> Any:
    return (a * b).sum(axis=-1)


def _apply(matrices: Any, vectors: Any) -> Any:
    return jnp.einsum("spq,sq->sp", matrices, vectors)
