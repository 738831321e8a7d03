"""A path for standardised logistic fits that are too small, and too few, to pay for compiling."""

from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations_with_replacement
from typing import Any

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import expit

from jaxml.core.compiling import EPS
from jaxml.core.cores import in_threads, n_parts
from jaxml.core.plan import TRAIN
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.features import Terms
from jaxml.models.basis import Coefficients, Frame, expand, rounding_level
from jaxml.models.spectrum import status_from

_TOLERANCE = 1e-7
_MAX_STEPS, _SLOW_PROGRESS, _SHORTEST_STEP = 60, 0.04, 1e-4


@dataclass(frozen=True, eq=False)
class InNumPy:
    """Each split standardises its own terms, and each degree takes the leading ones."""

    job: Job
    terms: Terms
    name = "Newton in NumPy"

    def cost(self, n_lines: int) -> Cost:
        size, rows, outputs = self.terms.size, self.job.data.n_rows, self.job.data.n_outputs
        return Cost(32 * rows * size, 16 * (rows + size) * outputs, size**2 * (rows + 10 * size), 0, size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        parts = np.array_split(splits, min(n_parts(), len(splits)))
        found = in_threads(lambda part: [self._fit(split, hyper) for split in part], parts)
        shift, scale, coef, error = map(np.array, zip(*chain(*found), strict=True))
        frames = Frame(shift, scale)
        fit = Fit(Coefficients(coef), None, error, status_from(error, _TOLERANCE))
        return Fits(frames, fit, predict=partial(self._predict, splits, frames, coef))

    @np.errstate(all="ignore")
    def _predict(self, splits: Any, frames: Frame, coef: np.ndarray, position: int, side: int) -> np.ndarray:
        X = self.job.data.X[self.job.plan.rows(splits[position], side)]
        terms = expand(self.terms, Frame(frames.shift[position], frames.scale[position]), X)
        eta = coef[position].reshape(-1, len(terms)) @ terms
        return np.moveaxis(eta.reshape(*coef.shape[1:-1], len(X)), -1, 0)

    @np.errstate(all="ignore")
    def _fit(self, split: int, hyper: Hyper) -> tuple[np.ndarray, ...]:
        data, terms, rows = self.job.data, self.terms, self.job.plan.rows(split, TRAIN)
        rows = rows[data.weight[rows] > 0]
        X, y, weight = data.X[rows], data.y[rows], data.weight[rows]
        share = weight / weight.sum()
        shift = X[0] + share @ (X - X[0])
        reach = abs(X - shift).max(axis=0)
        varies = reach > 2 * EPS * abs(shift)
        frame = Frame(shift, np.ldexp(0.5, np.frexp(np.where(varies, reach, abs(shift) + (shift == 0)))[1]))

        working = expand(terms, frame, X)
        means = working @ share
        working -= means[:, None]
        spread = np.sqrt(working**2 @ share)
        used = np.flatnonzero(
            (spread > rounding_level(len(X)) * abs(means)) & (terms.expand(1.0 * varies) > 0)
        )
        standardized = working[used] / spread[used, None]

        coef = np.zeros((*hyper["alpha"].shape, data.n_outputs, terms.size))
        error = np.full(hyper["alpha"].shape, np.inf)
        solve = partial(_along_alphas, n_classes=max(data.n_outputs, 2))
        for line, degree in enumerate(hyper["degree"].tolist() if np.isfinite(spread).all() else ()):
            own = used[: np.searchsorted(used, terms.size_at(degree))]
            found, error[line] = solve(standardized[: len(own)], y, weight, hyper["alpha"][line])
            coef[line][..., own] = found[..., 1:] / spread[own]
            coef[line][..., 0] = found[..., 0] - coef[line] @ means
        return *frame, coef, np.where(np.isfinite(coef).all(axis=(2, 3)), error, np.inf)


def _along_alphas(
    terms: np.ndarray, y: np.ndarray, weight: np.ndarray, alphas: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """From standardised (term, row) to coefficients (alpha, output, term), and their relative errors.

    Without a penalty or a class there may be no optimum, so those fits are declined.
    """
    goal = 1.0 * (y[:, 0] == np.arange(n_classes)[:, None])
    complete, goal = goal.any(axis=1).all(), goal[1:] if n_classes == 2 else goal
    terms, share = np.vstack([np.ones(len(y)), terms]), weight / weight.sum()
    coef, error = np.zeros((len(alphas), len(goal), len(terms))), np.full(len(alphas), np.inf)
    start = coef[0].copy()
    for point in np.argsort(-alphas) if complete else ():
        if alphas[point] > 0:
            penalty = alphas[point] / weight.sum() * (np.arange(len(terms)) > 0)
            coef[point], error[point] = _newton(terms, goal, share, penalty, start)
            start = coef[point]
    return coef, error


def _newton(
    terms: np.ndarray, goal: np.ndarray, share: np.ndarray, penalty: np.ndarray, coef: np.ndarray
) -> tuple[np.ndarray, float]:
    """The Hessian is kept while each step still gains most of a digit."""

    def evaluate(coef: np.ndarray) -> tuple[float, np.ndarray]:
        eta = coef @ terms
        total = np.logaddexp(0, eta[0]) if len(eta) == 1 else np.logaddexp.reduce(eta)
        value = (total - (goal * eta).sum(axis=0)) @ share + (coef**2 @ penalty).sum() / 2
        return value, expit(eta) if len(eta) == 1 else np.exp(eta - total)

    (value, probability), factor, before = evaluate(coef), None, np.inf
    for _ in range(_MAX_STEPS):
        gradient = ((probability - goal) * share) @ terms.T + penalty * coef
        if factor is None:
            try:
                factor = np.linalg.cholesky(_hessian(terms, probability, share, penalty)).T, False
            except np.linalg.LinAlgError:
                break
        step = cho_solve(factor, gradient.ravel(), check_finite=False).reshape(coef.shape)
        decrement, length = np.vdot(gradient, step), 1.0
        if (error := np.sqrt(abs(decrement) / value)) <= _TOLERANCE:
            return coef - step, error
        while not (trial := evaluate(coef - length * step))[0] <= value * (1 + 64 * EPS):
            if (length := length / 2) < _SHORTEST_STEP:
                return coef, np.inf
        coef, (value, probability) = coef - length * step, trial
        factor, before = None if decrement > _SLOW_PROGRESS * before or length < 1 else factor, decrement
    return coef, np.inf


def _hessian(
    terms: np.ndarray, probability: np.ndarray, share: np.ndarray, penalty: np.ndarray
) -> np.ndarray:
    n_outputs, size = len(probability), len(terms)
    blocks = np.empty((n_outputs, size, n_outputs, size))
    for a, b in combinations_with_replacement(range(n_outputs), 2):
        # A matrix times its own transpose takes half the work.
        scaled = terms * np.sqrt(share * probability[a] * abs((a == b) - probability[b]))
        blocks[a, :, b] = blocks[b, :, a] = scaled @ scaled.T * (1 if a == b else -1)
    if n_outputs > 1:
        blocks[:, 0, :, 0] += 1  # The intercepts' common level is free.
    hessian = blocks.reshape(n_outputs * size, -1)
    hessian[np.diag_indices_from(hessian)] += np.tile(penalty, n_outputs)
    return hessian
