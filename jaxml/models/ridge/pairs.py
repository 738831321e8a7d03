"""A pair of ridge fits' error, and their distance from each other, as quadratic forms in test moments."""

from dataclasses import replace

import numpy as np

from jaxml.core.compiling import EPS
from jaxml.core.plan import TEST
from jaxml.core.protocol import Cost, Fit, Fits, Hyper
from jaxml.core.status import Status
from jaxml.models.moments.path import MomentPath
from jaxml.models.ridge.from_moments import RidgeFromMoments
from jaxml.resampling.pairs import PairPlan

_TOLERANCE = 1e-7
"""Relative to the error. The resampling itself is far rougher."""


class RidgePairs:
    """Its split ``i`` is the pair ``2 i`` and ``2 i + 1`` of ``single``'s.

    Its squared errors are the pair's variance, in place of a training error, and its mean error against
    ``target``. No other path knows pairs, so one that it cannot vouch for fails rather than stays pending.
    """

    def __init__(self, single: RidgeFromMoments, plan: PairPlan, target: np.ndarray) -> None:
        job = single.job
        self.name, self._single, self._plan = single.name, single, plan
        self._tests = MomentPath(
            replace(job, data=replace(job.data, y=target), plan=plan.base), single.design
        )

    def cost(self, n_lines: int) -> Cost:
        *parts, matrix_size = self._single.cost(n_lines)
        return Cost._make([*(2 * part for part in parts), matrix_size])

    @np.errstate(all="ignore")
    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        both = np.minimum(2 * splits[:, None] + np.arange(2), self._plan.n_splits)
        fit = self._single.run(both.ravel(), hyper, small).fit
        coef = np.array(fit.params.coef).reshape(len(splits), 2, *fit.params.coef.shape[1:])
        coef[..., 0] -= self._tests.y_shift

        numbers, which = np.unique(self._plan.numbers.take(both[:, 0], mode="clip"), return_inverse=True)
        gram, cross, squares = (np.asarray(each)[which, TEST] for each in self._tests.moments(numbers, small))
        cross, squares = cross[:, None, None, None], squares[:, None, None, None]
        images = (coef.reshape(len(splits), -1, gram.shape[-1]) @ gram).reshape(coef.shape)
        error = (((images - 2 * cross) * coef).sum(axis=-1) + squares).mean(axis=1)
        variance = (np.diff(images, axis=1) * np.diff(coef, axis=1)).sum(axis=(1, -1)) / 2
        gross = (np.einsum("s...p,spp->s...", coef**2, gram) + squares).mean(axis=1)

        precise = (_TOLERANCE * error >= 16 * EPS * self._single.design.strictness * gross).all(axis=-1)
        solved = ~fit.status.reshape(coef.shape[:4]).any(axis=1)
        status = np.where(precise & solved, np.int8(Status.OK), np.int8(Status.NOT_CONVERGED))
        mass = gram[:, :1, :1, None]
        means = [np.where(mass > 0, np.maximum(sums, 0) / mass, 0.0) for sums in (variance, error)]
        return Fits(None, Fit(None, None, None, status), means)
