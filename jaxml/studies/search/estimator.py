"""``SweepCV``. It is a ``GridSearchCV``, so whatever the engine cannot run is scikit-learn's own search."""

import warnings
from collections.abc import Iterator
from copy import copy
from functools import partial, wraps
from itertools import tee
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable

from jaxml.core.data import Data, check_data, feature_names
from jaxml.core.warning_traps import held_back
from jaxml.engine.host_fit import configure
from jaxml.studies.search.compiled import Swept, check_weighted_alike, sweep_compiled
from jaxml.studies.search.result import as_result, by_split
from jaxml.studies.search.splits import SearchSplits
from jaxml.studies.stages.twins import Unlike


class SweepCV(GridSearchCV):
    """scikit-learn's ``GridSearchCV``, with the same arguments and attributes, compiled where it can be.

    jaxml's models and scikit-learn's linear models, alone or at the end of a pipeline, are swept by the
    engine. Any other candidate is fitted by scikit-learn.

    Attributes:
        result_: The same scores as a ``SweepResult``, in which higher is always better. Its ``path`` and
            ``path_reason`` say how the fits were made, and why.

    >>> from sklearn.linear_model import Ridge
    >>> x = np.linspace(-1, 1, 40)[:, None]
    >>> search = SweepCV(Ridge(), {"alpha": [1e-3, 10.0]}).fit(x, 2 * x[:, 0])
    >>> search.best_params_, search.result_.path
    ({'alpha': 0.001}, 'moments')
    """

    cv: Any

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best."""
        self._validate_params()
        scorer, refit_metric = self._get_scorers()
        scorers = getattr(scorer, "_scorers", {"score": scorer})
        X, y = indexable(X, y)
        candidates = ParameterGrid(self.param_grid)
        with held_back():  # Those cases reach GridSearchCV, which warns again.
            routed = self._get_routed_params_for_fit(params)
        splits = SearchSplits.of(self._splitter(y), X, y, routed.splitter.split)
        grids = candidates.param_grid
        grid = dict(sorted(grids[0].items())) if len(grids) == 1 else list(candidates)

        data, swept = _unread(X, splits.plan.n_rows), None
        try:
            weight = routed.estimator.fit.get("sample_weight")
            data = check_data(X, y, weight, classifier=is_classifier(self.estimator), numeric=False)
            check_weighted_alike(self.estimator, scorers, routed)
            if getattr(self, "_skl_callbacks", None):
                raise Unlike("callbacks follow each fit")
            swept = sweep_compiled(self, grid, scorers, data, splits.plan)
        except (Unlike, ValueError, TypeError) as error:
            reason = str(error) if isinstance(error, Unlike) else f"the engine refused ({error})"

        if swept is None:
            self._search_on_host(splits, X, y, params)
        else:
            listed, reason = list(candidates), swept.reason
            self._complete(swept, listed, splits, X, y, params)
            self.multimetric_, self.n_splits_ = scorers.get("score") is not scorer, splits.plan.n_splits
            self.scorer_ = scorers if self.multimetric_ else scorer
            self.cv_results_ = self._format_results(
                listed, self.n_splits_, [self._as_one_fit(swept, scorers)]
            )
            self._choose(swept, refit_metric, X, y, routed.estimator.fit)
        self.result_ = as_result(self, grid, data, splits.plan, swept, reason)
        if self.verbose:
            print(f"Path: {self.result_.path}. {self.result_.path_reason}".strip())
        return self

    def _splitter(self, y: Any) -> Any:
        if isinstance(cv := self.cv, Iterator):  # GridSearchCV may read it again.
            self.cv, cv = tee(cv)
        return check_cv(cv, y, classifier=is_classifier(self.estimator))

    def _search_on_host(self, splits: SearchSplits, X: Any, y: Any, params: dict[str, Any]) -> None:
        self._splits = splits
        try:
            super().fit(X, y, **params)
        finally:
            del self._splits

    @wraps(GridSearchCV._run_search)  # What it is passed depends on its signature.
    def _run_search(self, evaluate_candidates: Any, **context: Any) -> None:
        super()._run_search(partial(evaluate_candidates, cv=self._splits), **context)

    def _complete(
        self, swept: Swept, listed: list[Any], splits: SearchSplits, X: Any, y: Any, params: dict[str, Any]
    ) -> None:
        """Have scikit-learn score the candidates that are left."""
        if not len(left := swept.left):
            return
        # One sound candidate joins them, since a search in which all fits fail is an error.
        numbers, rest = [*left, np.setdiff1d(np.arange(len(listed)), left)[0]], copy(self)
        rest.param_grid = [{key: [value] for key, value in listed[number].items()} for number in numbers]
        rest.refit = False
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")  # Said below.
            rest._search_on_host(splits, X, y, params)
        for column, values in swept.columns.items():
            values[left] = by_split(rest.cv_results_, column, splits.plan.n_splits).T[:-1]

    def _as_one_fit(self, swept: Swept, scorers: dict[str, Any]) -> dict[str, Any]:
        """scikit-learn stacks a record for each fit and reshapes them, so one record of arrays will do."""
        columns, sides = swept.columns, ["test", "train"] if self.return_train_score else ["test"]
        scores = {f"{side}_scores": {name: columns[f"{side}_{name}"] for name in scorers} for side in sides}
        return scores | {name: columns[name] for name in ("fit_time", "score_time")}

    def _choose(self, swept: Swept, metric: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        results = self.cv_results_
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.refit:
            start = perf_counter()
            if self.best_index_ in swept.left:
                self.best_estimator_ = configure(self.estimator, self.best_params_).fit(X, y, **fit_params)
            else:
                self.best_estimator_ = swept.refit(int(self.best_index_))
            self.refit_time_ = perf_counter() - start
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_


def _unread(X: Any, n_rows: int) -> Data:
    """For a target that only the estimator can read, or none."""
    return Data(X, np.zeros((n_rows, 1)), np.ones(n_rows), np.zeros(n_rows), None, feature_names(X), None)
