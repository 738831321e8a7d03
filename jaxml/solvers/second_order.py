"""Newton's method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxml.core.status import Status
from jaxml.solvers.loop import Method, Step, choose, solver, tolerance
from jaxml.solvers.objectives import Objective, Point, Problem
from jaxml.solvers.optimality import is_progress, relative_step
from jaxml.solvers.registry import named


class _State(NamedTuple):
    point: Point
    step: Any
    radius: Any


@named("smooth")
@solver
def newton(
    objective: Objective,
    init: Any,
    *,
    max_iter: Any = 200,
    tol: float | None = None,
    unit: Any = 1.0,
    flat: Any = 0.0,
    derivatives: Callable[[Any], tuple[Any, Any, Any]] | None = None,
) -> Method:
    """Minimise ``objective`` by Newton's method, damped to stay within a trust radius.

    Returns ``params, steps, residual, status``. It stops when the next step is shorter than
    ``tol * min(unit, |params|)``, and takes that step. If the curvature along a step falls below ``flat``,
    the minimum is taken to lie at infinity. ``derivatives(vector)`` may supply the value, gradient and
    Hessian where that is cheaper than differentiating ``objective`` whole.

    >>> fit = newton(lambda x: jnp.sum(jnp.exp(x) - 2 * x), jnp.zeros(1), tol=1e-4)
    >>> round(float(fit.params[0]), 4), Status(int(fit.status)).name
    (0.6931, 'OK')
    """
    problem = Problem("newton", objective, init)
    start, limits = problem.start, jnp.finfo(problem.start.dtype)
    tol = tolerance(tol, start)

    def evaluate(x: Any) -> Point:
        if derivatives is not None:
            return Point(x, *derivatives(x))
        return problem.at(x)._replace(hessian=jax.hessian(problem.smooth)(x))

    def floor(hessian: Any) -> Any:
        """Rounding in the curvature. Supplied derivatives may have been rotated, which spreads it evenly."""
        size = jnp.abs(jnp.diagonal(hessian)) if derivatives is None else jnp.abs(hessian).max()
        return 8 * limits.eps * size + limits.tiny**0.5

    def iterate(last: Step, count: Any) -> Step:
        state: _State = last.state
        old, first = state.point, count < 0
        trial = evaluate(old.x + state.step)
        usable = jnp.isfinite(trial.value) & jnp.isfinite(trial.hessian).all()
        accepted = usable & (first | is_progress(old, trial, state.step))
        point = choose(accepted, trial, old)
        tried = jnp.linalg.norm(state.step)
        radius = jnp.where(accepted, 4 * state.radius, jnp.where(tried > 0, tried, state.radius) / 4)
        radius = jnp.where(accepted & (tried == 0) & ~first, state.radius / 4, radius)

        # Damping by |gradient| / radius bounds the step, and fades fast enough to keep Newton's rate.
        damping = jnp.linalg.norm(point.gradient) / radius + floor(point.hessian)
        factor = jnp.linalg.cholesky(point.hessian + jnp.diag(jnp.broadcast_to(damping, start.shape)))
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
        x = point.x + jnp.where(status == Status.OK.value, step, 0)
        return Step(x, point.value, _State(point, step, radius), 1, (residual, status.astype(jnp.int8)))

    zero, zeros = jnp.zeros((), start.dtype), jnp.zeros_like(start)
    blank = _State(Point(start, zero, zeros, jnp.outer(zeros, zeros)), zeros, zero + unit)
    return Method(
        problem, Step(start, zero, blank, 0, (zero, jnp.int8(0))), iterate, max_iter, tol, lead_in=1
    )
