"""What may enter a race. Each hands over a bare call to put on the clock, and reads its result afterwards."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from jaxml.core.compiling import kernel
from jaxml.core.protocol import Hyper, Route
from jaxml.core.status import Status
from jaxml.core.tiles import Rows
from jaxml.core.warning_traps import held_back
from jaxml.engine.compiled import Fitted
from jaxml.estimators.base import Estimator
from jaxml.estimators.linear_solvers import DIRECT, default_limit, general
from jaxml.models.stepped.linear import Stepped
from jaxml.models.stepped.posed import pose
from jaxml.studies.race.course import Course, Solution, only_line

_NEVER_MET = 1e-15
"""A tolerance that lets a run go on. Some estimators refuse zero."""


class Finish(NamedTuple):
    """Where a run ended. Counts that the entrant does not tell are NaN."""

    solution: Solution
    steps: float
    passes: float = np.nan
    status: Status = Status.OK


class Entrant(Protocol):
    limit: int
    """The most steps to ask of it."""
    compiles: bool
    excuse: str
    """The likely reason if it comes to rest away from the optimum."""
    remark: str
    """What a reader of its times should know."""

    def call(self, count: int) -> Callable[[], Any]:
        """Runs ``count`` steps from the start, and returns only when they are done."""

    def read(self, result: Any) -> Finish: ...


def is_estimator(entry: Any) -> bool:
    return hasattr(entry, "fit") and hasattr(entry, "get_params")


def settings_of(entry: Any) -> dict[str, Any]:
    return {"solver": "auto", **entry} if isinstance(entry, Mapping) else {"solver": entry}


def enter(course: Course, entry: Any) -> Entrant:
    """The model's own training parameters go to each solver that uses them."""
    if is_estimator(entry):
        return _Outsider(course, entry)
    own, model = settings_of(entry), course.model
    options = course.kind.options(own["solver"])
    settings = {name: getattr(model, name) for name in options} | own
    limit = settings.get("epochs") or settings.get("max_iter") or model.max_iter
    if "epochs" in options:
        settings |= {"epochs": limit or default_limit(general(own["solver"])), "max_iter": None}
    (route,) = course.routes(**settings)
    if isinstance(route.model, Stepped):
        return _Stepper(course, route, direct=general(own["solver"]).function in DIRECT)
    return _Whole(course, route)


class _Whole:
    """jaxml's fast and plain paths, which run to their end."""

    limit, compiles, excuse, remark = 1, True, "lower the model's tol", ""

    def __init__(self, course: Course, route: Route) -> None:
        self.course, self.route = course, route

    def call(self, count: int) -> Callable[[], Any]:
        return partial(self.course.fit, self.route)

    def read(self, result: Fitted) -> Finish:
        _, frame, fit = result
        return Finish(Solution(frame, fit.params.coef), int(fit.steps or 1), np.nan, Status(int(fit.status)))


class _Stepper:
    """A general solver, with no convergence tests and no history."""

    compiles, remark = True, ""

    def __init__(self, course: Course, route: Route, *, direct: bool) -> None:
        model = route.model
        assert isinstance(model, Stepped)
        self.rows, self.line = course.job.rows, only_line(route)
        self.limit = int(self.line["epochs"])
        self.excuse = "the terms may be nearly dependent" + (": 'qr' copes with that" if direct else "")

        def solve(rows: Rows, line: Hyper) -> Any:
            frame = model.prepare(rows)
            objective, init, coefficients = pose(model.linear, frame, rows, line, scaled=model.scaled)
            run = model.trainer.finish(objective, init, line)
            return Solution(frame, coefficients(run.params)), run.steps, run.passes, run.status

        # A kernel of its own, so that each race shows what compiling costs.
        self._plain, self._compiled, self._traceable = solve, kernel(solve), True

    def call(self, count: int) -> Callable[[], Any]:
        return partial(self._run, self.line | {"epochs": count})

    def _run(self, line: dict[str, Any]) -> Any:
        if self._traceable:
            try:
                return self._compiled(self.rows, line, small=False)
            except jax.errors.JAXTypeError:  # It loops in Python, or calls NumPy or SciPy.
                self._traceable, self.rows = False, jax.device_put(self.rows)
                self.remark = "could not be compiled as a whole, so its times include Python's"
        return jax.block_until_ready(self._plain(self.rows, line))

    def read(self, result: Any) -> Finish:
        solution, steps, passes, status = jax.tree.map(np.asarray, result)
        return Finish(solution, float(steps), float(passes), Status(int(status)))


class _Outsider:
    """An estimator. It is given the model's terms ready-made, so that its coefficients are the model's."""

    excuse = "it may minimise another objective: check its loss, penalty (alpha or C) and intercept"
    remark = ""

    def __init__(self, course: Course, estimator: Any) -> None:
        data, (self.frame, self.terms, _) = course.job.data, course.layout
        rows, self.n_outputs = data.live_rows, data.n_outputs
        self.arrays = self.terms.centred.matrix.T[rows] + self.terms.lift, data.labels[rows]
        self.weights = {"sample_weight": data.weight[rows]} if data.weighted else {}
        self.estimator, self.compiles = clone(estimator), isinstance(estimator, Estimator)
        given = estimator.get_params(deep=False)
        # One of jaxml's would compile again for each max_iter, so it runs once, as it stands.
        self.counts = "max_iter" in given and not self.compiles
        self.limit = (course.model.max_iter or 10_000) if self.counts else 1
        if self.counts and "tol" in given:
            # A stochastic estimator stops after a few epochs without gain, unless it has no tol at all.
            self.estimator.set_params(tol=None if "n_iter_no_change" in given else _NEVER_MET)
        if given.get("random_state", 0) is None:  # Longer runs must pass through the shorter ones.
            self.estimator.set_params(random_state=course.model.seed)

    def call(self, count: int) -> Callable[[], Any]:
        estimator = clone(self.estimator).set_params(**{"max_iter": count} if self.counts else {})

        def fit() -> Any:
            with held_back(ConvergenceWarning):
                return estimator.fit(*self.arrays, **self.weights)

        return fit

    def read(self, result: Any) -> Finish:
        shape = self.n_outputs, len(self.terms.lift)
        if np.size(getattr(result, "coef_", ())) != np.prod(shape):
            raise TypeError(
                f"{type(result).__name__} has no coef_ of shape {shape} to score. Enter a bare linear "
                "estimator: it is given the model's terms, already expanded and scaled."
            )
        theta = np.reshape(result.coef_, shape)
        with np.errstate(all="ignore"):
            constant = np.ravel(getattr(result, "intercept_", 0.0)) + theta @ self.terms.lift
        steps = getattr(result, "n_iter_", None)
        solution = Solution(self.frame, np.asarray(self.terms.working(constant, theta)))
        return Finish(solution, 1 if steps is None else int(np.max(steps)))
