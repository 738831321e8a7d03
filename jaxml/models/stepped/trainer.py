"""A solver with its training options, and the verdict on a run that was to last a number of epochs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from jaxml.core.protocol import Fit, Hyper
from jaxml.core.status import Status
from jaxml.solvers import History, history
from jaxml.solvers.loop import final, has_blown_up
from jaxml.solvers.objectives import Objective


@dataclass(frozen=True)
class Trainer:
    """Its methods read "epochs", and the options that the solver ``takes``, from ``hyper``."""

    identity: str
    """Solvers that compute the same have the same. Empty until a user's has been traced."""
    solver: Callable[..., Fit] = field(compare=False)
    takes: tuple[str, ...]
    batch_size: int | None

    def snapshots(
        self,
        objective: Objective,
        init: Any,
        hyper: Hyper,
        *,
        tol: float = 0.0,
        has_diverged: Callable[[Any, Any], Any] = has_blown_up,
    ) -> Fit:
        """The fits after each number of epochs. Without a ``tol``, a run that does not fail is OK."""
        epochs = hyper["epochs"]
        run = history(self.solver, objective, init, epochs, tol=tol, **self._options(hyper))
        # A solver never sees the value after its last update, and a user's may report nothing at all.
        points = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), init, run.params)
        values = jax.lax.map(
            lambda point: jax.lax.cond(point[0] > 0, objective, lambda params: 0.0, point[1]),
            (jnp.append(1, epochs), points),
        )
        status = jnp.select(
            [
                ~jnp.isfinite(values[:1]),
                has_diverged(values[1:], values[0]),
                (run.status == Status.NOT_CONVERGED.value) & (tol == 0),
            ],
            [Status.NOT_FINITE.value, Status.DIVERGED.value, Status.OK.value],
            run.status,
        )
        return Fit(run.params, run.steps, jnp.full(epochs.shape, jnp.nan), status.astype(jnp.int8))

    def finish(self, objective: Objective, init: Any, hyper: Hyper) -> History:
        """The end of one run, which neither tests for convergence nor keeps a record."""
        return final(self.solver, objective, init, max_iter=hyper["epochs"], tol=0.0, **self._options(hyper))

    def _options(self, hyper: Hyper) -> dict[str, Any]:
        return {name: self.batch_size if name == "batch_size" else hyper[name] for name in self.takes}
