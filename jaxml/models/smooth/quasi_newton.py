"""Steps from a stored Hessian, corrected by what the gradients since have shown."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxml.core.algebra import cholesky, diagonal, dots, namespace, outer, solve_cholesky
from jaxml.core.cores import over_batch
from jaxml.core.loops import when
from jaxml.models.l1 import homotopy
from jaxml.models.l1.tableau import Quadratic
from jaxml.models.objective import common_shift
from jaxml.models.smooth.problem import Problem

MIN_PIVOT = 1e-10
"""Curvature below this share of its first value means collinear terms or separable classes."""
_HISTORY = 6


class Memory(NamedTuple):
    hessian: Any
    """Of the loss alone, so that it serves every alpha."""
    history: Any = None
    """(age, 3, split, coefficient): past steps, and their changes to the gradient and the pull."""


def stepper(problem: Problem, alpha: Any) -> "_Smooth | _Sparse":
    return (_Smooth if problem.l1 is None else _Sparse)(problem, alpha)


def dot(a: Any, b: Any) -> Any:
    """For each split."""
    return dots(a.reshape(len(a), -1), b.reshape(len(b), -1))


def _penalised(problem: Problem, hessian: Any, alpha: Any, pinned: Any) -> tuple[Any, Any]:
    """With the L2 penalty, and the diagonal that it had at the start.

    The loss is flat along a shift of all classes. Where the penalty is too, ``pinned`` gives it curvature.
    """
    xp, matrix = namespace(hessian), hessian + problem.as_blocks(alpha * problem.penalty)
    if problem.n_blocks < problem.objective.n_outputs:
        matrix += problem.as_blocks(pinned, common_shift(problem.start.fitted)[:, None])
    free = problem.free.reshape(matrix.shape[:-1]) > 0
    matrix = when(~free.all(), lambda all_: xp.where(outer(free, free), all_, xp.eye(free.shape[-1])), matrix)
    first = (diagonal(problem.typical) + alpha * diagonal(problem.penalty))[:, None]
    return matrix, (first * problem.free).reshape(free.shape)


class _Smooth(NamedTuple):
    """L-BFGS around the Hessian's Cholesky factor."""

    problem: Problem
    alpha: Any

    def remember(self, hessian: Any) -> Memory:
        free = self.problem.free
        return Memory(hessian, namespace(hessian).zeros((_HISTORY, 3, len(free), free[0].size)))

    def learn(self, memory: Memory, record: Any, usable: Any) -> Memory:
        xp = namespace(record)
        history = xp.concatenate([record[None], memory.history[:-1]])
        return Memory(memory.hessian, xp.where(usable[:, None], history, memory.history))

    def factorise(self, memory: Memory) -> tuple[Any, Any]:
        """The factor, and for each split whether it is sound.

        It is kept flat, in LAPACK's order. XLA would otherwise copy it at every step.
        """
        matrix, first = _penalised(self.problem, memory.hessian, self.alpha, self.problem.typical)
        factor = cholesky(matrix)
        return factor.mT.ravel(), (diagonal(factor) ** 2 > MIN_PIVOT * first).all(axis=(1, 2))

    def step(self, factor: Any, memory: Memory, x: Any, gradient: Any) -> tuple[Any, Any]:
        """The step, and as for ``homotopy.step``, a factor for the gradient."""
        xp, shape = namespace(x), memory.hessian.shape
        steps, changes = memory.history[:, 0], memory.history[:, 1] + self.alpha * memory.history[:, 2]
        curvature = dots(steps, changes)[..., None]
        scaled = xp.where(curvature > 0, changes / curvature, 0.0)
        vector, shares = gradient.reshape(len(x), -1), []
        for step, change in zip(steps, scaled, strict=True):
            shares.append(dots(step, vector)[:, None])
            vector = vector - shares[-1] * change
        vector = self._unshifted(solve_cholesky(factor.reshape(shape).mT, vector.reshape(shape[:-1])))
        vector, shares = vector.reshape(len(x), -1), xp.where(curvature > 0, xp.array(shares) / curvature, 0)
        for step, change, share in zip(steps[::-1], scaled[::-1], shares[::-1], strict=True):
            vector = vector + (share - dots(change, vector)[:, None]) * step
        return -self._unshifted(vector) * self.problem.free, 1.0

    def _unshifted(self, vector: Any) -> Any:
        """The optimum has no shift of all classes. Rounding along it would grow from step to step."""
        vector, several = vector.reshape(self.problem.free.shape), self.problem.objective.n_outputs > 1
        return vector - common_shift(self.problem.start.fitted) @ vector if several else vector


class _Sparse(NamedTuple):
    """The exact minimum of a BFGS model plus the L1 penalty. It runs only in kernels."""

    problem: Problem
    alpha: Any

    def remember(self, hessian: Any) -> Memory:
        return Memory(hessian)

    def learn(self, memory: Memory, record: Any, usable: Any) -> Memory:
        hessian, (step, change) = memory.hessian[:, 0], record[:2]
        expected = dots(hessian, step[:, None])
        real, modelled = (dots(step, vector)[:, None] for vector in (change, expected))
        usable = usable[:, None] & (real > 1e-3 * modelled) & (modelled > 0)
        updates = jnp.stack([change / jnp.sqrt(real), expected / jnp.sqrt(modelled)])
        gained, lost = jnp.where(usable, updates, 0)
        return Memory((hessian + outer(gained, gained) - outer(lost, lost))[:, None])

    def factorise(self, memory: Memory) -> tuple[Any, Any]:
        return None, jnp.ones(len(memory.hessian), bool)

    def step(self, factor: Any, memory: Memory, x: Any, gradient: Any) -> tuple[Any, Any]:
        problem = self.problem
        intercept = jnp.zeros_like(problem.typical).at[:, 0, 0].set(problem.scale)
        matrix, first = _penalised(problem, memory.hessian, self.alpha, intercept)
        l1 = jnp.broadcast_to(self.alpha * problem.l1[:, None], x.shape)

        def of_split(parts: Any) -> Any:
            matrix, first, x, gradient, l1 = parts
            scale = jnp.where(first > 0, jnp.sqrt(first), 1.0)
            quadratic = Quadratic.dense(matrix / jnp.outer(scale, scale), len(matrix))
            return homotopy.step(quadratic, x, gradient, l1, first > 0, scale)

        flat = (array.reshape(len(x), -1) for array in (first, x, gradient, l1))
        step, magnifier = over_batch(of_split, (matrix[:, 0], *flat))
        return step.reshape(x.shape), magnifier
