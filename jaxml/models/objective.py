"""The data's part of the objective, ``sum(weight * loss(y, eta))``, row by row.

eta's first axis is the output: one for most losses, and one per class for the softmax. Arrays are JAX's or
NumPy's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import dots, namespace
from jaxml.core.compiling import EPS
from jaxml.core.loops import loops
from jaxml.core.rowwise import by_row
from jaxml.core.tiles import contract, product, weighted_grams
from jaxml.core.tracing import RowFunction, Shape, derivative
from jaxml.metrics import mean_and_variance_along

_CERTAIN = 40.0
"""An eta whose probability rounds to 1."""
_IMPOSSIBLE = -800.0
"""An eta whose exponential is exactly 0."""


class Start(NamedTuple):
    """Where a solver begins, and the scales that free it from the units of y and of the loss."""

    intercept: Any
    """(outputs,)"""
    fitted: Any
    """(outputs,). A class without training rows is not: it gets probability 0, which a solver would chase."""
    unit: Any
    """A large change in eta."""
    curvature: Any
    """A typical second derivative of the loss."""


class Curvature(NamedTuple):
    """Each row's Hessian in eta is ``diag(diagonal) - outer(coupling, coupling)``."""

    diagonal: Any
    coupling: Any = None

    def hessian(self, terms: Any, output: Any) -> Any:
        """For coefficients that each act through one column of ``terms`` (rows, columns) on one output."""
        if self.coupling is None:
            return contract("rp,rq->pq", terms * self.diagonal[0, :, None], terms)
        direct, coupled = (terms * part.T[:, output] for part in self)
        direct = contract("rp,rq->pq", direct, terms) * (output == output[:, None])
        return direct - contract("rp,rq->pq", coupled, coupled)

    def full_hessian(self, terms: Any) -> Any:
        """For all terms on all outputs, output by output. There is one for each of any leading axes."""
        blocks, (*leading, n_outputs, n_rows) = weighted_grams(terms, self.diagonal), self.diagonal.shape
        if self.coupling is None:
            return blocks[..., 0, :, :]

        def links(coupling: Any) -> Any:
            coupled = (coupling[:, None].astype(terms.dtype) * terms.T).reshape(-1, n_rows)
            return product(coupled, coupled.T)

        linked = loops(terms).map(links, self.coupling.reshape(-1, n_outputs, n_rows))
        direct = np.eye(n_outputs)[:, None, :, None] * blocks[..., None, :]
        return (direct.reshape(linked.shape) - linked).reshape(*leading, *linked.shape[1:])

    def times(self, change: Any) -> Any:
        """``change`` in eta has the axes (..., output, row)."""
        if self.coupling is None:
            return self.diagonal * change
        return self.diagonal * change - self.coupling * (self.coupling * change).sum(axis=-2, keepdims=True)

    @property
    def per_output(self) -> Any:
        return self.diagonal if self.coupling is None else self.diagonal - self.coupling**2


@dataclass(frozen=True)
class Objective:
    loss: Callable[..., Any]
    classifier: bool
    tol: float
    max_iter: int
    shape: Shape = "smooth"
    parameters: tuple[str, ...] = ()
    """The hyperparameters that the loss takes after y and eta."""
    class_weight: tuple[float, ...] | str | None = None
    n_outputs: int = 1
    of_residual: bool = False
    """Whether the loss is known to depend on ``y - eta`` alone."""
    values: tuple[Any, ...] = ()
    """Of the ``parameters``."""

    @property
    def lacks_curvature(self) -> bool:
        return self.shape in ("straight", "kinked")

    def at(self, hyper: Mapping[str, Any]) -> Self:
        return replace(self, values=tuple(hyper[name] for name in self.parameters))

    def weights(self, y: Any, weight: Any) -> Any:
        """Each row's weight in the loss. "balanced" counts the classes among this resample's rows alone."""
        if self.class_weight is None:
            return weight
        xp = namespace(weight)
        is_class = 1.0 * (y == xp.arange(max(self.n_outputs, 2))[:, None])
        if self.class_weight != "balanced":
            return weight * (xp.array(self.class_weight) @ is_class)
        mass = weight @ is_class.T
        equal = mass.sum(axis=-1, keepdims=True) / (mass > 0).sum(axis=-1, keepdims=True)
        return weight * (xp.where(mass > 0, equal / mass, 0) @ is_class)

    def value(self, y: Any, eta: Any, weight: Any) -> Any:
        return _weigh(self._derivative(0, y, eta)[0], weight)

    def slope(self, y: Any, eta: Any, weight: Any) -> Any:
        slope, xp = self._derivative(1, y, eta), namespace(eta)
        if self.shape == "partial":  # A slope can be finite where the loss is not, as for log(eta).
            slope = xp.where(xp.isnan(self._derivative(0, y, eta)), np.nan, slope)
        return _weigh(slope, weight)

    def curvature(self, y: Any, eta: Any, weight: Any) -> Curvature:
        return Curvature(_weigh(self._derivative(2, y, eta), weight))

    def _derivative(self, order: int, y: Any, eta: Any) -> Any:
        return by_row(_Derivative(self.loss, order), y[None], eta, given=self.values)

    def blurred(self, y: Any, eta: Any, weight: Any, reach: Any) -> tuple[Any, Curvature, Any]:
        """Of the loss averaged over ``eta +- reach``: the slope, the curvature, and d slope / d log reach."""
        low, high = eta - reach, eta + reach
        below, here, above = (self._derivative(1, y, point) for point in (low, eta, high))
        ends = self._derivative(0, y, low), self._derivative(0, y, high)
        slope = (ends[1] - ends[0]) / (high - low)
        # Where the window holds no kink, the difference has nothing to add but its rounding error.
        noise = 8 * EPS * (jnp.abs(ends[0]) + jnp.abs(here) * (jnp.abs(eta) + jnp.abs(y))) / reach
        slope = jnp.where(jnp.abs(slope - here) <= noise, here, slope)
        slope = jnp.clip(slope, jnp.minimum(below, above), jnp.maximum(below, above))
        parts = slope, jnp.maximum(above - below, 0) / (high - low), (below + above) / 2 - slope
        slope, curvature, change = (_weigh(part, weight) for part in parts)
        return slope, Curvature(curvature), change

    def start(self, y: Any, weight: Any, fit_intercept: bool) -> Start:
        """``weight`` is without the class weights. Any axes before its rows' come first in the result too."""
        xp, mass, weight = namespace(weight), weight.sum(axis=-1), self.weights(y, weight)
        mean, variance = mean_and_variance_along(y, weight)
        # The best constant under the identity, log and logit links: try each.
        guesses = xp.stack([xp.zeros_like(mean), mean, xp.log(mean), xp.log(mean / (1 - mean))])
        guesses = guesses[: 4 if fit_intercept else 1]
        values = self.value(y, guesses[None, ..., None], weight).sum(axis=-1)
        best = xp.where(xp.isfinite(values + guesses), values, np.inf).argmin(axis=0)
        intercept = xp.take_along_axis(guesses, best[None], axis=0)[0]
        unit, at = xp.where(self.classifier | (variance == 0), 1.0, variance**0.5), intercept[None, ..., None]
        curvature = self.curvature(y, at, weight).diagonal[0].sum(axis=-1)
        # A robust loss may have next to no curvature here; its slopes still show its scale.
        secant = abs(self.slope(y, at, weight)[0]).sum(axis=-1) / unit
        curvature = xp.where(curvature > 0.05 * secant, curvature, secant) / mass
        one_class = self.classifier & fit_intercept & (variance == 0)
        intercept = xp.where(xp.isnan(values).all(axis=0), np.nan, intercept)  # y is outside the domain.
        intercept = xp.where(one_class, (2 * mean - 1) * _CERTAIN, intercept)
        return Start(intercept[..., None], ~one_class[..., None], unit, xp.where(curvature > 0, curvature, 1))


class Softmax(Objective):
    """Its ``loss`` takes the classes along eta's first axis, and leaves that axis with length 1."""

    def curvature(self, y: Any, eta: Any, weight: Any) -> Curvature:
        probability = self._derivative(1, namespace(y).full_like(y, -1), eta)  # The slope of no class.
        return Curvature(_weigh(probability, weight), _weigh(probability, weight**0.5))

    def start(self, y: Any, weight: Any, fit_intercept: bool) -> Start:
        xp = namespace(weight)
        mass = self.weights(y, weight) @ (y[:, None] == np.arange(self.n_outputs))
        fitted, counted = (mass > 0) | (not fit_intercept), mass if fit_intercept else xp.ones_like(mass)
        share = counted / counted.sum(axis=-1, keepdims=True)
        level = xp.log(share).sum(axis=-1, where=fitted, keepdims=True) / fitted.sum(axis=-1, keepdims=True)
        curvature = (1 - dots(share, share)) / (fitted.sum(axis=-1) - 1) * mass.sum(-1) / weight.sum(-1)
        intercept = xp.where(fitted, xp.log(share) - level, _IMPOSSIBLE)
        return Start(intercept, fitted, xp.ones_like(curvature), xp.where(curvature > 0, curvature, 1.0))


@dataclass(frozen=True)
class _Derivative:
    """Of each row's loss, in eta. It compares by value, so that it compiles once."""

    loss: Callable[..., Any]
    order: int

    def __call__(self, y: Any, eta: Any, *values: Any) -> Any:
        def function(y: Any, eta: Any) -> Any:
            return self.loss(y, eta, *values)

        for _ in range(self.order):
            function = derivative(function)
        return function(y[0], jnp.broadcast_to(eta, jnp.broadcast_shapes(eta.shape, y.shape)))


def common_shift(fitted: Any) -> Any:
    """(..., outputs, outputs): projects on a change that all classes share, which no probability sees."""
    share = fitted / namespace(fitted).maximum(fitted.sum(axis=-1, keepdims=True), 1)
    return share[..., None] * fitted[..., None, :] * (fitted.shape[-1] > 1)


def _weigh(values: Any, weight: Any) -> Any:
    """Derivatives are taken before masking, so a NaN in a row without weight reaches nothing."""
    return namespace(values).where(weight > 0, weight * values, 0.0)


@dataclass(frozen=True)
class ImpliedProbability:
    """The probability of class 1 for which eta minimises the expected loss."""

    loss: RowFunction

    def __call__(self, eta: Any) -> Any:
        slope = derivative(self.loss)
        up, down = jnp.maximum(slope(0.0, eta), 0), jnp.maximum(-slope(1.0, eta), 0)
        # Far out, both slopes may vanish or overflow; there the sign decides.
        probability = 1 / (1 + down / up)
        return jnp.where(jnp.isnan(probability) & ~jnp.isnan(eta), eta > 0, probability)
