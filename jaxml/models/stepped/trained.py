"""Any function of parameters, trained for a number of epochs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxml.core.protocol import Cost, Fit, Job, Output
from jaxml.core.tiles import Rows
from jaxml.metrics import mean_and_variance
from jaxml.models.basis import own_frame, without_rounding_noise, working_columns
from jaxml.models.outputs import from_eta
from jaxml.models.stepped.trainer import Trainer
from jaxml.solvers import RowLoss

OWN = "own "
"""Marks the functions' own keywords among the hyperparameters, so that any name will do."""
BY_ROWS = -1.0
"""The alpha that stands for ``alpha_for`` each resample's own rows."""
_SCORED_ROWS = 1024


class Functions(Protocol):
    """What is trained. Hashable. ``own`` holds the values of its ``keywords``."""

    @property
    def keywords(self) -> tuple[str, ...]: ...

    @property
    def shapes(self) -> Any:
        """The parameters, as a pytree of ``jax.ShapeDtypeStruct``."""

    def init(self, seed: Any, own: dict[str, Any]) -> Any: ...

    def eta(self, params: Any, X: Any, own: dict[str, Any]) -> Any:
        """(rows, outputs)."""

    def loss(self, y: Any, eta: Any) -> Any:
        """One value per row, from y with shape (rows, targets)."""

    def penalty(self, alpha: Any) -> Any:
        """Each parameter's alpha, as ``RowLoss`` takes it."""


class Scaling(NamedTuple):
    """Means and standard deviations per column. A constant column has the deviation 0, and is ignored."""

    mean: Any
    deviation: Any

    def apply(self, values: Any) -> Any:
        varies = self.deviation > 0
        return (values - self.mean) * (varies / (self.deviation + ~varies))

    def undo(self, values: Any) -> Any:
        return values * self.deviation + self.mean


class Scalings(NamedTuple):
    """None for a side that is used as it is."""

    X: Scaling | None
    y: Scaling | None

    def around(self, function: Callable[[Any], Any], X: Any) -> Any:
        """Apply a function that was learnt on the scaled data, in the original units."""
        eta = function(X if self.X is None else self.X.apply(X))
        return eta if self.y is None else self.y.undo(eta)


class Learnt(NamedTuple):
    params: Any
    own: dict[str, Any]


@dataclass(frozen=True)
class Trained:
    """Minimises ``sum(weight * loss(y, eta)) + alpha / 2 * |theta|**2`` on the scaled data."""

    functions: Functions
    trainer: Trainer
    scale_X: bool
    scale_y: bool
    n_values: int | None
    """The number of targets that eta must match to be a prediction. None for a classifier."""

    @property
    def shared(self) -> tuple[str, ...]:
        return "learning_rate", "alpha", "seed", *(OWN + name for name in self.functions.keywords)

    def prepare(self, rows: Rows) -> Scalings:
        return Scalings(
            _scaling(rows) if self.scale_X else None,
            _scaling(rows._replace(X=rows.y)) if self.scale_y else None,
        )

    def fit(self, basis: Scalings, rows: Rows, **hyper: Any) -> Fit:
        fits = self.snapshots(basis, rows, **hyper | {"epochs": hyper["epochs"][None]})
        return jax.tree.map(lambda array: array[0], fits)

    def snapshots(self, basis: Scalings, rows: Rows, **hyper: Any) -> Fit:
        functions, epochs = self.functions, hyper["epochs"]
        own = {name: hyper[OWN + name] for name in functions.keywords}
        objective = RowLoss(
            lambda params, X, y: functions.loss(y, functions.eta(params, X, own)),
            *(
                array if scaling is None else scaling.apply(array)
                for scaling, array in zip(basis, rows[:2], strict=True)
            ),
            weight=rows.weight,
            alpha=functions.penalty(
                jnp.where(hyper["alpha"] == BY_ROWS, alpha_for(rows.weight), hyper["alpha"])
            ),
        )
        fit = self.trainer.snapshots(objective, functions.init(hyper["seed"], own), hyper)
        own = {name: jnp.full(epochs.shape, value) for name, value in own.items()}
        return fit._replace(params=Learnt(fit.params, own))

    def predict(self, basis: Scalings, params: Learnt, X: Any) -> Any:
        return basis.around(lambda X: self.functions.eta(params.params, X, params.own), X)

    def output(self, kind: Output, eta: Any) -> Any:
        if kind == "value" and eta.shape[-1] != self.n_values:
            raise ValueError(
                f"predict returns {eta.shape[-1]} column(s) but y has {self.n_values}, so only the model's "
                "own loss can compare them: use metrics='loss', without predictions."
            )
        return from_eta(kind, eta)

    def cost(self, job: Job, n_lines: int) -> Cost:
        shapes = [leaf.shape for leaf in jax.tree.leaves(self.functions.shapes)]
        size = sum(map(math.prod, shapes))
        # A guess at the values that a row leaves behind, which is right for dense layers.
        width = sum(max(shape, default=1) for shape in shapes) + job.data.X.shape[1]
        run_bytes = 8 * (32 * size + job.length * width)
        snapshot_bytes = 8 * (3 * size + min(job.length, _SCORED_ROWS) * width)
        step_flops = job.length * (6 * size + 100 * width)
        return Cost(n_lines * run_bytes, snapshot_bytes, n_lines * step_flops, step_flops, 0)


def alpha_for(weight: Any) -> Any:
    """A network's default is 3, but less where that would outweigh few or light rows and leave a constant."""
    total = weight.sum()
    return (3 * (total / (weight > 0).sum()).clip(max=1)).clip(max=total / 20)


def _scaling(rows: Rows) -> Scaling:
    """By way of a frame, so that no square overflows."""
    frame = own_frame(rows, shifted=True)
    columns = working_columns(frame, without_rounding_noise(frame, rows).X, rows.weight)
    mean, variance = mean_and_variance(columns, rows.weight)
    return Scaling(frame.shift + frame.scale * mean, frame.scale * jnp.sqrt(variance))
