"""The data's part of the objective, ``sum(weight * loss(y, eta))``, row by row.

eta's first axis is the output: one for most losses, and one per class for the softmax.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import namespace
from jaxml.core.compiling import EPS
from jaxml.core.loops import loops
from jaxml.core.tiles import contract, product, weighted_grams
from jaxml.core.tracing import RowFunction, Shape, derivative
from jaxml.metrics import mean_and_variance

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

    @property
    def lacks_curvature(self) -> bool:
        return self.shape in ("straight", "kinked")

    def at(self, hyper: Mapping[str, Any]) -> Self:
        values = [hyper[name] for name in self.parameters]
        return replace(self, loss=lambda y, eta: self.loss(y, eta, *values), parameters=())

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
        return _weigh(self.loss(y, eta[0]), weight)

    def slope(self, y: Any, eta: Any, weight: Any) -> Any:
        slope = self._derivative(1, y, eta)
        if self.shape == "partial":  # A slope can be finite where the loss is not, as for log(eta).
            slope = jnp.where(jnp.isnan(self.loss(y, eta)), jnp.nan, slope)
        return _weigh(slope, weight)

    def curvature(self, y: Any, eta: Any, weight: Any) -> Curvature:
        return Curvature(_weigh(self._derivative(2, y, eta), weight))

    def _derivative(self, order: int, y: Any, eta: Any) -> Any:
        function = self.loss
        for _ in range(order):
            function = derivative(function)
        return function(y, jnp.broadcast_to(eta, jnp.broadcast_shapes(eta.shape, y.shape)))

    def blurred(self, y: Any, eta: Any, weight: Any, reach: Any) -> tuple[Any, Curvature, Any]:
        """Of the loss averaged over ``eta +- reach``: the slope, the curvature, and d slope / d log reach."""
        low, high = eta - reach, eta + reach
        below, here, above = (self._derivative(1, y, point) for point in (low, eta, high))
        ends = self.loss(y, low), self.loss(y, high)
        slope = (ends[1] - ends[0]) / (high - low)
        # Where the window holds no kink, the difference has nothing to add but its rounding error.
        noise = 8 * EPS * (jnp.abs(ends[0]) + jnp.abs(here) * (jnp.abs(eta) + jnp.abs(y))) / reach
        slope = jnp.where(jnp.abs(slope - here) <= noise, here, slope)
        slope = jnp.clip(slope, jnp.minimum(below, above), jnp.maximum(below, above))
        parts = slope, jnp.maximum(above - below, 0) / (high - low), (below + above) / 2 - slope
        slope, curvature, change = (_weigh(part, weight) for part in parts)
        return slope, Curvature(curvature), change

    def start(self, y: Any, weight: Any, fit_intercept: bool) -> Start:
        """``weight`` is without the class weights."""
        mass, weight = weight.sum(), self.weights(y, weight)
        (mean,), (variance,) = mean_and_variance(y[:, None], weight)
        # The best constant under the identity, log and logit links: try each.
        guesses = jnp.stack(
            [0.0, mean, jnp.log(mean), jnp.log(mean / (1 - mean))][: 4 if fit_intercept else 1]
        )
        values = self.value(y, guesses[None, :, None], weight).sum(axis=1)
        intercept = guesses[jnp.where(jnp.isfinite(values + guesses), values, jnp.inf).argmin(), None]
        unit = jnp.where(self.classifier | (variance == 0), 1.0, jnp.sqrt(variance))
        curvature = self.curvature(y, intercept, weight).diagonal.sum()
        # A robust loss may have next to no curvature here; its slopes still show its scale.
        secant = jnp.abs(self.slope(y, intercept, weight)).sum() / unit
        curvature = jnp.where(curvature > 0.05 * secant, curvature, secant) / mass
        one_class = self.classifier & fit_intercept & (variance == 0)
        intercept = jnp.where(jnp.isnan(values).all(), jnp.nan, intercept)  # y is outside the loss's domain.
        intercept = jnp.where(one_class, (2 * mean - 1) * _CERTAIN, intercept)
        return Start(intercept, ~one_class[None], unit, jnp.where(curvature > 0, curvature, 1.0))


class Softmax(Objective):
    """Its ``loss`` takes the classes along eta's first axis."""

    def value(self, y: Any, eta: Any, weight: Any) -> Any:
        return _weigh(self.loss(y, eta), weight)

    def slope(self, y: Any, eta: Any, weight: Any) -> Any:
        return _weigh(derivative(self.loss)(y, eta), weight)

    def curvature(self, y: Any, eta: Any, weight: Any) -> Curvature:
        probability = derivative(self.loss)(jnp.full_like(y, -1), eta)  # The slope, when no class is true.
        return Curvature(_weigh(probability, weight), _weigh(probability, jnp.sqrt(weight)))

    def start(self, y: Any, weight: Any, fit_intercept: bool) -> Start:
        mass = (y == jnp.arange(self.n_outputs)[:, None]) @ self.weights(y, weight)
        fitted = (mass > 0) | (not fit_intercept)
        share = mass / mass.sum() if fit_intercept else jnp.full(self.n_outputs, 1 / self.n_outputs)
        intercept = jnp.where(fitted, jnp.log(share) - jnp.log(share).mean(where=fitted), _IMPOSSIBLE)
        curvature = (1 - share @ share) / (fitted.sum() - 1) * mass.sum() / weight.sum()
        return Start(intercept, fitted, jnp.float64(1), jnp.where(curvature > 0, curvature, 1.0))


def common_shift(fitted: Any) -> Any:
    """(..., outputs, outputs): projects on a change that all classes share, which no probability sees."""
    share = fitted / namespace(fitted).maximum(fitted.sum(axis=-1, keepdims=True), 1)
    return share[..., None] * fitted[..., None, :] * (fitted.shape[-1] > 1)


def _weigh(values: Any, weight: Any) -> Any:
    """Derivatives are taken before masking, so a NaN in a row without weight reaches nothing."""
    return jnp.where(weight > 0, weight * values, 0.0)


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
