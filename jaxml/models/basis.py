"""The working basis, and the way between it and the model that the user asked for.

Powers of raw columns are nearly collinear, so fits use the terms of ``(x - shift) / scale`` instead. Both
span the same functions. What differs is the penalty, which is carried into the working basis as a matrix;
that is also all that standardising changes. So any number of splits may share one frame without a leak.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import dots, from_diagonal, namespace
from jaxml.core.compiling import EPS
from jaxml.core.data import Data
from jaxml.core.tiles import Rows
from jaxml.features import Terms

_SAMPLE = 255


@dataclass(frozen=True)
class Design:
    terms: Terms
    standardize: bool | str
    fit_intercept: bool
    termwise: bool = False
    """Whether the working terms must be the model's up to their means and scales, as exact zeros need."""
    single: bool = False
    """Whether the products over the rows are in float32. All else stays in float64."""

    @property
    def rounding(self) -> float:
        """The rounding error of those products, in units of float64's."""
        return 2.0**29 if self.single else 1.0

    @property
    def strictness(self) -> float:
        """How many times less that error may be magnified. Results may then be a million times coarser."""
        return self.rounding / 1e6 if self.single else 1.0

    def for_products(self, terms: Any) -> Any:
        """Columns are centred and scaled first, so that float32 loses nothing to their origin or unit."""
        return terms.astype(np.float32) if self.single else terms

    @property
    def centred(self) -> bool:
        """Whether the terms lose their means, so that the columns' origin is free to move."""
        return self.fit_intercept or bool(self.standardize)

    @property
    def centres_columns(self) -> bool:
        """Whether they lose their means before they are expanded."""
        return self.standardize is True or self.standardize == "columns"

    @property
    def shift_keeps_terms(self) -> bool:
        """Whether moving the origin to the columns' means leaves each of the model's terms one term."""
        return self.centres_columns or (self.centred and self.terms.degree == 1)


class Frame(NamedTuple):
    """Per column. Scales are powers of two, so dividing by them is exact."""

    shift: Any
    scale: Any


class Coefficients(NamedTuple):
    coef: Any
    """(targets, terms) in the working basis, the constant first."""
    rank: Any = None


def working_columns(frame: Frame, X: Any, weight: Any = None) -> Any:
    """Rows without weight are masked on the way in, since 0 * inf is NaN."""
    columns = (X - frame.shift) / frame.scale
    return columns if weight is None else jnp.where(weight[:, None] > 0, columns, 0.0)


def expand(terms: Terms, frame: Frame, X: Any, weight: Any = None, axis: int = 0) -> Any:
    """The working terms along ``axis``, and the rows along the other."""
    columns = working_columns(frame, X, weight)
    if axis == 1 and terms.degree == 1:  # Spares two transposes, which XLA does not cancel.
        xp = namespace(columns)
        return xp.concatenate([xp.ones_like(columns[:, :1]), columns], axis=1)
    return terms.expand(columns.T).swapaxes(0, axis)


def with_constant(constant: Any, slopes: Any, means: Any) -> Any:
    """Coefficients of the terms, from those of the centred terms."""
    return namespace(slopes).concatenate([(constant - dots(slopes, means))[..., None], slopes], axis=-1)


def with_level(coef: Any, y_shift: Any) -> Any:
    """Coefficients for y, from those for ``y - y_shift``."""
    return coef + y_shift[:, None] * (np.arange(coef.shape[-1]) == 0)


def typical(values: np.ndarray, data: Data) -> np.ndarray:
    """Each column's median over a sample of rows. It is one of the values, so constants cancel exactly."""
    sample = _sample(values, data)
    return np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]


def _sample(values: np.ndarray, data: Data) -> np.ndarray:
    live = data.live_rows
    return values[live[np.linspace(0, len(live) - 1, min(len(live), _SAMPLE)).astype(int)]]


def shared_frame(design: Design, data: Data) -> Frame:
    """One frame for all splits, from quantiles so that outlying rows do not spoil it for the rest."""
    shift = typical(data.X, data) * (design.shift_keeps_terms if design.termwise else design.centred)
    distance = np.sort(np.abs(_sample(data.X, data) - shift), axis=0)
    choices = [distance[len(distance) * 3 // 4], distance[-1], np.abs(shift)]
    reach = np.select([choice > 0 for choice in choices], choices, 1.0)
    return Frame(shift, np.ldexp(0.5, np.frexp(reach)[1]))


def own_frame(rows: Rows, shifted: bool) -> Frame:
    """A frame from one resample's rows alone."""
    live = rows.weight[:, None] > 0
    origin = rows.X[rows.weight.argmax()]
    shift = (origin + rows.weight @ jnp.where(live, rows.X - origin, 0.0) / rows.weight.sum()) * shifted
    reach = jnp.where(live, jnp.abs(rows.X - shift), 0.0).max(axis=0)
    reach = jnp.select([reach > 0, shift != 0], [reach, jnp.abs(shift)], 1.0)
    exponent = jax.lax.bitcast_convert_type(reach, jnp.int64) & (0x7FF << 52)
    return Frame(shift, jax.lax.bitcast_convert_type(exponent, jnp.float64))


def without_rounding_noise(frame: Frame, rows: Rows) -> Rows:
    """Make columns constant whose values differ in their last digit only, like 0.3 and 0.1 + 0.2."""
    constant = frame.scale <= 2 * EPS * abs(frame.shift)
    return rows._replace(X=namespace(rows.X).where(constant, frame.shift, rows.X))


def penalty_factor(design: Design, frame: Frame, means: Any, spread: Callable[[Any], Any]) -> Any:
    """The upper triangular L that makes the penalty ``|L @ slopes|**2`` in the working basis.

    ``means`` are the working terms' means on the training rows. ``spread(M)`` gives the standard deviations
    of ``M @ terms`` there, with 1 for a constant. All leave out the constant term.
    """
    terms = design.terms
    origin = means[..., : terms.n_columns] if design.centres_columns else -frame.shift / frame.scale
    if design.standardize == "columns":
        weight = terms.expand(spread(np.eye(terms.n_columns, terms.size - 1)).T)[1:].T
    elif design.standardize:
        weight = spread(terms.translation(-origin)[..., 1:, 1:])
    else:
        weight = 1 / terms.expand(frame.scale)[1:]
    if terms.degree == 1:
        return from_diagonal(weight)
    return weight[..., None] * terms.translation(origin)[..., 1:, 1:].mT


def in_original_units(terms: Terms, frame: Frame, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the raw columns' terms, and the factor by which cancelling magnifies errors."""
    origin, flat = -frame.shift / frame.scale, np.asarray(coef).reshape(-1, terms.size)
    with np.errstate(all="ignore"):
        if terms.degree == 1:  # Only the intercept moves.
            raw, gross = flat.copy(), np.abs(flat)
            raw[:, 0] += np.einsum("fp,p", flat[:, 1:], origin)
            gross[:, 0] += np.einsum("fp,p", gross[:, 1:], abs(origin))
        else:
            translation = terms.sparse_translation(origin)
            raw, gross = flat @ translation, np.abs(flat) @ abs(translation)
        cancellation = np.where(gross > 0, gross / np.abs(raw), 1.0)
        return (raw / terms.expand(frame.scale)).reshape(coef.shape), cancellation.reshape(coef.shape)


class ModelTerms(NamedTuple):
    """The model's own terms, in which the penalty is the plain norm."""

    matrix: Any
    """(terms, rows) without the constant: ``(working terms - means) * multiplier``."""
    means: Any
    multiplier: Any


def wide_frame(design: Design, rows: Rows) -> Frame:
    """A frame whose terms are the model's up to their means and scales: too many to translate."""
    return own_frame(rows, design.shift_keeps_terms)


def model_terms(design: Design, frame: Frame, X: Any, weight: Any) -> ModelTerms:
    """For a ``wide_frame``. Means and scales come from the rows with weight; all rows are transformed."""
    terms = expand(design.terms, frame, X)[1:]
    live, share = weight > 0, weight / weight.sum()
    means = jnp.where(live, terms, 0.0) @ share * design.centred
    terms = terms - means[:, None]
    spread = jnp.sqrt(jnp.where(live, terms, 0.0) ** 2 @ share)
    varies = spread > rounding_level(len(X)) * jnp.abs(means)
    varies &= design.terms.expand(1.0 * (frame.scale > 2 * EPS * jnp.abs(frame.shift)))[1:] > 0
    multiplier = to_model_scale(design, frame, spread, varies)
    return ModelTerms(terms * multiplier[:, None], means, multiplier)


def to_model_scale(design: Design, frame: Frame, spread: Any, varies: Any) -> Any:
    """The factor from each centred working term to the model's, and 0 for one that is constant."""
    if design.standardize == "columns":
        spread = design.terms.expand(spread[: design.terms.n_columns])[1:]
    return jnp.where(varies, 1 / spread if design.standardize else design.terms.expand(frame.scale)[1:], 0)


class RowSpace(NamedTuple):
    frame: Frame
    terms: ModelTerms
    gram: Any
    """(rows, rows)"""


def row_space(design: Design, rows: Rows) -> RowSpace:
    frame = wide_frame(design, rows)
    terms = model_terms(design, frame, rows.X, rows.weight)
    return RowSpace(frame, terms, jnp.einsum("pr,ps->rs", terms.matrix, terms.matrix))


def rounding_level(count: int) -> float:
    """The relative error to expect after summing ``count`` numbers."""
    return EPS * (32 + count**0.5)
