"""One fit on one resample, by orthogonal factorisations: slower than moments, and safe on any input.

Under nested ``vmap`` the pass over the rows is shared by all degrees and alphas, and the rank decision by
all alphas, because neither reads them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxml.core.compiling import EPS
from jaxml.core.protocol import Fit
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, reduce_rows, sum_rows
from jaxml.features import Terms
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import (
    Coefficients,
    Design,
    Frame,
    expand,
    model_terms,
    own_frame,
    penalty_factor,
    rounding_level,
    with_constant,
    without_rounding_noise,
)
from jaxml.models.objective import Objective
from jaxml.solvers import newton

_VANISHING_PENALTY = 1e-30
"""Stands in for alpha 0: it changes no prediction, and picks the minimum-norm solution among equals."""
_FLAT = 1e-12
_CERTAIN = 40.0
"""An eta whose probability rounds to 1."""


class _Factor(NamedTuple):
    """The rows, compressed: the mean squared error is ``|data @ slopes - target|**2`` plus a constant."""

    data: Any
    """Rows past the rank are zero."""
    target: Any
    penalty: Any
    means: Any
    y_mean: Any
    used: Any
    """The terms that may have a coefficient."""
    rank: Any


def fit_least_squares(design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any) -> Fit:
    factor = _factorise(design, frame, rows, degree)
    of_data, _, to_slopes = _regularise(factor, alpha / rows.weight.sum())
    slopes = to_slopes(of_data.T @ factor.target).T
    coef = with_constant(factor.y_mean * design.fit_intercept, slopes, factor.means)
    status = jnp.where(jnp.isfinite(coef).all(), jnp.int8(Status.OK), jnp.int8(Status.NOT_FINITE))
    return Fit(Coefficients(coef, factor.rank), jnp.int32(0), jnp.float64(0), status)


def fit_smooth(
    objective: Objective, design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any
) -> Fit:
    """Newton's method, in coordinates that make the first Hessian about the identity."""
    rows = without_rounding_noise(frame, rows)
    factor = _factorise(design, frame, rows, degree)
    start = objective.start(rows.y[:, 0], rows.weight, design.fit_intercept)
    scale = rows.weight.sum() * start.curvature
    of_data, of_penalty, to_slopes = _regularise(factor, alpha / scale)
    # Keep the directions that the data can see; the penalty alone settles the others at zero.
    seen = jnp.arange(len(factor.data)) < factor.rank
    directions = jnp.linalg.qr(of_data.T)[0] * seen
    slopes, penalty_root = to_slopes(directions), of_penalty @ directions
    penalty = jax.scipy.linalg.block_diag(
        1.0 - design.fit_intercept, penalty_root.T @ penalty_root + jnp.diag(~seen)
    )

    def derivatives(x: Any) -> tuple[Any, Any, Any]:
        def of_tile(tile: Rows) -> tuple[Any, Any, Any]:
            terms = expand(design.terms, frame, tile.X, tile.weight)
            terms = jnp.vstack(
                [terms[:1] * design.fit_intercept, slopes.T @ (terms[1:] - factor.means[:, None])]
            )
            eta, weight = x @ terms, tile.weight / scale
            value, slope, curvature = (objective.rows(order, tile.y[:, 0], eta, weight) for order in range(3))
            return value.sum(), terms @ slope, products(terms * curvature, terms)

        value, gradient, hessian = sum_rows(of_tile, rows)
        return value + x @ penalty @ x / 2, gradient + penalty @ x, hessian + penalty

    at_intercept = 1.0 * (jnp.arange(len(penalty)) == 0)
    x, steps, residual, status = newton(
        lambda x: derivatives(x)[0],
        start.intercept * at_intercept,
        max_iter=jnp.where(start.one_class, 0, objective.max_iter),
        tol=objective.tol,
        unit=start.unit,
        flat=jnp.where(alpha > 0, 0.0, _FLAT),
        derivatives=derivatives,
    )
    # A class that is absent from the training rows gets probability 0, the limit that the solver would chase.
    x = jnp.where(start.one_class, (2 * factor.y_mean[0] - 1) * _CERTAIN * at_intercept, x)
    status = jnp.where(start.one_class, jnp.int8(Status.OK), status)
    coef = with_constant(x[:1], (slopes @ x[1:])[None], factor.means)
    return Fit(Coefficients(coef), steps, residual, status)


def fit_in_row_space(solve: Callable[..., Fit], design: Design, frame: Frame, rows: Rows, alpha: Any) -> Fit:
    """For more terms than rows: solve in the span of the rows, where the solution lies."""
    terms = model_terms(design, frame, rows.X, rows.weight)
    matrix = jnp.where(rows.weight > 0, terms.matrix, 0.0)
    q, r, order = _stiff_qr(matrix)
    # A direction is real if it stands above the rounding of the terms that were left when it was found.
    remaining = jnp.sqrt(jnp.cumsum(jnp.sort((matrix**2).sum(axis=1))))[::-1][: len(r)]
    real = jnp.abs(jnp.diagonal(r)) > rounding_level(len(r)) * remaining
    reduced = rows._replace(X=(r * real[:, None]).T[jnp.argsort(order)])
    inner_frame = own_frame(reduced, design.fit_intercept)
    fit = solve(Design(Terms(len(r), 1), False, design.fit_intercept), inner_frame, reduced, 1, alpha)
    inner = fit.params.coef[:, 1:] / inner_frame.scale
    constant = fit.params.coef[:, 0] - inner @ inner_frame.shift
    coef = with_constant(constant, inner @ q.T * terms.multiplier, terms.means)
    return fit._replace(params=fit.params._replace(coef=coef))


def _factorise(design: Design, frame: Frame, rows: Rows, degree: Any) -> _Factor:
    terms, rows = design.terms, without_rounding_noise(frame, rows)
    mass, y_mean = rows.weight.sum(), mean_and_variance(rows.y, rows.weight)[0] * design.centred
    size = terms.size - (not design.centred)

    def absorb(carried: tuple[Any, Any], tile: Rows) -> tuple[Any, Any]:
        root = jnp.sqrt(tile.weight)[:, None]
        matrix = jnp.vstack([carried[0], expand(terms, frame, tile.X, tile.weight).T[:, -size:] * root])
        target = jnp.vstack([carried[1], (tile.y - y_mean) * root])
        if target.shape[1] > size:
            q, r = jnp.linalg.qr(matrix)
            return r, q.T @ target
        r = jnp.linalg.qr(jnp.hstack([matrix, target]), mode="r")  # Half the work of forming Q.
        return r[:size, :size], r[:size, size:]

    r, target = reduce_rows(absorb, (jnp.zeros((size, size)), jnp.zeros((size, len(y_mean)))), rows)
    r, target, slopes = r / jnp.sqrt(mass), target / jnp.sqrt(mass), slice(1 - terms.size, None)
    means = r[0, 1:] / r[0, 0] if design.centred else jnp.zeros(size)
    data, target, norms = r[slopes, slopes], target[slopes], jnp.linalg.norm(r[:, slopes], axis=0)
    level = rounding_level(len(rows.X)) + EPS * size

    def spread(combination: Any) -> Any:
        net = jnp.linalg.norm(combination @ data.T, axis=1)
        return jnp.where(net > level * (jnp.abs(combination) @ norms), net, 1.0)

    used = terms.degrees[1:] <= degree
    penalty = penalty_factor(design, frame, means, spread) * used + jnp.diag(~used)
    # Rank is judged against each column's own rounding, which a large offset raises.
    columns = norms[: terms.n_columns]
    offset = jnp.where(columns > 0, jnp.abs(frame.shift / frame.scale) / columns, 0.0)
    noise = norms * (level + EPS / 2 * jnp.append(0.0, offset)[terms.factors[1:]].sum(axis=1))
    left, values, _ = jnp.linalg.svd(data * used / jnp.where(noise > 0, noise, 1.0))
    left = left * (values > 1)
    # A term that is zero on every row matters only if the penalty ties it to others.
    tied = (penalty != 0).sum(axis=0) + (penalty != 0).sum(axis=1) > 2
    rank = jnp.count_nonzero(values > 1)
    return _Factor(
        left.T @ (data * used), left.T @ target, penalty, means, y_mean, used & (tied | (norms > 0)), rank
    )


def _regularise(factor: _Factor, alpha: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
    """Factor the data stacked on the penalty as Q R. Returns Q's two parts, and a solver for R."""
    norms = jnp.linalg.norm(factor.data, axis=0)
    norms = jnp.where(norms > 0, norms, 1.0)
    penalty = factor.penalty / norms
    root = jnp.maximum(jnp.sqrt(alpha), _VANISHING_PENALTY / jnp.abs(penalty).max())
    q, r, order = _stiff_qr(jnp.vstack([factor.data / norms, root * penalty]))

    def to_slopes(right: Any) -> Any:
        return solve_triangular(r, right)[jnp.argsort(order)] * (factor.used / norms)[:, None]

    return q[: len(r)], q[len(r) :], to_slopes


def _stiff_qr(matrix: Any) -> tuple[Any, Any, Any]:
    """QR that keeps each row's own precision however far apart their scales are.

    That takes rows sorted by size, and column pivoting (Cox and Higham, 1998).
    """
    by_size = jnp.argsort(-jnp.abs(matrix).max(axis=1))
    q, r, order = jax.lax.linalg.qr(matrix[by_size], pivoting=True, full_matrices=False)
    return q[jnp.argsort(by_size)], r, order
