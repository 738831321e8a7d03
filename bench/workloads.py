"""What is timed, against which peers, and the speed-up aimed for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import jaxml as jm
from bench import contenders, data


@dataclass(frozen=True)
class Entry:
    """A library on a workload. Each of its ``settings`` is timed, and the fastest counts."""

    name: str
    settings: dict[str, Callable[[contenders.Problem], contenders.Call]]
    target: float = 1
    needs: str = "sklearn"
    n_alphas: int | None = None
    """A slow peer runs this many alphas, spread over the grid, and its time is scaled up."""
    calls: int = 5
    """After the first."""
    processes: int = 3


@dataclass(frozen=True)
class Workload:
    title: str
    make: Callable[[int, int], tuple[np.ndarray, np.ndarray]]
    shape: tuple[int, int]
    n_alphas: int
    cv: Any
    ours: Callable[[contenders.Problem], contenders.Call]
    peers: list[Entry] = field(default_factory=list)
    degrees: tuple[int, ...] = (1,)
    standardize: bool = False
    first_call: bool = False
    """Compare first calls, each in a new process, instead of later ones."""
    baseline: tuple[str, float] | None = None
    """Another workload, and how many times its time this one may take."""

    @property
    def entries(self) -> list[Entry]:
        return [Entry("jaxml", {"": self.ours}, calls=9), *self.peers]

    def kept_alphas(self, entry: Entry) -> np.ndarray:
        return np.linspace(0, self.n_alphas - 1, entry.n_alphas or self.n_alphas).astype(int)

    def problem(self, entry: Entry) -> contenders.Problem:
        alphas = np.logspace(-4, 3, self.n_alphas)[self.kept_alphas(entry)]
        return contenders.Problem(*self.make(*self.shape), alphas, self.degrees, self.cv, self.standardize)


def _settings(function: Callable[..., contenders.Call], name: str, *values: Any) -> dict[str, Any]:
    return {f"{name}={value}": partial(function, **{name: value}) for value in values}


_GRID_SEARCH = _settings(contenders.grid_search, "n_jobs", 1, -1)
_RIDGE = Workload(
    "Ridge, 100,000 x 8, degrees 1-3, 50 alphas, 10 folds",
    data.regression,
    (100_000, 8),
    50,
    jm.kfold(10),
    contenders.jaxml_ridge,
    [
        Entry("cvmatrix + eigh", {"": contenders.cvmatrix_eigh}, 3, needs="cvmatrix"),
        Entry("GridSearchCV", _GRID_SEARCH, 1000, n_alphas=2, calls=1, processes=1),
    ],
    degrees=(1, 2, 3),
)
_LOGISTIC = Workload(
    "Logistic, 20,000 x 100, 30 alphas, 5 folds, tol 1e-6",
    data.classification,
    (20_000, 100),
    30,
    jm.kfold(5),
    contenders.jaxml_logistic,
    [
        Entry(
            "LogisticRegressionCV",
            _settings(contenders.logistic_cv, "solver", "lbfgs", "newton-cholesky", "newton-cg"),
            5,
            calls=3,
        )
    ],
)

WORKLOADS = {
    "ridge": _RIDGE,
    "ridge-standardized": replace(_RIDGE, title="The same, standardised in each fold", standardize=True),
    "ridge-10x": replace(
        _RIDGE, title="Ridge on 1,000,000 rows", shape=(1_000_000, 8), peers=[], baseline=("ridge", 12)
    ),
    "leave-one-out": Workload(
        "Leave-one-out ridge, 100,000 x 164, 50 alphas",
        data.regression,
        (100_000, 164),
        50,
        jm.leave_one_out(),
        contenders.jaxml_ridge,
        [Entry("RidgeCV", _settings(contenders.ridge_cv, "gcv_mode", "auto", "svd"), 12, calls=1)],
    ),
    "logistic": _LOGISTIC,
    "logistic-strong": replace(
        _LOGISTIC,
        title="The same with five times the signal",
        make=partial(data.classification, signal=10),
        peers=[replace(_LOGISTIC.peers[0], target=2, calls=1, processes=1)],
    ),
    "own-loss": replace(
        _LOGISTIC,
        title="Logistic with the loss written by the user",
        ours=contenders.jaxml_own_loss,
        peers=[
            Entry(
                "vmap(vmap(optax.lbfgs))",
                {"": contenders.optax_lbfgs},
                50,
                needs="optax",
                calls=1,
                processes=1,
            )
        ],
        baseline=("logistic", 1.25),
    ),
    "first-call": Workload(
        "First call: ridge, 400 x 8, degrees 1-3, 20 alphas, 5 folds, standardised",
        data.regression,
        (400, 8),
        20,
        jm.kfold(5),
        contenders.jaxml_ridge,
        [Entry("GridSearchCV", _GRID_SEARCH, 2, calls=1)],
        degrees=(1, 2, 3),
        standardize=True,
        first_call=True,
    ),
}
