"""Objectives that show their structure, and any objective as a function of one vector."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

Objective = Callable[[Any], Any]


class RowLoss:
    """``sum(weight * loss(params, *arrays)) + sum(alpha * params**2) / 2``, with one loss per row.

    The arrays share their first axis. ``alpha`` is a number, or has the parameters' structure to penalise
    them unequally. A row of weight zero has no influence, whatever it holds.

    >>> float(RowLoss(lambda p, y: abs(y - p), jnp.array([1.0, 5.0]), alpha=1.0)(2.0))
    6.0
    """

    def __init__(self, loss: Callable[..., Any], *arrays: Any, weight: Any = None, alpha: Any = 0.0) -> None:
        self.function, self.alpha = loss, alpha
        self.arrays = tuple(map(jnp.asarray, arrays))
        self.weight = None if weight is None else jnp.asarray(weight)
        lengths = {array.shape[:1] for array in jax.tree.leaves((self.arrays, self.weight))}
        if len(lengths) > 1 or () in lengths or (weight is not None and jnp.ndim(weight) != 1):
            raise ValueError(
                "The arrays must have the same number of rows, and weight one value for each. Their shapes "
                f"are {[array.shape for array in jax.tree.leaves((self.arrays, self.weight))]}."
            )
        self._given = self.arrays, self.weight
        if self.weight is not None:
            self._keep(self.weight > 0)

    def _keep(self, live: Any) -> None:
        # Masking only the loss would let a NaN into the gradient, so a real row stands in.
        arrays, weight = cast(Any, self._given)
        self.arrays = tuple(jnp.where(_by_row(live, a), a, a[weight.argmax()][None]) for a in arrays)
        self.weight = jnp.where(live, weight, 0)

    def with_harmless_rows(self, params: Any) -> "RowLoss":
        """With the rows of weight zero whose loss is finite here put back, for derivatives in the weights."""
        twin = copy(self)
        if self.weight is not None and self.arrays:
            twin._keep((self.weight > 0) | jnp.isfinite(self._losses(params, self._given[0])))
        return twin

    def __call__(self, params: Any) -> Any:
        return self.on_rows(params, self.arrays, self.weight)

    def on_rows(self, params: Any, arrays: tuple[Any, ...], weight: Any) -> Any:
        """The objective with other rows in place of its own, and its whole penalty."""
        losses = self._losses(params, arrays)
        total = (losses if weight is None else weight * losses).sum()
        return total + _weighted_sum(self.alpha, jax.tree.map(jnp.square, params)) / 2

    @property
    def mass(self) -> Any:
        if self.weight is not None:
            return self.weight.sum()
        return len(self.arrays[0]) if self.arrays else 1

    def _losses(self, params: Any, arrays: tuple[Any, ...]) -> Any:
        losses = jnp.asarray(self.function(params, *arrays))
        if arrays and losses.shape != arrays[0].shape[:1]:
            raise ValueError(
                f"The loss must return one value per row, but for {len(arrays[0])} rows it returned shape "
                f"{losses.shape}. Leave out any sum or mean over the rows."
            )
        return losses


class LeastSquares(RowLoss):
    """A ``RowLoss`` of half the squares of ``residuals(params, *arrays)``, one or several to a row.

    >>> float(LeastSquares(lambda p, y: y - p, jnp.array([1.0, 5.0]))(2.0))
    5.0
    """

    def __init__(
        self, residuals: Callable[..., Any], *arrays: Any, weight: Any = None, alpha: Any = 0.0
    ) -> None:
        super().__init__(residuals, *arrays, weight=weight, alpha=alpha)

    def stacked(self, params: Any) -> Any:
        """The vector whose squared length is twice the objective: weighted residuals, then the penalty's."""
        residuals = self._residuals(params, self.arrays)
        if self.weight is not None:
            residuals = jnp.sqrt(self.weight)[:, None] * residuals
        penalty = jnp.sqrt(_per_entry(self.alpha, params)) * ravel_pytree(params)[0]
        return jnp.concatenate([residuals.ravel(), penalty])

    def _residuals(self, params: Any, arrays: tuple[Any, ...]) -> Any:
        residuals = jnp.atleast_1d(self.function(params, *arrays))
        if arrays and len(residuals) != len(arrays[0]):
            raise ValueError(
                f"The residuals must start with an axis of {len(arrays[0])} rows, not {residuals.shape}."
            )
        return residuals.reshape(len(residuals), -1)

    def _losses(self, params: Any, arrays: tuple[Any, ...]) -> Any:
        return jnp.square(self._residuals(params, arrays)).sum(axis=1) / 2


class WithL1:
    """``smooth(params) + sum(strength * abs(params))``. ``strength`` is as ``RowLoss``'s alpha.

    >>> float(WithL1(lambda p: p**2, 3.0)(-2.0))
    10.0
    """

    def __init__(self, smooth: Objective, strength: Any) -> None:
        self.smooth, self.strength = smooth, strength

    def __call__(self, params: Any) -> Any:
        return self.smooth(params) + _weighted_sum(self.strength, jax.tree.map(jnp.abs, params))


class Point(NamedTuple):
    x: Any
    value: Any
    gradient: Any
    hessian: Any = None


class Problem:
    """An objective and its start, with the parameters as one vector."""

    def __init__(self, solver: str, objective: Objective, init: Any, *, takes_l1: bool = False) -> None:
        if not callable(objective):
            raise TypeError(f"{solver} needs an objective that is a function of params, not {objective!r}.")
        init = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), init)
        self.start, self.unravel = ravel_pytree(init)
        self.l1 = jnp.zeros_like(self.start)
        while isinstance(objective, WithL1):
            if not takes_l1:
                raise TypeError(f"{solver} needs a smooth objective, but this has an L1 part: use proximal.")
            self.l1 += _per_entry(objective.strength, init)
            objective = objective.smooth
        self.solver, self.objective = solver, objective
        self.mass = self.cast(objective.mass if isinstance(objective, RowLoss) else 1)

    def cast(self, value: Any) -> Any:
        return jnp.asarray(value, self.start.dtype)

    def smooth(self, x: Any) -> Any:
        return self.cast(self.objective(self.unravel(x)))

    def at(self, x: Any) -> Point:
        return Point(x, *jax.value_and_grad(self.smooth)(x))


def _by_row(values: Any, like: Any) -> Any:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _like(factors: Any, params: Any) -> Any:
    """A factor for each parameter, from a number or a pytree that stops short of the parameters' leaves."""

    def fill(factor: Any, part: Any) -> Any:
        return jax.tree.map(lambda leaf: jnp.full_like(leaf, factor), part)

    return jax.tree.map(fill, factors, params)


def _per_entry(factors: Any, params: Any) -> Any:
    return ravel_pytree(_like(factors, params))[0]


def _weighted_sum(factors: Any, values: Any) -> Any:
    return sum(jax.tree.leaves(jax.tree.map(lambda f, v: (f * v).sum(), _like(factors, values), values)))
