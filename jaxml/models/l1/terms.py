"""One resample's problem in the model's own terms, where an L1 penalty applies and zeros are exact."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxml.core.algebra import diagonal, from_diagonal, inverse_of_lower, outer
from jaxml.core.devices import on_cpu
from jaxml.core.tiles import Rows
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import Design, Frame, model_terms, with_constant
from jaxml.models.moments.sums import Geometry
from jaxml.models.objective import Objective

MAX_WIDTH = 10_000
_MAX_CANCELLATION, _OUTLYING = 1e4, 1e8


class UnitTerms(NamedTuple):
    """The model's terms without the constant, each divided by its root mean square on the training rows."""

    matrix: Any
    """(terms, rows), zero on rows without weight."""
    spread: Any
    """What each was divided by. 1 for a term that does not vary."""
    varies: Any
    means: Any
    to_working: Any

    def coefficients(self, constant: Any, slopes: Any) -> Any:
        return with_constant(constant, slopes * self.to_working, self.means)


def unit_terms(design: Design, frame: Frame, rows: Rows) -> UnitTerms:
    terms = model_terms(design, frame, rows.X, rows.weight)
    matrix = jnp.where(rows.weight > 0, terms.matrix, 0.0)
    spread = jnp.sqrt(matrix**2 @ rows.weight / rows.weight.sum())
    varies = spread > 0
    spread = jnp.where(varies, spread, 1.0)
    return UnitTerms(matrix / spread[:, None], spread, varies, terms.means, terms.multiplier / spread)


class UnitMoments(NamedTuple):
    """The same terms, known by one split's moments."""

    gram: Any
    """A mean over the rows."""
    spread: Any
    varies: Any
    basis: Any
    """``slopes @ basis`` are the slopes of the working terms."""
    trusted: Any


def to_model_terms(design: Design, shape: Geometry) -> UnitMoments:
    """For one split, or a stack of them."""
    mass, squares = shape.mass[..., None], diagonal(shape.gram)
    if design.centres_columns and design.terms.degree > 1:
        basis = inverse_of_lower(shape.factor.mT)
        gram = basis @ shape.gram @ basis.mT / mass[..., None]
    else:
        multiplier = 1 / diagonal(shape.factor)
        basis, gram = from_diagonal(multiplier), shape.gram * outer(multiplier, multiplier) / mass[..., None]
    varies = diagonal(gram) > 0
    spread = jnp.where(varies, jnp.sqrt(diagonal(gram)), 1.0)
    centred_well = squares * _MAX_CANCELLATION >= mass * shape.means**2
    # The frame is that of the usual rows. Terms that an outlier rules would pass for copies of each other.
    usual = (squares < _OUTLYING**2 * mass) | bool(design.standardize)
    trusted = shape.trusted & (centred_well & usual).all(axis=-1)
    return UnitMoments(gram / outer(spread, spread), spread, varies, basis / spread[..., None], trusted)


def widths(design: Design, n_rows: int, objective: Objective, within_rank: bool) -> list[int]:
    """The room for non-zero coefficients in successive attempts.

    A pure L1 penalty keeps no more terms than there are rows, and far fewer in a classifier. Spare room saves
    changes of the working set. An elastic net, or a damped step, may keep all the terms.
    """
    most = min(design.terms.size * objective.n_outputs, MAX_WIDTH)
    enough = min(most, objective.n_outputs * n_rows + max(0 if objective.classifier else n_rows // 2, 32))
    smaller = [width for width in (256, 1024, 4096) if enough > 1024 and 2 * width <= enough]
    return [*smaller, enough, *([] if within_rank or enough == most else [min(most, 4 * enough)])]


def working_bytes(n_rows: int, size: int, width: int, n_paths: int) -> float:
    """What one more split adds. A CPU solves them in turn, so there it is next to nothing."""
    if on_cpu():
        return 8 * (n_rows + size)
    return 32 * n_rows * size + 16 * n_paths * width * (4 * width + size)


def target_mean(design: Design, rows: Rows) -> Any:
    return mean_and_variance(rows.y, rows.weight)[0] * design.fit_intercept
