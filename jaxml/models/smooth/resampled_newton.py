"""A smooth loss on many resamples of many rows, where each optimum lies close to that of all the rows.

Every resample starts there. Its own Hessian there is one more product of the counts with the rows' products,
and changes so little on the way that a few steps with it converge. A fit that takes more is declined.
"""

from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import diagonal, whitening
from jaxml.core.compiling import kernel
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows, products, sum_rows
from jaxml.models.basis import Coefficients, Design, Frame, expand
from jaxml.models.moments.path import MomentPath
from jaxml.models.moments.row_sets import Counts, counts_of, goes_by_counts
from jaxml.models.moments.sums import counted_grams, geometry, sum_with_counts
from jaxml.models.objective import Objective
from jaxml.models.smooth.quasi_newton import MIN_PIVOT
from jaxml.solvers import newton, relative_step

_MAX_STEPS = 15
_MIN_ROWS_PER_TERM, _MIN_CELLS = 100, 1_000_000
"""With fewer rows the resamples lie too far apart, and with fewer counts there is little to gain."""


def resamples_lie_close(job: Job, design: Design, objective: Objective) -> bool:
    """Whether this path suits a single candidate."""
    n_rows = len(job.data.live_rows)
    plain = (
        objective.n_outputs == 1 and objective.class_weight != "balanced" and not objective.lacks_curvature
    )
    large = n_rows >= _MIN_ROWS_PER_TERM * design.terms.size and n_rows * job.plan.n_splits >= _MIN_CELLS
    return plain and large and design.fit_intercept and goes_by_counts(job, design.terms)


class ResampledNewton(MomentPath):
    name = "resampled Newton"

    def __init__(self, job: Job, design: Design, objective: Objective, line: Hyper) -> None:
        super().__init__(job, design)
        self.objective, self.line = objective, line

    def cost(self, n_lines: int) -> Cost:
        n, size = self.job.length, self.design.terms.size
        return Cost(64 * size**2 + 12 * n, 64 * size, 2 * n * size**2, 20 * n * (size + 100), size)

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        counts = counts_of(self.job, splits)
        fit = self._call(_from_centre, counts, *self._centre)
        return Fits(
            self.frames(len(splits)), jax.tree.map(lambda array: np.asarray(array)[:, None, None], fit)
        )

    @cached_property
    def _centre(self) -> Any:
        return self._call(_on_all_rows)

    def _call(self, function: Any, *more: Any) -> Any:
        given = self.job.rows, self.frame, self.line
        return function(*given, *more, design=self.design, objective=self.objective, small=False)


def _penalty(design: Design, frame: Frame, gram: Any, alpha: Any) -> Any:
    """NaN, which declines the fit, where the standardising cannot be trusted."""
    shape = geometry(design, frame, gram)
    return jnp.where(shape.trusted, alpha * jnp.pad(shape.penalty, (1, 0)), jnp.nan)


@kernel
def _on_all_rows(rows: Rows, frame: Frame, line: Hyper, *, design: Design, objective: Objective) -> Any:
    """The optimum, the Gram matrix and the objective's ``Start``."""
    objective = objective.at(line)
    start = objective.start(rows.y[:, 0], rows.weight, True)

    def terms_of(tile: Rows) -> Any:
        return expand(design.terms, frame, tile.X, tile.weight)

    gram = sum_rows(lambda tile: products(terms_of(tile) * tile.weight, terms_of(tile)), rows)
    penalty = _penalty(design, frame, gram, line["alpha"])

    def derivatives(coef: Any) -> Any:
        def of_tile(tile: Rows) -> Any:
            terms, y = terms_of(tile), tile.y[:, 0]
            row = y, coef[None] @ terms, objective.weights(y, tile.weight)
            hessian = objective.curvature(*row).full_hessian(terms.T)
            return objective.value(*row).sum(), terms @ objective.slope(*row)[0], hessian

        parts = zip(
            sum_rows(of_tile, rows), (coef @ penalty @ coef / 2, penalty @ coef, penalty), strict=True
        )
        return tuple((of_rows + more) / (gram[0, 0] * start.curvature) for of_rows, more in parts)

    initial = start.intercept * (jnp.arange(len(gram)) == 0)
    fit = newton(
        lambda coef: derivatives(coef)[0], initial, max_iter=50, unit=start.unit, derivatives=derivatives
    )
    return jnp.where(fit.status == Status.OK.value, fit.params, jnp.nan), gram, start


@kernel
def _from_centre(
    rows: Rows,
    frame: Frame,
    line: Hyper,
    counts: Counts,
    centre: Any,
    gram: Any,
    start: Any,
    *,
    design: Design,
    objective: Objective,
) -> Fit:
    objective, y, n_splits = objective.at(line), rows.y[:, 0], len(counts.of_rows)
    weighted = rows._replace(weight=objective.weights(y, rows.weight))

    grams = partial(counted_grams, counts, frame=frame, design=design)
    own_grams = grams(rows) if design.standardize else gram[None]
    penalty = jax.vmap(lambda gram: _penalty(design, frame, gram, line["alpha"]))(own_grams)
    eta = centre[None] @ expand(design.terms, frame, rows.X, rows.weight)
    curvature = jnp.maximum(objective.curvature(y, eta, weighted.weight).diagonal[0], 0)
    hessian = grams(rows._replace(weight=curvature)) + penalty
    whiten = whitening(hessian)
    sound = (MIN_PIVOT * diagonal(whiten) ** 2 * diagonal(hessian) < 1).all(axis=1)
    metric = (gram + penalty / start.curvature) / gram[0, 0]

    def times(matrices: Any, vectors: Any) -> Any:
        return (matrices * vectors[:, None]).sum(axis=-1)

    def norm(vectors: Any) -> Any:
        """The root mean square change in eta, with the penalty's share."""
        return jnp.sqrt((times(metric, vectors) * vectors).sum(axis=1))

    def improve(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        coef, steps, residual = state

        def of_tile(tile: Rows, counts: Any) -> Any:
            terms = expand(design.terms, frame, tile.X, tile.weight, axis=1)
            return objective.slope(tile.y[:, 0], products(coef, terms), counts * tile.weight) @ terms

        gradient = sum_with_counts(of_tile, weighted, counts, n_splits) + times(penalty, coef)
        step, active = jnp.einsum("spq,sp->sq", whiten, times(whiten, gradient)), residual > objective.tol
        left = relative_step(norm(step), norm(coef), start.unit)
        return (
            jnp.where(active[:, None], coef - step, coef),
            steps + active,
            jnp.where(active, left, residual),
        )

    most = min(_MAX_STEPS, objective.max_iter)
    coef, steps, residual = jax.lax.while_loop(
        lambda state: ((state[2] > objective.tol) & (state[1] < most)).any(),
        improve,
        (jnp.tile(centre, (n_splits, 1)), jnp.zeros(n_splits, jnp.int32), jnp.where(sound, jnp.inf, jnp.nan)),
    )
    status = jnp.where(residual <= objective.tol, np.int8(Status.OK), np.int8(Status.PENDING))
    return Fit(Coefficients(coef[:, None]), steps, residual, status)
