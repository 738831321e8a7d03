"""The labelled result of a bias and variance decomposition."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxml.core.data import check_choice
from jaxml.core.display import Shown, counted, model_name
from jaxml.engine.outcome import Outcome
from jaxml.plots.axes import label_of, settings_label
from jaxml.plots.curves import parts_along_parameter, parts_as_bars
from jaxml.resampling.pairs import PairPlan
from jaxml.studies.curves.flexibility import Flexible, check_flexible, flexibility
from jaxml.studies.curves.terms import Parts
from jaxml.studies.grid import Grid
from jaxml.studies.remarks import failed_fits, opening, small_test_sets, validation_only


class BiasVariance(Shown):
    """Each candidate's error and its parts, as ``xarray.DataArray`` with the grid's axes.

    Attributes:
        error: ``bias_plus_noise + variance``.
        variance: For 0/1 loss it has a sign, since straying from a wrong prediction can be right.
        bias, noise: ``bias_plus_noise`` in two, where ``noise_source`` is not None. For squared loss,
            ``bias`` is the squared bias.
        noise_source: "truth", "repeated inputs" or None.
        disagreement, instability: For 0/1 loss, and otherwise None: the share of predictions that are not
            the most frequent one, and how often the two fits of a pair differ.
        loss: "squared" or "0/1".
        train_size: The mean number of rows in a fit.
        status: Per fit, with a last axis "resample".
        path, path_reason: The ways of fitting that ran, and why.
        splits, resamples: The (train, test) row positions of ``cv``, and of each fit.
    """

    def __init__(
        self,
        model: Any,
        grid: Grid,
        outcome: Outcome,
        plan: PairPlan,
        parts: Parts,
        noise: float | None,
        source: str,
        winner: int,
        train_size: float,
    ) -> None:
        self._model, self._grid, self._winner = model, grid, winner
        self.path, self.path_reason = outcome.path, outcome.reason
        self.splits, self.resamples, self.train_size = plan.base, plan, train_size
        self.loss = "squared" if parts.disagreement is None else "0/1"
        self.noise_source = None if noise is None else source
        self._terms = _without_negative_bias(parts, noise)
        coords = xr.Coordinates(grid.coords)

        def label(values: np.ndarray, name: str, *last: str) -> xr.DataArray:
            values = values.reshape((*grid.shape, *values.shape[1:]))
            return xr.DataArray(values, coords, (*grid.dims, *last), name)

        self._columns = self._terms | (
            {} if parts.instability is None else {"instability": parts.instability}
        )
        self._labelled = {name: label(values, name) for name, values in self._columns.items()}
        self.instability = self._labelled.get("instability")
        self.error, self.variance = self._labelled["error"], self._labelled["variance"]
        self.bias_plus_noise = label(self._terms["error"] - self._terms["variance"], "bias_plus_noise")
        self.disagreement = None if parts.disagreement is None else label(parts.disagreement, "disagreement")
        self.status = label(outcome.status.T, "status", "resample")

    @property
    def bias(self) -> xr.DataArray:
        return self._separated("bias")

    @property
    def noise(self) -> xr.DataArray:
        return self._separated("noise")

    def _separated(self, name: str) -> xr.DataArray:
        if self.noise_source is None:
            raise AttributeError(
                "Without truth= or repeated inputs, bias cannot be told from noise: use bias_plus_noise."
            )
        return self._labelled[name]

    @property
    def best_params(self) -> dict[str, Any]:
        """The candidate with the least error at ``train_size`` rows. To choose a model, use ``sweep``."""
        return self._grid.params(self._winner)

    def to_frame(self) -> pd.DataFrame:
        """A row per candidate: its error, the terms that add up to it, and any ``instability``."""
        columns = self._grid.table(np.arange(self._grid.size)) | self._columns
        return pd.DataFrame(columns | {"failed": np.count_nonzero(self.status.values, axis=-1).ravel()})

    def plot(self, *, x: str | None = None, flexible: Flexible | None = None, ax: Any = None) -> Any:
        """The terms along the grid key ``x``, with any other keys at their best values. Returns the axes.

        ``flexible`` is as in ``validation_curve``.
        """
        check_flexible(flexible)
        grid, table = self._grid, self.to_frame()
        if x is not None:
            check_choice("grid key", x, grid.values)
        loss = "mean squared error" if self.loss == "squared" else "error rate"
        if grid.size == 1:
            return parts_as_bars(table.iloc[0], {name: self._words(name) for name in self._terms}, loss, ax)
        labels = {key: np.array([label_of(value) for value in table[key]]) for key in grid.values}
        x = x or max(labels, key=lambda key: len(set(labels[key])))
        held = {key: values[self._winner] for key, values in labels.items() if key != x}
        for key, value in held.items():
            table = table[labels[key][table.index] == value]
        names = {name: self._words(name) for name in self._columns}
        rank = flexibility(self._model, x, grid.column(x, table.index.to_numpy()), flexible)
        note = ", ".join(f"{key}={value}" for key, value in held.items())
        best = table.index.get_loc(self._winner)
        return parts_along_parameter(table.reset_index(drop=True), x, names, loss, rank, best, note, ax)

    def _words(self, term: str) -> str:
        bias = "squared bias" if self.loss == "squared" else "bias"
        return {"bias": bias, "bias_plus_noise": f"{bias} plus noise"}.get(term, term)

    def _headline(self) -> list[str]:
        size, n_fits = self._grid.size, self.resamples.n_splits
        drawn = "halves" if self.resamples.resample == "halves" else "bootstrap samples"
        counts = f"{counted(size, 'candidate')} x {n_fits:,} {drawn} of {self.train_size:,.0f} rows"
        lines = opening(f"{model_name(self._model)}, {self.loss} loss: {counts}", self.path, self.path_reason)
        if size > 1:
            lines.append(f"Least error: {settings_label(self.best_params)}")
        return lines + failed_fits(np.count_nonzero(self.status.values), self.status.size)

    def _shown_table(self) -> pd.DataFrame:
        return self.to_frame()

    def _footnotes(self) -> list[str]:
        lines = [
            f"The noise is measured from {'the truth' if self.noise_source == 'truth' else self.noise_source}"
            if self.noise_source
            else "The first term is bias plus noise: only truth= or repeated inputs can tell them apart"
        ]
        if (self._terms["variance"] < 0).any():
            lines.append("The variance is negative where straying from a wrong prediction is mostly right")
        if self.instability is not None:
            lines.append(
                "Instability is how often two fits differ. Where it is high, the bias is overstated, since "
                "the most frequent prediction follows this data set's luck"
            )
        if self.resamples.resample == "bootstrap":
            lines.append(
                "Bootstrap samples share the data's luck, so part of the variance is counted as bias"
            )
        return lines + validation_only(self.splits) + small_test_sets(self.splits)

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"index": False, "max_rows": 30}


@np.errstate(all="ignore")
def _without_negative_bias(parts: Parts, noise: float | None) -> dict[str, np.ndarray]:
    """Chance can take the estimate of a small bias below zero. The other terms then give way."""
    error, variance = parts.error, parts.variance
    if parts.disagreement is None:  # Under 0/1 loss, it is the noise alone that can be too large.
        rest = variance + (noise or 0.0)
        variance = variance * np.where(rest > error, error / rest, 1.0)
    left = np.maximum(error - variance, 0)
    if noise is None:
        return {"error": error, "bias_plus_noise": left, "variance": variance}
    floor = np.minimum(left, noise)
    return {"error": error, "bias": left - floor, "variance": variance, "noise": floor}
