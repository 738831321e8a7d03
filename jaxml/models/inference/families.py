"""The distributions of y whose negative log-likelihoods are losses. eta has shape (rows, outputs)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, log_softmax


class AtEta(NamedTuple):
    """Per row."""

    residual: np.ndarray
    """y less its mean, which is the log-likelihood's slope in eta."""
    covariance: Any = None
    """(rows, outputs, outputs): that of y, which is the curvature. None where it is the unknown noise."""
    log_density: Any = 0.0


def _gaussian(y: np.ndarray, eta: np.ndarray) -> AtEta:
    return AtEta(y - eta)


def _categorical(y: np.ndarray, eta: np.ndarray) -> AtEta:
    """eta holds the log odds of each further class against the first, and y the class's number."""
    logs = log_softmax(np.vstack([np.zeros(len(eta)), eta.T.copy()]), axis=0).T
    is_true, mean = y == np.arange(logs.shape[1]), np.exp(logs[:, 1:])
    covariance = mean[:, :, None] * (np.eye(eta.shape[1]) - mean[:, None])
    return AtEta(is_true[:, 1:] - mean, covariance, logs[is_true])


def _poisson(y: np.ndarray, eta: np.ndarray) -> AtEta:
    mean = np.exp(eta)
    return AtEta(y - mean, mean[:, None], (y * eta - mean - gammaln(y + 1))[:, 0])


FAMILIES: dict[str, Callable[[np.ndarray, np.ndarray], AtEta]] = {
    "gaussian": _gaussian,
    "binomial": _categorical,
    "poisson": _poisson,
}
