"""How far a point is from the minimum, and whether a step brought it closer.

A small gradient or a short step proves nothing on badly scaled data. The distance is therefore the length of
Newton's step, found by conjugate gradients so that no Hessian is stored, with each parameter in the unit
that its own curvature sets.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.solvers.objectives import Point, Problem

_DIRECTIONS_AT_ONCE = 64
_DOWNHILL = 1e-3
"""The negative curvature, against that of single parameters, which marks a saddle."""


def relative_step(step_length: Any, size: Any, unit: Any) -> Any:
    """A step's length against the solution's ``size``, but never against more than one ``unit``.

    The cap keeps a large offset from loosening the test. What rounding alone explains does not count.
    """
    xp = step_length.__array_namespace__()
    rounding = 16 * xp.finfo(step_length.dtype).eps * size
    return xp.maximum(step_length - rounding, 0) / xp.minimum(unit, size + 1e-3 * xp.minimum(unit, 1))


def is_progress(old: Point, new: Point, step: Any) -> Any:
    slope, change = old.gradient @ step, new.value - old.value
    # Close to the minimum the change in value drowns in rounding, while the slope is still accurate.
    drowned = jnp.abs(change) <= jnp.finfo(step.dtype).eps ** 0.5 * jnp.abs(old.value)
    return (change <= 1e-4 * slope) | (drowned & (new.gradient @ step <= -0.5 * slope))


def curvatures(problem: Problem, x: Any) -> Any:
    """The size of each diagonal entry of the Hessian, made positive so that it can divide."""
    return _positive(_diagonal(jax.linearize(jax.grad(problem.smooth), x)[1], x))


def _diagonal(times_hessian: Any, x: Any) -> Any:
    def entry(position: Any) -> Any:
        return times_hessian((jnp.arange(len(x)) == position).astype(x.dtype))[position]

    # Equal groups, because a remainder would be compiled apart.
    n_groups = -(-len(x) // _DIRECTIONS_AT_ONCE)
    positions = jnp.arange(n_groups * -(-len(x) // n_groups)).reshape(n_groups, -1) % len(x)
    return jnp.abs(jax.lax.map(jax.vmap(entry), positions).ravel()[: len(x)])


def _positive(diagonal: Any) -> Any:
    usable = jnp.isfinite(diagonal) & (diagonal > 0)
    return jnp.where(usable, diagonal, jnp.where(usable.any(), jnp.where(usable, diagonal, 0).max(), 1))


class _Search(NamedTuple):
    step: Any
    rest: Any
    direction: Any
    count: Any
    least: Any
    """The lowest curvature that was met."""


def distance(problem: Problem, x: Any) -> tuple[Any, Any]:
    """The relative distance to the minimum, infinite if none is in sight, and the passes that it took."""
    (value, gradient), linear = jax.linearize(jax.value_and_grad(problem.smooth), x)
    diagonal = _diagonal(lambda direction: linear(direction)[1], x)
    root, limits = jnp.sqrt(_positive(diagonal)), jnp.finfo(x.dtype)
    # At zero an L1 term pushes back with any force up to its strength.
    push = jnp.where(x == 0, -jnp.clip(gradient, -problem.l1, problem.l1), problem.l1 * jnp.sign(x))
    free = (x != 0) | (jnp.abs(gradient) >= problem.l1)
    slope, size = (gradient + push) / root, jnp.linalg.norm(root * x * (diagonal > 0))
    misfit = jnp.sqrt(2 * jnp.abs(value + problem.l1 @ jnp.abs(x)))
    # Chasing the gradient's rounding would run off along any direction that the objective ignores.
    rounding = 4 * limits.eps * jnp.minimum(misfit, 1e3 * size)
    enough = jnp.maximum(rounding, limits.eps**0.75 * jnp.linalg.norm(slope))

    def bend(direction: Any) -> Any:
        return linear(direction / root)[1] / root * free

    def improve(search: _Search) -> _Search:
        bent = bend(search.direction)
        curvature, squares = search.direction @ bent, search.rest @ search.rest
        length = jnp.where(curvature > 0, squares / curvature, jnp.nan)
        rest = search.rest - length * bent
        direction = rest + (rest @ rest) / squares * search.direction
        least = jnp.fmin(search.least, curvature / (search.direction @ search.direction))
        return _Search(search.step + length * search.direction, rest, direction, search.count + 1, least)

    def solve(right: Any, enough: Any) -> _Search:
        return jax.lax.while_loop(
            lambda search: (jnp.linalg.norm(search.rest) > enough) & (search.count < 4 * len(x) + 20),
            improve,
            _Search(0 * x, right, right, jnp.int32(0), 0 * value),
        )

    # At a saddle the slope has no part along the way down, so an arbitrary direction is searched beside it.
    arbitrary = bend(np.random.default_rng(0).normal(size=len(x)).astype(x.dtype) * free)
    search = jax.vmap(solve)(jnp.stack([slope, arbitrary]), jnp.stack([enough, _DOWNHILL]))
    length, saddle = jnp.linalg.norm(search.step[0]), search.least[1] < -_DOWNHILL
    # The step must be short against the misfit too, or a large intercept would excuse wrong slopes.
    found = jnp.maximum(
        length / (size + 1e-3 * jnp.linalg.norm(root * (x - problem.start)) + limits.tiny),
        (length - 1024 * limits.eps * size) / (misfit + limits.tiny),
    )
    # Where all curvature has underflowed, as far out on separable classes, a zero gradient proves nothing.
    curved = (diagonal * free > limits.tiny**0.5).any() | ~free.any() | (x == problem.start).all()
    return jnp.where(jnp.isfinite(found) & curved & ~saddle, found, jnp.inf), search.count.max() + 1
