"""Stacks of matrices, in JAX or in NumPy. A decomposition that fails gives NaN in both.

Algebra without loops is written once on top of these. A CPU runs it in NumPy, which calls the same LAPACK as
XLA does and has nothing to compile.
"""

from typing import Any

import jax
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import lapack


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
    return np.vecdot(left, right) if isinstance(left, np.ndarray) else (left * right).sum(axis=-1)


def whitening(matrices: Any) -> Any:
    """The inverse of the lower Cholesky factor."""
    if not isinstance(matrices, np.ndarray):
        lower = jax.lax.linalg.cholesky(matrices, symmetrize_input=False)
        identity = jax.numpy.broadcast_to(jax.numpy.eye(lower.shape[-1]), lower.shape)
        return solve_triangular(lower, identity, lower=True)
    found = matrices.copy()
    for matrix in found.reshape(-1, *found.shape[-2:]).mT:  # LAPACK's order, so that it works in place.
        if lapack.dpotrf(matrix, overwrite_a=True)[1] or lapack.dtrtri(matrix, overwrite_c=True)[1]:
            matrix[:] = np.nan
    return found


def eigh(matrices: Any) -> tuple[Any, Any]:
    """The rising eigenvalues, and the eigenvectors as columns."""
    if not isinstance(matrices, np.ndarray):
        return jax.numpy.linalg.eigh(matrices, symmetrize_input=False)
    if (usable := np.isfinite(matrices.sum(axis=(-2, -1)))).all():
        return np.linalg.eigh(matrices)
    values, vectors = np.full(matrices.shape[:-1], np.nan), np.full(matrices.shape, np.nan)
    values[usable], vectors[usable] = np.linalg.eigh(matrices[usable])
    return values, vectors
