"""A quadratic plus an elastic net by accelerated soft thresholding, for all alphas in one matrix product.

With many terms that are far from collinear, this takes a few dozen products where the exact path has a knot
for every term. It gives up early where it would not.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxml.models.l1.homotopy import Solutions
from jaxml.models.l1.tableau import RIDGE

MAX_STEPS = 400
_GOAL = 1e-13
"""The last step, relative to the first gradient. Any curvature down to ``RIDGE`` may hide behind it."""
_POWER_STEPS, _MARGIN, _GRACE = 12, 1.15, 30


class _State(NamedTuple):
    x: Any
    ahead: Any
    age: Any
    """Per alpha: the steps since its momentum last pointed uphill."""
    change: Any
    steps: Any


def minimise(gram: Any, pull: Any, l1: Any, l2: Any, allowed: Any) -> Solutions:
    """The minima of ``x @ gram @ x / 2 - pull @ x + l1 @ |x| + l2 @ x**2 / 2``, for each row of l1 and l2."""
    rate, first = 1 / (_MARGIN * _largest_eigenvalue(gram)), jnp.abs(pull * allowed).max()

    def advance(state: _State) -> _State:
        free = state.ahead - rate * (state.ahead @ gram - pull)
        x = jnp.where(allowed, (free - jnp.clip(free, -rate * l1, rate * l1)) / (1 + rate * l2), 0.0)
        uphill = ((state.ahead - x) * (x - state.x)).sum(axis=1, keepdims=True) > 0
        age, change = jnp.where(uphill, 0, state.age + 1), jnp.abs((x - state.ahead) * (1 / rate + l2)).max()
        return _State(x, x + age / (age + 3) * (x - state.x), age, change / first, state.steps + 1)

    def on_course(state: _State) -> Any:
        return (state.change > _GOAL) & (state.change < _GOAL ** ((state.steps - _GRACE) / MAX_STEPS))

    zeros = jnp.zeros_like(l1)
    state = _State(zeros, zeros, zeros[:, :1], jnp.float64(1), jnp.float64(0))
    return Solutions(jax.lax.while_loop(on_course, advance, state).x, jnp.full(len(l1), 1 / RIDGE))


def _largest_eigenvalue(gram: Any) -> Any:
    """From below. Too low a figure makes the steps diverge, which the caller's check then shows."""

    def multiply(_: Any, vector: Any) -> Any:
        return vector / jnp.linalg.norm(vector) @ gram

    start = 1 + 2 * jnp.sin(jnp.arange(len(gram)) ** 2.0)
    return jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, multiply, start))
