"""The linear estimators' ``solver``, and the parameters that steer it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxml import solvers
from jaxml.core.data import check_count
from jaxml.core.protocol import Cost, Fits, Hyper, Job, Route
from jaxml.engine.snapshots import Snapshots
from jaxml.estimators.likelihood import Likelihood
from jaxml.estimators.linear_solvers import (
    DIRECT,
    Kind,
    default_limit,
    finds_its_own_steps,
    general,
    is_named,
    unrated,
)
from jaxml.estimators.parameters import check_numbers
from jaxml.estimators.solver_choice import training_hyper, with_identity
from jaxml.models.linear import MAX_WIDE_CELLS, Linear
from jaxml.models.stepped.linear import Stepped
from jaxml.models.stepped.referee import review

NEWTON_STEPS = 200
UNSET: dict[str, Any] = {"learning_rate": None, "epochs": None, "batch_size": "auto", "schedule": "constant"}
"""The training parameters that not every solver uses, each with the value that asks for nothing."""
_DEFAULT_RATE = 0.1


@dataclass(eq=False, repr=False, kw_only=True)
class Solved(Likelihood):
    """A linear estimator with a choice of solver.

    A ``learning_rate`` acts as in a textbook: on the mean loss, in the model's own terms, from zero. Without
    one, jaxml's solvers find their own steps. ``epochs`` stops a run early; otherwise it goes on to ``tol``.
    """

    solver: Any = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int | str | None = "auto"
    schedule: Any = "constant"
    seed: int = 0

    @property
    def batched(self) -> tuple[str, ...]:
        return *super().batched, "learning_rate", "epochs", "seed"

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        return [_with_path(job, route) for route in self.solver_routes(job, candidates, swept)]

    def solver_routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        """The routes, before any general solver has been traced and given its path."""
        self._stopping_rule()
        fast, names = is_named(self.solver, "auto"), ("learning_rate", "epochs", "seed")
        routes = self._linear_routes(job, len(candidates), swept, fast=fast)
        if fast and not (self._given() or swept.keys() & names):  # The rest would show in a small fit's time.
            return [route._replace(candidates=candidates[route.candidates]) for route in routes]
        values = {name: self._values(name, swept) for name in names}
        hyper, given = training_hyper(values, len(candidates), learning_rate=_DEFAULT_RATE, epochs=1)
        mode = 2 * given["learning_rate"] + given["epochs"]
        found = []
        for route in routes:
            modes = mode[route.candidates]
            for each in np.flatnonzero(np.bincount(modes)).tolist():
                members = route.candidates[modes == each]
                own = {name: column[modes == each] for name, column in route.hyper.items()}
                part = Route(candidates[members], own, route.model, route.paths)
                training = {name: column[members] for name, column in hyper.items()}
                found.append(self._by_solver(job, part, training, *map(bool, divmod(each, 2))))
        return found

    def kind_of(self, linear: Any) -> Kind:
        kinked = linear.objective is not None and linear.objective.shape == "kinked"
        return Kind(self._family == "gaussian", linear.design.termwise, kinked)

    def _stopping_rule(self) -> tuple[float, int]:
        """The tolerance, and the most steps of the fast and plain paths."""
        steps = NEWTON_STEPS if self.max_iter is None else check_count("max_iter", self.max_iter, 1)
        return check_numbers("tol", [self.tol], ends=False).item(), steps

    def _given(self) -> list[str]:
        """The training parameters that ask for something. A batch of None is all rows, which any can take."""
        values = ((name, getattr(self, name)) for name in UNSET)
        return [name for name, value in values if not (value is None or is_named(value, UNSET[name]))]

    def _by_solver(self, job: Job, route: Route, training: Hyper, rated: bool, counted: bool) -> Route:
        """``rated`` and ``counted`` tell whether these candidates have a learning rate, and epochs."""
        solver, linear, kind = self.solver, route.model, self.kind_of(route.model)
        assert isinstance(linear, Linear)
        given = dict.fromkeys(self._given(), True) | {"learning_rate": rated, "epochs": counted}
        kind.check(solver, [name for name in given if given[name]])
        has_newton = linear.objective is not None or linear.lasso
        if is_named(solver, "auto") or (is_named(solver, "newton") and has_newton and not counted):
            return route
        if kind.squared and not kind.l1:
            linear = replace(linear, objective=None)
        if is_named(solver, "qr"):
            return route._replace(model=linear)
        if linear.objective is not None:  # A general solver's own settings must not bind its referee.
            linear = replace(linear, objective=replace(linear.objective, max_iter=NEWTON_STEPS))
        return self._stepped(job, route._replace(hyper=route.hyper | training), linear, rated, counted)

    def _stepped(self, job: Job, route: Route, linear: Linear, rated: bool, counted: bool) -> Route:
        choice, hyper = general(self.solver), dict(route.hyper)
        choice = choice if rated else unrated(choice)
        if choice.function in (*DIRECT, solvers.newton):
            _check_room(job, linear)
        if counted and self.max_iter is not None:
            raise ValueError("epochs sets the length of a run, so max_iter would be ignored: give only one.")
        if not counted:
            hyper["epochs"] = np.full(len(route.candidates), self.max_iter or default_limit(choice))
        if "schedule" in self._given():
            choice = choice._replace(name="", solver=partial(choice.solver, schedule=self.schedule))
        batch_size = self.batch_size
        if is_named(batch_size, "auto"):  # The solver keeps its own default.
            choice, batch_size = choice._replace(free=choice.free - {"batch_size"}), None
        scaled, tol = not rated and finds_its_own_steps(choice), 0.0 if counted else float(self.tol)
        model = Stepped(linear, choice.trainer(rated, batch_size), scaled, tol)
        return Route(route.candidates, hyper, model, ())

    def _obstacle(self, job: Job) -> str:
        if self.epochs is None:
            return super()._obstacle(job)
        return (
            f"The fit was stopped at epochs={self.epochs}, and standard errors need its optimum. "
            "Leave epochs out to get them."
        )


class _Refereed(Snapshots):
    """Runs to a tolerance, whose ends are then checked."""

    model: Stepped

    def cost(self, n_lines: int) -> Cost:
        runs, plain = super().cost(n_lines), self.model.linear.cost(self.job, n_lines)
        return Cost._make(map(operator.add, runs, plain))

    def run(self, splits: np.ndarray, hyper: Hyper, small: bool) -> Fits:
        job, linear = self.job, self.model.linear
        lines = {name: hyper[name] for name in (*linear.shared, "alpha")}
        fits = super().run(splits, hyper, small)
        return review(job.rows, job.weights(splits), lines, fits, self.model.tol, linear=linear, small=small)


def _with_path(job: Job, route: Route) -> Route:
    if not isinstance(route.model, Stepped):
        return route
    model = with_identity(route.model, job, route.hyper)
    path = (_Refereed if model.tol else Snapshots)(job, model, int(route.hyper["epochs"].max()))
    return route._replace(model=model, paths=(path,))


def _check_room(job: Job, linear: Linear) -> None:
    """These solvers hold the derivative of every output on every row by every coefficient."""
    outputs, size = job.data.n_outputs, linear.design.terms.size
    if (cells := (job.data.n_rows + size) * size * outputs**2) > MAX_WIDE_CELLS:
        raise ValueError(
            f"This solver would hold {cells:,} derivatives; the limit is {MAX_WIDE_CELLS:,}. "
            "Use solver='auto' or 'lbfgs', or fewer columns."
        )
