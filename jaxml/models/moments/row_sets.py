"""Cut a block's rows into sets, so that each side of each split is a sum of sets."""

from itertools import groupby, product
from typing import Any, NamedTuple, cast

import numpy as np

from jaxml.core.compiling import next_power_of_two
from jaxml.core.devices import n_devices
from jaxml.core.plan import TEST, TRAIN, Plan
from jaxml.core.protocol import Job
from jaxml.core.tiles import Tiles, cut, tile_size
from jaxml.features import Terms
from jaxml.resampling.lazy import CountedPlan
from jaxml.resampling.on_device import DevicePlan
from jaxml.resampling.pieces import PiecedPlan, Pieces

_COVER_MIN_ROWS, _COVER_MAX_TERMS = 4096, 3000
_MIN_COUNTED_SPLITS, _MAX_ROW_PRODUCTS = 8, 40_000


class RowSets(NamedTuple):
    tiles: Tiles
    membership: Any
    """(splits, 2, sets): which sets make up each side of each split."""
    gram_from_cover: Any
    """``Terms.gram_from_cover``, where there are enough rows to pay for making it."""


class Counts(NamedTuple):
    of_rows: Any
    """(splits, rows): how often each split trains on each row. It tests on the others."""


def goes_by_counts(job: Job, terms: Terms) -> bool:
    """Whether there are enough resamples to pay for writing out every row's products."""
    n_products = terms.size * (terms.size / 2 + job.data.n_targets)
    many = job.plan.n_splits >= _MIN_COUNTED_SPLITS
    return isinstance(job.plan, CountedPlan) and many and not job.streams and n_products <= _MAX_ROW_PRODUCTS


def counts_of(job: Job, splits: np.ndarray) -> Counts:
    plan = cast(CountedPlan, job.plan)
    draw = plan.resident_counts if isinstance(plan, DevicePlan) and n_devices() == 1 else plan.small_counts
    return Counts(draw(splits, job.length))


def pieces_of(plan: Plan, splits: np.ndarray) -> Pieces:
    if isinstance(plan, PiecedPlan):
        return plan.pieces(splits)
    return (plan.train_rows and _ranges(plan, splits)) or _folds(plan, splits)


def row_sets(job: Job, terms: Terms, pieces: Pieces) -> RowSets:
    sets, membership, n_passes = pieces
    n_rows = next_power_of_two(n_passes) * job.length
    size = tile_size(n_rows / (8 * len(membership)))
    covered = terms.degree > 1 and job.length >= _COVER_MIN_ROWS and terms.size <= _COVER_MAX_TERMS
    tiles = cut(sets, size, n_rows // size + membership.shape[-1])
    return RowSets(tiles, membership, terms.gram_from_cover if covered else None)


def _ranges(plan: Plan, splits: np.ndarray) -> Pieces | None:
    """Where each side is a range of rows, as in a time series, the stretches between the ends serve all."""
    ends = np.zeros((len(splits), 2, 2), int)
    for (position, split), side in product(enumerate(splits), (TRAIN, TEST)):
        if (np.diff(rows := plan.rows(split, side)) != 1).any():
            return None
        ends[position, side] = (rows[0], rows[-1] + 1) if len(rows) else 0
    cuts = np.unique(ends)
    membership = (ends[..., :1] <= cuts[:-1]) & (cuts[1:] <= ends[..., 1:])
    used = np.flatnonzero(membership.any(axis=(0, 1)))
    return Pieces([np.arange(*cuts[each : each + 2]) for each in used], 1.0 * membership[..., used], 1)


def _folds(plan: Plan, splits: np.ndarray) -> Pieces:
    sets: list[np.ndarray] = []
    membership = np.zeros((len(splits), 2, 2 * len(splits)))

    def add(rows: np.ndarray, users: Any, side: int) -> None:
        membership[users, side, len(sets)] = 1
        sets.append(rows)

    def pass_of(position: int) -> int:
        split = int(splits[position])
        if plan.pool(split) is None:
            return -1 - position
        return int(plan.repeat[split]) if split < plan.n_splits else latest_repeat

    # The refit has no test rows, so it can join any repeat.
    latest_repeat = int(plan.repeat[splits[splits < plan.n_splits]].max(initial=0))
    passes = [list(run) for _, run in groupby(range(len(splits)), pass_of)]
    for run in passes:
        tests = [plan.rows(splits[position], TEST) for position in run]
        for position, rows in zip(run, tests, strict=True):
            membership[run, TRAIN, len(sets)] = np.array(run) != position
            add(rows, position, TEST)
        if (pool := plan.pool(splits[run[0]])) is None:
            add(plan.rows(splits[run[0]], TRAIN), run, TRAIN)
        elif sum(map(len, tests)) < np.count_nonzero(pool):
            untested = pool.copy()
            untested[np.concatenate(tests)] = False
            add(np.flatnonzero(untested), run, TRAIN)
    return Pieces(sets, membership[..., : len(splits) + 1] if len(passes) == 1 else membership, len(passes))
