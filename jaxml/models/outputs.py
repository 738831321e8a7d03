"""From eta to what a metric reads."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy import special

from jaxml.core.protocol import Output
from jaxml.core.rowwise import by_cell


def from_eta(kind: Output, eta: Any, inverse_link: Callable[[Any], Any] | None = None) -> Any:
    """A classifier's eta has one column for two classes, and otherwise one for each.

    NumPy's arrays stay NumPy's, since outside a kernel each JAX operation compiles for each number of rows.
    """
    xp = eta.__array_namespace__()
    if kind == "label":
        label = eta > 0 if eta.shape[-1] == 1 else eta.argmax(axis=-1, keepdims=True)
        return xp.where(xp.isnan(eta).any(axis=-1, keepdims=True), xp.nan, label)
    if kind in ("value", "probability") and inverse_link is not None:
        return by_cell(inverse_link, eta)
    if kind == "probability":
        sigmoid, softmax = (special.expit, special.softmax) if xp is np else (jax.nn.sigmoid, jax.nn.softmax)
        return sigmoid(eta) if eta.shape[-1] == 1 else softmax(eta, axis=-1)
    return eta
