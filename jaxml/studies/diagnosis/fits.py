"""The wanted fits of some candidates on some splits, in few compiled programs.

A run of the engine has all the splits, and only the candidates that are wanted. But compiling a solver takes
longer than fitting small data. There each run has one shape, a single split with all the candidates, and one
program serves the choices, the trials and the learning curve.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxml.core.data import Data, take_rows
from jaxml.core.execution import RunOptions
from jaxml.core.plan import TEST, TRAIN, Pair, Plan
from jaxml.core.status import Status
from jaxml.core.warning_traps import held_back
from jaxml.engine.outcome import Outcome
from jaxml.estimators.tabular import Tabular
from jaxml.studies.grid import Grid
from jaxml.studies.remarks import unconverged_notes
from jaxml.studies.scores import finish
from jaxml.studies.study import Study


@dataclass
class Table:
    """By (split, candidate). A score is NaN where the fit failed or was not wanted."""

    scores: np.ndarray
    """With a first axis for the side."""
    status: np.ndarray
    defined: np.ndarray
    """By split: whether its test rows give the metric a value."""
    outputs: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)
    """What the metric reads at the test rows, if they were asked for."""
    first_error: str = ""
    stopped: set[int] = field(default_factory=set)
    """The candidates with a fit that warned of stopping early, and was scored all the same."""


@dataclass(frozen=True, eq=False)
class Fitter:
    model: Any
    candidates: list[dict[str, Any]]
    data: Data
    metric: Any
    options: RunOptions
    one_shape: bool
    recognise: bool
    idle: dict[str, Any]
    """Parameters that make a fit quick. They stand in for those of a candidate that only keeps the shape."""
    costly_key: str | None = None
    """Candidates that differ in it are not run together, as each would cost as much as the largest."""

    def run(self, X: Any, pairs: list[Pair], wanted: np.ndarray, *, outputs: bool = False) -> Table:
        """``wanted`` is a mask by (split, candidate)."""
        shape = wanted.shape
        table = Table(np.full((2, *shape), np.nan), np.zeros(shape, np.int8), np.ones(shape[0], bool))
        splits = np.flatnonzero(wanted.any(axis=1))
        y, weight, pairs = self.data.labels, self.data.weight, [pairs[split] for split in splits]
        if not (self.one_shape or outputs):
            X, y, weight, pairs = _compact(X, y, weight, pairs)
        plan, model = Plan.from_pairs(len(y), pairs), self.model
        if type(model) is Tabular and type(X) is np.ndarray and X.dtype == float and not np.isnan(X.sum()):
            model = model.model  # There is nothing to encode.
        for members in self._groups(wanted):
            grid = [self.candidates[n] | ({} if wanted[:, n].any() else self.idle) for n in members]
            study = Study.of(model, X, y, grid, [self.metric], weight, self.options, recognise=self.recognise)
            # Without the grid, as splits on which the metric is undefined are no error here.
            _, whole = replace(study, grid=Grid({})).prepare(plan, study.metrics, predictions=outputs)
            request = replace(whole.request, held_out=(study.metrics[0].term.reads,) * outputs)
            parts = [(splits, plan)]
            if self.one_shape:
                parts = [(splits[[n]], Plan.from_pairs(len(y), [pair])) for n, pair in enumerate(pairs)]
            for own, part in parts:
                outcome = Outcome(replace(whole.job, plan=part), request, len(members))
                cells = np.ix_(own, members)
                outcome.status[~wanted[cells]] = Status.OK
                # Warnings would be about variants that nobody asked for.
                with held_back():
                    study.run(outcome)
                _record(table, study, outcome, cells, wanted[cells])
        return table

    def _groups(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        if self.one_shape:
            yield np.arange(wanted.shape[1])
            return
        members = np.flatnonzero(wanted.any(axis=0))
        cost = np.array([str(self.candidates[member].get(self.costly_key or "")) for member in members])
        yield from (members[cost == each] for each in np.unique(cost))


def _record(table: Table, study: Study, outcome: Outcome, cells: Any, wanted: np.ndarray) -> None:
    metric, plan = study.metrics[0], outcome.job.plan
    study.mark_overflows(outcome)
    table.status[cells], table.first_error = outcome.status, table.first_error or outcome.first_error
    if unconverged_notes(outcome):
        table.stopped.update(cells[1][0, np.isinf(outcome.residual).any(axis=0)].tolist())
    for side in (TRAIN,) if outcome.held_out else (TRAIN, TEST):
        scores = finish(outcome, metric, side)
        table.scores[side][cells] = np.where(wanted, scores.values, np.nan)
        if side == TEST:
            table.defined[cells[0].ravel()] = scores.weight > 0
    for values in outcome.held_out.values():
        for split, member in np.argwhere(np.isfinite(table.scores[TRAIN][cells])).tolist():
            found = values[plan.repeat[split], plan.rows(split, TEST), member]
            table.outputs[cells[0].item(split), cells[1].item(member)] = found


def _compact(
    X: Any, y: np.ndarray, weight: np.ndarray, pairs: list[Pair]
) -> tuple[Any, Any, Any, list[Pair]]:
    """Leave out the rows that no split uses, if they are most."""
    used = np.zeros(len(y), bool)
    for train, test in pairs:
        used[train] = used[test] = True
    if used.mean() > 0.5 or np.shape(X)[1:] == (len(y),):  # A square X may hold the rows' kernel.
        return X, y, weight, pairs
    rows, place = np.flatnonzero(used), np.cumsum(used) - 1
    return take_rows(X, rows), y[rows], weight[rows], [(place[train], place[test]) for train, test in pairs]
