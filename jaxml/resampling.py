"""Ways to split rows into training and test sets. All follow scikit-learn's splitter protocol."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneOut

from jaxml.core.data import Data, check_count, check_length, encode
from jaxml.core.plan import TRAIN, Plan

MAX_SPLITS = 1_000_000


class Splitter:
    """Subclasses say how to make a ``Plan``; this class presents it to scikit-learn."""

    def plan(self, n_rows: int, y: Any, groups: np.ndarray | None) -> Plan:
        raise NotImplementedError

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        n_rows = np.shape(X)[0]
        return iter(self.plan(n_rows, y, _group_codes(groups, n_rows)))


@dataclass(frozen=True)
class KFold(Splitter):
    k: int
    repeats: int
    shuffle: bool
    stratify: bool | None
    seed: int | None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.k * self.repeats

    def plan(self, n_rows: int, y: Any, groups: np.ndarray | None) -> Plan:
        n_units, units = (n_rows, "rows") if groups is None else (groups.max() + 1, "groups")
        if self.k > n_units:
            raise ValueError(f"Cannot make {self.k} folds from {n_units} {units}: use fewer folds.")
        stratify = self.shuffle and _looks_like_classes(y) if self.stratify is None else self.stratify
        if stratify and y is None:
            raise ValueError("Stratified folds need y: pass it, or use stratify=False.")
        classes = encode("y", y)[1] if stratify else np.zeros(n_rows, np.int8)
        if groups is None and not self.shuffle and not stratify:
            sizes = n_rows // self.k + (np.arange(self.k) < n_rows % self.k)
            return Plan.from_folds([np.repeat(np.arange(self.k), sizes)])
        assignments = []
        for repeat in range(self.repeats):
            random = np.random.default_rng([self.seed or 0, repeat]) if self.shuffle else None
            assignments.append(
                _deal_rows(classes, self.k, random)
                if groups is None
                else _deal_groups(classes, groups, self.k, random)
            )
        return Plan.from_folds(assignments)


@dataclass(frozen=True)
class LeaveOut(Splitter):
    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return np.shape(X)[0] if groups is None else len(encode("groups", groups)[0])

    def plan(self, n_rows: int, y: Any, groups: np.ndarray | None) -> Plan:
        fold = np.arange(n_rows) if groups is None else groups
        if not fold.any():
            raise ValueError("Leave-one-out needs at least 2 rows, or 2 groups.")
        return Plan.from_folds([fold])


def kfold(
    k: int = 5,
    *,
    repeats: int = 1,
    shuffle: bool = True,
    stratify: bool | None = None,
    seed: int | None = None,
) -> KFold:
    """``repeats`` rounds of ``k`` folds. Given ``groups``, each group stays within one fold.

    ``stratify=None`` balances the classes when the rows are shuffled and y holds labels: text, or whole
    numbers with few distinct values. ``seed=None`` takes the study's seed, and 0 outside a study.

    >>> [test.tolist() for _, test in kfold(2, shuffle=False).split(np.zeros((4, 1)))]
    [[0, 1], [2, 3]]
    """
    if check_count("The number of folds", k, 2) * check_count("repeats", repeats, 1) > MAX_SPLITS:
        raise ValueError(f"{k} folds x {repeats} repeats is above the limit of {MAX_SPLITS:,} splits.")
    if repeats > 1 and not shuffle:
        raise ValueError("Repeats without shuffling are all the same: use shuffle=True or repeats=1.")
    return KFold(
        int(k), int(repeats), shuffle, stratify, None if seed is None else check_count("seed", seed, 0)
    )


def leave_one_out() -> LeaveOut:
    """Hold out each row in turn, or each group when there are ``groups``."""
    return LeaveOut()


def make_plan(cv: Any, data: Data, groups: Any, seed: int) -> Plan:
    """The plan for a study's ``cv`` argument."""
    n_rows, codes, seed = data.n_rows, _group_codes(groups, data.n_rows), check_count("seed", seed, 0)
    if isinstance(cv, Integral):
        cv = kfold(int(cv), stratify=True if data.classes is not None else None)
    if isinstance(cv, KFold) and cv.seed is None:
        cv = replace(cv, seed=seed)
    if type(cv) is LeaveOneOut and groups is None:
        cv = leave_one_out()  # The same splits, without n lists of n rows.
    if isinstance(cv, Splitter):
        plan = cv.plan(n_rows, data.labels, codes)
    elif isinstance(cv, Plan):
        if (plan := cv).n_rows != n_rows:
            raise ValueError(f"These splits are for {cv.n_rows:,} rows, but the data has {n_rows:,}.")
    else:
        plan = Plan.from_pairs(n_rows, _checked_pairs(_pairs(cv, data, groups), n_rows))
    if (empty := ~plan.has_weight(data.weight)[TRAIN]).any():
        raise ValueError(f"Split {empty.argmax()} has no training row with weight: use other splits.")
    return plan


def _pairs(cv: Any, data: Data, groups: Any) -> Iterable[Any]:
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            "cv must be a number of folds, a splitter such as jm.kfold(5) or jm.leave_one_out(), "
            f"or a list of (train, test) pairs, not {cv!r}."
        )
    if not hasattr(cv, "split"):
        return cv
    if hasattr(cv, "get_n_splits") and cv.get_n_splits(data.X, data.labels, groups) > MAX_SPLITS:
        raise ValueError(f"{cv!r} makes more than the limit of {MAX_SPLITS:,} splits: use jm.kfold.")
    return cv.split(data.X, data.labels, groups)


def _checked_pairs(pairs: Iterable[Any], n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    def positions(rows: Any, split: int) -> np.ndarray:
        rows = np.asarray(rows)
        if rows.dtype == bool and rows.shape == (n_rows,):
            rows = np.flatnonzero(rows)
        if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
            raise ValueError(f"Split {split} of cv needs a non-empty list of row positions on each side.")
        if len(rows) == n_rows > 2 and rows.min() >= 0 and rows.max() <= 1:
            raise ValueError(
                f"Split {split} of cv looks like a mask of 0 and 1: convert it with astype(bool)."
            )
        if rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError(f"Split {split} of cv has a row position outside 0 to {n_rows - 1}.")
        return rows.astype(np.intp)

    for split, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"Split {split} of cv is not a (train, test) pair: pass cv=[(train, test)].")
        yield positions(pair[0], split), positions(pair[1], split)


def _group_codes(groups: Any, n_rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    codes = encode("groups", groups)[1]
    check_length("groups", codes, n_rows)
    return codes


def _looks_like_classes(y: Any) -> bool:
    """Judged from y alone, so that a splitter gives the same folds to every model and library."""
    labels = np.asarray(y)
    if labels.ndim == 0 or labels.size != len(labels):
        return False
    if labels.dtype.kind not in "iuf":
        return True
    return bool((labels == np.round(labels)).all()) and len(pd.unique(labels.ravel())) <= 2 * labels.size**0.5


def _deal_rows(classes: np.ndarray, k: int, random: np.random.Generator | None) -> np.ndarray:
    """In turn and class by class, which gives each fold its share of each."""
    order = np.arange(len(classes)) if random is None else random.permutation(len(classes))
    fold = np.empty(len(classes), np.int32)
    fold[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(classes), dtype=np.int32) % k
    return fold


def _deal_groups(
    classes: np.ndarray, groups: np.ndarray, k: int, random: np.random.Generator | None
) -> np.ndarray:
    """Large groups first, each to the fold that has least of the rarest class in that group."""
    rarity = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    rarest = np.full(groups.max() + 1, rarity.max())
    np.minimum.at(rarest, groups, rarity)
    rare_rows, all_rows = np.bincount(groups, rarity == rarest[groups]), np.bincount(groups)
    # Without the jitter, groups of unequal size would fall the same way in every repeat.
    order = np.lexsort((-rare_rows * (1 if random is None else random.uniform(1, 2, len(rarest))), rarest))
    fold, loads = np.empty(len(rarest), np.int32), [(0.0, 0, number) for number in range(k)]
    for stratum in np.split(order, np.flatnonzero(np.diff(rarest[order])) + 1):
        loads = sorted((0.0, total, number) for _, total, number in loads)
        for group, more_rare, more in zip(
            *(a.tolist() for a in (stratum, rare_rows[stratum], all_rows[stratum])), strict=True
        ):
            rare, total, fold[group] = loads[0]
            heapq.heapreplace(loads, (rare + more_rare, total + more, loads[0][2]))
    return fold[groups]
