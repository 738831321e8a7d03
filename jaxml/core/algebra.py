"""Stacks of matrices, in JAX or in NumPy. A decomposition that fails gives NaN in both.

Solvers are written once on top of these and of ``loops``. A CPU runs them in NumPy, which calls the same
LAPACK as XLA does and has nothing to compile.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy.linalg import blas, lapack


def namespace(array: Any) -> Any:
    """``numpy`` or ``jax.numpy``."""
    return array.__array_namespace__()


def diagonal(matrices: Any) -> Any:
    return matrices.diagonal(0, -2, -1)


def from_diagonal(entries: Any) -> Any:
    return namespace(entries).where(np.eye(entries.shape[-1], dtype=bool), entries[..., None], 0.0)


def outer(left: Any, right: Any) -> Any:
    return left[..., None] * right[..., None, :]


def dots(left: Any, right: Any) -> Any:
    """Along the last axis. XLA fuses the plain sum with its neighbours, and NumPy would store its terms."""
    on_host = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return np.vecdot(left, right) if on_host else (left * right).sum(axis=-1)


def bordered(matrices: Any, corner: Any = 0.0) -> Any:
    """With a new first row and column, which are zero but for the ``corner``."""
    shape = (*matrices.shape[:-2], matrices.shape[-2] + 1, matrices.shape[-1] + 1)
    if not isinstance(matrices, np.ndarray):
        return jax.numpy.zeros(shape).at[..., 1:, 1:].set(matrices).at[..., 0, 0].set(corner)
    found = np.zeros(shape)
    found[..., 1:, 1:], found[..., 0, 0] = matrices, corner
    return found


def cholesky(matrices: Any) -> Any:
    """The lower factor, in LAPACK's order."""
    if not isinstance(matrices, np.ndarray):
        return jax.lax.linalg.cholesky(matrices, symmetrize_input=False)
    return _each(partial(lapack.dpotrf, lower=True, overwrite_a=True), matrices.copy().mT)


def solve_cholesky(lower: Any, vectors: Any) -> Any:
    if not isinstance(lower, np.ndarray):
        return cho_solve((lower, True), vectors[..., None])[..., 0]
    found = vectors.copy()
    for factor, vector in zip(_flat(lower), found.reshape(-1, found.shape[-1]), strict=True):
        for transposed in (0, 1):  # Several times as fast as dpotrs, which is made for many vectors.
            blas.dtrsv(factor, vector, lower=True, trans=transposed, overwrite_x=True)
    return found


def inverse_of_lower(lower: Any) -> Any:
    """In JAX."""
    identity = jax.numpy.broadcast_to(jax.numpy.eye(lower.shape[-1]), lower.shape)
    return solve_triangular(lower, identity, lower=True)


def whitening(matrices: Any) -> Any:
    """The inverse of the lower Cholesky factor."""
    if not isinstance(lower := cholesky(matrices), np.ndarray):
        return inverse_of_lower(lower)
    return _each(partial(lapack.dtrtri, lower=True, overwrite_c=True), lower)


def _flat(matrices: np.ndarray) -> np.ndarray:
    return matrices.reshape(-1, *matrices.shape[-2:])


def _each(in_place: Callable[[np.ndarray], Any], matrices: np.ndarray) -> np.ndarray:
    for matrix in _flat(matrices):
        if in_place(matrix)[1]:
            matrix[:] = np.nan
    return matrices


def eigh(matrices: Any) -> tuple[Any, Any]:
    """The rising eigenvalues, and the eigenvectors as columns."""
    if not isinstance(matrices, np.ndarray):
        return jax.numpy.linalg.eigh(matrices, symmetrize_input=False)
    if (usable := np.isfinite(matrices.sum(axis=(-2, -1)))).all():
        return np.linalg.eigh(matrices)
    values, vectors = np.full(matrices.shape[:-1], np.nan), np.full(matrices.shape, np.nan)
    values[usable], vectors[usable] = np.linalg.eigh(matrices[usable])
    return values, vectors
