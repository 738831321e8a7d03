"""From an estimator's ``solver`` and its training parameters to a solver call."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml import solvers
from jaxml.core.compiling import float64
from jaxml.core.data import check_count, unknown
from jaxml.core.protocol import Hyper, Job
from jaxml.core.tiles import Rows
from jaxml.core.tracing import fingerprint
from jaxml.estimators.parameters import check_counts, check_numbers
from jaxml.models.stepped.trainer import Trainer
from jaxml.solvers.stochastic import is_optax

_MAX_COUNT = 2**31 - 1


def _adam(learning_rate: Any) -> Any:
    import optax

    return optax.adam(learning_rate)


# Scaling by curvatures takes a pass for each parameter, of which a network has too many.
SOLVERS: dict[str, Callable[..., Any]] = {
    "adam": _adam,
    "sgd": partial(solvers.sgd, scaled=False),
    "gradient_descent": partial(solvers.gradient_descent, scaled=False),
    "lbfgs": partial(solvers.lbfgs, scaled=False),
    "newton": solvers.newton,
}


class Choice(NamedTuple):
    name: str
    """Empty for a solver that the user has passed."""
    solver: Callable[..., Any]
    free: frozenset[str]
    """The options that it leaves open."""
    needs_rate: bool

    @property
    def function(self) -> Callable[..., Any]:
        """The solver without the options that were fixed for it."""
        return self.solver.func if isinstance(self.solver, partial) else self.solver

    def trainer(self, has_rate: bool, batch_size: Any) -> Trainer:
        if has_rate and "learning_rate" not in self.free:
            raise ValueError(
                "This solver takes no learning_rate, or has its own: leave learning_rate at None. "
                "To sweep the rate of an Optax optimiser, pass it uncalled, as solver=optax.adam."
            )
        wanted = ("learning_rate",) * (has_rate or self.needs_rate) + ("batch_size", "seed")
        takes = tuple(option for option in wanted if option in self.free)
        batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        return Trainer(self.name, self.solver, takes, batch_size)


def choose(solver: Any, known: Mapping[str, Callable[..., Any]]) -> Choice:
    """From a name, an Optax optimiser, a function such as ``optax.adam`` that makes one, or a solver."""
    if isinstance(solver, str) and solver not in known:
        raise unknown("solver", solver, known)
    name, solver = (solver, known[solver]) if isinstance(solver, str) else ("", solver)
    if is_optax(solver):
        solver = solvers.from_optax(solver)
    if not callable(solver):
        raise TypeError(f"solver must be a name, an Optax optimiser or a solver function, not {solver!r}.")
    if next(iter(inspect.signature(solver).parameters), None) == "learning_rate":
        solver = solvers.from_optax(solver)
    fixed, parameters = getattr(solver, "keywords", {}), inspect.signature(solver).parameters
    free = set(parameters) - set(fixed)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        free |= {"learning_rate"} - set(fixed)
    if is_optax(fixed.get("optimizer")):
        free.discard("learning_rate")
    rate = parameters.get("learning_rate")
    needs_rate = "optimizer" in fixed or (rate is not None and rate.default is rate.empty)
    return Choice(name, solver, frozenset(free), needs_rate and "learning_rate" in free)


def training_hyper(values: Mapping[str, Any], count: int, **defaults: Any) -> tuple[Hyper, Hyper]:
    """Each candidate's "learning_rate", "epochs" and "seed", and whether it was given those with defaults."""
    given = {name: [value is not None for value in values[name]] for name in defaults}
    filled = dict(values) | {
        name: [default if value is None else value for value in values[name]]
        for name, default in defaults.items()
    }
    hyper = {
        "learning_rate": check_numbers("learning_rate", filled["learning_rate"], ends=False),
        "epochs": check_counts("epochs", filled["epochs"], 1),
        "seed": check_counts("seed", filled["seed"], 0),
    }
    for name in ("epochs", "seed"):
        if hyper[name].max() > _MAX_COUNT:
            raise ValueError(f"{name} must be at most {_MAX_COUNT:,}, not {hyper[name].max():,}.")
    return (
        {name: np.broadcast_to(column, count) for name, column in hyper.items()},
        {name: np.broadcast_to(column, count) for name, column in given.items()},
    )


def with_identity(model: Any, job: Job, hyper: Hyper) -> Any:
    """Know a model's ``trainer`` by the program that it makes, so that only a changed one compiles again."""
    if model.trainer.identity:
        return model

    def train(rows: Rows, setting: Hyper) -> Any:
        return model.fit(model.prepare(rows), rows, **setting)

    # At full length, since a batch size that the solver holds does not show on fewer rows.
    shapes = ((job.length, *array.shape[1:]) for array in (job.data.X, job.data.y, job.data.weight))
    rows = Rows(*(jax.ShapeDtypeStruct(shape, np.float64) for shape in shapes))
    with float64():
        try:
            program = jax.make_jaxpr(train)(rows, {name: values[0] for name, values in hyper.items()})
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "solver could not be traced. Its max_iter, learning_rate and seed are JAX values: loop with "
                "jax.lax.fori_loop, and use jnp.where in place of if. "
                f"The cause: {str(error).splitlines()[0]}"
            ) from error
    return replace(model, trainer=replace(model.trainer, identity=fingerprint(program)))
