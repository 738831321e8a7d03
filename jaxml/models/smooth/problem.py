"""A smooth loss on all splits at once. With coefficients side by side, a gradient is two matrix products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxml.core.algebra import diagonal, dots, namespace
from jaxml.core.loops import loops
from jaxml.models.objective import Curvature, Objective, Start


class Passes(NamedTuple):
    """Sums over the rows. Coefficients of the terms have the axes (term, output, split)."""

    gradient: Callable[[Any], Any]
    """From coefficients to (output, split, term)."""
    curved: Callable[[Any, bool, Callable[[Any, Curvature], Any]], Any]
    """At some coefficients, and with or without the links between outputs, adds up a function of the terms
    (row, term) and the curvature (split, output, row)."""


class Problem(NamedTuple):
    """Arrays are JAX's or NumPy's, by split. Coefficients have the axes (split, output, coordinate).

    Each split has coordinates of its own: the intercept first, and the others centred.
    """

    objective: Objective
    passes: Passes
    start: Start
    basis: Any
    """``x @ basis`` are the coefficients of the terms."""
    typical: Any
    """One output's Hessian at the start."""
    penalty: Any
    """The L2 penalty is ``alpha / 2 * x @ penalty @ x``."""
    l1: Any
    """The L1 penalty is ``alpha * l1 @ |x|``. None if there is none."""
    free: Any
    """1 where a coefficient is fitted."""
    n_blocks: int
    """1 for whole Hessians, or the number of outputs for Hessians that leave out the links between them."""
    sparse_basis: bool
    """Whether to use that the basis is diagonal but for its first column."""
    diagonal_penalty: bool

    @property
    def scale(self) -> Any:
        """The rows' weight times their typical curvature."""
        return self.typical[:, 0, 0]

    def coefficients(self, x: Any) -> Any:
        if not self.sparse_basis:
            return x @ self.basis
        constant = dots(x, self.basis[:, None, :, 0])[..., None]
        return namespace(x).concatenate([constant, (x * diagonal(self.basis)[:, None])[..., 1:]], axis=-1)

    def pull(self, x: Any) -> Any:
        """``x @ penalty``"""
        return x * diagonal(self.penalty)[:, None] if self.diagonal_penalty else x @ self.penalty

    def as_blocks(self, matrix: Any, outputs: Any = None) -> Any:
        """The Kronecker product of ``outputs``, by default the identity, and a matrix of the coordinates."""
        inside, size = self.objective.n_outputs // self.n_blocks, matrix.shape[-1]
        if outputs is None and inside == 1:
            return matrix[:, None]
        outputs = namespace(matrix).eye(inside)[None, None] if outputs is None else outputs
        both = outputs[:, :, :, None, :, None] * matrix[:, None, None, :, None, :]
        return both.reshape(len(matrix), -1, inside * size, inside * size)

    def gradient(self, x: Any) -> Any:
        total = self.passes.gradient(self.coefficients(x).T)
        return self._to_coordinates(total.swapaxes(0, 1)) * self.free

    def hessian(self, x: Any, own: Any) -> Any:
        """(split, block, coefficient, coefficient): each split's ``own``, or else one made for all."""
        lax, coef = loops(x), self.coefficients(x).T
        (n_splits, _, size), inside = x.shape, self.objective.n_outputs // self.n_blocks
        mass = self.scale / self.start.curvature

        def of_splits(combine: Callable[[Curvature], Curvature]) -> Any:
            def of_tile(terms: Any, curvature: Curvature) -> Any:
                blocks = jax.tree.map(lambda array: array.reshape(-1, inside, len(terms)), combine(curvature))
                return blocks.full_hessian(terms)

            total = self.passes.curved(coef, inside > 1, of_tile)
            return total.reshape(-1, self.n_blocks, inside, size, inside, size)

        def in_coordinates(total: Any) -> Any:
            return self._to_coordinates(self._to_coordinates(total).transpose(0, 1, 4, 5, 2, 3))

        def shared() -> Any:
            pooled = of_splits(lambda curvature: _pooled(curvature, 1 / (n_splits * mass)))
            total = in_coordinates(pooled * mass.reshape(-1, 1, 1, 1, 1, 1))
            if self.l1 is not None or n_splits == 1:
                return total
            # A split differs from the pool mostly as its Gram matrix does, and that is known.
            per_row = self.typical / self.scale[:, None, None]
            difference = self.as_blocks(per_row - per_row.mean(axis=0), total[:, :, :, 0, :, 0])
            return total + difference.reshape(total.shape)

        total = lax.cond(own, lambda: in_coordinates(of_splits(lambda same: same)), shared)
        return total.reshape(n_splits, self.n_blocks, inside * size, inside * size)

    def _to_coordinates(self, derivatives: Any) -> Any:
        """From derivatives by the terms' coefficients, along the last axis."""
        flat = derivatives.reshape(len(self.basis), -1, derivatives.shape[-1])
        if not self.sparse_basis:
            return (flat @ self.basis.mT).reshape(derivatives.shape)
        own = diagonal(self.basis) * (namespace(flat).arange(flat.shape[-1]) > 0)
        return (flat * own[:, None] + flat[..., :1] * self.basis[:, None, :, 0]).reshape(derivatives.shape)


def _pooled(curvature: Curvature, shares: Any) -> Curvature:
    """A weighted sum over the splits. It stays positive semidefinite."""
    xp, total = namespace(shares), namespace(shares).tensordot(shares, curvature.diagonal, 1)
    if curvature.coupling is None:
        return Curvature(total)
    weight = total.sum(axis=0)
    return Curvature(total, xp.where(weight > 0, total / xp.sqrt(weight), 0.0))
