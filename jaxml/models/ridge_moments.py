"""Least squares on many rows: fold moments, one decomposition for all alphas, scores as quadratic forms."""

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.cores import THREADED_MATRIX, across_cores, in_threads, n_parts
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.tiles import Rows
from jaxml.models.basis import Coefficients, Design, Frame, shared_frame, typical
from jaxml.models.moments import Moments, RowSets, geometry, row_sets, split_moments
from jaxml.models.spectrum import error_yardstick, refit_status, solve_ridges, squared_error, status_from

_ROWS_PER_CORE = 16_384
_COEFFICIENT_SLACK = 1e-5
"""Scores may be right while coefficients are not, since collinear terms' errors cancel, but only so far."""


class MomentPath:
    """What the paths that start from moments have in common."""

    def __init__(self, job: Job, design: Design) -> None:
        self.job, self.design = job, design
        self.frame = shared_frame(design, job.data)
        self.y_shift = typical(job.data.y, job.data) * design.centred

    def moments(self, splits: np.ndarray, small: bool) -> Moments:
        sets = row_sets(self.job, self.design.terms, splits)
        of_rows = partial(
            _moments, self.job.rows, frame=self.frame, y_shift=self.y_shift, design=self.design, small=small
        )
        if not self.spreads(small) or self.job.length < _ROWS_PER_CORE * 2:
            return of_rows(sets)
        hands = sets.tiles.deal(min(n_parts(), self.job.length // _ROWS_PER_CORE))
        parts = in_threads(of_rows, [sets._replace(tiles=hand) for hand in hands])
        return jax.tree.map(lambda *sums: reduce(np.add, sums), *parts)

    def spreads(self, small: bool) -> bool:
        """Whether a call per core beats one call."""
        return not small and _in_turn(self.design) and self.design.terms.size < THREADED_MATRIX

    def frames(self, count: int) -> Frame:
        return Frame(*(np.broadcast_to(array, (count, len(array))) for array in self.frame))

    def coefficients(self, coef: Any, degrees: np.ndarray) -> Coefficients:
        """A solution that was accepted at alpha 0 has full rank."""
        rank = np.array([self.design.terms.size_at(degree) - 1 for degree in degrees])
        return Coefficients(coef, np.broadcast_to(rank[:, None], coef.shape[:-2]))


class RidgeFromMoments(MomentPath):
    name = "moments"

    def cost(self, n_lines: int) -> Cost:
        size, targets, plan = self.design.terms.size, self.job.data.n_targets, self.job.plan
        rows_per_split = self.job.length * plan.n_repeats / max(plan.n_splits, 1)
        # Summing the sets is quadratic in a block's splits: the constant keeps them to a few hundred.
        split_bytes = 8 * size * ((12 + 3 * n_lines) * size + 6 * targets) + 8 * rows_per_split
        split_flops = 2 * rows_per_split * size * (size + targets) + 40 * n_lines * size**3
        return Cost(
            max(split_bytes, self.job.budget / 256),
            48 * size * targets,
            split_flops,
            6 * size**2 * targets,
            size,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        solve = partial(
            _fit_and_score,
            frame=self.frame,
            y_shift=self.y_shift,
            alphas=hyper["alpha"],
            design=self.design,
            degrees=tuple(hyper["degree"].tolist()),
            small=small,
        )
        moments = self.moments(splits, small)
        coef, errors, error, coef_error = (
            across_cores(solve, moments) if self.spreads(small) else solve(moments)
        )
        error, errors = np.array(error), np.asarray(errors)
        status = status_from(error)
        if (refit := splits == self.job.plan.n_splits).any():
            error[refit] = np.asarray(coef_error)[-1]
            status[refit] = refit_status(self.design, self.frame, np.asarray(coef)[-1], error[-1])
        fit = Fit(self.coefficients(coef, hyper["degree"]), None, error, status)
        return Fits(self.frames(len(splits)), fit, (errors[:, 0], errors[:, 1]))


def _in_turn(design: Design) -> bool:
    """On a CPU, large matrices are faster one split at a time, while they are in the cache."""
    return jax.default_backend() == "cpu" and design.terms.size > 64


@kernel
def _moments(rows: Rows, sets: RowSets, frame: Frame, y_shift: Any, *, design: Design) -> Moments:
    return split_moments(design, frame, y_shift, rows, sets)


@kernel
def _fit_and_score(
    moments: Moments, frame: Frame, y_shift: Any, alphas: Any, *, design: Design, degrees: tuple[int, ...]
) -> Any:
    def of_split(sides: Moments) -> Any:
        train = jax.tree.map(lambda array: array[0], sides)
        shape = geometry(design, frame, train.gram)
        ridges = solve_ridges(design, shape, train, y_shift, alphas, degrees)
        mse, precise = jax.vmap(squared_error, (None, 0))(ridges.coef, sides)

        modes = jnp.concatenate([-(shape.means @ ridges.vectors)[:, None], ridges.vectors], axis=1)
        on_test = jnp.abs((sides.gram[1] @ modes * modes).sum(axis=1)) / sides.gram[1, 0, 0]
        on_either = jnp.fmax(on_test[:, None], ridges.share / shape.mass)
        error = (ridges.error(on_either) / error_yardstick(jnp.fmax(*mse), train)).max(axis=-1)
        error = jnp.maximum(error, _COEFFICIENT_SLACK * ridges.coef_error)
        coef = ridges.coef + jnp.outer(y_shift, jnp.arange(design.terms.size) == 0)
        return coef, jnp.where(precise, mse, jnp.nan), error, ridges.coef_error

    return jax.lax.map(of_split, moments) if _in_turn(design) else jax.vmap(of_split)(moments)
