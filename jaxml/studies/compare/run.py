"""``compare``: score several models on the same splits, and test their differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from sklearn.base import is_classifier

from jaxml import metrics as known_metrics
from jaxml.core.data import Data, check_data, check_length, encode
from jaxml.core.execution import RunOptions, one_study
from jaxml.core.intervals import check_level
from jaxml.core.plan import Plan
from jaxml.core.status import FitError
from jaxml.engine.progress import one_bar
from jaxml.metrics import Metric
from jaxml.resampling import Splitter, kfold, make_plan
from jaxml.studies.compare.judging import on_data_sets, on_splits
from jaxml.studies.compare.result import Comparison
from jaxml.studies.compare.single_split import check_testable_on_rows, row_test
from jaxml.studies.pairing import Contender, Pairable, check_paired, contenders_by, shared_metrics
from jaxml.studies.requests import default_metric
from jaxml.studies.result import SweepResult
from jaxml.studies.sweep import cross_validate

_HALVINGS = 10
_RARE_CLASS = 11
"""With fewer rows or groups, a class is missing from one of the random halves more than 1% of the time."""
_FOLDS_PER_DATA_SET = 5


@one_bar()
def compare(
    models: Mapping[Any, Any],
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    seed: int = 0,
    level: float = 0.95,
    same_rows: bool = False,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Whether one model is really better than another, by a test that is valid for the design.

    Several splits get a t-test corrected for their overlap; a single split gets McNemar's, DeLong's or a
    t-test on its rows; several data sets get Friedman's and Wilcoxon's. Pairs are corrected by Holm's method.

    Args:
        models: By name, two or more models, jaxml's or scikit-learn's. Or, without X and y, finished results
            of ``cross_validate``, ``sweep`` or ``nested_cv``; for several data sets, each as a dict of them.
        X: The features; or, without y, a dict of several data sets, each ``(X, y)``. ``sample_weight`` and
            ``groups`` are then dicts too.
        cv: As for ``sweep``. By default 10 random halvings, for which the test's correction is right for
            stable and unstable learners alike. With larger training sets, as from
            ``jm.kfold(10, repeats=10)``, it errs on the safe side. Several data sets get 5 folds each.
        metric: One metric. The default is "mse", "log_loss", or without probabilities "error_rate".
        level: Of the intervals. Tests are at ``1 - level``.
        same_rows: Pair finished results whose X differs, because they saw other columns of the same rows.
        options: How to run, as for ``sweep``.

    >>> import jaxml as jm
    >>> x = np.linspace(-1, 1, 60)[:, None]
    >>> y = x[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.1, 60)
    >>> jm.compare({"line": jm.Ridge(0.01), "curve": jm.Ridge(0.01, degree=2)}, x, y).significant_pairs
    [('curve', 'line')]
    """
    if not isinstance(models, Mapping):
        raise TypeError("models must be a dict from names to models, such as {'ridge': jm.Ridge(), ...}.")
    if len(models) < 2:
        raise ValueError(f"A comparison needs at least 2 models, not {len(models)}.")
    if isinstance(metric, list | tuple | set | Mapping):
        raise TypeError("A comparison takes one metric, such as metric='mae'.")
    level = check_level(level)
    if any(isinstance(each, Pairable | Mapping) for each in models.values()):
        if any(each is not None for each in (X, y, cv, sample_weight, groups)):
            raise ValueError(
                "Finished results bring their own data and splits: pass only them, or only unfitted models."
            )
        return _compare_results(models, metric, level, same_rows)
    study = _Study(models, _choose_metric(metric, models), seed, one_study(options))
    if isinstance(X, Mapping) and y is None:
        return on_data_sets(study.run_on_each(X, cv, sample_weight, groups), level)
    if X is None or y is None:
        raise ValueError("Pass the data after the models: X and y, or a dict of data sets, each (X, y).")
    data = check_data(X, y, sample_weight, classifier=study.classifies, numeric=False)
    plan = _plan(default_splits(data, groups) if cv is None else cv, data, groups, seed)
    chosen = known_metrics.find(study.metric, data)
    if single := plan.n_splits == 1:
        check_testable_on_rows(chosen, list(models.values()))
    results = study.run(X, y, chosen, cv=plan, sample_weight=sample_weight, groups=groups, predictions=single)
    on_rows = row_test(list(results.values()), chosen, data, groups) if single else None
    return on_splits(contenders_by(chosen.name, results), level, on_rows)


def default_splits(data: Data, groups: Any) -> Splitter:
    """Random halvings, stratified only for a rare class.

    Stratifying hides the part of a difference's variance that comes from the classes' shares.
    """
    rare = False
    if data.classes is not None:
        units = np.arange(data.n_rows) if groups is None else encode("groups", groups)[1]
        check_length("groups", units, data.n_rows)
        present = np.unique((data.y[:, 0].astype(int) * data.n_rows + units)[data.live_rows])
        rare = bool(np.unique_counts(present // data.n_rows).counts.min() < _RARE_CLASS)
    return kfold(2, repeats=_HALVINGS, stratify=rare)


def _plan(cv: Any, data: Data, groups: Any, seed: int) -> Plan:
    plan = make_plan(cv, data, groups, seed)
    plan.check_whole_groups()
    return plan


@dataclass(frozen=True)
class _Study:
    models: Mapping[Any, Any]
    metric: Any
    """As the user named it, because what it computes depends on a data set's classes."""
    seed: int
    options: RunOptions

    @property
    def classifies(self) -> bool:
        return is_classifier(next(iter(self.models.values())))

    def run(self, X: Any, y: Any, metric: Metric, **options: Any) -> dict[Any, SweepResult]:
        options |= {"metrics": metric, "seed": self.seed, **self.options}
        results = {}
        for name, model in self.models.items():
            try:
                results[name] = cross_validate(model, X, y, train_scores=False, refit=False, **options)
            except FitError as error:
                raise FitError(f"The model {name!r} cannot be compared. {error}") from error
        return results

    def run_on_each(
        self, data_sets: Mapping[Any, Any], cv: Any, sample_weight: Any, groups: Any
    ) -> dict[Any, dict[Any, Contender]]:
        _check_several(data_sets)
        for argument, given in (("sample_weight", sample_weight), ("groups", groups)):
            if given is not None and not (isinstance(given, Mapping) and given.keys() <= data_sets.keys()):
                raise ValueError(f"With several data sets, {argument} must be a dict by their names.")
        for name, pair in data_sets.items():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"The data set {name!r} must be a pair (X, y).")
        found = {}
        for name, (X, y) in data_sets.items():
            weight, labels = ((given or {}).get(name) for given in (sample_weight, groups))
            try:
                data = check_data(X, y, weight, classifier=self.classifies, numeric=False)
                plan = _plan(_FOLDS_PER_DATA_SET if cv is None else cv, data, labels, self.seed)
                metric = known_metrics.find(self.metric, data)
                results = self.run(X, y, metric, cv=plan, sample_weight=weight, groups=labels)
            except ValueError as error:
                error.add_note(f"This was in the data set {name!r}.")
                raise
            found[name] = contenders_by(metric.name, results)
        return found


def _check_several(data_sets: Mapping[Any, Any]) -> None:
    if len(data_sets) < 2:
        raise ValueError("A dict of data sets needs at least 2. Pass a single one without the dict.")


def _choose_metric(metric: Any, models: Mapping[Any, Any]) -> Any:
    for name, model in models.items():
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise TypeError(f"The model {name!r} must be an instance, such as jm.Ridge(), not {model!r:.60}.")
    if len(set(map(is_classifier, models.values()))) > 1:
        raise ValueError("The models mix classifiers and regressors: compare each kind on its own.")
    return default_metric(models.values()) if metric is None else metric


def _compare_results(results: Mapping[Any, Any], metric: Any, level: float, same_rows: bool) -> Comparison:
    first = next(iter(results.values()))
    if several := isinstance(first, Mapping):
        _check_several(first)
        if not all(isinstance(each, Mapping) and each.keys() == first.keys() for each in results.values()):
            raise ValueError("Every model needs a result for each of the same data sets.")
        tables = {key: {name: each[key] for name, each in results.items()} for key in first}
    else:
        tables = {None: dict(results)}
    finished = [result for table in tables.values() for result in table.values()]
    if not all(isinstance(result, Pairable) for result in finished):
        raise TypeError("Pass only finished results of cross_validate, sweep or nested_cv, or only models.")
    name = _common_metric(finished, metric)
    contenders = {key: contenders_by(name, table) for key, table in tables.items()}
    for each in contenders.values():
        check_paired(each, same_rows)
    return on_data_sets(contenders, level) if several else on_splits(contenders[None], level)


def _common_metric(results: list[Pairable], metric: Any) -> str:
    if metric is None:
        metric = next((name for name in shared_metrics(results) if name != "loss"), results[0].metric)
    name = metric if isinstance(metric, str) else known_metrics.find(metric, chooses=False).name
    if name == "loss":
        raise ValueError(
            "Each model's own loss cannot judge another: score all by one metric, such as metrics='mae'."
        )
    return name
