"""Plans that make their splits when asked, so that thousands of them take next to no memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np

from jaxml.core.cores import in_threads, n_parts
from jaxml.core.plan import TEST, TRAIN, Plan

_KEPT_CELLS = 2**25
"""Up to this many counts are kept while a study runs, which spares drawing them twice."""
_CHUNK_CELLS = 2**19


class Source(Protocol):
    """Resamples by number, as ``Draws`` has them."""

    @property
    def unit(self) -> np.ndarray | None:
        """Each row's unit, or None if the rows are the units."""

    @property
    def batch(self) -> int:
        """How many are made at once."""

    def counts(self, start: int, stop: int) -> np.ndarray:
        """(resamples, units) in uint8."""


class RowsOnDemand(Mapping[int, np.ndarray]):
    """Stands in for ``Plan.train_rows`` where every split has its own."""

    def __init__(self, rows: Callable[[int, int], np.ndarray], n_splits: int) -> None:
        self._rows, self._n_splits = rows, n_splits

    def __contains__(self, split: Any) -> bool:
        return bool(0 <= split < self._n_splits)

    def __getitem__(self, split: int) -> np.ndarray:
        if split not in self:
            raise KeyError(split)
        return self._rows(split, TRAIN)

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._n_splits))

    def __len__(self) -> int:
        return self._n_splits


class _AllTestRows:
    """Stands in for ``Plan.test_rows``. It knows its length, and lists the rows only to become an array."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def __len__(self) -> int:
        return int(self._plan.offsets[-1])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        sets = [self._plan.rows(split, TEST) for split in range(self._plan.n_splits)]
        return np.concatenate(sets, dtype=dtype)


class LazyPlan(Plan):
    """Every split has its own training rows. A subclass gives ``rows`` and ``offsets``."""

    def __init__(self, n_rows: int, repeat: np.ndarray) -> None:
        vars(self).update(n_rows=n_rows, repeat=repeat)
        self._kept: dict[int, Any] = {}

    @property
    def test_rows(self) -> Any:  # type: ignore[override]
        return _AllTestRows(self)

    @property
    def train_rows(self) -> RowsOnDemand:  # type: ignore[override]
        return RowsOnDemand(self.rows, self.n_splits)

    @property
    def is_partition(self) -> bool:
        return False

    def forget(self) -> None:
        self._kept = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_rows={self.n_rows}, n_splits={self.n_splits})"


class CountedPlan(LazyPlan):
    """Each split trains on every row as often as a source says, and tests on the rows that it leaves out."""

    def __init__(self, n_rows: int, n_splits: int, source: Source) -> None:
        super().__init__(n_rows, np.arange(n_splits))
        self.source = source
        self._chunk = source.batch * max(_CHUNK_CELLS // (source.batch * n_rows), 1)

    @cached_property
    def offsets(self) -> np.ndarray:  # type: ignore[override]
        unseen = [number for number in self._chunks if number not in self._test_sizes]
        found = self._each_chunk(lambda _, counts: _left_out(counts), unseen)
        sizes = self._test_sizes | dict(zip(unseen, found, strict=True))
        return np.cumsum(np.concatenate([[0], *(sizes[number] for number in self._chunks)]))

    @cached_property
    def usual_test_size(self) -> float:  # type: ignore[override]
        """From the first few, since the rest might have to be drawn again for their fits."""
        return float(np.mean(_left_out(self._of_chunk(0))))

    @cached_property
    def _test_sizes(self) -> dict[int, list[Any]]:
        """Of each chunk that has been drawn."""
        return {}

    def rows(self, split: int, side: int) -> np.ndarray:
        counts = self.small_counts(np.array([split]), self.n_rows)[0]
        return np.flatnonzero(counts == 0) if side == TEST else np.repeat(np.arange(self.n_rows), counts)

    def small_counts(self, splits: np.ndarray, length: int) -> np.ndarray:
        """The training side of ``counts``, in uint8."""
        counts = np.zeros((len(splits), length), np.uint8)
        counts[splits == self.n_splits, : self.n_rows] = 1
        chunk = np.where(splits < self.n_splits, splits // self._chunk, -1)

        def fill(number: int, drawn: np.ndarray) -> None:
            for position in np.flatnonzero(chunk == number).tolist():
                counts[position, : self.n_rows] = drawn[splits[position] % self._chunk]

        self._each_chunk(fill, sorted(set(chunk.tolist()) - {-1}))
        return counts

    def counts(self, splits: np.ndarray, side: int, length: int) -> np.ndarray:
        counts = self.small_counts(splits, length)
        return (counts if side == TRAIN else (counts == 0) & (np.arange(length) < self.n_rows)).astype(float)

    def has_weight(self, weight: np.ndarray) -> np.ndarray:
        live = weight > 0
        if live.all():
            tested = np.diff(self.offsets)
        else:
            parts = self._each_chunk(lambda _, counts: _left_out(counts | ~live), self._chunks)
            tested = np.concatenate(parts)
        return np.stack([np.count_nonzero(live) - tested, tested]) > 0

    @property
    def _chunks(self) -> range:
        return range(-(-self.n_splits // self._chunk))

    def _of_chunk(self, number: int) -> np.ndarray:
        if (counts := self._kept.get(number)) is None:
            start = number * self._chunk
            counts = self.source.counts(start, min(start + self._chunk, self.n_splits))
            counts = counts if self.source.unit is None else counts.take(self.source.unit, axis=1)
            if len(self._kept) * self._chunk * self.n_rows >= _KEPT_CELLS:
                self.forget()
            self._test_sizes[number] = _left_out(counts)
            self._kept[number] = counts
        return counts

    def _each_chunk(self, function: Callable[[int, np.ndarray], Any], numbers: Sequence[int]) -> list[Any]:
        """``function(number, counts)``, on all cores."""
        size = max(-(-len(numbers) // n_parts()), 1)
        parts = [numbers[start : start + size] for start in range(0, len(numbers), size)]
        found = in_threads(lambda part: [function(each, self._of_chunk(each)) for each in part], parts)
        return list(chain(*found))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_test_sizes"}


def _left_out(counts: np.ndarray) -> list[Any]:
    return [len(each) - np.count_nonzero(each) for each in counts]
