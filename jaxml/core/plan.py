"""A resampling plan as a value: which rows each split trains and tests on."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from jaxml.core.sorting import argsort

TRAIN, TEST = 0, 1
Pair = tuple[np.ndarray, np.ndarray]
"""The positions of a split's training rows, and of its test rows."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Splits in compact form, expanded a block at a time.

    One more split, numbered ``n_splits``, trains on all rows and tests on none. It is the refit, and it
    shares the other splits' kernel.
    """

    n_rows: int
    test_rows: np.ndarray
    """All test sets end to end; split ``s`` owns ``offsets[s]:offsets[s + 1]``."""
    offsets: np.ndarray
    repeat: np.ndarray
    """Per split. A repeat is a run of splits whose test sets are disjoint."""
    train_rows: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Only for splits that do not train on all the other rows. A row may occur several times."""
    reserved: np.ndarray | None = None
    """Rows kept back for one last test. No split uses them, and a study hides them from the refit too."""
    parts_groups = False
    """Whether a split has one of the study's groups on both sides."""

    @classmethod
    def refit_only(cls, n_rows: int) -> "Plan":
        return cls(n_rows, np.zeros(0, int), np.zeros(1, int), np.zeros(0, int))

    @classmethod
    def from_folds(cls, assignments: list[np.ndarray]) -> "Plan":
        """From each repeat's fold number per row."""
        small = [fold.astype(np.min_scalar_type(fold.max()), copy=False) for fold in assignments]
        rows = [argsort(fold, stable=True) for fold in small]  # By radix, in linear time.
        sizes = [
            np.diff(
                fold.searchsorted(np.arange(int(fold.max()) + 1, dtype=fold.dtype), "right", order), prepend=0
            )
            for fold, order in zip(small, rows, strict=True)
        ]
        repeat = np.repeat(np.arange(len(sizes)), [len(size) for size in sizes])
        return cls(
            len(assignments[0]),
            np.concatenate(rows) if len(rows) > 1 else rows[0],
            np.cumsum(np.concatenate([[0], *sizes])),
            repeat,
        )

    @classmethod
    def from_pairs(cls, n_rows: int, pairs: Iterable[Pair]) -> "Plan":
        tests, repeats, train_rows = [], [], {}
        last_tested, repeat = np.full(n_rows, -1), 0
        for split, (train, test) in enumerate(pairs):
            repeat += bool((last_tested[test] == repeat).any())
            last_tested[test] = repeat
            if (np.bincount(np.concatenate([train, test]), minlength=n_rows) != 1).any():
                train_rows[split] = train
            tests.append(test)
            repeats.append(repeat)
        if not tests:
            raise ValueError("cv gave no splits. A generator is spent after one use: pass a list.")
        offsets = np.cumsum([0, *map(len, tests)])
        return cls(n_rows, np.concatenate(tests), offsets, np.array(repeats), train_rows)

    @property
    def n_splits(self) -> int:
        return len(self.repeat)

    @property
    def n_repeats(self) -> int:
        return int(self.repeat.max(initial=0)) + 1

    @property
    def is_partition(self) -> bool:
        """Whether every repeat tests each row once."""
        return len(self.test_rows) == self.n_rows * self.n_repeats

    @cached_property
    def is_leave_one_out(self) -> bool:
        return (
            self.is_partition and self.n_splits == len(self.test_rows) == self.n_rows and not self.train_rows
        )

    def rows(self, split: int, side: int) -> np.ndarray:
        if side == TEST:
            return self.test_rows[self.offsets[split] : self.offsets[min(split + 1, self.n_splits)]]
        if split in self.train_rows:
            return self.train_rows[split]
        return self.others(self.rows(split, TEST))

    def others(self, rows: np.ndarray) -> np.ndarray:
        keep = np.ones(self.n_rows, bool)
        keep[rows] = False
        return np.flatnonzero(keep)

    def pool(self, split: int) -> np.ndarray | None:
        """A mask of the rows that this split's repeat shares out, or None if it has its own training rows."""
        return None if split in self.train_rows else np.broadcast_to(True, self.n_rows)

    def counts(self, splits: np.ndarray, side: int, length: int) -> np.ndarray:
        """(splits, length): how often each row occurs on one side of each split."""
        return np.array([np.bincount(self.rows(split, side), minlength=length) for split in splits], float)

    def has_weight(self, weight: np.ndarray) -> np.ndarray:
        """(2, splits): whether each side has a row whose weight is not zero."""
        live, test = weight > 0, np.diff(self.offsets)
        if not live.all():
            test = np.add.reduceat(live[self.test_rows], self.offsets[:-1], dtype=int)
        train = np.count_nonzero(live) - test
        for split, rows in self.train_rows.items():
            train[split] = live[rows].sum()
        return np.stack([train, test]) > 0

    def has_each(self, weights: Iterable[np.ndarray]) -> np.ndarray:
        """The same for all of several weightings, such as one for each class."""
        return reduce(np.logical_and, map(self.has_weight, weights), np.ones((2, self.n_splits), bool))

    @property
    def usual_test_size(self) -> float:
        """For estimates of cost."""
        return len(self.test_rows) / max(self.n_splits, 1)

    @property
    def mean_train_size(self) -> float:
        """In distinct rows."""
        sizes = self.n_rows - np.diff(self.offsets)
        for split, rows in self.train_rows.items():
            sizes[split] = np.count_nonzero(np.bincount(rows))
        return float(sizes.mean())

    def blocks(self) -> np.ndarray:
        """A number per row, shared by the rows that are tested in just the same splits."""
        # Sums of random tags tell the sets of splits apart without a table of rows by splits.
        tags = np.random.default_rng(0).integers(2**63, size=self.n_splits, dtype=np.uint64)
        sums = np.zeros(self.n_rows, np.uint64)
        np.add.at(sums, self.test_rows, np.repeat(tags, np.diff(self.offsets)))
        return np.unique(sums, return_inverse=True)[1]

    def with_groups(self, codes: np.ndarray | None) -> "Plan":
        """The same splits, checked against groups that had no say in them."""
        if codes is None or not any(np.isin(codes[test], codes[train]).any() for train, test in self):
            return self
        marked = copy(self)
        vars(marked)["parts_groups"] = True
        return marked

    def check_whole_groups(self) -> None:
        if self.parts_groups:
            raise ValueError(
                "A split of cv has a group on both sides, so no test on groups is valid. "
                "Leave out cv, or use jm.kfold, which keeps groups whole."
            )

    def same_splits(self, other: "Plan") -> bool:
        """Whether each split has the same rows on each side, in whatever order."""
        if self is other:
            return True
        if self.n_rows != other.n_rows or not np.array_equal(self.offsets, other.offsets):
            return False
        sides = [(split, TEST) for split in range(self.n_splits)]
        sides += [(split, TRAIN) for split in {*self.train_rows, *other.train_rows}]
        return all(np.array_equal(np.sort(self.rows(*side)), np.sort(other.rows(*side))) for side in sides)

    def forget(self) -> None:
        """Free what was kept of the splits, in a plan that makes them on demand."""

    def __iter__(self) -> Iterator[Pair]:
        return ((self.rows(split, TRAIN), self.rows(split, TEST)) for split in range(self.n_splits))
