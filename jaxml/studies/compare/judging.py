"""From paired scores to a ``Comparison``, by the test that the design allows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.plan import Plan
from jaxml.stats import HypothesisTest, RankTest, friedman, holm, wilcoxon
from jaxml.stats.counts import FITTED_ONLY
from jaxml.stats.ranks import MAX_EXACT, rank_table
from jaxml.stats.resampled import Overlap
from jaxml.stats.result import percent, rejects
from jaxml.studies.compare.result import Comparison
from jaxml.studies.pairing import Contender, without_rounding
from jaxml.studies.remarks import validation_only

PairTest = Callable[[int, int, float], HypothesisTest]
"""Takes two models' positions, and the level."""
_NUMBERS = ("effect", "low", "high", "statistic", "critical_value")


def on_splits(
    contenders: Mapping[Any, Contender], level: float, on_rows: PairTest | None = None
) -> Comparison:
    """One data set. A single split has no spread of its own, so it brings a test ``on_rows``."""
    models = list(contenders.values())
    metric = models[0].metric.name
    plan, weight = models[0].scores.plan, np.minimum.reduce([each.scores.weight for each in models])
    table = np.column_stack([each.scores.values for each in models])
    table = without_rounding(table, max(each.resolution for each in models))
    if on_rows is None:
        test = _column_test(models[0].overlap(), table, weight)
        scope = (
            f"This is about models trained on {plan.mean_train_size:,.0f} of the {plan.n_rows:,} rows. "
            "With more rows, flexible models gain most."
        )
    else:
        test, scope = on_rows, FITTED_ONLY
    names, notes = _labels(contenders), [scope, *validation_only(plan)]
    sizes = [each.picked_from for each in models]
    if max(sizes) > 1:
        notes.append(
            "A sweep's best was picked on these splits, so the correction counts each of its candidates."
        )
    if left_out := np.count_nonzero(weight == 0):
        notes.append(f"{left_out:,} of {len(weight):,} splits have no {metric}, and are left out for all.")
    field = _Field(
        scores=pd.DataFrame(table, columns=names).rename_axis("split"),
        mean=pd.Series([each.mean for each in models], names, name=metric),
        sizes=sizes,
        higher_is_better=models[0].metric.higher_is_better,
        splits=plan,
    )
    return field.judge(test, None, metric, level, notes)


def _column_test(overlap: Overlap, table: np.ndarray, weight: np.ndarray) -> PairTest:
    return lambda a, b, level: overlap.test(table[:, a], table[:, b], level, weight)


def on_data_sets(by_data_set: Mapping[Any, Mapping[Any, Contender]], level: float) -> Comparison:
    """Each data set is one observation, whatever its splits."""
    rows = [list(contenders.values()) for contenders in by_data_set.values()]
    if any(each.picked_from > 1 for row in rows for each in row):
        raise ValueError(
            "A sweep's best score is too good, having been picked on the same splits, and over many data "
            "sets that adds up. Compare fixed models, or searches that tune within each training set."
        )
    names, (metric, higher, _) = _labels(next(iter(by_data_set.values()))), rows[0][0].metric
    resolution = np.array([max(each.resolution for each in row) for row in rows])
    table = without_rounding(np.array([[each.mean for each in row] for row in rows]), resolution)
    complete, mean = np.isfinite(table).all(axis=0), np.full(len(names), np.nan)
    mean[complete] = rank_table(table[:, complete], higher).mean(axis=0) if complete.any() else []
    notes = ["This is about data sets like these, which are taken to be independent."]
    field = _Field(
        scores=pd.DataFrame(table, _labels(by_data_set).rename("data set"), names),
        mean=pd.Series(mean, names, name="mean rank"),
        sizes=[1] * len(names),
        higher_is_better=higher,
        splits=None,
    )
    overall = overall_rank_test(table[:, complete], higher, level) if complete.sum() > 2 else None
    return field.judge(
        lambda a, b, level: wilcoxon(table[:, a], table[:, b], level=level), overall, metric, level, notes
    )


def overall_rank_test(table: np.ndarray, higher_is_better: bool, level: float) -> RankTest:
    """Friedman's test, exact where it can be: on few data sets both its approximations overstate."""
    form = "exact" if len(table) <= MAX_EXACT.get(table.shape[1], 0) else "chi-square"
    return friedman(table, higher_is_better, form=form, level=level)


def _labels(named: Mapping[Any, Any]) -> pd.Index:
    return pd.Index(list(named), dtype=object, tupleize_cols=False)


@dataclass(frozen=True)
class _Field:
    """The models to be judged."""

    scores: pd.DataFrame
    mean: pd.Series
    sizes: list[int]
    """How many candidates each stands for."""
    higher_is_better: bool
    splits: Plan | None

    def judge(
        self, test: PairTest, overall: RankTest | None, metric: str, level: float, notes: list[str]
    ) -> Comparison:
        names, usable = self.mean.index, np.isfinite(self.mean.to_numpy())
        sides = list(combinations(range(len(names)), 2))
        n_tests = sum(self.sizes[a] * self.sizes[b] for a, b in sides)
        each_level = 1 - (1 - level) / n_tests
        tests = [test(a, b, each_level) if usable[a] and usable[b] else None for a, b in sides]
        pairs = pd.DataFrame(dict(zip("ab", (names[side] for side in np.transpose(sides)), strict=True)))
        for column in (*_NUMBERS, "pvalue"):
            pairs[column] = [getattr(each, column, np.nan) for each in tests]
        pairs.insert(len(pairs.columns) - 1, "unadjusted", pairs["pvalue"])
        pairs["pvalue"] = holm(pairs["unadjusted"], n_tests=n_tests)
        shown = rejects(pairs["pvalue"], level) & (overall is None or overall.significant)
        better = [
            names[a if each.points_up == self.higher_is_better else b] if each and clear else None
            for (a, b), each, clear in zip(sides, tests, shown, strict=True)
        ]
        pairs["better"] = pd.Series(better, dtype=object)
        clearest = pairs.sort_values("unadjusted", kind="stable").iloc[0]
        numbers = {name: float(clearest[name]) for name in (*_NUMBERS, "pvalue")}
        if overall is not None:
            numbers |= {name: getattr(overall, name) for name in ("statistic", "pvalue", "critical_value")}
        return Comparison(
            method=self._method(next(filter(None, tests), None), overall, n_tests),
            metric=metric,
            higher_is_better=self.higher_is_better,
            level=level,
            pairs=pairs.drop(columns="critical_value"),
            scores=self.scores,
            mean=self.mean.where(usable),
            splits=self.splits,
            notes=(*notes, *self._warnings(sides, tests, level)),
            **numbers,
        )

    def _method(self, test: HypothesisTest | None, overall: RankTest | None, n_tests: int) -> str:
        if test is None:
            return "none"
        count, method = len(self.scores), test.method
        if count > 1:
            method += f" on {count:,} {'splits' if self.splits else 'data sets'}"
        if n_tests > 1:
            method += f"; Holm's p-values and Bonferroni's intervals for {n_tests:,} comparisons"
        return f"{overall.method}, then {method}" if overall else method

    def _warnings(
        self, sides: list[tuple[int, int]], tests: list[HypothesisTest | None], level: float
    ) -> list[str]:
        names = self.mean.index
        notes = [
            f"{name} has failed fits or undefined scores, so it is not compared and cannot win."
            for name in names[~np.isfinite(self.mean.to_numpy())]
        ]
        for (a, b), test in zip(sides, tests, strict=True):
            if test and np.isnan(test.pvalue):
                notes.append(
                    f"{names[a]} and {names[b]} differ by {test.effect:.4g} throughout. With zero variance "
                    "there is no p-value: use more data, or a finer metric."
                )
        if all(np.isnan(test.critical_value) for test in tests if test) and any(tests):
            notes.append(
                f"There is too little data for any pair to differ at the {percent(1 - level)} level."
            )
        return notes
