"""Any loss with an L1 penalty, by proximal Newton steps on one resample's rows."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel
from jaxml.core.cores import across_cores, over_batch
from jaxml.core.protocol import Cost, Fit, Fits, Hyper, Job
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.models.basis import Coefficients, Design, Frame, wide_frame
from jaxml.models.l1.terms import unit_terms, working_bytes
from jaxml.models.objective import Objective
from jaxml.models.plain import row_newton
from jaxml.models.plain.outliers import unless_drowned


def along_alphas(
    objective: Objective,
    design: Design,
    frame: Frame,
    rows: Rows,
    line: dict[str, Any],
    width: int,
    *,
    careful: bool = False,
) -> Fit:
    """Proximal Newton on one line of the lattice, from the largest alpha down."""
    objective, y, terms = objective.at(line), rows.y[:, 0], unit_terms(design, frame, rows)
    start = objective.start(y, rows.weight, design.fit_intercept)
    scale = rows.weight.sum() * start.curvature
    free = jnp.append(design.fit_intercept, terms.varies & (design.terms.degrees[1:] <= line["degree"]))
    matrix, share = jnp.vstack([jnp.ones_like(y), terms.matrix]), jnp.append(0.0, 1 / terms.spread)
    weight, ratio = objective.weights(y, rows.weight) / scale, line["l1_ratio"]
    l2, l1 = (1 - ratio) * share**2 / scale, ratio * share / scale
    problem = row_newton.RowProblem(
        objective, matrix, y, weight, start, l2, l1, free & start.fitted[:, None], width
    )
    problem = problem._replace(rooted=careful and objective.n_outputs == 1 and not objective.lacks_curvature)

    def at_alpha(x: Any, alpha: Any) -> tuple[Any, Fit]:
        fit = row_newton.minimise(problem._replace(l2=alpha * l2, l1=alpha * l1), x)
        coef = terms.coefficients(fit.params[:, 0], fit.params[:, 1:])
        return fit.params, fit._replace(params=Coefficients(coef))

    fit = jax.lax.scan(at_alpha, row_newton.initial(problem), line["alpha"], reverse=True)[1]
    return fit._replace(status=unless_drowned(fit.status, design, frame, rows, line["degree"], line["alpha"]))


class ProximalNewton:
    """For any loss, where there are too many terms to hold their whole Hessian."""

    name = "proximal Newton"

    def __init__(self, job: Job, design: Design, objective: Objective, width: int) -> None:
        self.job, self.design, self.objective, self.width = job, design, objective, width

    def cost(self, n_lines: int) -> Cost:
        n, size = self.job.length, self.design.terms.size * self.objective.n_outputs
        return Cost(
            working_bytes(n, size, self.width, 1),
            32 * size,
            0,
            n * self.width * (2 * size + 10 * self.width),
            0,
        )

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        static = {"design": self.design, "objective": self.objective, "width": self.width}
        solve, weights = (
            partial(_fit, rows=self.job.rows, hyper=hyper, small=small, **static),
            self.job.weights(splits),
        )
        return across_cores(solve, weights, threads=not small)


@kernel
def _fit(weights: Any, rows: Rows, hyper: Hyper, *, design: Design, objective: Objective, width: int) -> Fits:
    def of_split(weight: Any) -> Fits:
        resample = rows._replace(weight=weight)
        frame = wide_frame(design, resample)
        fit = jax.lax.map(lambda line: along_alphas(objective, design, frame, resample, line, width), hyper)
        status = jnp.where(fit.status == Status.OK.value, fit.status, np.int8(Status.PENDING))
        return Fits(frame, fit._replace(status=status))

    return over_batch(of_split, weights)
