"""The objective of a smooth loss, ``sum(weight * loss(y, eta)) + alpha / 2 * penalty``, row by row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxml.core.tracing import RowFunction, derivative
from jaxml.metrics import mean_and_variance


class Start(NamedTuple):
    """Where a solver begins, and the scales that free it from the units of y and of the loss."""

    intercept: Any
    unit: Any
    """A large change in eta."""
    curvature: Any
    """A typical second derivative of the loss."""
    one_class: Any


@dataclass(frozen=True)
class Objective:
    loss: RowFunction
    classifier: bool
    tol: float
    max_iter: int

    def rows(self, order: int, y: Any, eta: Any, weight: Any) -> Any:
        """Each row's weighted loss (order 0), slope (1) or curvature (2).

        Derivatives are taken before masking, so a NaN in a row without weight reaches nothing.
        """
        eta = jnp.broadcast_to(eta, jnp.broadcast_shapes(eta.shape, y.shape))
        function: Callable[..., Any] = self.loss
        for _ in range(order):
            function = derivative(function)
        found = function(y, eta)
        if order == 1:  # A slope can be finite where the loss is not, as for the log of a negative eta.
            found = jnp.where(jnp.isnan(self.loss(y, eta)), jnp.nan, found)
        return jnp.where(weight > 0, weight * found, 0.0)

    def start(self, y: Any, weight: Any, fit_intercept: bool) -> Start:
        (mean,), (variance,) = mean_and_variance(y[:, None], weight)
        # The best constant under the identity, log and logit links: try each.
        guesses = jnp.stack(
            [0.0, mean, jnp.log(mean), jnp.log(mean / (1 - mean))][: 4 if fit_intercept else 1]
        )
        values = self.rows(0, y, guesses[:, None], weight).sum(axis=1)
        intercept = guesses[jnp.where(jnp.isfinite(values + guesses), values, jnp.inf).argmin()]
        unit = jnp.where(self.classifier | (variance == 0), 1.0, jnp.sqrt(variance))
        slope, curvature = (self.rows(order, y, intercept, weight) for order in (1, 2))
        # A robust loss may have next to no curvature here; its slopes still show its scale.
        secant = jnp.abs(slope).sum() / unit
        curvature = jnp.where(curvature.sum() > 0.05 * secant, curvature.sum(), secant) / weight.sum()
        one_class = self.classifier & fit_intercept & (variance == 0)
        return Start(intercept, unit, jnp.where(curvature > 0, curvature, 1.0), one_class)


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
