"""Orthogonal factorisations of one resample: slower than moments, and safe on any input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxml.core.compiling import EPS
from jaxml.core.tiles import Rows, reduce_rows
from jaxml.features import Terms
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import Design, Frame, expand, penalty_factor, rounding_level, without_rounding_noise
from jaxml.models.plain.outliers import MAX_ERROR, swamping

_VANISHING_PENALTY = 1e-30
"""Stands in for alpha 0: it changes no prediction, and picks the minimum-norm solution among equals."""


class Triangle(NamedTuple):
    """The R of the weighted terms of some rows, and ``Q' (y - y_mean)``."""

    r: Any
    target: Any
    mass: Any
    y_mean: Any


class Factor(NamedTuple):
    """The rows, compressed: the mean squared error is ``|data @ slopes - target|**2`` plus a constant."""

    data: Any
    """Rows past the rank are zero."""
    target: Any
    penalty: Any
    means: Any
    norms: Any
    y_mean: Any
    used: Any
    """The terms that may have a coefficient."""
    rank: Any
    unseen: Any
    """Rows past the rank: the directions that the data cannot see, each times the root of its own error."""
    swamping: Any = 0.0
    """The rounding in outlying rows' terms, against the size of the other rows' terms."""


class Accuracy(NamedTuple):
    error: Any
    """The relative rounding error to expect along the directions that the data can see."""
    lost: Any
    """Whether what looks like collinear terms may be rows that an outlier's rounding has drowned."""


class Whitened(NamedTuple):
    """Coordinates in which the Gram matrix of the mean loss plus the penalty is the identity.

    They span the directions that the data can see; the penalty settles the others. Unused ones are zero.
    """

    slopes: Any
    """(terms, coordinates)"""
    data: Any
    penalty: Any
    """The roots of the two parts."""
    accuracy: Accuracy


def factorise(design: Design, frame: Frame, rows: Rows, degree: Any, rotated: bool = False) -> Factor:
    empty = no_rows(design, mean_and_variance(rows.y, rows.weight)[0] * design.centred)
    factor = factor_from(design, frame, absorb(design, frame, empty, rows), len(rows.X), degree)
    if rotated:  # Those rows hold rounding in place of zeros, beside which every value is an outlier.
        return factor
    return factor._replace(swamping=swamping(frame, rows, degree))


def no_rows(design: Design, y_mean: Any) -> Triangle:
    size = design.terms.size - (not design.centred)
    return Triangle(jnp.zeros((size, size)), jnp.zeros((size, len(y_mean))), jnp.zeros(()), y_mean)


def absorb(design: Design, frame: Frame, so_far: Triangle, rows: Rows) -> Triangle:
    size = len(so_far.r)

    def add(carried: tuple[Any, Any], tile: Rows) -> tuple[Any, Any]:
        root = jnp.sqrt(tile.weight)[:, None]
        matrix = jnp.vstack(
            [carried[0], expand(design.terms, frame, tile.X, tile.weight).T[:, -size:] * root]
        )
        target = jnp.vstack([carried[1], (tile.y - so_far.y_mean) * root])
        if target.shape[1] > size:
            q, r = jnp.linalg.qr(matrix)
            return r, q.T @ target
        r = jnp.linalg.qr(jnp.hstack([matrix, target]), mode="r")  # Half the work of forming Q.
        return r[:size, :size], r[:size, size:]

    r, target = reduce_rows(add, so_far[:2], without_rounding_noise(frame, rows))
    return Triangle(r, target, so_far.mass + rows.weight.sum(), so_far.y_mean)


def factor_from(design: Design, frame: Frame, triangle: Triangle, n_rows: int, degree: Any) -> Factor:
    (r, target, mass, y_mean), terms, size = triangle, design.terms, len(triangle.r)
    r, target, slopes = r / jnp.sqrt(mass), target / jnp.sqrt(mass), slice(1 - terms.size, None)
    means = r[0, 1:] / r[0, 0] if design.centred else jnp.zeros(size)
    data, target, norms = r[slopes, slopes], target[slopes], jnp.linalg.norm(r[:, slopes], axis=0)
    level = rounding_level(n_rows) + EPS * size

    def spread(combination: Any) -> Any:
        net = jnp.linalg.norm(combination @ data.T, axis=1)
        return jnp.where(net > level * (jnp.abs(combination) @ norms), net, 1.0)

    used = terms.degrees[1:] <= degree
    penalty = penalty_factor(design, frame, means, spread) * used + jnp.diag(~used)
    noise = term_noise(terms, frame, norms, level)
    left, values, right = jnp.linalg.svd(data * used / jnp.where(noise > 0, noise, 1.0))
    left = left * (values > 1)
    # A term that is zero on every row matters only if the penalty ties it to others.
    tied = (penalty != 0).sum(axis=0) + (penalty != 0).sum(axis=1) > 2
    rank = jnp.count_nonzero(values > 1)
    unseen = right * jnp.where(noise > 0, noise / norms, level)
    error = EPS / level / jnp.where(values > 1, values, jnp.inf).min()
    unseen *= (jnp.sqrt(error) * (values <= 1) / jnp.linalg.norm(unseen, axis=1))[:, None]
    return Factor(
        left.T @ (data * used),
        left.T @ target,
        penalty,
        means,
        norms,
        y_mean,
        used & (tied | (norms > 0)),
        rank,
        unseen,
    )


def term_noise(terms: Terms, frame: Frame, norms: Any, level: float) -> Any:
    """What rank is judged against: each term's own rounding error, which a large offset raises.

    ``norms`` are the root mean squares of the working terms after the constant, in NumPy or JAX.
    """
    xp, columns = norms.__array_namespace__(), norms[: terms.n_columns]
    offset = xp.abs(frame.shift / frame.scale) / xp.where(columns > 0, columns, xp.inf)
    return norms * (level + EPS / 2 * xp.append(0.0, offset)[terms.factors[1:]].sum(axis=1))


def ridge_slopes(factor: Factor, alpha: Any) -> tuple[Any, Accuracy]:
    """(targets, terms), for an alpha on the scale of the mean loss."""
    of_data, _, to_slopes, accuracy = _regularise(factor, alpha)
    return to_slopes(of_data.T @ factor.target).T, accuracy


def whiten(factor: Factor, alpha: Any) -> Whitened:
    of_data, of_penalty, to_slopes, accuracy = _regularise(factor, alpha)
    directions = jnp.linalg.qr(of_data.T)[0] * (jnp.arange(len(of_data)) < factor.rank)
    return Whitened(to_slopes(directions), of_data @ directions, of_penalty @ directions, accuracy)


def _regularise(factor: Factor, alpha: Any) -> tuple[Any, Any, Callable[[Any], Any], Accuracy]:
    """Factor the data stacked on the penalty as Q R. Returns Q's two parts, and a solver for R."""
    # By the norms before centring: a constant term's remainder is rounding, and must stay small.
    norms = jnp.where(factor.norms > 0, factor.norms, 1.0)
    penalty = factor.penalty / norms
    root = jnp.maximum(jnp.sqrt(alpha), _VANISHING_PENALTY / jnp.abs(penalty).max())
    # An unseen direction's error reaches the costliest terms. If its own terms are far cheaper, a fit would
    # relieve those by going so far along it that rounding swamps the predictions. So it gets a toll.
    toll = jnp.minimum(root * jnp.abs(penalty * factor.used).max(), 1) * factor.unseen
    q, r, order = stiff_qr(jnp.vstack([factor.data / norms + toll, root * penalty]))

    def to_slopes(right: Any) -> Any:
        return solve_triangular(r, right)[jnp.argsort(order)] * (factor.used / norms)[:, None]

    # A direction that only its toll holds up is one that the data and the penalty have both lost.
    seen = jnp.arange(len(r)) < factor.rank
    pivots = jnp.abs(jnp.diagonal(r)) - ~seen * jnp.linalg.norm(toll) * 4
    errors = jnp.where(factor.used[order], EPS / jnp.maximum(pivots, 0), 0.0)
    accuracy = Accuracy(
        jnp.where(seen, errors, 0.0).max(), jnp.minimum(errors.max(), factor.swamping) > MAX_ERROR
    )
    return q[: len(r)], q[len(r) :], to_slopes, accuracy


def stiff_qr(matrix: Any) -> tuple[Any, Any, Any]:
    """QR that keeps each row's own precision however far apart their scales are.

    That takes rows sorted by size, and column pivoting.
    """
    by_size = jnp.argsort(-jnp.abs(matrix).max(axis=1))
    q, r, order = jax.lax.linalg.qr(matrix[by_size], pivoting=True, full_matrices=False)
    return q[jnp.argsort(by_size)], r, order
