"""Solvers that can work on mini-batches. One of their steps is an epoch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxml.core.data import check_choice
from jaxml.core.protocol import Fit
from jaxml.solvers.batches import Batches
from jaxml.solvers.descent import arrive, backtrack, first_walk, rescale
from jaxml.solvers.loop import Method, Step, check_not_negative, solver
from jaxml.solvers.objectives import Objective, Point, Problem
from jaxml.solvers.optimality import is_progress
from jaxml.solvers.registry import named

# None depends on max_iter, so a long run passes through every shorter one.
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lambda epochs: 1.0,
    "inverse_sqrt": lambda epochs: (1 + epochs) ** -0.5,
    "inverse_time": lambda epochs: 1 / (1 + epochs),
}


@named("smooth")
@solver
def sgd(
    objective: Objective,
    init: Any,
    *,
    max_iter: Any = 10_000,
    tol: Any = None,
    learning_rate: Any = None,
    schedule: str | Callable[[Any], Any] = "constant",
    batch_size: int | None = 32,
    seed: Any = 0,
    scaled: bool = True,
) -> Method:
    """Stochastic gradient descent on a ``RowLoss``, reshuffled for each of at most ``max_iter`` epochs.

    Each batch takes ``params -= rate * gradient`` of its estimate of the objective per unit of weight. The
    rate is ``learning_rate`` times the schedule: "constant", "inverse_sqrt" or "inverse_time" in one plus
    the epochs done, or an Optax schedule in the updates done, which alone is the rate if none is given.

    Such steps keep jittering about the minimum. Without a rate or a schedule, steps are ``scaled`` as in
    ``gradient_descent`` and corrected by the epoch's full gradient (SVRG), so that they reach it.

    >>> from jaxml.solvers import LeastSquares
    >>> round(float(sgd(LeastSquares(lambda p, y: y - p, jnp.arange(9.0)), 0.0, batch_size=2).params), 2)
    4.0
    """
    check_not_negative(learning_rate=learning_rate)
    problem = Problem("sgd", objective, init)
    batches = Batches(problem, batch_size, seed)
    if callable(learning_rate):
        raise TypeError("learning_rate must be a number: pass an Optax schedule as schedule=.")
    if not callable(schedule):
        check_choice("schedule", schedule, SCHEDULES)
    if learning_rate is None and not callable(schedule):
        if schedule != "constant":
            raise ValueError(f"The schedule {schedule!r} needs a learning_rate to start from.")
        return _variance_reduced(problem, batches, max_iter, tol, scaled)

    def descend(params: Any, gradient: Any, state: Any, count: Any, **unused: Any) -> tuple[Any, Any, int]:
        epochs = problem.cast(count) / batches.count
        factor = schedule(count) if callable(schedule) else SCHEDULES[schedule](epochs)
        rate = problem.cast(factor) * (1.0 if learning_rate is None else learning_rate)
        return jax.tree.map(lambda leaf, slope: leaf - rate * slope, params, gradient), state, 0

    return _by_epochs(problem, batches, descend, (), max_iter, tol)


def from_optax(optimizer: Any) -> Callable[..., Fit]:
    """A solver from an Optax optimiser, or from a function such as ``optax.adam`` that makes one of a rate.

    Besides ``max_iter`` and ``tol`` it takes ``batch_size`` (by default all rows) and ``seed`` as ``sgd``
    does, and in the second case ``learning_rate``.

    >>> import optax
    >>> round(float(from_optax(optax.adam(0.1))(lambda x: (x - 3) ** 2 + 1, 0.0).params), 2)
    3.0
    """
    if not (callable(optimizer) or is_optax(optimizer)):
        raise TypeError(f"from_optax needs an Optax optimiser, such as optax.adam(0.01), not {optimizer!r}.")
    return partial(optax_solver, optimizer=optimizer)


def is_optax(optimizer: Any) -> bool:
    return all(callable(getattr(optimizer, name, None)) for name in ("init", "update"))


@solver
def optax_solver(
    objective: Objective,
    init: Any,
    *,
    optimizer: Any,
    max_iter: Any = 10_000,
    tol: Any = None,
    learning_rate: Any = None,
    batch_size: int | None = None,
    seed: Any = 0,
) -> Method:
    import optax

    check_not_negative(learning_rate=learning_rate)
    problem = Problem("from_optax", objective, init)
    if is_optax(optimizer) != (learning_rate is None):
        raise ValueError(
            "Give the learning_rate once: in the optimiser, as optax.adam(0.01), "
            "or beside it, as optax.adam with learning_rate=0.01."
        )
    optimizer = optax.with_extra_args_support(optimizer if is_optax(optimizer) else optimizer(learning_rate))

    def descend(params: Any, gradient: Any, state: Any, count: Any, **extra: Any) -> tuple[Any, Any, Any]:
        updates, state = optimizer.update(gradient, state, params, grad=gradient, **extra)
        return optax.apply_updates(params, updates), state, line_search_passes(state)

    state = optimizer.init(problem.unravel(problem.start))
    return _by_epochs(problem, Batches(problem, batch_size, seed), descend, state, max_iter, tol)


def line_search_passes(state: Any) -> Any:
    import optax

    return sum(count for _, count in optax.tree.get_all_with_path(state, "num_linesearch_steps"))


def in_dtypes_of(old: Any, new: Any) -> Any:
    """A loop's state must keep its dtypes, while Optax mixes the parameters' with JAX's default."""
    return jax.tree.map(
        lambda was, leaf: leaf.astype(jnp.result_type(was)), old, jax.tree.map(jnp.asarray, new)
    )


def _by_epochs(
    problem: Problem, batches: Batches, descend: Callable[..., Any], state: Any, max_iter: Any, tol: Any
) -> Method:
    def update(carried: Any, estimate: Objective, count: Any) -> Any:
        params, state, total, passes = carried
        value, gradient = jax.value_and_grad(estimate)(params)
        params, state, searched = descend(params, gradient, state, count, value=value, value_fn=estimate)
        return in_dtypes_of(carried, (params, state, total + value, passes + 1 + searched))

    def step(last: Step, epoch: Any) -> Step:
        carried = problem.unravel(last.x), last.state, problem.cast(0), jnp.int32(0)
        params, state, total, passes = batches.fold(update, carried, epoch)
        # The batches' mean value shows a blow-up without a pass of its own.
        value = problem.cast(total * problem.mass / batches.count)
        return Step(ravel_pytree(params)[0], value, state, passes / batches.count)

    return Method(problem, Step(problem.start, problem.smooth(problem.start), state, 1), step, max_iter, tol)


def _variance_reduced(problem: Problem, batches: Batches, max_iter: Any, tol: Any, scaled: bool) -> Method:
    def step(last: Step, epoch: Any) -> Step:
        anchor, scale = last.state.point, last.state.scale

        def attempt(rate: Any) -> tuple[Point, Any]:
            def update(x: Any, estimate: Objective, count: Any) -> Any:
                slope = jax.grad(lambda x: estimate(problem.unravel(x)) * problem.mass)
                return x - rate / scale * (slope(x) - slope(anchor.x) + anchor.gradient)

            new = problem.at(batches.fold(update, anchor.x, epoch))
            return new, is_progress(anchor, new, new.x - anchor.x) & jnp.isfinite(new.value)

        walk, tries = backtrack(attempt, last.state)
        return arrive(problem, walk, 3 * tries)

    return Method(
        problem, first_walk(problem), step, max_iter, tol, partial(rescale, problem) if scaled else None
    )
