"""A linear model that a general solver fits step by step."""

from dataclasses import dataclass
from typing import Any

import jax

from jaxml.core.protocol import Cost, Fit, Job, Output
from jaxml.core.tiles import Rows
from jaxml.models.basis import Coefficients, Frame, wide_frame
from jaxml.models.linear import Linear
from jaxml.models.stepped.posed import pose
from jaxml.models.stepped.trainer import Trainer
from jaxml.solvers.loop import is_worse


@dataclass(frozen=True)
class Stepped:
    linear: Linear
    trainer: Trainer
    scaled: bool
    """Whether the solver works in coordinates of jaxml's choice, and not in the model's own terms."""
    tol: float
    """Zero for a run that is to last all its epochs."""

    @property
    def shared(self) -> tuple[str, ...]:
        return *self.linear.shared, "alpha", "learning_rate", "seed"

    def prepare(self, rows: Rows) -> Frame:
        return wide_frame(self.linear.design, rows)

    def fit(self, basis: Frame, rows: Rows, **hyper: Any) -> Fit:
        fits = self.snapshots(basis, rows, **hyper | {"epochs": hyper["epochs"][None]})
        return jax.tree.map(lambda array: array[0], fits)

    def snapshots(self, basis: Frame, rows: Rows, **hyper: Any) -> Fit:
        objective, init, coefficients = pose(self.linear, basis, rows, hyper, scaled=self.scaled)
        # A loss with bounded slopes never blows up: under too large a rate it swings about, far too high.
        fit = self.trainer.snapshots(objective, init, hyper, tol=self.tol, has_diverged=is_worse)
        return fit._replace(params=Coefficients(jax.vmap(coefficients)(fit.params)))

    def predict(self, basis: Frame, params: Coefficients, X: Any) -> Any:
        return self.linear.predict(basis, params, X)

    def output(self, kind: Output, eta: Any) -> Any:
        return self.linear.output(kind, eta)

    def cost(self, job: Job, n_lines: int) -> Cost:
        n, size, outputs = job.length, self.linear.design.terms.size, job.data.n_outputs
        # Measuring the distance from the optimum tries 64 directions at once.
        run_bytes = 8 * n * (4 * size + 4 * outputs * (64 if self.tol else 1))
        step_flops = n * outputs * (4 * size + 100)
        return Cost(n_lines * run_bytes, 32 * size * outputs, n_lines * step_flops, step_flops, 0)
