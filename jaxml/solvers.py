"""Solvers: pure functions that work under the caller's own ``jit`` and ``vmap``, in the caller's dtype."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_solve

from jaxml.core.protocol import Fit
from jaxml.core.status import Status

__all__ = ["newton"]


class _Point(NamedTuple):
    x: Any
    value: Any
    gradient: Any
    hessian: Any


class _State(NamedTuple):
    point: _Point
    step: Any
    radius: Any
    steps: Any
    residual: Any
    status: Any


def relative_step(step_length: Any, size: Any, unit: Any) -> Any:
    """A step's length against the solution's ``size``, but never against more than one ``unit``.

    The cap keeps a large offset from loosening the test. What rounding alone explains does not count.
    """
    rounding = 16 * jnp.finfo(step_length.dtype).eps * size
    return jnp.maximum(step_length - rounding, 0) / jnp.minimum(unit, size + 1e-3 * jnp.minimum(unit, 1))


def newton(
    objective: Callable[[Any], Any],
    init: Any,
    *,
    max_iter: Any = 200,
    tol: float = 1e-6,
    unit: Any = 1.0,
    flat: Any = 0.0,
    derivatives: Callable[[Any], tuple[Any, Any, Any]] | None = None,
) -> Fit:
    """Minimise ``objective`` by Newton's method, damped to stay within a trust radius.

    Returns ``params, steps, residual, status``. It stops when the next step is shorter than
    ``tol * min(unit, |params|)``, and takes that step. If the curvature along a step falls below ``flat``,
    the minimum is taken to lie at infinity. ``derivatives(vector)`` may supply the value, gradient and
    Hessian where that is cheaper than differentiating ``objective`` whole.

    >>> fit = newton(lambda x: jnp.sum(jnp.exp(x) - 2 * x), jnp.zeros(1), tol=1e-4)
    >>> round(float(fit.params[0]), 4), Status(int(fit.status)).name
    (0.6931, 'OK')
    """
    start, unravel = ravel_pytree(init)
    limits = jnp.finfo(start.dtype)

    def on_vector(x: Any) -> Any:
        return objective(unravel(x))

    def evaluate(x: Any) -> _Point:
        if derivatives is not None:
            return _Point(x, *derivatives(x))
        return _Point(x, *jax.value_and_grad(on_vector)(x), jax.hessian(on_vector)(x))

    def iterate(state: _State) -> _State:
        old, first = state.point, state.steps < 0
        trial = evaluate(old.x + state.step)
        usable = jnp.isfinite(trial.value) & jnp.isfinite(trial.hessian).all()
        accepted = usable & (first | _is_progress(old, trial, state.step))
        point = jax.tree.map(lambda new, kept: jnp.where(accepted, new, kept), trial, old)
        tried = jnp.linalg.norm(state.step)
        radius = jnp.where(accepted, 4 * state.radius, jnp.where(tried > 0, tried, state.radius) / 4)
        radius = jnp.where(accepted & (tried == 0) & ~first, state.radius / 4, radius)

        # Damping by |gradient| / radius bounds the step, and fades fast enough to keep Newton's rate.
        floor = 8 * limits.eps * jnp.abs(point.hessian).max() + limits.tiny**0.5
        damping = jnp.linalg.norm(point.gradient) / radius + floor
        factor = jnp.linalg.cholesky(point.hessian + damping * jnp.eye(len(start), dtype=start.dtype))
        step = -cho_solve((factor, True), point.gradient)
        length = jnp.linalg.norm(step)
        residual = relative_step(length, jnp.linalg.norm(point.x), unit)
        undamped = length < radius / 4
        at_rounding = -point.gradient @ step <= (16 * limits.eps) ** 2 * jnp.abs(point.value)
        status = jnp.select(
            [
                first & ~usable,
                undamped & (residual <= tol),
                undamped & (step @ point.hessian @ step < flat * length**2) & (flat > 0),
                undamped & at_rounding,
            ],
            [Status.NOT_FINITE.value, Status.OK.value, Status.NO_FINITE_OPTIMUM.value, Status.OK.value],
            Status.NOT_CONVERGED.value,
        )
        # An indefinite Hessian has no factor: stay put, and the smaller radius will damp it more.
        step = jnp.where(jnp.isfinite(length), step, 0)
        return _State(point, step, radius, state.steps + 1, residual, status.astype(jnp.int8))

    def unfinished(state: _State) -> Any:
        return (state.status == Status.NOT_CONVERGED.value) & (state.steps < max_iter)

    zero, zeros = jnp.zeros((), start.dtype), jnp.zeros_like(start)
    blank = _Point(start, zero, zeros, jnp.outer(zeros, zeros))
    state = _State(blank, zeros, zero + unit, jnp.int32(-1), zero, jnp.int8(Status.NOT_CONVERGED))
    state = jax.lax.while_loop(unfinished, iterate, state)
    x = state.point.x + jnp.where(state.status == Status.OK.value, state.step, 0)
    return Fit(unravel(x), state.steps, state.residual, state.status)


def _is_progress(old: _Point, new: _Point, step: Any) -> Any:
    slope, change = old.gradient @ step, new.value - old.value
    # Close to the minimum the change in value drowns in rounding, while the slope is still accurate.
    drowned = jnp.abs(change) <= jnp.finfo(step.dtype).eps ** 0.5 * jnp.abs(old.value)
    return (change <= 1e-4 * slope) | (drowned & (new.gradient @ step <= -0.5 * slope))
