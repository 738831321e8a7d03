"""One fit on one resample.

Under nested ``vmap`` the pass over the rows is shared by all degrees and alphas, and the rank decision by
all alphas, because neither reads them.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from jaxml.core.compiling import EPS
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
from jaxml.models.objective import Objective, Start, common_shift
from jaxml.models.plain import row_newton
from jaxml.models.plain.graded import graded_factors
from jaxml.models.plain.outliers import MAX_ERROR, rules_a_term, unless_drowned
from jaxml.models.plain.qr import Factor, factorise, ridge_slopes, stiff_qr, whiten
from jaxml.models.plain.row_newton import RowProblem
from jaxml.solvers import newton

_FLAT = 1e-12


def fit_least_squares(
    design: Design, frame: Frame, rows: Rows, degree: Any, alpha: Any, rotated: bool = False
) -> Fit:
    factor = factorise(design, frame, rows, degree, rotated)
    return least_squares_from(design, factor, alpha / rows.weight.sum())


def least_squares_from(design: Design, factor: Factor, alpha: Any) -> Fit:
    """For an alpha on the scale of the mean loss."""
    slopes, accuracy = ridge_slopes(factor, alpha)
    coef = with_constant(factor.y_mean * design.fit_intercept, slopes, factor.means)
    status = jnp.where(accuracy.lost, jnp.int8(Status.IMPRECISE), jnp.int8(Status.OK))
    status = jnp.where(jnp.isfinite(coef).all(), status, jnp.int8(Status.NOT_FINITE))
    return Fit(Coefficients(coef, factor.rank), jnp.int32(0), accuracy.error, status)


def fit_iteratively(
    objective: Objective,
    design: Design,
    frame: Frame,
    rows: Rows,
    degree: Any,
    alpha: Any,
    rotated: bool = False,
) -> Fit:
    """Newton's method, in coordinates that make the first Hessian about the identity."""
    rows = without_rounding_noise(frame, rows)
    factor = factorise(design, frame, rows, degree, rotated)
    start = objective.start(rows.y[:, 0], rows.weight, design.fit_intercept)
    ruled = rules_a_term(frame, rows, degree)
    scale = rows.weight.sum() * start.curvature
    slopes, _, root, accuracy = whiten(factor, alpha / scale)
    penalty, used = root.T @ root, jnp.arange(len(root)) < factor.rank
    if objective.lacks_curvature:  # That solver takes a penalty for each coordinate.
        penalty, rotation = jnp.linalg.eigh(penalty + 2 * jnp.diag(~used))
        slopes = slopes @ rotation
    free = jnp.append(design.fit_intercept, used) & start.fitted[:, None]
    rows = rows._replace(weight=objective.weights(rows.y[:, 0], rows.weight) / scale)

    def coordinates(tile: Rows) -> Any:
        terms = expand(design.terms, frame, tile.X, tile.weight)
        return jnp.vstack([terms[:1], slopes.T @ (terms[1:] - factor.means[:, None])])

    if not objective.lacks_curvature:
        # Vanishing curvature means an optimum at infinity, or one that a far row hides in its rounding.
        flat = jnp.where((alpha == 0) | ruled, _FLAT, 0.0)
        fit = _by_newton(objective, rows, coordinates, start, jnp.pad(penalty, (1, 0)), free, flat)
    else:
        l2 = jnp.append(0.0, jnp.maximum(penalty, 0))
        problem = RowProblem(
            objective, coordinates(rows), rows.y[:, 0], rows.weight, start, l2, None, free, 0
        )
        fit = row_newton.minimise(problem, row_newton.initial(problem))
    coef = with_constant(fit.params[:, 0], products(fit.params[:, 1:], slopes), factor.means)
    lost = accuracy.lost | (ruled & (fit.status == Status.NO_FINITE_OPTIMUM.value))
    status = jnp.where(lost, jnp.int8(Status.IMPRECISE), fit.status)
    return fit._replace(params=Coefficients(coef), status=status)


def _by_newton(
    objective: Objective,
    rows: Rows,
    coordinates: Callable[[Rows], Any],
    start: Start,
    penalty: Any,
    free: Any,
    flat: Any,
) -> Fit:
    n_outputs, size = free.shape
    initial, mask = jnp.outer(start.intercept, jnp.arange(size) == 0), free.ravel()
    # Holding what is not fitted, and what all classes share, at zero leaves one minimum.
    penalty = jnp.kron(jnp.eye(n_outputs), penalty) + jnp.kron(common_shift(start.fitted), jnp.eye(size))
    penalty = penalty * jnp.outer(mask, mask) + jnp.diag(~mask)

    def derivatives(x: Any) -> tuple[Any, Any, Any]:
        def of_tile(tile: Rows) -> tuple[Any, Any, Any]:
            terms = coordinates(tile)
            row = tile.y[:, 0], jnp.where(free, x.reshape(free.shape), initial) @ terms, tile.weight
            hessian = objective.curvature(*row).full_hessian(terms.T)
            return objective.value(*row).sum(), products(objective.slope(*row), terms).ravel(), hessian

        value, gradient, hessian = sum_rows(of_tile, rows)
        pull = penalty @ x
        return value + x @ pull / 2, gradient * mask + pull, hessian * jnp.outer(mask, mask) + penalty

    fit = newton(
        lambda x: derivatives(x)[0],
        initial.ravel() * mask,
        max_iter=objective.max_iter,
        tol=objective.tol,
        unit=start.unit,
        flat=flat,
        derivatives=derivatives,
    )
    return fit._replace(params=jnp.where(free, fit.params.reshape(free.shape), initial))


def fit_in_row_space(solve: Callable[..., Fit], design: Design, frame: Frame, rows: Rows, alpha: Any) -> Fit:
    """For more terms than rows: solve in the span of the rows, where the solution lies."""
    terms = model_terms(design, frame, rows.X, rows.weight)
    matrix = jnp.where(rows.weight > 0, terms.matrix, 0.0)
    # Before centring, which is where a term was rounded.
    size = jnp.hypot(jnp.linalg.norm(matrix, axis=1), terms.means * terms.multiplier * len(rows.X) ** 0.5)
    loadings, directions = graded_factors(matrix, rounding_level(len(rows.X)) * size)
    q, r, order = stiff_qr(loadings.T)
    reduced = rows._replace(X=(r @ directions[order]).T)
    inner_frame = own_frame(reduced, design.fit_intercept)
    inner_design = Design(Terms(len(r), 1), False, design.fit_intercept)
    fit = solve(inner_design, inner_frame, reduced, 1, alpha, rotated=True)
    inner = fit.params.coef[:, 1:] / inner_frame.scale
    constant = fit.params.coef[:, 0] - inner @ inner_frame.shift
    coef = with_constant(constant, (slopes := inner @ q.T) * terms.multiplier, terms.means)
    status = unless_drowned(fit.status, design, frame, rows, design.terms.degree, alpha)
    # On scales dozens of decades apart, terms may still come to cancel each other.
    cancels = EPS * jnp.abs(slopes) @ size > MAX_ERROR * jnp.linalg.norm(products(inner, reduced.X), axis=1)
    status = jnp.where(cancels.any() & (status == Status.OK.value), jnp.int8(Status.IMPRECISE), status)
    return fit._replace(params=fit.params._replace(coef=coef), status=status)
