"""A Hessian as the homotopy reads it: a block at a time, and swept on the active variables.

The swept matrix has minus the inverse on the active block, regression coefficients beside that, and the
Schur complement.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxml.core.tiles import gather

RIDGE = 1e-12
"""Makes collinear variables solvable. It only holds a step back, so repeated steps leave no bias."""


class Quadratic(NamedTuple):
    """A Hessian that is read ``width`` variables at a time."""

    block: Callable[[Any], Any]
    """Its rows and columns at an index."""
    times: Callable[[Any, Any], Any]
    """``(index, vectors)``: the products of vectors that are zero off the index, for all variables."""
    width: int
    rooted: bool = False
    """If so, ``block`` gives a matrix whose Gram matrix is the block: slower, with twice the digits."""

    @classmethod
    def dense(cls, matrix: Any, width: int) -> "Quadratic":
        if width >= len(matrix):
            return cls(lambda _: matrix, lambda _, vectors: vectors @ matrix, len(matrix))
        return cls(lambda i: gather(matrix, i)[:, i], lambda i, vectors: vectors @ gather(matrix, i), width)

    def plus_diagonal(self, diagonal: Any) -> "Quadratic":
        def block(index: Any) -> Any:
            added = jnp.diag(diagonal[index])
            return (
                jnp.vstack([self.block(index), jnp.sqrt(added)]) if self.rooted else self.block(index) + added
            )

        return self._replace(
            block=block, times=lambda i, vectors: self.times(i, vectors).at[:, i].add(vectors * diagonal[i])
        )

    def divided(self, scale: Any) -> "Quadratic":
        """In variables that are ``scale`` times these."""
        return self._replace(
            block=lambda i: self.block(i) / (scale[i] if self.rooted else jnp.outer(scale[i], scale[i])),
            times=lambda i, vectors: self.times(i, vectors / scale[i]) / scale,
        )


class Swept(NamedTuple):
    times: Callable[[Any], Any]
    column: Callable[[Any], Any]
    condition: Any


def sweep(quadratic: Quadratic, index: Any, active: Any, eager: bool) -> Swept:
    """Forming the whole matrix ``eager``ly is worth the while only if many columns will be read."""
    block, identity = quadratic.block(index), jnp.eye(len(index))
    if quadratic.rooted:
        root = jnp.linalg.qr(block, mode="r")
        q, upper = jnp.linalg.qr(jnp.vstack([root * active, jnp.diag(jnp.where(active, RIDGE, 1.0))]))
        rest = jnp.vstack([root, RIDGE * identity]) * ~active
        along = active[:, None] * (q.T @ rest)
        inverse, across = solve_triangular(upper, identity) * active, rest - q @ along
        beside = inverse @ along
        off_active = across.T @ across + beside + beside.T
        # One factor at a time, the rounding falls along the flat directions, where it does no harm.
        return _formed(off_active - inverse @ inverse.T, active)._replace(
            times=lambda vectors: vectors @ off_active - vectors @ inverse @ inverse.T
        )

    matrix, both = block + RIDGE * identity, active & active[:, None]
    lower = jax.lax.linalg.cholesky(jnp.where(both, matrix, identity), symmetrize_input=False)
    if eager:
        half = solve_triangular(lower, jnp.where(active, -identity, matrix * active[:, None]), lower=True)
        inactive = jnp.where(active | active[:, None], 0, matrix)
        return _formed(inactive - jnp.einsum("ap,aq->pq", half, half), active)

    def times(vectors: Any) -> Any:
        direct = jnp.where(active, 0, vectors) @ matrix
        solved = cho_solve((lower, True), jnp.where(active, direct - vectors, 0).T).T
        return jnp.where(active, solved, direct - solved @ matrix)

    return Swept(times, lambda k: times(identity[k]), jnp.diagonal(lower).min() ** -2)


def _formed(swept: Any, active: Any) -> Swept:
    condition = jnp.where(active, -jnp.diagonal(swept), 1).max()
    return Swept(lambda vectors: vectors @ swept, lambda k: swept[k], condition)
