"""Each split's sums of squares and products, from one pass over the rows per repeat.

A training set's moments are the sum of the other test sets' and of the rows that the block never tests.
Nothing is subtracted, so a held-out outlier leaves no rounding error behind.

Resamples that do not share out the rows, as a bootstrap's, would each need a pass. Instead, the matrix of
their counts times the rows' products gives all their moments at once.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.algebra import diagonal, dots, namespace, outer
from jaxml.core.compiling import next_power_of_two
from jaxml.core.devices import on_cpu
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.tiles import Rows, gather, largest_tile, sum_by_set, sum_of_products
from jaxml.models.basis import Design, Frame, expand, penalty_factor, working_columns
from jaxml.models.moments.row_sets import Counts, RowSets

_MAX_CANCELLATION = 1e6
_MAX_OFFSET = 1e10
_FEW_TARGETS = 16
"""Up to here, wasted products of targets with targets cost less than slicing them off."""
_COUNTED_TILE_CELLS = 2**18


class Moments(NamedTuple):
    """Weighted sums over a set of rows, in the working basis."""

    gram: Any
    cross: Any
    """(targets, terms)"""
    squares: Any
    """(targets,)"""

    @property
    def sides(self) -> tuple["Moments", "Moments"]:
        """Of moments whose last leading axis is the training side, then the test side."""
        train, test = (
            Moments(self.gram[..., side, :, :], self.cross[..., side, :, :], self.squares[..., side, :])
            for side in (TRAIN, TEST)
        )
        return train, test


class Geometry(NamedTuple):
    """One training set's centred terms, without the constant."""

    gram: Any
    penalty: Any
    """The penalty is ``slopes @ penalty @ slopes``."""
    means: Any
    mass: Any
    trusted: Any
    """False where cancellation may have spoilt the standardising."""
    factor: Any
    """``factor @ slopes`` are the slopes of the model's own terms."""


def split_moments(
    rows: Rows, sets: RowSets | Counts, frame: Frame, y_shift: Any, *, design: Design
) -> Moments:
    """With leading axes (splits, 2): the training side, then the test side."""
    if isinstance(sets, Counts):
        both = counted_moments(design, frame, y_shift, rows, sets, lambda counts: (counts, counts == 0))
        return jax.tree.map(lambda *sides: jnp.stack(sides, axis=1), *both)
    terms, n_targets, covered = design.terms, rows.y.shape[1], sets.gram_from_cover is not None

    def of_tile(tile: Rows, _: Any) -> tuple[Any, Any]:
        """The rows of the Gram matrix, or those of the cover, above the targets'."""
        columns = working_columns(frame, tile.X, tile.weight).T
        target = jnp.where(tile.weight > 0, (tile.y - y_shift).T, 0.0)
        squares = (target**2 * tile.weight).sum(axis=1)
        if covered:
            # Expanded twice: XLA would store each factor of an expansion that has two readers.
            left = jnp.vstack([terms.expand(columns, terms.cover), target])
            return sum_of_products(left * tile.weight, design.for_products(terms.expand(columns))), squares
        both = jnp.vstack([terms.expand(columns), target]) * jnp.sqrt(tile.weight)
        both = design.for_products(both)
        right = both if n_targets <= _FEW_TARGETS else both[: terms.size]
        return sum_of_products(both, right)[:, : terms.size], squares

    n_sets, height = sets.membership.shape[-1], len(terms.cover) if covered else terms.size
    zeros = jnp.zeros((n_sets, height + n_targets, terms.size)), jnp.zeros((n_sets, n_targets))
    sums, squares = (
        jnp.tensordot(sets.membership, each, 1) for each in sum_by_set(of_tile, rows, sets.tiles, zeros)
    )
    gram = sums[:, :, :height]
    if covered:
        flat = gram.reshape(-1, height * terms.size)
        gram = jax.lax.map(lambda entries: gather(entries, sets.gram_from_cover), flat)
    return Moments(gram.reshape(-1, 2, terms.size, terms.size), sums[:, :, height:], squares)


def counted_moments(
    design: Design, frame: Frame, y_shift: Any, rows: Rows, counts: Counts, sides: Callable[[Any], Any]
) -> list[Moments]:
    """For each of the (sets, rows) matrices that ``sides`` makes of the counts."""
    size, n_targets = design.terms.size, rows.y.shape[1]
    # Of the terms stacked on the targets, the pairs that are wanted: never one target with another.
    wanted = np.tri(size + n_targets, size, dtype=bool)
    targets = np.arange(size, size + n_targets)
    left, right = (np.append(index, targets) for index in np.nonzero(wanted))
    place = (np.cumsum(wanted) - 1).reshape(wanted.shape)
    symmetric = np.where(wanted[:size], place[:size], place[:size].T)

    def of_tile(tile: Rows, counts: Any) -> list[Any]:
        target = jnp.where(tile.weight > 0, (tile.y - y_shift).T, 0.0)
        both = jnp.vstack([expand(design.terms, frame, tile.X, tile.weight), target]) * jnp.sqrt(tile.weight)
        pairs = design.for_products(gather(both, left) * gather(both, right))
        return [sum_of_products(side.astype(pairs.dtype), pairs) for side in sides(counts)]

    return [
        Moments(sums[:, symmetric], sums[:, place[size:]], sums[:, -n_targets:])
        for sums in sum_with_counts(of_tile, rows, counts, len(left))
    ]


def counted_grams(counts: Counts, rows: Rows, frame: Frame, *, design: Design) -> Any:
    """Of the training sides alone."""
    return counted_moments(design, frame, 0.0, rows, counts, lambda part: (part,))[0].gram


def sum_with_counts(function: Callable[[Rows, Any], Any], rows: Rows, counts: Counts, width: int) -> Any:
    """Add up ``function(tile, its counts)``, which holds about ``width`` numbers per row besides them."""
    n_splits, n_rows = counts.of_rows.shape
    in_cache = max(next_power_of_two(_COUNTED_TILE_CELLS / (n_splits + width)), 256)
    most = in_cache if on_cpu() else largest_tile()
    size = n_rows if n_rows <= most else math.gcd(n_rows, most)

    def of_tile(number: Any) -> Any:
        part = partial(jax.lax.dynamic_slice_in_dim, start_index=number * size, slice_size=size)
        return function(jax.tree.map(part, rows), part(counts.of_rows, axis=1))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_tile, 0))
    return jax.lax.fori_loop(
        0, n_rows // size, lambda n, sums: jax.tree.map(jnp.add, sums, of_tile(n)), zeros
    )


def geometry(design: Design, frame: Frame, gram: Any) -> Geometry:
    """From one training set's ``Moments.gram``, or a stack of them."""
    xp, linear = namespace(gram), design.terms.degree == 1
    mass, squares = gram[..., 0, :1], diagonal(gram)[..., 1:]
    means = gram[..., 0, 1:] / mass * design.centred
    centred = gram[..., 1:, 1:] - outer(mass * means, means)
    # A column that varies in its last digits only is left to the QR path's rank decision.
    columns = squares[..., : design.terms.n_columns]
    doubts = [(columns > 0) & (columns / mass < (frame.shift / frame.scale / _MAX_OFFSET) ** 2)]

    def spread(combination: Any) -> Any:
        net, gross = diagonal(centred), squares
        if not linear:  # Otherwise the combinations are the terms themselves.
            net = dots(combination @ centred, combination)
            gross = dots(combination**2, squares[..., None, :])
        doubts.append(net * _MAX_CANCELLATION < gross * design.strictness)
        return xp.where(gross > 0, xp.sqrt(net / mass), 1.0)

    factor = penalty_factor(design, frame, means, spread)
    penalty = factor**2 if linear else factor.mT @ factor
    trusted = ~xp.concatenate(doubts, axis=-1).any(axis=-1)
    return Geometry(centred, penalty, means, mass[..., 0], trusted, factor)
