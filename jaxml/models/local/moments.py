"""Local regression for many queries at once: the kernel times the rows' monomials gives all their moments.

Rows and queries are cut into tiles that are compact in space. Monomials are taken about the middle of each
tile of queries, so an offset in X costs no digits, and a tile of rows is visited only for the bandwidths
that reach it. A condition estimate says which results to trust.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxml.core.compiling import kernel, next_power_of_two
from jaxml.core.cores import in_threads, n_parts
from jaxml.core.devices import on_cpu
from jaxml.core.tiles import Rows, products
from jaxml.features import Terms
from jaxml.models.local.queries import CUTOFF, Estimates, expand

MAX_TERMS = 128
"""Beyond this, forming a tile's monomials costs more than a Gram matrix for each query."""
_MAX_CONDITION = 1e5
_MAX_EXPONENT = 1e5
"""The nearest row's exponent is subtracted from the others, which keep its rounding error."""
_SAFE_RANGE = 1e100
_TILES_PER_CALL = 16
_TILE_BYTES = 2**26
_UNROLLED_COLUMNS = 16
_CATEGORY_LEVELS = 5


class Queries(NamedTuple):
    X: Any
    scale: Any
    """Like X: the unit of each column's distances."""
    left_out: Any
    """The row that each query must not see, or -1."""
    nearest: Any
    """The squared distance to the nearest row that it may see, or a little more."""

    def take(self, index: Any) -> "Queries":
        return Queries(*(array[index] for array in self))


class RowTiles(NamedTuple):
    """Arrays have the axes (tile, column, row), less those that do not apply."""

    columns: Any
    targets: Any
    weight: Any
    number: Any
    low: Any
    high: Any
    count: Any
    y_shift: Any
    redundant: Any
    """Per term."""


def _tile_shape() -> tuple[int, int]:
    """Queries by rows. A CPU's tile stays in its cache, and a GPU's has to outlast the launch."""
    return (32, 256) if on_cpu() else (256, 8192)


def compact_tiles(points: np.ndarray, size: int) -> np.ndarray:
    """(tile, position): row numbers, by halving along the widest column. The last row fills the last tile."""

    def halve(rows: np.ndarray) -> list[np.ndarray]:
        if len(rows) <= size:
            return [rows]
        part, middle = columns.take(rows, axis=1), (len(rows) + 2 * size - 1) // (2 * size) * size
        rows = rows[np.argpartition(part[np.ptp(part, axis=1).argmax()], middle)]
        return halve(rows[:middle]) + halve(rows[middle:])

    columns = np.ascontiguousarray(points.T)
    order = np.concatenate(halve(np.arange(len(points))))
    return np.pad(order, (0, -len(order) % size), mode="edge").reshape(-1, size)


def tile_rows(rows: Rows, points: np.ndarray, redundant: np.ndarray, capacity: int) -> RowTiles:
    """``capacity`` rows fix the shape, so that all splits share one program."""
    size = min(_tile_shape()[1], next_power_of_two(max(capacity, 256)))
    number = compact_tiles(points, size)
    count, number = len(number), np.resize(number, (next_power_of_two(capacity / size), size))
    y_shift = np.median(rows.y, axis=0)
    columns, targets = (np.ascontiguousarray(array[number].mT) for array in (rows.X, rows.y - y_shift))
    weight = rows.weight[number]
    weight.ravel()[len(points) :] = 0
    low, high = columns.min(axis=-1), columns.max(axis=-1)
    return jax.device_put(
        RowTiles(columns, targets, weight, number, low, high, np.int32(count), y_shift, redundant)
    )


def from_moments(
    tiles: RowTiles, queries: Queries, bandwidths: np.ndarray, terms: Terms, *, variance: bool
) -> tuple[Estimates, np.ndarray]:
    """Estimates and whether to trust them, with the axes (query, bandwidth). Bandwidths fall."""
    # Cutting along categories first gives a tile one level of each, whose small moments then do not cancel.
    n_levels = (
        np.count_nonzero(np.diff(np.sort(queries.X[:: len(queries.X) // 256 + 1], axis=0), axis=0), axis=0)
        + 1
    )
    stretch = np.where(n_levels <= _CATEGORY_LEVELS, 1e6, 1.0)
    order = compact_tiles(queries.X * (stretch / queries.scale[0]), _tile_shape()[0])
    safe = np.clip(bandwidths, 1 / _SAFE_RANGE, _SAFE_RANGE)
    n_calls = min(n_parts() * -(-len(order) // (_TILES_PER_CALL * n_parts())), len(order))
    hands = [order[start::n_calls] for start in range(n_calls)]
    bytes_each = 40 * order.shape[1] * terms.size * (terms.size + tiles.targets.shape[1])
    groups = np.array_split(0.5 / safe**2, min(-(-len(safe) * bytes_each // _TILE_BYTES), len(safe)))

    def run(hand: np.ndarray) -> Any:
        tiled, count = queries.take(np.resize(hand, (_TILES_PER_CALL, hand.shape[1]))), np.int32(len(hand))
        # Unoptimised code would not vectorise the exponential, so no job counts as small.
        found = [
            _estimate(tiles, tiled, count, rates, terms=terms, variance=variance, small=False)
            for rates in groups
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=2)[:count], *found)

    def in_given_order(*parts: np.ndarray) -> np.ndarray:
        joined = np.empty((len(queries.X), *parts[0].shape[2:]), parts[0].dtype)
        joined[np.concatenate(hands)] = np.concatenate(parts)
        return joined

    estimates, trusted = jax.tree.map(in_given_order, *in_turns(run, hands))
    return estimates, trusted & (safe == bandwidths)


def in_turns(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """One part to a core at a time, which bounds the memory and answers Ctrl-C."""
    step = n_parts()
    return [
        each for start in range(0, len(parts), step) for each in in_threads(function, parts[start:][:step])
    ]


@kernel
def _estimate(
    tiles: RowTiles, queries: Queries, count: Any, rates: Any, *, terms: Terms, variance: bool
) -> Any:
    def of_tile(position: Any) -> Any:
        tile = queries.take(position)
        centre = (tile.X.min(axis=0) + tile.X.max(axis=0)) / 2
        sums = _kernel_sums(tiles, tile, centre, rates, terms, variance)
        mean, spread, sound = _solve(sums, tile.X - centre, terms, tiles.redundant)
        return Estimates(mean + tiles.y_shift, spread), sound & (
            tile.nearest[:, None] * rates < _MAX_EXPONENT
        )

    def add_tile(position: Any, found: Any) -> Any:
        return jax.tree.map(lambda whole, part: whole.at[position].set(part), found, of_tile(position))

    of_tile = jax.jit(of_tile)  # So that finding its shapes and calling it share one trace.
    shapes = jax.eval_shape(of_tile, count)
    empty = jax.tree.map(lambda part: jnp.zeros((len(queries.X), *part.shape), part.dtype), shapes)
    return jax.lax.fori_loop(0, count, add_tile, empty)


def _kernel_sums(
    tiles: RowTiles, queries: Queries, centre: Any, rates: Any, terms: Terms, variance: bool
) -> list[Any]:
    """(query, bandwidth, moment): monomials, then terms times y. A variance needs the squared kernel's."""
    monomials, points, inverse = Terms(terms.n_columns, 2 * terms.degree), queries.X.T, 1 / queries.scale.T
    gaps = jnp.maximum(jnp.maximum(tiles.low[..., None] - points, points - tiles.high[..., None]), 0.0)
    least = (((gaps * inverse) ** 2).sum(axis=1) - queries.nearest).min(axis=1)
    n_reaching = (least[:, None] * rates < CUTOFF).sum(axis=1)

    def add_rows(position: Any, sums: list[Any]) -> list[Any]:
        columns, targets, weight, number = (array[position] for array in tiles[:4])
        powers = expand(monomials, columns - centre[:, None]) * weight
        factors = jnp.concatenate([powers, (powers[: terms.size, None] * targets).reshape(-1, len(weight))])
        excess = _squared_distances(columns, points, inverse) - queries.nearest[:, None]
        excess = jnp.where(number == queries.left_out[:, None], jnp.inf, excess)

        def add_bandwidth(which: Any, sums: list[Any]) -> list[Any]:
            exponent = excess * rates[which]
            gaussian = jnp.where(exponent < CUTOFF, jnp.exp(-jnp.minimum(exponent, CUTOFF)), 0.0)
            parts = [products(factors, gaussian)] + ([products(powers, gaussian**2)] if variance else [])
            return [total.at[which].set(total[which] + part) for total, part in zip(sums, parts, strict=True)]

        return jax.lax.fori_loop(0, n_reaching[position], add_bandwidth, sums)

    def visit(position: Any, sums: list[Any]) -> list[Any]:
        return jax.lax.cond(n_reaching[position] > 0, add_rows, lambda _, sums: sums, position, sums)

    sizes = [monomials.size + terms.size * tiles.targets.shape[1]] + [monomials.size] * variance
    zeros = [jnp.zeros((len(rates), size, len(queries.X))) for size in sizes]
    return [jnp.moveaxis(total, -1, 0) for total in jax.lax.fori_loop(0, tiles.count, visit, zeros)]


def _squared_distances(columns: Any, points: Any, inverse: Any) -> Any:
    """From differences, since ``|x|^2 + |q|^2 - 2 x.q`` cancels for the near rows, which matter most."""

    def along(column: Any) -> Any:
        return ((columns[column, None] - points[column, :, None]) * inverse[column, :, None]) ** 2

    if len(columns) <= _UNROLLED_COLUMNS:
        return sum(map(along, range(len(columns))))
    return jax.lax.fori_loop(1, len(columns), lambda column, total: total + along(column), along(0))


def _solve(sums: list[Any], offsets: Any, terms: Terms, redundant: Any) -> tuple[Any, Any, Any]:
    """Lower degrees are leading blocks of one Cholesky factor, so their predictions are partial sums."""
    index = _product_index(terms)
    mass = sums[0][..., :1]
    moments = sums[0] / mass
    gram, cross = (
        moments[..., index],
        moments[..., index.max() + 1 :].reshape(*mass.shape[:2], terms.size, -1),
    )
    squares, idle = jnp.diagonal(gram, axis1=-2, axis2=-1), redundant
    if terms.degree:
        # Scaled by the query's offset too, the condition also shows a long extrapolation.
        reach = jnp.moveaxis(jnp.maximum(squares[..., 1 : terms.n_columns + 1], offsets[:, None] ** 2), -1, 0)
        squares = jnp.maximum(squares, jnp.moveaxis(terms.expand(reach), 0, -1))
        # A column that has the query's value in every row within reach plays no part.
        idle |= jnp.moveaxis(terms.expand(jnp.sign(reach)), 0, -1) == 0
    unit, identity = jnp.where(idle, 0.0, jax.lax.rsqrt(squares)), jnp.eye(terms.size)
    gram = gram * unit[..., None] * unit[..., None, :] + idle[..., None] * identity
    factor = jax.lax.linalg.cholesky(gram, symmetrize_input=False)
    inverse = solve_triangular(factor, jnp.broadcast_to(identity, factor.shape), lower=True)
    sound = ((inverse**2).sum(axis=(-2, -1)) < _MAX_CONDITION) & (unit < _SAFE_RANGE).all(axis=-1)
    inverse = inverse * unit[..., None, :]
    at_query = jnp.einsum("qbij,jq->qbi", inverse, expand(terms, offsets.T))
    hats = (at_query[:, :, None] * (terms.degrees <= np.arange(terms.degree + 1)[:, None])) @ inverse
    mean, spread = hats @ cross, None
    if len(sums) > 1:
        spread = ((hats @ (sums[1] / mass)[..., index]) * hats).sum(axis=-1) / mass
    return mean, spread, sound & jnp.isfinite(mean).all(axis=(-2, -1))


@lru_cache(8)
def _product_index(terms: Terms) -> np.ndarray:
    """(terms, terms): where the product of two terms is among the monomials of twice the degree."""
    place = {tuple(row): n for n, row in enumerate(Terms(terms.n_columns, 2 * terms.degree).factors.tolist())}
    factors = terms.factors.tolist()
    return np.array([[place[tuple(sorted(one + other))] for one in factors] for other in factors])
