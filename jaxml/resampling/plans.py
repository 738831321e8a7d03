"""From whatever a study is given as ``cv`` to a checked ``Plan``."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut

from jaxml.core.data import Data, check_count
from jaxml.core.plan import TRAIN, Plan
from jaxml.resampling.bags import OutOfBag
from jaxml.resampling.folds import KFold, kfold, leave_one_out
from jaxml.resampling.holdouts import Holdout, TrainValTest
from jaxml.resampling.splitter import MAX_SPLITS, Splitter, group_codes


def make_plan(cv: Any, data: Data, groups: Any, seed: int) -> Plan:
    """The plan for a study's ``cv`` argument."""
    n_rows, codes, seed = data.n_rows, group_codes(groups, data.n_rows), check_count("seed", seed, 0)
    if isinstance(cv, Integral):
        cv = kfold(int(cv), stratify=True if data.classes is not None else None)
    if isinstance(cv, KFold | Holdout | TrainValTest | OutOfBag) and cv.seed is None:
        cv = replace(cv, seed=seed)
    if type(cv) is LeaveOneOut and groups is None:
        cv = leave_one_out()  # The same splits, without n lists of n rows.
    if isinstance(cv, OutOfBag):
        return cv.of_weighted(data.weight, codes)  # It draws only rows with weight.
    if isinstance(cv, Splitter):
        plan = cv.plan(n_rows, data.labels, codes)
    elif isinstance(cv, Plan):
        if (plan := cv).n_rows != n_rows:
            raise ValueError(f"These splits are for {cv.n_rows:,} rows, but the data has {n_rows:,}.")
    else:
        plan = Plan.from_pairs(n_rows, _checked_pairs(_pairs(cv, data, groups), n_rows))
    if (empty := ~plan.has_weight(data.weight)[TRAIN]).any():
        raise ValueError(f"Split {empty.argmax()} has no training row with weight: use other splits.")
    return plan if isinstance(cv, Splitter) else plan.with_groups(codes)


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
