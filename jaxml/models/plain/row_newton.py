"""Newton's method with a line search on one resample's stored terms, for what is not smooth.

An L1 penalty is left as it is, and each step minimises it together with the quadratic model. A loss with
kinks, or with long straight parts, is averaged over a window of eta, which gives it curvature. The window
then narrows in stages, each of which predicts the next one's solution; the last predicts that of no window.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxml.core.compiling import EPS
from jaxml.core.protocol import Fit
from jaxml.core.status import Status
from jaxml.core.tiles import gather, products
from jaxml.models.l1 import homotopy
from jaxml.models.l1.tableau import Quadratic
from jaxml.models.objective import Curvature, Objective, Start, common_shift
from jaxml.solvers import relative_step

_NARROWING = 0.2
_MAX_TRIALS = 60
_MAX_NOISE, _MAX_STALL = 1e-3, 1e-4


class RowProblem(NamedTuple):
    """Scaled so that the loss's Hessian at the start has a diagonal of about 1, or less."""

    objective: Objective
    terms: Any
    """(terms, rows), the constant first."""
    y: Any
    weight: Any
    start: Start
    l2: Any
    l1: Any
    """Per term. ``l1`` is None if there is no such penalty."""
    free: Any
    """(outputs, terms): whether a coefficient is fitted."""
    width: int
    """The most coefficients that an L1 penalty may leave non-zero."""
    rooted: bool = False
    """Whether L1 steps come from QR factors of the rows. That takes a smooth loss with one output."""


class _State(NamedTuple):
    x: Any
    reach: Any
    steps: Any
    residual: Any
    status: Any


def initial(problem: RowProblem) -> Any:
    return problem.start.intercept[:, None] * (jnp.arange(len(problem.terms)) == 0)


def minimise(problem: RowProblem, x: Any) -> Fit:
    """Its ``params`` have the shape (outputs, terms)."""
    objective, terms, y, weight, start = problem[:5]
    blurs, unit = objective.lacks_curvature, start.unit

    def size(x: Any, eta: Any) -> Any:
        """Without a shift of all classes, along which an L1 penalty can be flat and steps are all noise."""
        eta = jnp.where(start.fitted[:, None] & (weight > 0), eta, 0)
        squares = (eta - common_shift(start.fitted) @ eta if len(eta) > 1 else eta) ** 2
        return jnp.sqrt((squares @ weight).sum() / weight.sum() + (x**2 @ problem.l2).sum())

    def typical(eta: Any) -> Any:
        """The unit, or if that is inflated by outliers, the geometric mean of the residuals."""
        if objective.classifier:
            return unit
        logs = jnp.log(jnp.abs(y - eta[0]) + EPS * unit)
        return jnp.minimum(unit, 10 * jnp.exp(jnp.where(weight > 0, logs, 0) @ weight / weight.sum()))

    def value(x: Any) -> Any:
        penalty = x**2 @ problem.l2 / 2 + (0 if problem.l1 is None else jnp.abs(x) @ problem.l1)
        return objective.value(y, x @ terms, weight).sum() + penalty.sum()

    def iterate(state: _State) -> _State:
        x, reach, eta = state.x, state.reach, state.x @ terms

        def slope_at(eta: Any) -> Any:
            return objective.blurred(y, eta, weight, reach)[0] if blurs else objective.slope(y, eta, weight)

        if blurs:
            slope, curvature, change = objective.blurred(y, eta, weight, reach)
        else:
            slope, curvature = slope_at(eta), objective.curvature(y, eta, weight)
        gradient = (products(slope, terms) + problem.l2 * x) * problem.free
        steepness = jnp.abs(
            gradient if problem.l1 is None else homotopy.violation(x, gradient, problem.l1)
        ).max()
        newton_step = _stepper(
            problem, curvature, x, 0 if problem.rooted else 1e-3 * steepness / unit + 1e-9 * blurs
        )
        step, magnifier = newton_step(gradient)
        moved = step @ terms
        length = size(step, moved)
        # Large terms that cancel, as raw powers do, leave noise in eta that no step can remove.
        noise = jnp.minimum(64 * EPS * jnp.abs(x).sum(), _MAX_NOISE * unit)
        residual = relative_step(jnp.maximum(length, magnifier * steepness) - noise, size(x, eta), unit)

        of_l1 = 0 if problem.l1 is None else ((jnp.abs(x + step) - jnp.abs(x)) @ problem.l1).sum()

        def slope_along(t: Any) -> Any:
            of_loss = jnp.where(weight > 0, slope_at(eta + t * moved) * moved, 0).sum()
            return of_loss + ((x + t * step) * step @ problem.l2).sum() + of_l1

        first = (gradient * step).sum() + of_l1
        done = settled = precise = residual <= objective.tol
        if problem.rooted:  # Exact steps that are short, yet no shorter than the last, are all rounding.
            done = settled = precise = done | ((state.residual <= residual) & (residual <= _MAX_STALL))
        if blurs:
            # Rounding in eta must stay a small part of the window.
            narrowest = jnp.maximum(
                objective.tol * typical(eta) / 100, 1e4 * EPS * (size(x, eta) + EPS * unit)
            )
            share = jnp.where(reach <= narrowest, jnp.clip(noise / reach, 1e-3, 0.03), 0.03)
            settled = length <= share * reach
            # Among equal minima, rounding makes long steps that gain no more than a settled one would.
            settled |= -first <= unit * (1e3 * EPS * length + 1e-6 * reach)
            done, residual = settled & (reach <= narrowest), (reach + length) / unit
            precise = narrowest <= jnp.maximum(objective.tol, _MAX_NOISE) * unit
            shrink = jnp.where(done, 0.0, _NARROWING)
            predicted = newton_step(gradient + (shrink - 1) * products(change, terms) * problem.free)[0]
            step = jnp.where(settled, predicted, step)
            step = jnp.where(done & ~(value(x + step) <= value(x)), 0, step)
            reach = jnp.where(settled, _NARROWING * reach, reach)
        # A step without room still descends, and may free some. At rest, it never will.
        stuck = jnp.isinf(magnifier) & (settled | (length <= objective.tol * unit))
        done, residual = done & ~stuck, jnp.where(stuck, jnp.nan, residual)
        fraction = _line_search(slope_along, first, 1e-3 if blurs else 0.5, settled)
        status = jnp.select(
            [done & precise, ~jnp.isfinite(steepness)],
            [Status.OK.value, Status.NOT_FINITE.value],
            Status.NOT_CONVERGED.value,
        )
        x = jnp.where(jnp.isfinite(length), x + fraction * step, x)
        return _State(x, reach, state.steps + 1, residual, status.astype(jnp.int8))

    def unfinished(state: _State) -> Any:
        going = (state.status == Status.NOT_CONVERGED.value) & ~jnp.isnan(state.residual)
        return going & (state.steps < objective.max_iter)

    state = _State(x, unit, jnp.int32(0), jnp.float64(1), jnp.int8(Status.NOT_CONVERGED))
    state = jax.lax.while_loop(unfinished, iterate, state)
    return Fit(state.x, state.steps, state.residual, state.status)


def _stepper(problem: RowProblem, curvature: Curvature, x: Any, damping: Any) -> Callable[[Any], Any]:
    """From a gradient to the step that minimises the model, and a factor as from ``homotopy.step``."""
    terms, (n_outputs, n_terms) = problem.terms, x.shape
    free, diagonal = problem.free.ravel(), jnp.tile(problem.l2 + damping, n_outputs)
    curvature = curvature._replace(diagonal=jnp.maximum(curvature.diagonal, 0))
    pin = common_shift(problem.start.fitted)

    def block(index: Any) -> Any:
        output, term = jnp.divmod(index, n_terms)
        pinned = pin[output][:, output] * jnp.outer(term == 0, term == 0)
        return curvature.hessian(gather(terms, term).T, output) + pinned

    def times(index: Any, vectors: Any) -> Any:
        output, term = jnp.divmod(index, n_terms)
        vectors = vectors[:, None] * (output == jnp.arange(n_outputs)[:, None])
        product = products(curvature.times(vectors @ gather(terms, term)), terms)
        return product.at[..., 0].add(vectors @ (term == 0) @ pin).reshape(len(vectors), -1)

    if problem.l1 is None:
        matrix = block(jnp.arange(x.size)) * jnp.outer(free, free) + jnp.diag(diagonal + ~free)
        factor = jax.lax.linalg.cholesky(
            matrix + 1e-14 * jnp.diag(jnp.diagonal(matrix)), symmetrize_input=False
        )
        return lambda gradient: (-cho_solve((factor, True), gradient.ravel()).reshape(x.shape), 1.0)

    scale = jnp.sqrt(products(curvature.per_output, terms**2).ravel() + diagonal + 1e-8)
    l1, width = jnp.tile(problem.l1, n_outputs), min(problem.width, x.size)
    if problem.rooted:
        root = jnp.sqrt(curvature.diagonal)
        quadratic = Quadratic(lambda index: (gather(terms, index) * root).T, times, width, rooted=True)
    elif width == x.size:
        quadratic = Quadratic.dense(block(jnp.arange(x.size)), width)
    else:
        quadratic = Quadratic(block, times, width)
    quadratic = quadratic.plus_diagonal(diagonal).divided(scale)

    def step(gradient: Any) -> tuple[Any, Any]:
        found, magnifier = homotopy.step(quadratic, x.ravel(), gradient.ravel(), l1, free, scale)
        return found.reshape(x.shape), magnifier

    return step


def _line_search(slope_along: Callable[[Any], Any], first: Any, looseness: float, skip: Any) -> Any:
    """A share of the step, at most all of it, at which the slope has fallen to a part of the ``first``."""

    def bisect(state: Any) -> Any:
        t, low, high, trials, _ = state
        slope = slope_along(t)
        found = (slope <= -looseness * first) & ((t == 1) | (slope >= looseness * first))
        low, high = jnp.where(slope < 0, t, low), jnp.where(slope < 0, high, t)
        middle = jnp.where(low > 0, (low + high) / 2, high / 4)
        return jnp.where(found, t, middle), low, high, trials + 1, found

    one = jnp.float64(1)
    state = one, 0 * one, one, jnp.int32(0), skip
    return jax.lax.while_loop(lambda state: ~state[-1] & (state[-2] < _MAX_TRIALS), bisect, state)[0]
