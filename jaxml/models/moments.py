"""Each split's sums of squares and products, from one pass over the rows per repeat.

A training set's moments are the sum of the other test sets' and of the rows that the block never tests.
Nothing is subtracted, so a held-out outlier leaves no rounding error behind.
"""

from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import next_power_of_two
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Job
from jaxml.core.tiles import Rows, Tiles, cut, products, sum_by_set, tile_size
from jaxml.models.basis import Design, Frame, expand, penalty_factor

_MAX_CANCELLATION = 1e6
_MAX_OFFSET = 1e10


class Moments(NamedTuple):
    """Weighted sums over a set of rows, in the working basis."""

    gram: Any
    cross: Any
    """(targets, terms)"""
    squares: Any
    """(targets,)"""


class RowSets(NamedTuple):
    tiles: Tiles
    membership: Any
    """(splits, 2, sets): which sets make up each side of each split."""


class Geometry(NamedTuple):
    """One training set's centred terms, without the constant."""

    gram: Any
    penalty: Any
    """The penalty is ``slopes @ penalty @ slopes``."""
    means: Any
    mass: Any
    trusted: Any
    """False where cancellation may have spoilt the standardising."""


def row_sets(job: Job, splits: np.ndarray) -> RowSets:
    plan = job.plan
    sets: list[np.ndarray] = []
    membership = np.zeros((len(splits), 2, 2 * len(splits)))

    def add(rows: np.ndarray, users: Any, side: int) -> None:
        membership[users, side, len(sets)] = 1
        sets.append(rows)

    def pass_of(position: int) -> int:
        split = int(splits[position])
        if split in plan.train_rows:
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
        own_rows = plan.train_rows.get(splits[run[0]])
        add(plan.others(np.concatenate(tests)) if own_rows is None else own_rows, run, TRAIN)

    n_rows = next_power_of_two(len(passes)) * job.length
    size = tile_size(n_rows / (4 * len(splits)))
    return RowSets(cut(sets, size, n_rows // size + 2 * len(splits)), membership)


def split_moments(design: Design, frame: Frame, y_shift: Any, rows: Rows, sets: RowSets) -> Moments:
    """With leading axes (splits, 2): the training side, then the test side."""

    def of_tile(tile: Rows, _: Any) -> Moments:
        root = jnp.sqrt(tile.weight)
        terms = expand(design.terms, frame, tile.X, tile.weight) * root
        target = (tile.y - y_shift).T * root
        return Moments(products(terms, terms), products(target, terms), (target**2).sum(axis=1))

    n_sets, size, n_targets = sets.membership.shape[-1], design.terms.size, rows.y.shape[1]
    zeros = Moments(
        *(jnp.zeros((n_sets, *shape)) for shape in [(size, size), (n_targets, size), (n_targets,)])
    )
    per_set = sum_by_set(of_tile, rows, sets.tiles, zeros)
    return jax.tree.map(lambda sums: jnp.tensordot(sets.membership, sums, 1), per_set)


def geometry(design: Design, frame: Frame, gram: Any) -> Geometry:
    """From one training set's ``Moments.gram``."""
    mass, squares = gram[0, 0], jnp.diagonal(gram)[1:]
    means = gram[0, 1:] / mass * design.centred
    centred = gram[1:, 1:] - mass * jnp.outer(means, means)
    # A column that varies in its last digits only is left to the QR path's rank decision.
    columns = squares[: design.terms.n_columns]
    doubts = [(columns > 0) & (columns / mass < (frame.shift / frame.scale / _MAX_OFFSET) ** 2)]

    def spread(combination: Any) -> Any:
        net = (combination @ centred * combination).sum(axis=1)
        gross = combination**2 @ squares
        doubts.append(net * _MAX_CANCELLATION < gross)
        return jnp.where(gross > 0, jnp.sqrt(net / mass), 1.0)

    factor = penalty_factor(design, frame, means, spread)
    return Geometry(centred, factor.T @ factor, means, mass, ~jnp.concatenate(doubts).any())
