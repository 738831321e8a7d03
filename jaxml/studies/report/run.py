"""``report``: set rows aside, sweep, diagnose, test once, refit."""

from collections.abc import Iterable
from typing import Any, Unpack

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from jaxml.core.data import check_count, column_names
from jaxml.core.display import counted
from jaxml.core.execution import RunOptions, one_study
from jaxml.engine.progress import one_bar
from jaxml.estimators.tabular import Tabular
from jaxml.metrics.registry import recipe_named
from jaxml.studies.diagnosis import diagnose
from jaxml.studies.report import defaults, final, splits
from jaxml.studies.report.columns import listed
from jaxml.studies.report.dataset import Dataset, make_dataset
from jaxml.studies.report.result import Report
from jaxml.studies.sweep import sweep

_MIN_ROWS, _FEW_TEST_ROWS, _RARE_CLASS = 10, 30, 5


def report(
    X: Any,
    y: Any = None,
    *,
    target: Any = None,
    model: Any = None,
    grid: Any = None,
    task: str = "auto",
    test_size: float = 0.2,
    cv: int | None = None,
    metrics: str | list[str] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    drop: Iterable[Any] = (),
    keep: Iterable[Any] = (),
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> Report:
    """Choose a model, say how good it is and what to try next, and fit it on all rows.

    Test rows are set aside first. The sweep and the diagnosis see only the others, and the choice is scored
    on the test rows once. Identifiers and dates are left out, and ``notes`` records each such decision.

    Args:
        X, y: The features and one target. Or a frame, with ``target`` the name of one of its columns.
        model: By default standardised ridge or logistic regression. It is wrapped in ``Tabular``.
        grid: As for ``sweep``. The default model gets degrees and alphas that suit the data's size.
        task: "regression" or "classification". "auto" classifies text, two values, and a few whole
            numbers such as 0, 1, 2 that each recur.
        test_size: A share of the rows or groups, or their count.
        cv: The number of folds: by default 5.
        metrics: Names. The first chooses the model.
        sample_weight, groups, time: Each a column's name, or a value per row. Without ``groups``, an
            identifier that repeats serves. With ``time``, every split tests on later rows than it trains on.
        drop, keep: Columns to leave out, and columns to use although they look like identifiers.
        options: How to run, as for ``sweep``.

    >>> import jaxml as jm
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> result = jm.report(x, x[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.1, 200))
    >>> result.task, result.beats_baseline, len(result.test_rows)
    ('regression', True, 40)
    """
    if (y is None) == (target is None):
        raise ValueError("Pass either y, or a frame and the name of its column to predict: target='price'.")
    if model is not None and task == "auto":
        task = "classification" if is_classifier(model) else "regression"
    data = make_dataset(
        _as_frame(X),
        target if y is None else y,
        groups=groups,
        weights=sample_weight,
        time=time,
        drop=drop,
        keep=keep,
        task=task,
    )
    return report_on(
        data, model=model, grid=grid, test_size=test_size, cv=cv, metrics=metrics, seed=seed, **options
    )


@one_bar()
def report_on(
    data: Dataset,
    *,
    model: Any = None,
    grid: Any = None,
    axes: dict[str, Any] | None = None,
    test_size: float = 0.2,
    cv: int | None = None,
    metrics: str | list[str] | None = None,
    seed: int = 0,
    **options: Unpack[RunOptions],
) -> Report:
    """``axes`` replace those of the default grid."""
    if len(data.y) < _MIN_ROWS:
        raise ValueError(
            f"A report needs at least {_MIN_ROWS} rows with a target, and there are {len(data.y)}."
        )
    options, seed = one_study(options), check_count("seed", seed, 0)
    train, test = map(data.take, splits.set_aside(data, test_size, seed))
    if model is None:
        model = defaults.default_model(train)
        grid = defaults.default_grid(train) | (axes or {}) if grid is None else grid
    model = model if isinstance(model, Tabular) else Tabular(model)
    names = _metric_names(metrics, model, data)

    shared: dict[str, Any] = {"seed": seed, **train.keywords, **options}
    swept = sweep(
        model, train.X, train.y, grid or {}, cv=splits.folds(train, cv, seed), metrics=names[0], **shared
    )
    chosen = clone(swept.best_model)
    diagnosis = diagnose(chosen, train.X, train.y, cv=swept.splits, metric=names[0], **shared)

    notes = [*data.notes, *splits.splitting_notes(data), *_cautions(train, test)]
    predictions = final.outputs(swept.best_model, train, test)
    scores = final.score(names, predictions, train, test, seed, notes)
    return Report(
        about=data.to_dict(),
        title=data.describe(),
        sweep=swept,
        diagnosis=diagnosis,
        scores=scores,
        best_model=chosen.fit(
            data.X, data.y, **({} if data.weight is None else {"sample_weight": data.weight})
        ),
        train_rows=train.rows,
        test_rows=test.rows,
        n_test_units=test.n_units,
        predictions=pd.DataFrame(
            {"true": test.y, "predicted": next(iter(predictions.values()))[0]}, test.rows
        ),
        notes=notes,
    )


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if column_names(X) is not None:
        return X.to_pandas()
    if np.ndim(X) != 2:
        raise ValueError(
            "X must be a frame, or dense with shape (rows, columns). A single column is X.reshape(-1, 1)."
        )
    return pd.DataFrame(X, copy=False).infer_objects()


def _metric_names(metrics: Any, model: Any, data: Dataset) -> list[str]:
    if metrics is None:
        by_labels = data.classify and not hasattr(model, "predict_proba")
        return ["accuracy", "balanced_accuracy"] if by_labels else defaults.default_metrics(data)
    names = [metrics] if isinstance(metrics, str) else metrics
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise TypeError(f"metrics must be names, such as ['mae', 'r2'], not {metrics!r}.")
    for name in names:
        if ((reads := recipe_named(name).reads) == "value") == data.classify:
            raise ValueError(f"{name} is no metric for {data.task}: use another, or set the task.")
        if reads in ("score", "probability") and not hasattr(model, "predict_proba"):
            raise ValueError(f"{name} needs probabilities, and the model gives none: use 'accuracy'.")
    return list(names)


def _cautions(train: Dataset, test: Dataset) -> list[str]:
    notes = []
    if len(test.y) < _FEW_TEST_ROWS:
        notes.append(f"The test set has only {counted(len(test.y), 'row')}, so its scores are rough.")
    if train.time is not None:
        notes.append("The intervals take the test rows as independent: too narrow if errors come in runs.")
    if train.classify:
        counts = pd.Series(train.y).value_counts().reindex(np.union1d(train.y, test.y), fill_value=0)
        if len(rare := counts[counts < _RARE_CLASS]):
            found = listed(f"{label!r} has {count}" for label, count in rare.items())
            notes.append(f"Some classes have too few training rows to be learnt: {found}.")
        if absent := np.setdiff1d(train.y, test.y).tolist():
            notes.append(f"The test scores say nothing of {listed(map(repr, absent))}: no test row has it.")
    return notes
