"""A second opinion on the runs that a general solver has ended.

Such a solver sees only the coordinates that it was given. Where they are nearly dependent, as raw powers are,
or where curvature has vanished, as on separable classes, rounding hides the way on and it may claim success.
So its eta is compared with that of the plain path. The coefficients stay the solver's own.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxml.core.compiling import kernel
from jaxml.core.cores import over_batch
from jaxml.core.protocol import Fit, Fits, Hyper
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.models.basis import Frame
from jaxml.models.linear import Linear
from jaxml.models.objective import Softmax
from jaxml.models.stepped.posed import MeanObjective
from jaxml.solvers import relative_step

_SLACK = 30
"""A solver measures its distance in another norm, so its word counts up to this many times the tolerance."""


@kernel
def review(rows: Rows, weights: Any, lines: Hyper, fits: Fits, tol: Any, *, linear: Linear) -> Fits:
    """A block's fits in the plain path's basis, each with its true distance and the status that follows."""

    def of_split(split: tuple[Any, Fits]) -> Fits:
        weight, (frame, fit, *_) = split
        resample = rows._replace(weight=weight)
        basis = linear.prepare(resample)
        of_line = partial(_review, linear, resample, basis, frame, tol)
        return Fits(basis, over_batch(lambda run: of_line(*run), (lines, fit)))

    return over_batch(of_split, (weights, fits))


def _review(linear: Linear, rows: Rows, basis: Frame, frame: Frame, tol: Any, line: Hyper, fits: Fit) -> Fit:
    """``fits`` are one line's, in ``frame``."""
    mean, optimum = MeanObjective(linear, rows, line), linear.fit(basis, rows, **line)
    start, smooth = mean.start(), not linear.design.termwise

    def eta_of(frame: Frame, fit: Fit) -> Any:
        eta = jnp.where(rows.weight[:, None] > 0, linear.predict(frame, fit.params, rows.X), 0.0)
        if isinstance(linear.objective, Softmax):  # No probability sees what all classes share.
            return eta - eta.mean(axis=1, keepdims=True, where=start.fitted) * start.fitted
        return eta

    def size(eta: Any) -> Any:
        return jnp.sqrt(mean.share @ eta**2) * start.fitted

    def judge(fit: Fit) -> Fit:
        eta, best = eta_of(frame, fit), eta_of(basis, optimum)
        length, whole = size(eta - best), size(best)
        if isinstance(linear.objective, Softmax):
            length, whole = length.max(), whole.max()
        distance = relative_step(length, whole, start.unit).max()
        claimed = fit.status == Status.OK.value
        status = jnp.select(
            [
                fit.status > Status.NOT_CONVERGED.value,
                jnp.isin(optimum.status, jnp.array([Status.NO_FINITE_OPTIMUM.value, Status.IMPRECISE.value])),
                optimum.status != Status.OK.value,
                jnp.where(claimed, distance <= _SLACK * tol, smooth & (distance <= tol)),
            ],
            [fit.status, optimum.status, fit.status, Status.OK.value],
            Status.NOT_CONVERGED.value,
        )
        params = _least_norm(linear, basis, rows._replace(y=eta), line) if smooth else fit.params
        return Fit(params, fit.steps, distance, status.astype(jnp.int8))

    return jax.vmap(judge)(fits)


def _least_norm(linear: Linear, basis: Frame, rows: Rows, line: Hyper) -> Any:
    """Of the coefficients that give this eta, those with the least penalty: the choice of every fast path.

    With dependent terms, a solver that scales its steps drifts in directions that no training row sees.
    """
    least_squares = Linear(linear.design, wide=linear.wide)
    return least_squares.fit(basis, rows, degree=line["degree"], alpha=jnp.float64(0)).params
