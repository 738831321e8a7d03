"""The one problem that all entrants solve, and the one scorer that judges them."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.base import clone

from jaxml.core.compiling import kernel
from jaxml.core.data import Data
from jaxml.core.plan import Plan
from jaxml.core.protocol import Hyper, Job, Route
from jaxml.core.status import FitError, Status, describe_failures
from jaxml.core.tiles import Rows
from jaxml.engine.compiled import Fitted, run_compiled
from jaxml.engine.outcome import Outcome, Request
from jaxml.estimators.solved import UNSET, Solved
from jaxml.models.basis import Coefficients, Frame, in_original_units, wide_frame
from jaxml.models.linear import Linear
from jaxml.models.stepped.posed import MeanObjective, OwnTerms, own_terms

ALONE = np.zeros(1, int)
_REFERENCE_TOL = 1e-10


class Solution(NamedTuple):
    frame: Frame
    coef: np.ndarray
    """(outputs, terms) in that frame."""


class Course:
    """Its methods need the ``float64`` scope."""

    def __init__(self, model: Solved, data: Data) -> None:
        self.model, self.job = model, Job(data, Plan.refit_only(data.n_rows))
        (self._reference,) = self.routes(solver="auto", tol=_REFERENCE_TOL)
        assert isinstance(self._reference.model, Linear)
        self.linear, self.line = self._reference.model, only_line(self._reference)
        self.kind = model.kind_of(self.linear)

    def routes(self, **settings: Any) -> list[Route]:
        """How the model is fitted if these are its only training parameters."""
        model = clone(self.model).set_params(**UNSET | {"max_iter": None} | settings)
        return model.solver_routes(self.job, ALONE, {})

    def fit(self, route: Route) -> Fitted:
        fitted = run_compiled([route], Outcome(self.job, Request(), 1)).find(0)
        assert fitted is not None
        return fitted

    @cached_property
    def layout(self) -> tuple[Frame, OwnTerms, np.ndarray]:
        """The model's own terms with their frame, and the best constants."""
        return jax.tree.map(np.asarray, _layout(self.job.rows, self.line, linear=self.linear, small=True))

    @cached_property
    def optimum(self) -> float:
        _, frame, fit = self.fit(self._reference)
        if fit.status != Status.OK:
            raise FitError(f"The solvers have no optimum to aim at: {describe_failures(fit.status[None])}.")
        return self.objective(Solution(frame, fit.params.coef))

    @cached_property
    def baseline(self) -> float:
        """The objective of the best constant."""
        frame, terms, constant = self.layout
        return self.objective(Solution(frame, terms.working(constant, np.outer(constant, 0 * terms.lift))))

    def objective(self, solution: Solution) -> float:
        """eta comes from the solution's own frame, which may be far more accurate than the model's terms."""
        (frame, coef), (own_frame, terms, _) = solution, self.layout
        expansion, multiplier = self.linear.design.terms, terms.centred.multiplier
        with np.errstate(all="ignore"):
            moved = in_original_units(expansion, frame._replace(shift=frame.shift - own_frame.shift), coef)[0]
            slopes = (moved * expansion.expand(own_frame.scale))[:, 1:]
            theta = np.where(multiplier != 0, slopes / multiplier, 0.0)
        return float(_objective(self.job.rows, self.line, solution, theta, linear=self.linear, small=False))

    def distance(self, objective: float) -> float:
        """The excess over the optimum, relative to it or to its gain on a constant, if that is more."""
        scale = max(abs(self.optimum), self.baseline - self.optimum) or 1.0
        return (objective - self.optimum) / scale


def only_line(route: Route) -> Hyper:
    return {name: values[0] for name, values in route.hyper.items()}


@kernel
def _layout(rows: Rows, line: Hyper, *, linear: Linear) -> tuple[Frame, OwnTerms, Any]:
    frame = wide_frame(linear.design, rows)
    constant = MeanObjective(linear, rows, line).start().intercept
    return frame, own_terms(linear, frame, rows, line["degree"]), constant


@kernel
def _objective(rows: Rows, line: Hyper, solution: Solution, theta: Any, *, linear: Linear) -> Any:
    eta = linear.predict(solution.frame, Coefficients(solution.coef), rows.X)
    return MeanObjective(linear, rows, line)(eta.T, theta)
