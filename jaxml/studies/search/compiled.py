"""The part of a grid search that the engine can run with the same meaning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from jaxml.core.data import Data
from jaxml.core.plan import TEST, TRAIN, Plan
from jaxml.core.status import Status, warn
from jaxml.engine.outcome import Outcome
from jaxml.resampling import make_plan
from jaxml.studies.remarks import unconverged_notes
from jaxml.studies.search.scorers import as_metric, check_own_score
from jaxml.studies.stages.parts import divide
from jaxml.studies.stages.twins import Unlike
from jaxml.studies.study import Study


@dataclass(frozen=True)
class Swept:
    columns: dict[str, np.ndarray]
    """(candidate, split), by names such as "test_r2" and "fit_time"."""
    left: np.ndarray
    """The candidates that have no score on some split."""
    reason: str
    """Why they have none."""
    outcome: Outcome
    refit: Callable[[int], Any]
    """From a candidate's number to its fit on all rows, which often came with the others."""


def check_weighted_alike(estimator: Any, scorers: dict[str, Any], routed: Bunch) -> None:
    """The engine has one weight per row, for every step and every score, and no other fit parameter."""
    fit, score = (
        {name: value for name, value in params.items() if value is not None}
        for params in (routed.estimator.fit, routed.scorer.score)
    )
    if others := sorted({*fit, *score} - {"sample_weight"}):
        raise Unlike(f"the engine does not take {others[0]}")
    weight = fit.get("sample_weight")
    if fit and isinstance(estimator, Pipeline):
        raise Unlike("a pipeline may weight some of its steps only")
    if weight is not score.get("sample_weight") or (fit and not all(map(_takes_weights, scorers.values()))):
        raise Unlike("the fits and the scores are not weighted alike")


def _takes_weights(scorer: Any) -> bool:
    if not hasattr(scorer, "get_metadata_routing"):
        return False
    if get_config()["enable_metadata_routing"]:
        return bool(scorer.get_metadata_routing().consumes("score", ["sample_weight"]))
    return scorer._accept_sample_weight()


def sweep_compiled(search: Any, grid: Any, scorers: dict[str, Any], data: Data, plan: Plan) -> Swept:
    """Raises ``Unlike``, or the engine's own error about its input, if no candidate can run compiled."""
    start, every_class = perf_counter(), _has_every_class(data, plan)
    signed = {name: as_metric(scorer, data.classes, every_class[TEST]) for name, scorer in scorers.items()}
    metrics = {name: each.metric for name, each in signed.items()}
    options: Any = {"n_jobs": search.n_jobs}
    study = Study.of(search.estimator, data.X, data.labels, grid, metrics, data.weight, options)
    known, reasons = _recognised(study, scorers)
    _check_plan(study, plan, every_class[TRAIN])

    on_train = study.metrics if search.return_train_score else []
    study, outcome = study.prepare(plan, on_train, refit=bool(search.refit))
    outcome.status[:, ~known] = Status.RAISED  # The engine makes pending fits only.
    refit = partial(study.refit, outcome=outcome, refits=study.run(outcome))
    sides = zip(("train", "test"), study.score(outcome, on_train), strict=True)
    columns = {
        f"{side}_{name}": signed[name].sign * scores.values.T
        for side, found in sides
        for name, scores in found.items()
    }
    scored = np.all([np.isfinite(values).all(axis=1) for values in columns.values()], axis=0)
    if not scored[known].all():
        reasons.append("a compiled fit did not converge, or a score was undefined")
    if not scored.any():
        raise Unlike("; ".join(reasons))
    for note in unconverged_notes(outcome):
        warn(f"{note}.", ConvergenceWarning)
    shape = study.grid.size, plan.n_splits
    each = (perf_counter() - start) / (plan.n_splits * known.sum())
    times = {"fit_time": np.full(shape, each), "score_time": np.zeros(shape)}
    return Swept(columns | times, np.flatnonzero(~scored), "; ".join(reasons), outcome, refit)


def _recognised(study: Study, scorers: dict[str, Any]) -> tuple[np.ndarray, list[str]]:
    """Which candidates have a compiled form, and why the others have none."""
    known, reasons = np.zeros(study.grid.size, bool), []
    for part in divide(study.candidate, study.grid, study.data):
        if isinstance(part, Unlike):
            reasons.append(str(part))
        else:
            check_own_score(scorers.values(), part.model)
            known[part.candidates] = True
    reasons = list(dict.fromkeys(reasons))
    if not known.any():
        raise Unlike("; ".join(reasons))
    return known, reasons


def _has_every_class(data: Data, plan: Plan) -> np.ndarray:
    """Per side, whether all the splits do."""
    if not np.diff(plan.offsets).all():
        raise Unlike("a split has no test rows")
    return np.asarray(plan.has_each(data.weights_by_class()).all(axis=1))


def _check_plan(study: Study, plan: Plan, trains_on_every_class: bool) -> None:
    data = study.data
    make_plan(plan, data, None, 0)
    if not trains_on_every_class:
        raise Unlike("a class is missing from a split's training rows")
    if all(metric.is_plain_mean for metric in study.metrics):
        return
    if plan.is_leave_one_out:
        raise Unlike("the engine would score the rows of leave-one-out together")
    if data.classes is not None and not data.weight.all():
        raise Unlike("scikit-learn's scorers count the classes of rows whose weight is zero")
