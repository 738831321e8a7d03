"""Ridge for every alpha from one decomposition, with an estimate of each solution's rounding error.

With Gram matrix G and penalty matrix P, the vectors V make ``V' (G + a P) V`` the identity for a reference
alpha ``a``, and ``V' G V`` the diagonal ``share``. Whitening by the sum, rather than by either part, keeps
full accuracy for columns on far scales and for collinear ones alike.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxml.core.algebra import diagonal, dots, eigh, namespace, outer, whitening
from jaxml.core.compiling import EPS
from jaxml.core.status import Status
from jaxml.models.basis import Design, Frame, in_original_units, with_constant
from jaxml.models.moments.sums import Geometry, Moments

TOLERANCE = 1e-9
"""The largest estimated relative error in a score that a fast path may keep."""

_COEFFICIENT_TOLERANCE = 1e-7


class Ridges(NamedTuple):
    """Solutions for (degrees, alphas), after any axes of the moments'. ``mode`` is the decomposition's.

    An axis along which an array does not vary may have length 1.
    """

    coef: Any
    """(degree, alpha, target, term), for the shifted target."""
    vectors: Any
    """(degree, term, mode)"""
    share: Any
    """(degree, 1, mode)"""
    gain: Any
    """(degree, alpha, mode): the diagonal of the inverse."""
    loadings: Any
    """(degree, 1, target, mode): the target's products with the modes."""
    mode_length: Any
    """(degree, 1, mode): how strongly rounding in the moments acts on each mode."""
    rounding: Any
    """(degree, alpha): the relative rounding error in the equations."""
    size: Any
    """(degree, alpha, target): the norm that the rounding error is relative to."""

    def error(self, mode_weight: Any) -> Any:
        """(degree, alpha, target): the error in the norm that has these squared weights on the modes."""
        gain = ((self.gain * self.mode_length) ** 2 * mode_weight).sum(axis=-1) ** 0.5
        return (self.rounding * gain)[..., None] * self.size

    @property
    def coef_error(self) -> Any:
        """(degree, alpha): the relative error in the coefficients."""
        return self.rounding * ((self.gain * self.mode_length**2) ** 2).sum(axis=-1) ** 0.5


def solve_ridges(
    design: Design,
    shape: Geometry,
    train: Moments,
    y_shift: Any,
    alphas: Any,
    degrees: tuple[int, ...],
    lone: bool = False,
) -> Ridges:
    """Where all alphas are equal, the whitening alone solves for that ``lone`` one."""
    xp, mass = namespace(shape.gram), shape.mass[..., None]
    reference = _reference_alpha(shape, alphas)[..., None]
    magnitude = diagonal(shape.gram) + reference * diagonal(shape.penalty) + mass * shape.means**2
    sizes = np.array([design.terms.size_at(degree) - 1 for degree in degrees])
    # The whitening is triangular, so each lower degree's problem is a leading block of the highest's.
    whiten = whitening(shape.gram + reference[..., None] * shape.penalty)
    if lone:
        linear = design.terms.degree == 1
        roots = whiten * diagonal(shape.factor)[..., None, :] if linear else whiten @ shape.factor.mT
        share, vectors = _each_fit(abs(1 - reference * dots(roots, roots))), whiten.mT[..., None, :, :]
        ratio, gain = 1.0 * (alphas > 0), 1.0 * (np.arange(whiten.shape[-1]) < sizes[:, None, None])
    else:
        share, vectors = _leading_modes(shape.gram, whiten, sizes)
        ratio = xp.where(alphas > 0, alphas / reference[..., None], 0.0)
        gain = 1 / (share + ratio[..., None] * (1 - share))
    cross = train.cross[..., 1:] - outer(train.cross[..., 0], shape.means)
    loadings = (cross[..., None, :, :] @ vectors)[..., None, :, :]
    slopes = _times(gain[..., None, :] * loadings, vectors.mT)
    constant = _each_fit(train.cross[..., 0] / mass) if design.fit_intercept else -y_shift

    mode_length = (magnitude[..., None, None, :] @ vectors**2) ** 0.5
    size = (_times(slopes**2, magnitude[..., None, :, None])[..., 0] + _each_fit(train.squares)) ** 0.5
    rounding = xp.where(shape.trusted[..., None, None], EPS * (1 + ratio), np.nan)
    coef = with_constant(constant, slopes, _each_fit(shape.means)[..., None, :])
    return Ridges(coef, vectors, share, gain, loadings, mode_length, rounding, size)


def _each_fit(array: Any) -> Any:
    """With the axes (degree, alpha) before its last."""
    return array[..., None, None, :]


def _times(vectors: Any, matrices: Any) -> Any:
    """(degree, alpha, target, term) times (degree, term, column), in one product for each matrix."""
    product = vectors.reshape(*vectors.shape[:-4], matrices.shape[-3], -1, vectors.shape[-1]) @ matrices
    return product.reshape(*vectors.shape[:-1], -1)


def _leading_modes(gram: Any, whiten: Any, sizes: np.ndarray) -> tuple[Any, Any]:
    """Padded with zero vectors, which add nothing to any solution."""
    xp, whitened = namespace(gram), whiten @ gram @ whiten.mT
    shares, vectors = [], []
    for size in sizes.tolist():
        values, rotation = eigh(whitened[..., :size, :size])
        shares.append(xp.concatenate([values, xp.ones_like(gram[..., 0, size:])], axis=-1))
        modes = whiten[..., :size, :].mT @ rotation
        vectors.append(xp.concatenate([modes, xp.zeros_like(gram[..., size:])], axis=-1))
    return xp.clip(xp.stack(shares, axis=-2), 0, 1)[..., None, :], xp.stack(vectors, axis=-3)


def _reference_alpha(shape: Geometry, alphas: Any) -> Any:
    """The middle of the range in which the alphas meet the data, since errors grow with distance from it."""
    xp, balance = namespace(shape.gram), diagonal(shape.gram) / diagonal(shape.penalty)
    high = balance.max(axis=-1, keepdims=True)
    ends = xp.concatenate([xp.where(balance > 0, balance, high).min(axis=-1, keepdims=True), high], axis=-1)
    return xp.sqrt(xp.clip(ends, alphas.min(), alphas.max())).prod(axis=-1)


def squared_error(coef: Any, moments: Moments, strictness: float = 1) -> tuple[Any, Any]:
    """The mean squared error as a quadratic form, and whether it kept enough digits."""
    xp, gram, squares = namespace(coef), moments.gram[..., None, :, :], _each_fit(moments.squares)
    net = dots(_times(coef, gram) - 2 * moments.cross[..., None, None, :, :], coef) + squares
    gross = _times(coef**2, diagonal(gram)[..., None])[..., 0] + squares
    return xp.maximum(net, 0) / gram[..., :1, :1], net * TOLERANCE >= 16 * EPS * strictness * gross


def error_yardstick(mse: Any, train: Moments) -> Any:
    """What a prediction's error is judged against: the residuals, unless the fit is all but perfect."""
    return (mse + 1e-8 * _each_fit(train.squares / train.gram[..., 0, :1])) ** 0.5 + np.finfo(float).tiny


def status_from(error: Any, tolerance: float = TOLERANCE) -> Any:
    return namespace(error).where(error <= tolerance, np.int8(Status.OK), np.int8(Status.PENDING))


def refit_status(design: Design, frame: Frame, coef: Any, coef_error: Any) -> np.ndarray:
    """The refit's coefficients are shown in the original units, so they must survive that conversion."""
    if design.single:  # Only the predictions are promised, and some small coefficient always cancels.
        return status_from(np.asarray(coef_error) * design.strictness, _COEFFICIENT_TOLERANCE)
    cancellation = _cancellation(design, frame, np.asarray(coef))
    with np.errstate(invalid="ignore"):
        error = np.asarray(coef_error) * np.maximum(cancellation, _COEFFICIENT_TOLERANCE / TOLERANCE)
    return status_from(error, _COEFFICIENT_TOLERANCE)


def _cancellation(design: Design, frame: Frame, coef: np.ndarray) -> np.ndarray:
    """The worst over the targets and terms."""
    if design.terms.degree > 1:
        return in_original_units(design.terms, frame, coef)[1].max(axis=(-2, -1))
    # Only the intercept can cancel here, which spares converting the slopes of thousands of targets.
    origin = np.append(1.0, -frame.shift / frame.scale)
    with np.errstate(all="ignore"):
        net, gross = np.einsum("...p,p", coef, origin), np.einsum("...p,p", abs(coef), abs(origin))
        return np.where(gross > 0, gross / abs(net), 1.0).max(axis=-1)
