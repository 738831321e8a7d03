"""The result of a nested cross-validation."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxml.core.display import Shown, counted, model_name
from jaxml.engine.outcome import Outcome
from jaxml.metrics import Metric
from jaxml.plots.nested import nested_scores
from jaxml.studies.grid import Grid
from jaxml.studies.pairing import Pairable
from jaxml.studies.remarks import failed_fits, opening, small_test_sets, validation_only
from jaxml.studies.scores import Scores
from jaxml.studies.selection import resolution

_SHOWN = 10


class Winner(NamedTuple):
    """What one outer split's inner sweep chose."""

    grid: Grid
    winner: int
    score: float

    @property
    def params(self) -> dict[str, Any]:
        return self.grid.params(self.winner)


class NestedResult(Shown, Pairable):
    """The held-out score of "sweep, then refit", and what it chose on each outer split.

    Attributes:
        score, standard_error: The first metric's mean over the outer splits, and that mean's.
        test: For each metric's name, an ``xarray.DataArray`` along the outer "split".
        params: Each outer split's chosen parameters.
        inner_scores: Each of those choices' ``best_score``, which is optimistic.
        status: The ``Status`` of each outer split's refit.
        n_failed: How many fits failed, the inner ones included.
        path, path_reason, splits: As in ``SweepResult``. The splits are the outer ones.
    """

    def __init__(
        self,
        model: Any,
        metrics: list[Metric],
        choices: list[Winner],
        test: dict[str, Scores],
        outer: Outcome,
        every_status: np.ndarray,
    ) -> None:
        self._model_name, self._n_fits = model_name(model), every_status.size
        self._n_candidates, self._remarks = choices[0].grid.size, small_test_sets(outer.job.plan)
        self._remarks += validation_only(outer.job.plan)
        self._remember(metrics, test, outer.job.data, resolution(metrics[0], outer.job.data))
        self.path, self.path_reason, self.splits = outer.path, outer.reason, outer.job.plan
        self.params = [choice.params for choice in choices]
        self.n_failed = int(np.count_nonzero(every_status))
        self._means = {name: (float(s.mean[0]), float(s.standard_error()[0])) for name, s in test.items()}
        self.score, self.standard_error = self._means[self.metric]

        def label(values: Any, name: str) -> xr.DataArray:
            return xr.DataArray(values, {"split": np.arange(len(choices))}, "split", name)

        self.test = {name: label(scores.values[:, 0], name) for name, scores in test.items()}
        self.inner_scores = label([choice.score for choice in choices], self.metric)
        self.status = label(outer.status[:, 0], "status")

    def to_frame(self) -> pd.DataFrame:
        """A row per outer split: its choice, the score that it was chosen by, and its held-out scores."""
        scores = {f"inner_{self.metric}": self.inner_scores.values}
        scores |= {f"test_{name}": values.values for name, values in self.test.items()}
        return pd.concat([pd.DataFrame(self.params), pd.DataFrame(scores)], axis=1).rename_axis("split")

    def plot(self, *, ax: Any = None) -> Any:
        """Each outer split's held-out score beside the inner score of its choice. Returns the axes."""
        return nested_scores(self.test[self.metric], self.inner_scores, self.score, self.params, ax)

    def _headline(self) -> list[str]:
        n_splits, size = len(self.params), self._n_candidates
        counts = f"{counted(size, 'candidate')} in {counted(n_splits, 'outer split')}"
        lines = opening(
            f"{self._model_name}: nested cross-validation of {counts}", self.path, self.path_reason
        )
        lines += [
            f"{name} of sweeping and refitting: {mean:.6g}"
            + ("" if np.isnan(error) else f" (SE {error:.2g})")
            for name, (mean, error) in self._means.items()
        ]
        lines.append(f"The inner sweeps' own best {self.metric}: {self.inner_scores.values.mean():.6g}")
        lines += failed_fits(self.n_failed, self._n_fits)
        return lines + self._remarks + [f"The first {_SHOWN} splits:"] * (n_splits > _SHOWN)

    def _shown_table(self) -> pd.DataFrame:
        return self.to_frame().head(_SHOWN)
