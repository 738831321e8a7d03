"""One least-squares candidate with many terms, on many resamples, by conjugate gradients in NumPy.

Whitened by the Gram matrix of all the rows, a resample's is near the identity. A few dozen products with the
rows then solve it, where making it would take one for every term.
"""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.linalg import norm

from jaxml.core.algebra import bordered, dots, whitening
from jaxml.core.cores import in_parts
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.models.basis import Design, expand, with_level
from jaxml.models.moments.path import MomentPath
from jaxml.models.moments.sums import Moments, geometry
from jaxml.models.ridge.spectrum import refit_status, solve_ridges, status_from
from jaxml.resampling.lazy import CountedPlan

_MIN_TERMS, _MIN_ROWS_PER_TERM, _MIN_SPLITS = 56, 4, 16
_MAX_STEPS, _TILE = 80, 512
_GOAL, _PROBE_GOAL = 1e-12, 1e-7
"""For the equations' residual: relative to the norm of y's residuals, and beside a probe of unit variance."""


def suits_conjugate_gradients(job: Job, design: Design, hyper: Hyper) -> bool:
    size, alphas = design.terms.size, hyper["alpha"]
    many = isinstance(job.plan, CountedPlan) and job.plan.n_splits >= _MIN_SPLITS and size >= _MIN_TERMS
    one_penalty = len(alphas) == 1 and design.fit_intercept and not (design.standardize and alphas[0])
    has_room = job.on_host and 32 * job.length * size <= job.budget
    is_tall = len(job.data.live_rows) >= _MIN_ROWS_PER_TERM * size
    return many and one_penalty and has_room and is_tall and job.data.n_targets == 1


class _Whitened(NamedTuple):
    """Around the fit on all rows. A resample's coefficients are ``centre + change @ whiten``."""

    centre: np.ndarray
    whiten: np.ndarray
    terms: np.ndarray
    """(row, term), times the roots of the weights, as the ``residuals`` are."""
    residuals: np.ndarray
    penalty: np.ndarray
    pull: np.ndarray
    """The penalty's gradient."""
    finest: float
    """The shortest term's norm: a coefficient that the penalty all but removes needs its digits too."""

    def times(self, counts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        found = vectors @ self.penalty
        for first in range(0, len(self.terms), _TILE):
            eta = vectors @ (tile := self.terms[first : first + _TILE]).T
            found += np.multiply(eta, counts[:, first : first + _TILE], out=eta) @ tile
        return found

    def solve(self, counts: np.ndarray, right: np.ndarray, goal: float) -> np.ndarray:
        """NaN for a resample that does not reach the goal."""
        found, going = np.full_like(right, np.nan), np.arange(len(right))
        x, left, direction, squares = np.zeros_like(right), right, right, dots(right, right)
        for _ in range(_MAX_STEPS):
            if not (stays := squares > goal**2).all():
                found[going[squares <= goal**2]] = x[squares <= goal**2]
                state = going, counts, x, left, direction, squares
                going, counts, x, left, direction, squares = (array[stays] for array in state)
            if not len(going):
                break
            pushed = self.times(counts, direction)
            length = (squares / dots(direction, pushed))[:, None]
            x, left, before = x + length * direction, left - length * pushed, squares
            squares = dots(left, left)
            direction = left + (squares / before)[:, None] * direction
        return found


class RidgeByConjugateGradients(MomentPath):
    name = "conjugate gradients"

    def __init__(self, job: Job, design: Design, hyper: Hyper) -> None:
        super().__init__(job, design)
        self.alpha = hyper["alpha"][None]

    def cost(self, n_lines: int) -> Cost:
        n, size = self.job.length, self.design.terms.size
        return Cost(20 * n + 96 * size, 48 * size, 160 * n * size, 0, 0)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, problem = self.job, self._whitened
        counts = cast(CountedPlan, job.plan).small_counts(splits, job.data.n_rows)
        probe, goal = np.random.default_rng(0).normal(size=len(problem.pull)), _GOAL * norm(problem.residuals)

        def of_part(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            own = counts[part]
            # Only a right side from outside the data shows a direction that the resample leaves open.
            gain = norm(problem.solve(own, np.tile(probe, (len(own), 1)), _PROBE_GOAL), axis=1)
            right = own * problem.residuals @ problem.terms - problem.pull
            change = problem.solve(
                own, np.where(np.isnan(gain)[:, None], np.nan, right), problem.finest * goal
            )
            squares, sides = (problem.residuals - change @ problem.terms.T) ** 2, (own, own == 0)
            errors = np.column_stack([dots(side, squares) / (side @ job.data.weight) for side in sides])
            return change @ problem.whiten, errors, goal * gain / np.sqrt(dots(own, squares))

        change, errors, error = in_parts(of_part, len(splits), _TILE, self.cost(1).split_flops)
        coef = self.coefficients(problem.centre + change[:, None, None, None], hyper["degree"])
        fit = Fit(coef, None, error[:, None, None], status_from(error[:, None, None]))
        return Fits(self.frames(len(splits)), fit, errors.T[..., None, None, None])

    @cached_property
    @np.errstate(all="ignore")
    def _whitened(self) -> _Whitened:
        """NaN, which declines every fit, if the moments cannot vouch for the one on all rows."""
        data, design, root = self.job.data, self.design, np.sqrt(self.job.data.weight)
        terms = expand(
            design.terms, self.frame, np.where(root[:, None] > 0, data.X, self.frame.shift), axis=1
        )
        terms *= root[:, None]
        y = np.where(root > 0, data.y[:, 0] - self.y_shift, 0.0) * root
        moments = Moments((terms.T @ terms)[None], (y @ terms)[None, None], np.array([[y @ y]]))
        shape = geometry(design, self.frame, moments.gram)
        ridge = solve_ridges(
            design, shape, moments, self.y_shift, self.alpha, (design.terms.degree,), lone=True
        )
        coef, penalty = ridge.coef.ravel(), bordered(self.alpha.item() * shape.penalty.squeeze())
        centre = with_level(coef[None], self.y_shift)
        trusted = refit_status(design, self.frame, centre, ridge.coef_error).item() == Status.OK
        whiten = whitening(moments.gram[0] + penalty) * (1 if trusted else np.nan)
        pushed, white = whiten @ penalty, terms @ whiten.T
        shares = np.einsum("rt,rt->t", white, white)
        finest = np.sqrt(shares.min(where=shares > 0, initial=1))
        return _Whitened(centre, whiten, white, y - terms @ coef, pushed @ whiten.T, pushed @ coef, finest)
