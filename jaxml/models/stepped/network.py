"""A network of dense layers."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml import losses

# Each takes NumPy or jax.numpy, since a fitted network predicts in NumPy to spare a compilation.
ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "relu": lambda xp, z: np.maximum(z, 0, out=z) if xp is np else jax.nn.relu(z),
    "tanh": lambda xp, z: xp.tanh(z),
    "logistic": lambda xp, z: (1 + xp.tanh(z / 2)) / 2,
    "identity": lambda xp, z: z,
}


@dataclass(frozen=True)
class Network:
    """Its parameters are a list of (weights, biases), and only the weights are penalised."""

    sizes: tuple[int, ...]
    """From the inputs to the outputs."""
    activation: str
    classifier: bool
    keywords: tuple[str, ...] = ()

    @property
    def shapes(self) -> Any:
        return [
            (jax.ShapeDtypeStruct(shape, float), jax.ShapeDtypeStruct(shape[1:], float))
            for shape in pairwise(self.sizes)
        ]

    def init(self, seed: Any, own: dict[str, Any]) -> Any:
        """Uniform in Glorot's range. All layers come from one draw, since each draw is slow to compile."""
        shapes = list(pairwise(self.sizes))
        ends = np.cumsum([(n_in + 1) * n_out for n_in, n_out in shapes])
        draws = jax.random.uniform(jax.random.key(seed), (ends[-1],), minval=-1, maxval=1)
        layers = [
            part.reshape(-1, n_out) * (6 / (n_in + n_out)) ** 0.5
            for part, (n_in, n_out) in zip(jnp.split(draws, ends[:-1]), shapes, strict=True)
        ]
        return [(layer[:-1], layer[-1]) for layer in layers]

    def eta(self, params: Any, X: Any, own: dict[str, Any]) -> Any:
        xp = np if isinstance(X, np.ndarray) else jnp
        for depth, (weights, biases) in enumerate(params):
            X = (ACTIVATIONS[self.activation](xp, X) if depth else X) @ weights
            X += biases
        return X

    def loss(self, y: Any, eta: Any) -> Any:
        if not self.classifier:
            return losses.squared(y, eta).sum(axis=1)
        return losses.softmax(y[:, 0], eta) if eta.shape[1] > 1 else losses.logistic(y, eta)[:, 0]

    def penalty(self, alpha: Any) -> Any:
        return [(alpha, 0.0)] * (len(self.sizes) - 1)
