"""One fit on one resample.

Under nested ``vmap`` the pass over the rows is shared by all degrees and alphas, and the rank decision by
all alphas, because neither reads them.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxml.core.protocol import Fit
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, sum_rows
from jaxml.features import Terms
from jaxml.models.basis import (
    Coefficients,
    Design,
    Frame,
    expand,
    model_terms,
    own_frame,
    rounding_level,
    with_constant,
    without_rounding_noise,
)
from jaxml.models.objective import Objective
from jaxml.models.qr import factorise, ridge_slopes, stiff_qr, whiten
from jaxml.solvers import newton

_FLAT = 1e-12
_CERTAIN = 40.0
"""An eta whose probability rounds to 1."""


def fit_least_squares(design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any) -> Fit:
    factor = factorise(design, frame, rows, degree)
    slopes = ridge_slopes(factor, alpha / rows.weight.sum())
    coef = with_constant(factor.y_mean * design.fit_intercept, slopes, factor.means)
    status = jnp.where(jnp.isfinite(coef).all(), jnp.int8(Status.OK), jnp.int8(Status.NOT_FINITE))
    return Fit(Coefficients(coef, factor.rank), jnp.int32(0), jnp.float64(0), status)


def fit_smooth(
    objective: Objective, design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any
) -> Fit:
    """Newton's method, in coordinates that make the first Hessian about the identity."""
    rows = without_rounding_noise(frame, rows)
    factor = factorise(design, frame, rows, degree)
    start = objective.start(rows.y[:, 0], rows.weight, design.fit_intercept)
    scale = rows.weight.sum() * start.curvature
    slopes, _, root = whiten(factor, alpha / scale)
    unused = jnp.diag(jnp.arange(len(root)) >= factor.rank)
    penalty = jax.scipy.linalg.block_diag(1.0 - design.fit_intercept, root.T @ root + unused)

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
    q, r, order = stiff_qr(matrix)
    # A direction is real if it stands above the largest terms' rounding. One that is large among the
    # terms that were left when it was found is real whatever the largest are.
    remaining = jnp.sqrt(jnp.cumsum(jnp.sort((matrix**2).sum(axis=1))))[::-1][: len(r)]
    real = jnp.abs(jnp.diagonal(r)) > jnp.minimum(rounding_level(len(r)) * remaining[0], 1e-7 * remaining)
    reduced = rows._replace(X=(r * real[:, None]).T[jnp.argsort(order)])
    inner_frame = own_frame(reduced, design.fit_intercept)
    fit = solve(Design(Terms(len(r), 1), False, design.fit_intercept), inner_frame, reduced, 1, alpha)
    inner = fit.params.coef[:, 1:] / inner_frame.scale
    constant = fit.params.coef[:, 0] - inner @ inner_frame.shift
    coef = with_constant(constant, inner @ q.T * terms.multiplier, terms.means)
    return fit._replace(params=fit.params._replace(coef=coef))
