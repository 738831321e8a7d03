"""All that inference needs from the rows of an unpenalised fit, in a size that does not grow with them.

The rows' terms are first made orthonormal, so collinearity never meets a Gram matrix. Variances reach the
original units as sums of squares of transformed factors, which cannot cancel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.compiling import EPS
from jaxml.core.tiles import Rows
from jaxml.models.basis import Design, Frame
from jaxml.models.inference.families import FAMILIES, AtEta
from jaxml.models.inference.span import Span, over_tiles, span_of

_LARGEST_STEP = 0.1
"""In any row's eta. Where the likelihood rises for ever, Newton's step stays near 1."""
_NEGLIGIBLE = 1e-10


class Information(NamedTuple):
    """For weights scaled to a mean of 1. Arrays per coefficient have the axes (output, term)."""

    family: str
    span: Span
    n_rows: int
    mean_weight: float
    weighted: bool
    """Whether the weights differ."""
    estimable: np.ndarray
    classical: np.ndarray
    """Standard errors in the original units, for a noise variance of 1."""
    sandwich: np.ndarray
    """(relative or frequency weights, power of ``1 - leverage``, output, term): robust standard errors."""
    squares: np.ndarray
    """Per output: the sum of squared Pearson residuals, and exactly 0 where they are only rounding."""
    log_density: float
    """The sum over the rows. For least squares, only the part that the weights add."""


@dataclass(frozen=True)
class _Sample:
    family: str
    span: Span
    rows: Rows

    def total(self, function: Callable[[Rows, np.ndarray, np.ndarray, AtEta], Any], coef: np.ndarray) -> Any:
        """The sums over tiles, each given with its terms, its orthonormal terms and the likelihood there."""

        def of_tile(tile: Rows, terms: np.ndarray) -> Any:
            modes, eta = (self.span.seen.T @ terms.T).T, (coef @ terms.T).T
            return function(tile, terms, modes, FAMILIES[self.family](tile.y, eta))

        parts = over_tiles(of_tile, self.span.design, self.span.frame, self.rows)
        return reduce(lambda sums, more: tuple(map(add, sums, more)), parts)


def information(
    family: str, design: Design, frame: Frame, rows: Rows, coef: np.ndarray
) -> Information | None:
    """None if ``coef``, in the working basis, is not at a maximum of the likelihood."""
    live = rows.weight[rows.weight > 0]
    span = span_of(design, frame, rows := rows._replace(weight=rows.weight / live.mean()))
    sample = _Sample(family, span, rows)
    try:
        step, inverse = _newton_step(sample, coef)
    except np.linalg.LinAlgError:
        return None
    to_raw = design.terms.sparse_translation(-frame.shift / frame.scale).T
    # The fit has left out a term that is absent and has no coefficient: it does not confound the others.
    left_out = span.absent & ~coef.any(axis=0)
    estimable = span.determines(to_raw.multiply(~left_out).tocsr()) & ~left_out
    loadings, unit = to_raw @ span.seen, design.terms.expand(frame.scale)
    variance = (loadings**2).sum(axis=1)[None]
    if inverse is not None:
        variance = np.stack([(loadings @ inverse[k, :, k] * loadings).sum(axis=1) for k in range(len(coef))])

    # The step rids a perfect fit's residuals of the solver's error.
    coef = coef + step @ span.seen.T
    mean_weight = float(live.mean())

    def of_tile(tile: Rows, terms: np.ndarray, modes: np.ndarray, found: AtEta) -> Any:
        weight, squares = tile.weight, found.residual**2
        if inverse is None:
            meat = _least_squares_meat(modes, loadings, found.residual, weight, mean_weight)
            size = np.maximum(abs(tile.y), abs(terms) @ abs(coef.T))
            return meat, weight @ squares, weight @ (4 * EPS * size) ** 2, np.log(weight).sum() / 2, 0
        meat = _meat(modes, loadings, inverse, found.residual, weight, mean_weight)
        spread = np.maximum(found.covariance.diagonal(axis1=1, axis2=2), np.finfo(float).tiny)
        unsettled = np.count_nonzero(~(abs(modes @ step.T) <= _LARGEST_STEP))
        return meat, weight @ (squares / spread), 0.0, weight @ found.log_density, unsettled

    meat, squares, rounding, log_density, unsettled = sample.total(np.errstate(all="ignore")(of_tile), coef)
    if unsettled:
        return None
    noisy = squares > rounding
    return Information(
        family=family,
        span=span,
        n_rows=len(live),
        mean_weight=mean_weight,
        weighted=bool(np.ptp(live) > 4 * EPS * live[0]),
        estimable=estimable,
        classical=np.sqrt(variance) / unit,
        sandwich=np.where(noisy[:, None], np.sqrt(meat), 0.0) / unit,
        squares=squares * noisy,
        log_density=float(log_density),
    )


def _newton_step(sample: _Sample, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """In orthonormal terms, with the inverse Hessian (output, mode, output, mode): None is the identity."""
    shape, gaussian = (len(coef), sample.span.rank), sample.family == "gaussian"

    def of_tile(tile: Rows, _: np.ndarray, modes: np.ndarray, found: AtEta) -> Any:
        hessian = np.zeros(0 if gaussian else 2 * shape)
        for one, other in () if gaussian else np.ndindex(len(coef), len(coef)):
            hessian[one, :, other] = modes.T * (tile.weight * found.covariance[:, one, other]) @ modes
        return found.residual.T * tile.weight @ modes, hessian

    gradient, hessian = sample.total(of_tile, coef)
    if gaussian:
        return gradient, None
    whiten = np.linalg.inv(np.linalg.cholesky(hessian.reshape(gradient.size, gradient.size)))
    inverse = (whiten.T @ whiten).reshape(hessian.shape)
    return np.tensordot(inverse, gradient), inverse


def _copies(weight: np.ndarray, mean_weight: float) -> np.ndarray:
    """(2, rows): the weight of one observation, if the weights are relative and if they are frequencies."""
    return np.stack([weight, np.full_like(weight, 1 / mean_weight)])


def _least_squares_meat(
    modes: np.ndarray, loadings: np.ndarray, residual: np.ndarray, weight: np.ndarray, mean_weight: float
) -> np.ndarray:
    """Each row's squared influence on each coefficient, summed with 0, 1 and 2 corrections for leverage."""
    influence, own = (modes @ loadings.T) ** 2, _copies(weight, mean_weight)
    slack = 1 - own * (modes**2).sum(axis=1)
    exact = slack < _NEGLIGIBLE
    factors = (weight * own)[:, None] / np.where(exact, 1.0, slack)[:, None] ** np.arange(3)[:, None]
    meat = (factors[:, :, None] * residual.T**2) @ influence
    # A row of leverage 1 has no residual to show its noise, so what rests on it has no robust error.
    unknown = (exact * weight) @ influence > _NEGLIGIBLE**2 * (loadings**2).sum(axis=1)
    meat[:, 1:] = np.where(unknown[:, None, None], np.nan, meat[:, 1:])
    return meat


def _meat(
    modes: np.ndarray,
    loadings: np.ndarray,
    inverse: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    mean_weight: float,
) -> np.ndarray:
    """The same without corrections, for outputs that the Hessian couples."""
    influence = np.tensordot(residual[:, :, None] * modes[:, None], inverse)
    influence = np.tensordot(influence, loadings, (2, 1))
    return np.tensordot(weight * _copies(weight, mean_weight), influence**2, 1)[:, None]
