"""Make the fits of a decomposition, and add up their parts without holding all their predictions."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.core.devices import placed_on
from jaxml.core.plan import TEST, TRAIN, Plan
from jaxml.core.protocol import Output
from jaxml.core.status import Status
from jaxml.engine.compiled import run_compiled
from jaxml.engine.outcome import Outcome, Request
from jaxml.metrics import SQUARED_ERROR
from jaxml.models.ridge.from_moments import RidgeFromMoments
from jaxml.models.ridge.pairs import RidgePairs
from jaxml.resampling.pairs import PairPlan
from jaxml.studies.curves.terms import Parts, SquaredLoss, ZeroOneLoss
from jaxml.studies.grid import Grid
from jaxml.studies.study import Study

_MOST_PREDICTIONS = 2**24
"""Held at once. It is fixed, so that a checkpoint serves any memory budget."""


def measure(study: Study, whole: Outcome, plan: PairPlan, target: np.ndarray, share: np.ndarray) -> Parts:
    """Fills in ``whole``'s statuses. A candidate with a failed fit is NaN."""
    data = study.data
    found = np.full((2 if data.classes is None else 4, study.grid.size), np.nan)
    with placed_on(study.execution.device):
        _from_moments(study, whole, plan, target, share, found)
    per_round = data.n_rows * (2 * data.n_targets if data.classes is None else len(data.classes))
    for members in _batches(np.flatnonzero(whole.status.any(axis=0)), _MOST_PREDICTIONS // per_round):
        loss: SquaredLoss | ZeroOneLoss = SquaredLoss(target, share)
        if data.classes is not None:
            loss = ZeroOneLoss(target, share, len(data.classes), len(members))
        for rounds in _batches(
            np.arange(plan.n_repeats // 2), _MOST_PREDICTIONS // (per_round * len(members))
        ):
            part = plan.of_rounds(rounds)
            cells = np.ix_(np.isin(plan.repeat // 2, rounds), members)
            loss.add(_predict(study, whole, part, members, cells), _tested(part) & (share > 0))
        found[:, members] = loss.parts()[: len(found)]
    whole.status[:, ~whole.status.any(axis=0) & ~np.isfinite(found[0])] = Status.NOT_FINITE
    return Parts(*np.where(whole.status.any(axis=0), np.nan, found))


def _from_moments(
    study: Study, whole: Outcome, plan: PairPlan, target: np.ndarray, share: np.ndarray, found: np.ndarray
) -> None:
    """Ridge needs no predictions. Any candidate that this declines stays pending."""
    grid = study.grid
    if not (study.compiled and set(grid.values) <= set(study.weakest.batched)):
        return
    routes = [
        route._replace(paths=(RidgePairs(path, plan, target),))
        for route in study.routes(whole.job)
        for path in route.paths[:1]
        if isinstance(path, RidgeFromMoments) and getattr(route.model, "inverse_link", None) is None
    ]
    if not routes:
        return
    pairs, request = plan.first_of_pairs(), Request(((SQUARED_ERROR,),) * 2, refit=False)
    job = replace(whole.job, data=replace(study.data, y=target), plan=pairs, pools_targets=False)
    run_compiled(routes, outcome := Outcome(job, request, grid.size))
    if (done := ~outcome.status.any(axis=0)).any():
        mass = np.array([share[plan.base.rows(n, TEST)].sum() for n in range(plan.base.n_splits)])[
            pairs.numbers
        ]
        for total, side in zip(found, (TEST, TRAIN), strict=True):
            total[done] = np.einsum(
                "s,sc->c", mass, outcome.means[side][SQUARED_ERROR].mean(axis=-1)[:, done]
            )
        whole.status[:, done], whole.paths = Status.OK, outcome.paths


def _predict(study: Study, whole: Outcome, part: Plan, members: np.ndarray, cells: Any) -> np.ndarray:
    """(fit, row, candidate, column). How the fits went is entered in those ``cells`` of ``whole``."""
    grid = study.grid
    if len(members) < grid.size:
        columns = {key: grid.column(key, members) for key in grid.values}
        study = replace(study, grid=Grid(columns, list(map(grid.params, members))))
    kind: Output = "value" if study.data.classes is None else "label"
    request = Request(held_out=(kind,), refit=False)
    job = replace(whole.job, plan=part, squared_errors_suffice=request.squared_errors_suffice)
    study.run(outcome := Outcome(job, request, len(members)))
    whole.status[cells], whole.residual[cells] = outcome.status, outcome.residual
    whole.take_remarks(outcome)
    return outcome.held_out[kind]


def _batches(items: np.ndarray, room: int) -> list[np.ndarray]:
    return np.array_split(items, -(-len(items) // max(room, 1))) if len(items) else []


def _tested(plan: Plan) -> np.ndarray:
    """(round, row)"""
    tested = np.zeros((plan.n_repeats // 2, plan.n_rows), bool)
    for split in range(0, plan.n_splits, 2):
        tested[plan.repeat[split] // 2, plan.rows(split, TEST)] = True
    return tested
