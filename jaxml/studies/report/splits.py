"""A data set's test rows and folds: at random, or forward in time. No group is on both sides."""

from typing import Any

import numpy as np

from jaxml.core.data import check_count
from jaxml.core.plan import Plan
from jaxml.resampling import holdout, kfold
from jaxml.studies.report.dataset import Dataset

_TESTED_SHARE = 1 / 3
"""Of the groups that have rows both before and after a cut in time."""


def set_aside(data: Dataset, test_size: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows to work with, and the test rows."""
    splitter = holdout(test_size, stratify=data.classify, seed=seed)
    if data.groups is not None and (n_groups := data.n_units) * test_size <= 1:
        if n_groups < 4:
            raise ValueError(
                f"A report needs 2 groups to choose on and 2 to test on, and {data.roles['groups']!r} has "
                f"{n_groups}. Use sweep, or if these are no individuals, keep the column as a feature."
            )
        splitter = holdout(2, stratify=data.classify, seed=seed)  # One group would give no interval.
    if data.time is None:
        return next(splitter.split(data.y, data.y, data.groups))
    share = test_size if test_size < 1 else test_size / len(data.y)
    return _forward(data, _cuts(data.time, np.array([1 - share]))[0], np.inf, seed)


def folds(data: Dataset, count: int | None, seed: int, repeats: int = 1) -> Any:
    """A study's ``cv``. By default 5 folds, or as many as there are groups."""
    if count is None:
        count = 5 if data.groups is None else max(min(5, data.n_units), 2)
    if data.time is None:
        return kfold(count, repeats=repeats, stratify=data.classify, seed=seed)
    if repeats != 1:
        raise ValueError(
            "Splits in time are not shuffled, so they cannot be repeated: leave out the repeats."
        )
    # The first third only trains: a model of fewer rows would say little about one of them all.
    cuts = _cuts(
        data.time, np.linspace(1 / 3, 1, check_count("The number of folds", count, 2), endpoint=False)
    )
    if len(cuts) < 2:
        raise ValueError(
            f"The time column {data.roles['time']!r} has too few different values to make folds."
        )
    ends = [*cuts[1:], np.inf]
    return Plan.from_pairs(
        len(data.y), [_forward(data, *span, seed) for span in zip(cuts, ends, strict=True)]
    )


def splitting_notes(data: Dataset) -> list[str]:
    if data.time is None:
        return []
    notes = [
        f"Every split tests on rows that are later by {data.roles['time']!r} than all that it trains on."
    ]
    if data.groups is not None:
        notes.append(
            "A group with rows on both sides of a cut in time gives its earlier rows for training or "
            f"its later ones for testing. To forecast for known groups, drop {data.roles['groups']!r}."
        )
    return notes


def _cuts(time: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The first moments after those shares of the rows. Rows of one moment stay together."""
    ordered = np.sort(time)
    if ordered[0] == ordered[-1] or shares.min() <= 0:
        raise ValueError("No rows are earlier than the test rows: check the time column and the test size.")
    second = ordered[np.searchsorted(ordered, ordered[0], "right")]
    return np.unique(np.maximum(ordered[(shares * len(time)).round(9).astype(int)], second))


def _forward(data: Dataset, start: float, end: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    assert data.time is not None
    train, test = data.time < start, (data.time >= start) & (data.time < end)
    if data.groups is not None:
        both = np.random.default_rng([seed, int(start)]).permutation(
            np.intersect1d(data.groups[train], data.groups[test])
        )
        tested, trained = np.split(both, [int(np.ceil(_TESTED_SHARE * len(both)))])
        train, test = train & ~np.isin(data.groups, tested), test & ~np.isin(data.groups, trained)
        if not train.any():
            raise ValueError(f"Too few groups to split in time as well: drop {data.roles['groups']!r}.")
    rows = np.flatnonzero(train)
    return rows[np.argsort(data.time[rows], kind="stable")], np.flatnonzero(test)
