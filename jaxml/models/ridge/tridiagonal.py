"""Ridge on hundreds of plain columns, on a CPU.

Reducing a Gram matrix to tridiagonal form is the first quarter of its eigendecomposition, and already leaves
each alpha a solve in linear time. It rounds as coarsely as the largest eigenvalue, so it declines columns on
far scales, which the whitening of the usual path then takes.
"""

from typing import Any

import jax
import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from jaxml.core.algebra import diagonal, outer
from jaxml.core.compiling import EPS, kernel
from jaxml.core.cores import in_parts
from jaxml.core.plan import TRAIN
from jaxml.core.protocol import Hyper, Job
from jaxml.models.basis import Design, with_constant
from jaxml.models.moments.path import reads_in_place
from jaxml.models.moments.sums import Moments, geometry
from jaxml.models.ridge.from_moments import RidgeFromMoments, judged

_MANY_TERMS = 128
_MARGIN = 16
"""A step of refinement is only a sample of the error."""


def suits_tridiagonal(job: Job, design: Design, hyper: Hyper) -> bool:
    """One alpha needs no decomposition, and many fits are quicker from eigenvectors."""
    size, alphas = design.terms.size, hyper["alpha"]
    few_fits = size >= _MANY_TERMS and np.ptp(alphas) > 0 and 2 * len(alphas) * job.data.n_targets < size
    return bool(few_fits) and design.terms.degree == 1 and reads_in_place(job, design)


class RidgeByTridiagonal(RidgeFromMoments):
    def _solve(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Any:
        moments, size = self.moments_by_part(splits), self.design.terms.size

        def of_part(part: slice) -> Any:
            found = [
                self._of_split(Moments(*sides), hyper["alpha"]) for sides in zip(*moments(part), strict=True)
            ]
            return tuple(map(np.stack, zip(*found, strict=True)))

        return in_parts(of_part, len(splits), size**2, 5 * size**3)

    def _of_split(self, both: Moments, alphas: np.ndarray) -> Any:
        design, train = self.design, both.sides[TRAIN]
        shape = geometry(design, self.frame, train.gram)
        root, y_mean = diagonal(shape.factor), train.cross[:, 0] / shape.mass
        # In the model's own terms, where the penalty is the plain norm.
        matrix = shape.gram / outer(root, root)
        pull = (train.cross[:, 1:] - outer(train.cross[:, 0], shape.means)) / root
        system = _Tridiagonal(matrix, alphas[0])
        x = system.solve(np.broadcast_to(pull, (alphas.size, *pull.shape)))
        left = pull - (x.reshape(-1, len(root)) @ matrix).reshape(x.shape) - alphas[0, :, None, None] * x
        coef = with_constant(y_mean if design.fit_intercept else -self.y_shift, x / root, shape.means)[None]
        step = with_constant(0.0, system.solve(left) / root, shape.means).reshape(-1, design.terms.size)

        # Centring leaves a rounding error in the matrix that no residual shows.
        rounded = system.highest + shape.mass * ((shape.means / root) ** 2).sum() if shape.trusted else np.nan
        moved = np.fmax(*(abs(np.vecdot(step @ both.gram, step)) / both.gram[:, :1, 0])) ** 0.5
        error = _MARGIN * rounded / system.highest * moved.reshape(coef.shape[:-1])
        coef_error = EPS * rounded / np.maximum(system.lowest + alphas, 0)
        return judged(design, coef, self.y_shift, both.sides, error, coef_error)


class _Tridiagonal:
    """``matrix + alpha * identity`` for several alphas. Its solutions are NaN where that is not definite."""

    def __init__(self, matrix: np.ndarray, alphas: np.ndarray) -> None:
        packed, self._main, self._beside, self._scales = map(np.asarray, _reduce(matrix, small=False))
        self._reflectors, self._alphas = packed.T, alphas
        self.lowest, self.highest = np.nan, np.nan
        if np.isfinite(self._main @ self._main + self._beside @ self._beside):
            self.lowest, self.highest = (
                eigvalsh_tridiagonal(self._main, self._beside, "i", (end, end))[0]
                for end in (0, len(matrix) - 1)
            )

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """(alpha, target, term)"""
        rotated = self._rotate(vectors, "T")
        for alpha, each in zip(self._alphas, rotated, strict=True):
            *_, solution, failed = lapack.dptsv(self._main + alpha, self._beside, each.T)
            each[:] = np.nan if failed else solution.T
        return self._rotate(rotated, "N")

    def _rotate(self, vectors: np.ndarray, transpose: str) -> np.ndarray:
        rest = vectors.reshape(-1, vectors.shape[-1])[:, 1:].T
        workspace = 64 * (rest.shape[1] + 65)  # With less, LAPACK applies one reflector at a time.
        rest = lapack.dormqr("L", transpose, self._reflectors, self._scales, rest, workspace)[0]
        return np.concatenate([vectors[..., :1], rest.T.reshape(*vectors.shape[:-1], -1)], axis=-1)


@kernel
def _reduce(matrix: Any) -> Any:
    """SciPy's own wrapper would hold the interpreter's lock, and so keep the other cores waiting."""
    packed, *rest = jax.lax.linalg.tridiagonal(matrix.T, lower=True)
    return packed[1:, :-1].T, *rest
