"""Losses: pure functions ``loss(y, eta)`` with one value per row. Derivatives come from ``jax.grad``."""

from typing import Any

import jax.numpy as jnp

__all__ = ["logistic", "squared"]


def squared(y: Any, eta: Any) -> Any:
    """``(y - eta)**2 / 2``. The half makes ``alpha`` the textbook's lambda.

    >>> squared(3.0, 1.0)
    2.0
    """
    return (y - eta) ** 2 / 2


def logistic(y: Any, eta: Any) -> Any:
    """``log(1 + exp(eta)) - y * eta`` for ``y`` in {0, 1}, in a form that does not cancel for large eta.

    >>> round(float(logistic(1.0, 0.0)), 4)
    0.6931
    """
    return jnp.logaddexp(0.0, (1 - 2 * y) * eta)
