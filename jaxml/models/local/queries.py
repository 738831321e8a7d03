"""Local regression, one query at a time: slower than moments, and safe on any input.

The arithmetic serves NumPy and JAX arrays alike. Rows are the last axis, and leading axes are a batch.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxml.core.compiling import EPS
from jaxml.core.protocol import Cost, Fit, Job, Output
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.features import Terms
from jaxml.metrics import mean_and_variance

CUTOFF = 50.0
"""A row is left out if its kernel is below ``exp(-CUTOFF)`` times that of the nearest row."""
HUGE = 1e150
"""Its square is finite."""
_UNDETERMINED = 1e-10
"""A direction is dropped if the rows' variance in it is below this share of their mean square about the
query: the query is then 100,000 standard deviations away, or the rows do not vary."""


@dataclass(frozen=True)
class Local:
    """Fitting only keeps the rows. The work is in ``predict``."""

    n_columns: int
    degree: int
    """The highest among the candidates."""
    standardize: bool

    @property
    def shared(self) -> tuple[str, ...]:
        return ("degree",)

    @property
    def terms(self) -> Terms:
        return Terms(self.n_columns, self.degree)

    def prepare(self, rows: Rows) -> tuple[Rows, Any]:
        return rows, column_scales(rows.X, rows.weight) if self.standardize else jnp.ones(self.n_columns)

    def fit(self, basis: Any, rows: Rows, **hyper: Any) -> Fit:
        return Fit((hyper["degree"], hyper["bandwidth"]), jnp.int32(0), jnp.float64(0), jnp.int8(Status.OK))

    def predict(self, basis: tuple[Rows, Any], params: Any, X: Any) -> Any:
        (rows, scale), (degree, bandwidth) = basis, params

        def at(query: Any) -> Any:
            weight = rows.weight * gaussian(rows.X.T, rows.weight > 0, query, scale, bandwidth)
            return average(hat_rows(rows.X.T, weight, query, self.terms), rows.y.T, weight)[degree]

        return jax.lax.map(at, X)

    def output(self, kind: Output, eta: Any) -> Any:
        return eta

    def cost(self, job: Job, n_lines: int) -> Cost:
        n, size, targets = job.length, self.terms.size, job.data.n_targets
        return Cost(16 * n * (self.n_columns + targets), 64 * n * size, 0, 20 * n**2 * size**2, size)


class Estimates(NamedTuple):
    mean: Any
    """Its last axes are (degree, target), with every degree from 0 up."""
    variance: Any
    """Per degree: that of ``mean`` if each row's is ``1 / weight``. None unless it was asked for."""


def expand(terms: Terms, columns: Any) -> Any:
    """``terms.expand``, for degree 0 too."""
    return terms.expand(columns) if terms.degree else columns.__array_namespace__().ones_like(columns[:1])


def column_scales(X: Any, weight: Any) -> Any:
    """Weighted standard deviations, and 1 for a column that is constant up to its last digit."""
    xp, origin = X.__array_namespace__(), X[weight.argmax()]
    offsets = xp.where(weight[:, None] > 0, X - origin, 0.0)
    reach = xp.abs(offsets).max(axis=0)
    varies = reach > 2 * EPS * xp.abs(origin)
    variance = mean_and_variance(offsets / xp.where(varies, reach, 1.0), weight)[1]
    return xp.where(varies, reach * xp.sqrt(variance), 1.0)


def gaussian(columns: Any, live: Any, query: Any, scale: Any, bandwidth: Any) -> Any:
    """The kernel over its value at the nearest live row, which no bandwidth or distance can underflow."""
    xp, query, scale = columns.__array_namespace__(), query[..., None], scale[..., None]
    low = xp.where(live[..., None, :], columns, xp.inf).min(axis=-1, keepdims=True)
    high = xp.where(live[..., None, :], columns, -xp.inf).max(axis=-1, keepdims=True)
    # Measured from the rows' bounding box, distances still differ when the query is very far away.
    anchor = xp.clip(query, low, high)
    inside, outside = (columns - anchor) / scale, (anchor - query) / scale
    unit = xp.where(live, xp.abs(inside).max(axis=-2), xp.inf).min(axis=-1, keepdims=True)
    unit = xp.maximum(unit, xp.maximum(bandwidth, 1 / HUGE**2))
    inside, outside = (xp.clip(part / unit[..., None], -HUGE, HUGE) for part in (inside, outside))
    half_square = xp.where(live, (inside * (inside / 2 + outside)).sum(axis=-2), xp.inf)
    # Without the comparison, a compiler that rounds the two sides differently could lose the nearest row.
    nearest = xp.arange(live.shape[-1]) == half_square.argmin(axis=-1, keepdims=True)
    excess = xp.where(nearest, 0.0, xp.maximum(half_square - half_square.min(axis=-1, keepdims=True), 0.0))
    exponent = excess * xp.minimum(unit / bandwidth, HUGE) ** 2
    return xp.where(exponent < CUTOFF, xp.exp(-xp.minimum(exponent, CUTOFF)), 0.0)


def hat_rows(columns: Any, weight: Any, query: Any, terms: Terms) -> Any:
    """(..., degree, row): each row's share in the prediction, for every degree from 0 up.

    An orthonormal basis is built degree by degree, so a higher degree only adds what the lower ones cannot
    do. The query is carried along as a last row, which takes no part in the inner products.
    """
    xp = columns.__array_namespace__()
    root = xp.sqrt(weight / weight.sum(axis=-1, keepdims=True))[..., None, :]
    basis = xp.concatenate([root, xp.ones_like(root[..., :1])], axis=-1)
    offsets = xp.where(root > 0, columns - query[..., None], 0.0)
    offsets = offsets * _reciprocal(xp.abs(offsets).max(axis=-1, keepdims=True))
    hats = [root * root]
    for degree in range(1, terms.degree + 1):
        # Scaling the columns and not the terms leaves a product that is mere rounding as small as it is.
        power = offsets if degree == 1 else offsets**2
        offsets = offsets * _reciprocal(((power * root) ** 2).sum(axis=-1, keepdims=True) ** (0.5 / degree))
        block = xp.moveaxis(terms.expand(xp.moveaxis(offsets, -2, 0), terms.degrees == degree), 0, -2) * root
        block, directions = _orthonormal(xp.concatenate([block, 0 * block[..., :1]], axis=-1), against=basis)
        hats.append(hats[-1] + root * (block[..., -1:].mT @ block[..., :-1]))
        basis = xp.concatenate([basis, block], axis=-2)
        if degree < terms.degree:  # A direction without a slope gets no curvature either.
            offsets = directions @ (directions.mT @ offsets)
    return xp.concatenate(hats, axis=-2)


def average(hats: Any, targets: Any, weight: Any) -> Any:
    """(..., degree, target). Measured from the heaviest row, an offset in y costs no digits."""
    xp = targets.__array_namespace__()
    heaviest = xp.arange(weight.shape[-1]) == weight.argmax(axis=-1, keepdims=True)
    origin = xp.where(heaviest[..., None, :], targets, 0.0).sum(axis=-1, keepdims=True)
    return origin.mT + hats @ xp.where(weight[..., None, :] > 0, targets - origin, 0.0).mT


def _orthonormal(block: Any, against: Any) -> tuple[Any, Any]:
    """What ``block`` adds to a basis, and the combinations of it that were kept. The others are zero."""
    xp = block.__array_namespace__()

    def inner(left: Any, right: Any) -> Any:
        return left[..., :-1] @ right[..., :-1].mT

    block = block - inner(block, against) @ against
    variances, directions = xp.linalg.eigh(inner(block, block))
    kept, variances = (variances > _UNDETERMINED)[..., None], xp.maximum(variances, _UNDETERMINED)[..., None]
    block = directions.mT @ block
    # Rounding tilts a weak direction towards the dropped ones, along which the query may lie far out.
    untilt = kept * (xp.eye(kept.shape[-2]) + inner(block, block) * ~kept.mT / variances)
    block, directions = untilt @ block / xp.sqrt(variances), directions @ untilt.mT
    block = block - inner(block, against) @ against  # The first round's rounding has just been magnified.
    # Small eigenvalues have few right digits. A Newton-Schulz step doubles them.
    return 1.5 * block - 0.5 * inner(block, block) @ block, directions


def _reciprocal(values: Any) -> Any:
    xp = values.__array_namespace__()
    return 1 / xp.where(values > 1 / HUGE**2, values, 1.0)
