"""Passes over the data a few thousand rows at a time, so that expanded features are never stored."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import next_power_of_two
from jaxml.core.devices import on_cpu
from jaxml.core.loops import loops

MAX_TILE = 4096
_ACCELERATOR_TILE, _ACCELERATOR_RUN = 2**16, 2**11


class Rows(NamedTuple):
    """X (rows, columns), y (rows, targets) and weights. Padding has weight zero."""

    X: Any
    y: Any
    weight: Any


class Tiles(NamedTuple):
    """Sets of rows cut into equal pieces. Only the first ``count`` pieces are in use."""

    rows: Any
    length: Any
    owner: Any
    count: Any

    def sets(self) -> list[np.ndarray]:
        """The rows of each owner, in rising order."""
        live = np.arange(self.rows.shape[1]) < self.length[:, None]
        sizes = np.bincount(self.owner, self.length).astype(int)
        return [np.sort(rows) for rows in np.split(self.rows[live], np.cumsum(sizes)[:-1])]

    def deal(self, n_hands: int) -> list["Tiles"]:
        """Share the tiles out in turn, into parts of one shape."""
        capacity = -(-len(self.length) // n_hands)
        hands = [np.arange(hand, self.count, n_hands) for hand in range(n_hands)]
        picks = [(np.resize(hand, capacity), np.int32(len(hand))) for hand in hands]
        return [Tiles(self.rows[i], self.length[i], self.owner[i], count) for i, count in picks]


def largest_tile() -> int:
    """A CPU's tile stays in its cache. An accelerator's must be long enough to outlast its launch."""
    return MAX_TILE if on_cpu() else _ACCELERATOR_TILE


def tile_size(wanted: float) -> int:
    return min(max(next_power_of_two(wanted), 16), largest_tile())


def equal_part(total: int, room: float, n_workers: int = 1) -> int:
    """The size of parts that fit the room, and that the workers can share evenly."""
    n_parts = -(-total // (max(int(room), 1) * n_workers)) * n_workers
    return -(-total // n_parts)


def cut(sets: Sequence[np.ndarray], size: int, capacity: int) -> Tiles:
    """Cut sets of rows into tiles. ``capacity`` fixes the shape, whatever the sets' exact sizes."""
    counts = [-(-len(rows) // size) for rows in sets]
    capacity = capacity if sum(counts) <= capacity else next_power_of_two(sum(counts))
    flat = np.zeros(capacity * size, np.int32)
    length, owner = np.zeros((2, capacity), np.int32)
    start = 0
    for number, (rows, count) in enumerate(zip(sets, counts, strict=True)):
        flat[start * size :][: len(rows)] = rows
        length[start : start + count] = np.minimum(len(rows) - size * np.arange(count), size)
        owner[start : start + count] = number
        start += count
    return Tiles(flat.reshape(capacity, size), length, owner, np.int32(start))


def products(left: Any, right: Any) -> Any:
    """``left @ right.T``. XLA would make that transpose in memory, which takes longer than the product."""
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return product(left, right.T)
    left, right = _alike(left, right)
    return jax.lax.dot_general(left, right, (((left.ndim - 1,), (1,)), ((), ()))).astype(float)


def product(left: Any, right: Any) -> Any:
    """``left @ right`` in the precision of the matrix ``right``, as float64. For JAX or NumPy."""
    left, right = _alike(left.reshape(-1, (shape := left.shape)[-1]), right)
    return (left @ right).astype(float, copy=False).reshape(*shape[:-1], -1)


def weighted_grams(terms: Any, weights: Any) -> Any:
    """``terms.T @ diag(weight) @ terms`` for each of a stack of weights, none negative. Likewise."""
    size, flat = terms.shape[1], weights.reshape(-1, len(terms))

    def of_one(weight: Any) -> Any:
        if not isinstance(terms, np.ndarray):
            return contract("rp,rq->pq", terms * weight[:, None], terms)
        # BLAS does half the work for a matrix times its own transpose.
        scaled = terms * np.sqrt(weight, dtype=terms.dtype)[:, None]
        return product(scaled.T, scaled)

    if isinstance(terms, np.ndarray) and len(flat) > 1 and 1 < size < 4 * len(flat):
        # For many weights, the rows' products are made once and serve all in one matrix product.
        by_term, (left, right) = terms.T.copy(), np.triu_indices(size)
        pairs = np.concatenate([by_term[first] * by_term[first:] for first in range(size)])
        grams = np.empty((len(flat), size, size))
        grams[:, left, right] = grams[:, right, left] = product(flat, pairs.T)
    else:
        grams = loops(terms).map(of_one, flat) if len(flat) > 1 else of_one(flat[0])
    return grams.reshape(*weights.shape[:-1], size, size)


def contract(axes: str, left: Any, right: Any) -> Any:
    """``einsum`` in the precision of ``right``, with a float64 result."""
    return jnp.einsum(axes, *_alike(left, right)).astype(float)


def over_rows(left: Any, right: Any) -> Any:
    """(output, row, split) and (row, term) to (output, split, term). Likewise, for JAX or NumPy."""
    if isinstance(right, np.ndarray):
        return product(left.mT, right)
    return contract("krs,rp->ksp", left, right)


def _alike(left: Any, right: Any) -> tuple[Any, Any]:
    return left.astype(np.float32, copy=False) if right.dtype == np.float32 else left, right


def sum_of_products(left: Any, right: Any) -> Any:
    """``products`` of two matrices whose long last axis is the rows of a tile."""
    if on_cpu() or left.shape[1] % (2 * _ACCELERATOR_RUN):
        return products(left, right)
    # The result is too small to occupy a GPU, so each run of rows gets one of its own.
    left, right = (matrix.reshape(len(matrix), -1, _ACCELERATOR_RUN) for matrix in (left, right))
    return contract("abk,pbk->bap", left, right).sum(axis=0)


def gather(array: Any, index: Any) -> Any:
    """``array[index]`` for an index known to be in range, which saves compiling the checks."""
    if isinstance(array, np.ndarray):
        return array[index]
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def as_slice(index: np.ndarray) -> Any:
    """Slices copy several times faster than index arrays, which shows in leave-one-out's million cells."""
    step = int(index[1] - index[0]) if len(index) > 1 else 1
    if abs(step) != 1 or (np.diff(index) != step).any():
        return index
    stop = int(index[-1]) + step
    return slice(int(index[0]), stop if stop >= 0 else None, step)


def take(rows: Rows, index: Any) -> Rows:
    return Rows(*(gather(array, index) for array in rows))


def sum_by_set(function: Callable[[Rows, Any], Any], rows: Rows, tiles: Tiles, totals: Any) -> Any:
    """Add ``function(tile, set number)`` over each set's tiles to that set's entry of ``totals``."""

    def add_tile(position: Any, totals: Any) -> Any:
        index, length, owner = (_entry(array, position) for array in tiles[:3])
        tile = take(rows, index)
        weight = jnp.where(jnp.arange(len(index)) < length, tile.weight, 0.0)
        return jax.tree.map(
            lambda total, part: jax.lax.dynamic_update_index_in_dim(
                total, _entry(total, owner) + part, owner, 0, allow_negative_indices=False
            ),
            totals,
            function(tile._replace(weight=weight), owner),
        )

    return jax.lax.fori_loop(0, tiles.count.reshape(()), add_tile, totals)


def _entry(array: Any, position: Any) -> Any:
    return jax.lax.dynamic_index_in_dim(array, position, keepdims=False, allow_negative_indices=False)


def reduce_rows(step: Callable[[Any, Any], Any], initial: Any, arrays: Any) -> Any:
    """Carry a value through consecutive tiles of a pytree of arrays whose first axis is the row."""
    n_rows = len(jax.tree.leaves(arrays)[0])
    size = n_rows if n_rows <= largest_tile() else math.gcd(n_rows, largest_tile())
    if size == n_rows:
        return step(initial, arrays)
    tiled = jax.tree.map(lambda array: array.reshape(-1, size, *array.shape[1:]), arrays)
    return jax.lax.scan(lambda carried, tile: (step(carried, tile), None), initial, tiled)[0]


def sum_rows(function: Callable[[Any], Any], arrays: Any) -> Any:
    """Add up ``function(tile)`` over consecutive tiles."""
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, arrays))
    return reduce_rows(lambda total, tile: jax.tree.map(jnp.add, total, function(tile)), zeros, arrays)
