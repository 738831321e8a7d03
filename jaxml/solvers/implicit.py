"""Derivatives of a minimum, from the condition that it satisfies rather than from the steps that found it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxml.solvers.objectives import Problem, RowLoss


def undifferentiated(function: Callable[[], Any]) -> Any:
    """Its result, with no derivative taken through it of anything that it reads."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    found = jax.core.eval_jaxpr(traced.jaxpr, jax.lax.stop_gradient(list(traced.consts)))
    return jax.tree.unflatten(jax.tree.structure(shapes), found)


def differentiable(problem: Problem, x: Any, is_minimum: Any) -> Any:
    """x, with derivatives in whatever the objective reads. They are NaN unless it is a minimum."""
    smooth = problem.objective
    if isinstance(smooth, RowLoss):
        smooth = smooth.with_harmless_rows(problem.unravel(x))
    traced = jax.make_jaxpr(lambda x: problem.cast(smooth(problem.unravel(x))))(x)
    jaxpr = traced.jaxpr  # Without the constants, which the program must only get as inputs.

    def program(inputs: list[Any], x: Any) -> Any:
        return jax.core.eval_jaxpr(jaxpr, inputs, x)[0]

    return _minimum(program, x, is_minimum, problem.l1, list(traced.consts))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimum(program: Any, x: Any, is_minimum: Any, l1: Any, inputs: list[Any]) -> Any:
    return x


@_minimum.defjvp
def _move_minimum(program: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    x, (_, is_minimum, l1, inputs) = _minimum(program, *primals), primals
    moves = (x != 0) | (l1 == 0)  # An L1 penalty holds the others at zero.

    def gradient(x: Any, l1: Any, inputs: list[Any]) -> Any:
        smooth = jax.grad(program, 1)(inputs, x)
        return jnp.where(moves, smooth + l1 * jnp.sign(x), 0)

    hessian = jnp.where(moves[None], jax.jacfwd(gradient)(x, l1, inputs), 0)
    scale = jnp.sqrt(jnp.where(jnp.diagonal(hessian) > 0, jnp.diagonal(hessian), 1))
    inverse = jnp.linalg.pinv(hessian / jnp.outer(scale, scale), hermitian=True) / jnp.outer(scale, scale)
    push = jax.jvp(partial(gradient, x), (l1, inputs), tuple(tangents[2:]))[1]
    return x, -jnp.where(is_minimum, inverse, jnp.nan) @ push
