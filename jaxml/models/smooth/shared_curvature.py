"""Smooth losses of eta, for all splits at once.

The splits walk down the alphas together, each starting where the last one ended. Steps are quasi-Newton on
top of a stored Hessian, which is shared along the way and between the splits; it is recomputed only when
slow progress has cost as much as that would, and becomes each split's own if sharing still stalls. Each fit
stops on its own gradient.
"""

from typing import Any, NamedTuple

from jaxml.core.algebra import diagonal, dots, namespace
from jaxml.core.loops import loops, when
from jaxml.models.l1 import homotopy
from jaxml.models.smooth.problem import Problem
from jaxml.models.smooth.quasi_newton import MIN_PIVOT, Memory, dot, stepper
from jaxml.solvers import relative_step

_MAX_PRICE = 32
"""The most passes to spend before a new Hessian, so that several fit within ``max_iter``."""


class _Walk(NamedTuple):
    """What one alpha hands to the next. None of it depends on alpha."""

    x: Any
    gradient: Any
    pull: Any
    """``x @ penalty``"""
    memory: Memory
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
    xp = namespace(problem.free)
    x = problem.start.intercept[..., None] * (xp.arange(problem.free.shape[-1]) == 0)
    hessian = xp.repeat(problem.as_blocks(problem.typical), problem.n_blocks, axis=1)
    memory = stepper(problem, 0.0).remember(hessian)
    walk = _Walk(x, problem.gradient(x), xp.zeros_like(x), memory, xp.bool(False), xp.int32(0))
    return loops(x).scan(lambda walk, alpha: _minimise(problem, walk, alpha), walk, alphas, reverse=True)[1]


def _minimise(problem: Problem, walk: _Walk, alpha: Any) -> tuple[_Walk, Any]:
    objective, start, method = problem.objective, problem.start, stepper(problem, alpha)
    xp, n_splits, block_size = namespace(walk.x), len(walk.x), walk.memory.hessian.shape[-1]
    stiffness = (diagonal(problem.typical) + alpha * diagonal(problem.penalty)) * problem.scale[:, None]
    per_unit = xp.where(stiffness > 0, stiffness**-0.5, 0.0)[:, None]
    l1 = None if problem.l1 is None else xp.broadcast_to(alpha * problem.l1[:, None], walk.x.shape)

    def norms(*vectors: Any) -> Any:
        """The root mean square change in eta, with the penalty's share."""
        joined = xp.concatenate(vectors, axis=1)
        pushed = joined @ problem.typical + alpha * problem.pull(joined)
        shape = n_splits, len(vectors), -1
        free = joined.reshape(shape) * problem.free.reshape(n_splits, 1, -1)
        return xp.sqrt(dots(free, pushed.reshape(shape)).T / problem.scale)

    def slope(walk: _Walk) -> Any:
        """The largest entry of the mean-loss gradient, in the same units but free of any stored Hessian."""
        gradient = walk.gradient + alpha * walk.pull
        gradient = gradient if l1 is None else homotopy.violation(walk.x, gradient, l1)
        return abs(gradient * per_unit).max(axis=(1, 2))

    def move(search: _Search) -> _Search:
        walk, active = search.walk, ~search.done & search.sound
        fraction = xp.minimum(1, search.radius / search.length)
        step = xp.where(active[:, None, None], fraction[:, None, None] * search.step, 0.0)
        gradient, pull = problem.gradient(walk.x + step), problem.pull(step) * problem.free
        of_l1 = 0 if l1 is None else dot(l1, abs(walk.x + step) - abs(walk.x))
        before = dot(walk.gradient + alpha * walk.pull, step) + of_l1
        after = dot(gradient + alpha * (walk.pull + pull), step) + of_l1
        accepted = after <= -0.5 * before
        shrink = xp.fmax(0.1, xp.minimum(0.5, before / (before - after)))
        radius = xp.where(accepted, 3 * search.radius, shrink * fraction * search.length)
        keep, record = accepted[:, None, None], xp.array([step, gradient - walk.gradient, pull])
        walk = walk._replace(
            x=xp.where(keep, walk.x + step, walk.x),
            gradient=xp.where(keep, gradient, walk.gradient),
            pull=xp.where(keep, walk.pull + pull, walk.pull),
            memory=method.learn(walk.memory, record.reshape(3, n_splits, -1), active & xp.isfinite(after)),
            debt=walk.debt + (search.rounds > (2 if l1 is None else 4)),
        )
        return search._replace(walk=walk, radius=radius, steps=search.steps + active)

    def stops_sharing(search: _Search) -> Any:
        return search.walk.own | (search.refreshes > 0)

    def refresh(search: _Search) -> _Search:
        walk, own = search.walk, stops_sharing(search) | (alpha == 0) | ~search.sound.all()
        # Damping in proportion to the gradient covers directions in which a robust loss is straight.
        damping = 0.03 * slope(walk) / start.unit + MIN_PIVOT / 100
        hessian = problem.hessian(walk.x, own) + problem.as_blocks(damping[:, None, None] * problem.typical)
        walk = walk._replace(memory=method.remember(hessian), own=own, debt=xp.int32(0))
        return search._replace(walk=walk, refreshes=search.refreshes + 1)

    def factorise(search: _Search) -> _Search:
        factor, sound = method.factorise(search.walk.memory)
        return search._replace(factor=factor, sound=sound)

    def needs_own(search: _Search) -> Any:
        return ~search.sound.all() & ~search.walk.own

    def iterate(search: _Search) -> _Search:
        first = search.rounds == 0
        moving = ~first & (search.sound & (search.residual > objective.tol)).any()
        search = when(moving, move, search)
        price = xp.minimum(2 + block_size / xp.where(stops_sharing(search), 6, 4 * n_splits), _MAX_PRICE)
        stale = (search.walk.debt >= price) | (~first & ~moving) | needs_own(search)
        search = when(stale, refresh, search)
        search = when(stale | first, factorise, search)
        walk = search.walk
        step, magnifier = method.step(search.factor, walk.memory, walk.x, walk.gradient + alpha * walk.pull)
        length, size = norms(step, walk.x)
        residual = relative_step(xp.maximum(length, magnifier * slope(walk)), size, start.unit)
        # Without a penalty the optimum may lie at infinity, which only a fresh Hessian reveals.
        done = (residual <= objective.tol) & ((alpha > 0) | stale | search.done)
        return search._replace(
            step=step, length=length, residual=residual, done=done, rounds=search.rounds + 1
        )

    def unfinished(search: _Search) -> Any:
        open_fits = ~search.done & search.sound & ~xp.isnan(search.residual)
        return (open_fits.any() | needs_own(search)) & (search.rounds <= objective.max_iter)

    zeros, no = xp.zeros(n_splits), xp.zeros(n_splits, bool)
    steps, none = xp.zeros(n_splits, xp.int32), xp.int32(0)
    factor = None if l1 is not None else xp.zeros(walk.memory.hessian.size)
    search = _Search(walk, factor, walk.x, zeros, 2 * start.unit, zeros, no, ~no, steps, none, none)
    search = loops(zeros).while_loop(unfinished, iterate, search)
    # Blocks of the Hessian cannot show that one group of classes is separable from the rest.
    done = search.done & search.sound & ((alpha > 0) | (problem.n_blocks == 1))
    return search.walk, (
        problem.coefficients(search.walk.x + search.step),
        search.steps,
        search.residual,
        done,
    )
