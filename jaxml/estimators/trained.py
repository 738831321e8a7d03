"""What the estimators that train for a number of epochs share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jaxml.core.data import Data
from jaxml.core.protocol import Hyper, Job, Route
from jaxml.engine.compiled import Fitted
from jaxml.engine.snapshots import Snapshots
from jaxml.estimators.base import Estimator
from jaxml.estimators.parameters import check_numbers
from jaxml.estimators.solver_choice import SOLVERS, choose, training_hyper, with_identity
from jaxml.models.stepped.trained import BY_ROWS, OWN, Functions, Scalings, Trained

_BATCHED = "learning_rate", "alpha", "epochs", "seed"


@dataclass(eq=False, repr=False, kw_only=True)
class TrainedEstimator(Estimator):
    """Subclasses supply the functions to train."""

    alpha: float | None = 0.0
    learning_rate: float | None = None
    epochs: int = 200
    batch_size: int | None = 32
    seed: int = 0
    solver: Any = "adam"
    standardize: bool = False

    _default_rate: ClassVar[float] = 0.01
    _scales_y: ClassVar[bool] = False

    @property
    def batched(self) -> tuple[str, ...]:
        return _BATCHED

    def _functions(
        self, data: Data, members: np.ndarray, swept: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[np.ndarray, Functions, Hyper]]:
        """Groups of the members, each with its functions and the values of their keywords."""
        raise NotImplementedError

    def routes(self, job: Job, candidates: np.ndarray, swept: Mapping[str, np.ndarray]) -> list[Route]:
        if self.standardize not in (False, True):
            raise ValueError(f"standardize must be True or False, not {self.standardize!r}.")
        data, scaled, found = job.data, bool(self.standardize), []
        count, choice = len(candidates), choose(self.solver, SOLVERS)
        settings = {name: swept.get(name, [getattr(self, name)]) for name in _BATCHED}
        hyper, given = training_hyper(settings, count, learning_rate=self._default_rate)
        alphas = check_numbers("alpha", [0 if each is None else each for each in settings["alpha"]])
        unset = [each is None for each in settings["alpha"]]
        hyper["alpha"] = np.broadcast_to(np.where(unset, BY_ROWS, alphas), count)
        has_rate = given["learning_rate"]
        for rated in np.unique(has_rate).tolist():
            trainer = choice.trainer(rated, self.batch_size)
            for members, functions, own in self._functions(data, np.flatnonzero(has_rate == rated), swept):
                n_values = data.n_targets if data.classes is None else None
                model = Trained(functions, trainer, scaled, scaled and self._scales_y, n_values)
                values = {name: column[members] for name, column in hyper.items()}
                values |= {OWN + name: column for name, column in own.items()}
                model = with_identity(model, job, values)
                path = Snapshots(job, model, int(values["epochs"].max()))
                found.append(Route(candidates[members], values, model, (path,)))
        return found

    def _adopt(self, job: Job, fitted: Fitted) -> None:
        self._scalings: Scalings = fitted.basis
        self.params_, self.n_iter_ = fitted.fit.params.params, int(fitted.fit.steps)
