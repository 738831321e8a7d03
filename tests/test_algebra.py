"""The decompositions that NumPy and JAX share."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxml.core import algebra
from jaxml.core.compiling import float64


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_matrix_that_fails_spoils_only_itself(convert, order):
    roots = np.random.default_rng(0).normal(size=(4, 5, 9))
    stack = np.array(roots @ roots.mT, order=order)
    stack[1, 2, 2], stack[2, 3, 0], stack[2, 0, 3] = -1, np.nan, np.nan
    with float64():
        whiten = np.asarray(algebra.whitening(convert(stack)))
        values, vectors = map(np.asarray, algebra.eigh(convert(stack)))
    good = [0, 3]
    assert_allclose(whiten[good], np.linalg.inv(np.linalg.cholesky(stack[good])), atol=1e-13)
    assert_allclose((vectors * values[:, None] @ vectors.mT)[[0, 1, 3]], stack[[0, 1, 3]], atol=1e-12)
    assert np.isnan(whiten[1:3, -1]).any(axis=1).all() and np.isnan(values[2]).any()
