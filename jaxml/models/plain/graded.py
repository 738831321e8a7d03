"""The span of more terms than rows, with each term's rank judged on its own scale.

Large terms that depend on each other leave a rounding error, which can exceed all the small terms. So, as in
Hough and Vavasis (1997), the longest remainder becomes the next direction, and a remainder that is no more
than its term's rounding is set to exactly zero.
"""

from typing import Any

import jax
import jax.numpy as jnp


def graded_factors(terms: Any, noise: Any) -> tuple[Any, Any]:
    """``loadings.T @ directions`` is ``terms`` (terms, rows), to within each term's ``noise``.

    The directions are unit vectors. The loadings fall in scale, and are zero past the rank.
    """

    def take_direction(state: tuple[Any, Any], _: None) -> Any:
        left, noise = state
        length = jnp.linalg.norm(left, axis=1)
        real = ~(length <= noise)
        pivot = jnp.where(real, length, 0.0).argmax()
        direction = jnp.where(real[pivot], left[pivot] / length[pivot], 0.0)
        loadings = jnp.where(real, left @ direction, 0.0)
        inherited = jnp.where(real[pivot], loadings * (noise[pivot] / length[pivot]), 0.0)
        left = jnp.where(real[:, None], left - jnp.outer(loadings, direction), 0.0)
        return (left, jnp.maximum(noise, jnp.abs(inherited))), (loadings, direction)

    return jax.lax.scan(take_direction, (terms, noise), length=min(terms.shape))[1]
