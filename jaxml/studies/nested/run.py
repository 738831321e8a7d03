"""``nested_cv``: the score of "sweep, then refit", on rows that had no say in the choice.

All the outer splits' inner sweeps are one run of the engine, and their refits a second.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from jaxml.core.data import Data
from jaxml.core.execution import RunOptions
from jaxml.core.plan import TEST, TRAIN, Plan
from jaxml.core.status import FitError, Status, describe_failures
from jaxml.engine.outcome import Outcome
from jaxml.engine.progress import one_bar
from jaxml.resampling import make_plan
from jaxml.resampling.nested import NestedPlan
from jaxml.resampling.splitter import group_codes
from jaxml.studies import selection
from jaxml.studies.grid import Grid
from jaxml.studies.nested.result import NestedResult, Winner
from jaxml.studies.remarks import conclude, unconverged_notes, undefined_notes
from jaxml.studies.scores import Scores
from jaxml.studies.study import Study, grid_for

_MAX_PLANNED_ROWS = 2**24
"""Outer splits are taken in batches whose inner plans list about this many rows."""


class _Inner(NamedTuple):
    """One outer split's training rows, and their own splits."""

    scope: np.ndarray
    data: Data
    plan: Plan


@one_bar()
def nested_cv(
    model: Any,
    X: Any,
    y: Any,
    grid: Any,
    *,
    cv: Any = 5,
    inner_cv: Any = 5,
    metrics: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> NestedResult:
    """On each outer split: sweep the training rows, refit the best on them, and score it on the test rows.

    A sweep's ``best_score`` is optimistic, being the best of many. This score is not. It judges the whole
    procedure, so the model to use afterwards is the ``best_model`` of a ``sweep`` on all rows.

    Args:
        cv: The outer splits.
        inner_cv: How to split each outer split's training rows. It sees those alone, as does an "auto" axis
            of the grid. The other arguments are those of ``sweep``.

    >>> import jaxml as jm
    >>> x = np.linspace(-1, 1, 40)[:, None]
    >>> result = jm.nested_cv(jm.LinearRegression(), x, x[:, 0] ** 2, {"degree": [1, 2]}, cv=2)
    >>> result.params, round(result.score, 9)
    ([{'degree': 2}, {'degree': 2}], 0.0)
    """
    study, plan = Study.of(model, X, y, grid, metrics, sample_weight, options).split(cv, groups, seed)
    # Made first, so that outer splits that cannot be scored are refused before the long part.
    _, outer = replace(study, grid=Grid({})).prepare(plan, [])
    choices, statuses, stops = [], [], list[str]()
    choosing = replace(study, metrics=study.metrics[:1])
    for batch in _batches(study, _inner_splits(study.data, plan, inner_cv, groups, seed)):
        found, outcome = _choose(choosing, batch)
        choices += found
        statuses.append(outcome.status.ravel())
        stops = stops or [f"On the inner splits, {note}" for note in unconverged_notes(outcome)]
        outer.take_remarks(outcome)
    _refit_choices(study, choices, outer)

    test = study.score(outer, [])[TEST]
    status = np.concatenate([*statuses, outer.status.ravel()])
    notes = (stops or unconverged_notes(outer)) + undefined_notes(outer, test)
    if status.any():
        consequence = "A candidate with a failed inner fit cannot be chosen, and a failed refit is NaN"
        notes = [describe_failures(status, outer.first_error), consequence, *notes]
    conclude(plan, notes)
    return NestedResult(model, study.metrics, choices, test, outer, status)


def _inner_splits(data: Data, plan: Plan, cv: Any, groups: Any, seed: int) -> Iterator[_Inner]:
    cv, codes = list(cv) if isinstance(cv, Iterator) else cv, group_codes(groups, data.n_rows)
    for split in range(plan.n_splits):
        scope = plan.rows(split, TRAIN)
        if np.bincount(scope).max() > 1:
            raise ValueError(
                f"Outer split {split} trains on copies of a row, which would land on both sides of the "
                "inner splits. Use cv=jm.kfold(...) or jm.holdout(...)."
            )
        part, own_groups = data.take(scope), None if codes is None else np.reshape(groups, -1)[scope]
        try:
            yield _Inner(scope, part, make_plan(cv, part, own_groups, seed))
        except ValueError as error:
            raise ValueError(f"inner_cv, on the training rows of outer split {split}: {error}") from error


def _batches(study: Study, inner: Iterator[_Inner]) -> Iterator[list[_Inner]]:
    batch, size = [], 0
    for each in inner:
        batch.append(each)
        size += len(each.scope) * (each.plan.n_repeats + np.shape(each.data.X)[-1])
        if _runs_alone(study, each) or size >= _MAX_PLANNED_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _runs_alone(study: Study, inner: _Inner) -> bool:
    """An "auto" axis differs between outer splits, and leave-one-out has quicker paths than batching."""
    return bool(study.grid.automatic) or inner.plan.is_leave_one_out


def _choose(study: Study, batch: list[_Inner]) -> tuple[list[Winner], Outcome]:
    scopes, parts, plans = zip(*batch, strict=True)
    if len(batch) == 1 and _runs_alone(study, batch[0]):
        study, outcome = replace(study, data=parts[0]).prepare(plans[0], [])
    else:
        study, outcome = study.prepare(NestedPlan(study.data.n_rows, scopes, plans), [])
    study.run(outcome)
    metric, choices, start = study.metrics[0], [], 0
    together = study.score(outcome, [])[TEST][metric.name]
    for part, plan in zip(parts, plans, strict=True):
        own, start = slice(start, start + plan.n_splits), start + plan.n_splits
        scores = Scores(together.values[own], together.weight[own], plan)
        if (winner := selection.best(study.grid, metric, scores, part)) is None:
            cause = describe_failures(outcome.status[own], outcome.first_error)
            raise FitError(
                "On one outer split, no candidate has a score on every inner split: "
                f"{cause or f'{metric.name} is undefined there, so use fewer, stratified folds'}."
            )
        choices.append(Winner(study.grid, winner, float(scores.mean[winner])))
    return choices, outcome


def _refit_choices(study: Study, choices: list[Winner], outer: Outcome) -> None:
    """Fill the outer outcome's one column with each split's own choice."""
    keys = [(id(choice.grid) if study.grid.automatic else 0, choice.winner) for choice in choices]
    distinct = dict(sorted(zip(keys, choices, strict=True), key=lambda pair: pair[0]))
    columns = [list(distinct).index(key) for key in keys]
    study = replace(study, grid=grid_for(study.model, [choice.params for choice in distinct.values()]))
    outcome, cells = Outcome(outer.job, outer.request, len(distinct)), (np.arange(len(keys)), columns)
    outcome.status[:] = Status.OK
    outcome.status[cells] = Status.PENDING
    study.run(outcome)
    outer.status[:, 0], outer.residual[:, 0] = outcome.status[cells], outcome.residual[cells]
    for term, means in outcome.means[TEST].items():
        outer.means[TEST][term][:, 0] = means[cells]
    plan = outer.job.plan
    for kind, values in outcome.held_out.items():
        for split, column in enumerate(columns):
            outer.keep_held_out(
                kind, split, [0], values[plan.repeat[split], plan.rows(split, TEST), column, None]
            )
    outer.take_remarks(outcome)
