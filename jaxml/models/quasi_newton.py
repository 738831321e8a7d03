"""Steps from a stored Hessian, corrected by what the gradients since have shown."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxml.core.cores import over_batch
from jaxml.models import homotopy
from jaxml.models.objective import common_shift
from jaxml.models.problem import Problem
from jaxml.models.tableau import Quadratic

MIN_PIVOT = 1e-10
"""Curvature below this share of its first value means collinear terms or separable classes."""
_HISTORY = 6


class Memory(NamedTuple):
    hessian: Any
    """Of the loss alone, so that it serves every alpha."""
    history: Any = None
    """(age, 3, split, output, coordinate): past steps, and their changes to the gradient and the pull."""


def stepper(problem: Problem, alpha: Any) -> "_Smooth | _Sparse":
    return (_Smooth if problem.l1 is None else _Sparse)(problem, alpha)


def dot(a: Any, b: Any) -> Any:
    return (a * b).sum(axis=(-2, -1))


def _penalised(problem: Problem, hessian: Any, alpha: Any, pinned: Any) -> tuple[Any, Any]:
    """With the L2 penalty, and the diagonal that it had at the start.

    The loss is flat along a shift of all classes. Where the penalty is too, ``pinned`` gives it curvature.
    """
    matrix = hessian + problem.as_blocks(alpha * problem.penalty)
    if problem.n_blocks < problem.objective.n_outputs:
        matrix += problem.as_blocks(pinned, common_shift(problem.start.fitted)[:, None])
    free = problem.free.reshape(matrix.shape[:-1])
    matrix = matrix * free[..., None] * free[..., None, :] + (1 - free[..., None]) * jnp.eye(free.shape[-1])
    diagonal = jnp.diagonal(problem.typical + alpha * problem.penalty, axis1=1, axis2=2)[:, None]
    return matrix, (diagonal * problem.free).reshape(free.shape)


class _Smooth(NamedTuple):
    """L-BFGS around the Hessian's Cholesky factor."""

    problem: Problem
    alpha: Any

    def remember(self, hessian: Any) -> Memory:
        return Memory(hessian, jnp.zeros((_HISTORY, 3, *self.problem.free.shape)))

    def learn(self, memory: Memory, record: Any, usable: Any) -> Memory:
        history = jnp.concatenate([record[None], memory.history[:-1]])
        return memory._replace(history=jnp.where(usable[:, None, None], history, memory.history))

    def factorise(self, memory: Memory) -> tuple[Any, Any]:
        """The factor, and for each split whether it is sound.

        It is kept flat, in LAPACK's order. XLA would otherwise copy it at every step.
        """
        matrix, diagonal = _penalised(self.problem, memory.hessian, self.alpha, self.problem.typical)
        factor = jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
        sound = (jnp.diagonal(factor, axis1=2, axis2=3) ** 2 > MIN_PIVOT * diagonal).all(axis=(1, 2))
        return factor.mT.ravel(), sound

    def step(self, factor: Any, memory: Memory, x: Any, gradient: Any) -> tuple[Any, Any]:
        """The step, and as for ``homotopy.step``, a factor for the gradient."""
        steps = memory.history[:, 0]
        changes = memory.history[:, 1] + self.alpha * memory.history[:, 2]
        curvature = dot(steps, changes)
        inverse = jnp.where(curvature > 0, 1 / curvature, 0.0)

        def newest_first(vector: Any, pair: Any) -> tuple[Any, Any]:
            step, change, inverse = pair
            share = inverse * dot(step, vector)
            return vector - share[:, None, None] * change, share

        def oldest_first(vector: Any, pair: Any) -> tuple[Any, None]:
            step, change, inverse, share = pair
            return vector + (share - inverse * dot(change, vector))[:, None, None] * step, None

        vector, shares = jax.lax.scan(newest_first, gradient, (steps, changes, inverse))
        factor = factor.reshape(memory.hessian.shape).mT
        vector = cho_solve((factor, True), vector.reshape(*factor.shape[:-1], 1)).reshape(x.shape)
        vector = self._unshifted(vector)
        vector = jax.lax.scan(oldest_first, vector, (steps, changes, inverse, shares), reverse=True)[0]
        return -self._unshifted(vector) * self.problem.free, 1.0

    def _unshifted(self, vector: Any) -> Any:
        """The optimum has no shift of all classes. Rounding along it would grow from step to step."""
        several = self.problem.objective.n_outputs > 1
        return vector - common_shift(self.problem.start.fitted) @ vector if several else vector


class _Sparse(NamedTuple):
    """The exact minimum of a BFGS model plus the L1 penalty."""

    problem: Problem
    alpha: Any

    def remember(self, hessian: Any) -> Memory:
        return Memory(hessian)

    def learn(self, memory: Memory, record: Any, usable: Any) -> Memory:
        hessian, (step, change) = memory.hessian[:, 0], record[:2].reshape(2, len(usable), -1)
        expected = jnp.einsum("spq,sq->sp", hessian, step)
        real, modelled = ((step * vector).sum(axis=1, keepdims=True) for vector in (change, expected))
        usable = usable[:, None] & (real > 1e-3 * modelled) & (modelled > 0)
        gained, lost = jnp.where(
            usable, jnp.stack([change / jnp.sqrt(real), expected / jnp.sqrt(modelled)]), 0
        )
        return Memory(
            (hessian + gained[:, None] * gained[..., None] - lost[:, None] * lost[..., None])[:, None]
        )

    def factorise(self, memory: Memory) -> tuple[Any, Any]:
        return None, jnp.ones(len(memory.hessian), bool)

    def step(self, factor: Any, memory: Memory, x: Any, gradient: Any) -> tuple[Any, Any]:
        problem = self.problem
        intercept = jnp.zeros_like(problem.gram).at[:, 0, 0].set(problem.typical[:, 0, 0])
        matrix, diagonal = _penalised(problem, memory.hessian, self.alpha, intercept)
        l1 = jnp.broadcast_to(self.alpha * problem.l1[:, None], x.shape)

        def of_split(parts: Any) -> Any:
            matrix, diagonal, x, gradient, l1 = parts
            allowed = diagonal > 0
            scale = jnp.where(allowed, jnp.sqrt(diagonal), 1.0)
            quadratic = Quadratic.dense(matrix / jnp.outer(scale, scale), len(matrix))
            return homotopy.step(quadratic, x, gradient, l1, allowed, scale)

        flat = (array.reshape(len(x), -1) for array in (diagonal, x, gradient, l1))
        step, magnifier = over_batch(of_split, (matrix[:, 0], *flat))
        return step.reshape(x.shape), magnifier
