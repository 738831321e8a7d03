"""The rows of a ``Problem``: inside a kernel, or on a CPU with only the loss's derivatives compiled.

The solver's own steps are on small arrays. NumPy runs them in a fifth of a millisecond, where XLA would take
one to three seconds to compile them. BLAS makes the Hessians, in half of XLA's operations.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import aligned_zeros, kernel, next_power_of_two, pad_to_device, round_up
from jaxml.core.cores import in_threads, n_threads_for
from jaxml.core.protocol import Hyper, Job
from jaxml.core.tiles import Rows, contract, product, sum_rows
from jaxml.models.basis import Design, Frame, expand
from jaxml.models.objective import Curvature, Objective, Start
from jaxml.models.problem import Passes

_TILE_CELLS, _CACHED_CELLS, _SHORTEST_TILE = 2**22, 2**16, 512
_FETCH_FLOPS = 100


class Tile(NamedTuple):
    terms: Any
    """(row, term)"""
    of_loss: Any
    """(row, 1 + splits): y, then each split's weight in the loss."""


class Posed(NamedTuple):
    """One line of the lattice on the rows of all splits."""

    start: Start
    passes: Passes


def starts(objective: Objective, y: Any, weights: Any, fit_intercept: bool) -> Start:
    return jax.vmap(lambda weight: objective.start(y, weight, fit_intercept))(weights)


def _at(coef: Any, tile: Tile) -> tuple[Any, Any, Any]:
    """y, eta and the weights, with the axes (output, row, split)."""
    eta = tile.terms @ coef.reshape(len(coef), -1).astype(tile.terms.dtype)
    eta = eta.astype(float).reshape(len(eta), *coef.shape[1:]).swapaxes(0, 1)
    return tile.of_loss[:, :1], eta, tile.of_loss[:, 1:]


def _gradient(objective: Objective, coef: Any, tile: Tile) -> Any:
    return contract("krs,rp->ksp", objective.slope(*_at(coef, tile)), tile.terms)


def _linked_curvature(objective: Objective, coef: Any, tile: Tile) -> Curvature:
    return jax.tree.map(lambda array: array.transpose(2, 0, 1), objective.curvature(*_at(coef, tile)))


def _unlinked_curvature(objective: Objective, coef: Any, tile: Tile) -> Curvature:
    return Curvature(jnp.maximum(_linked_curvature(objective, coef, tile).per_output, 0))


_CURVATURE = {True: _linked_curvature, False: _unlinked_curvature}


def _passes(objective: Objective, over_tiles: Callable[[Callable[[Tile], Any]], Any]) -> Passes:
    def curved(coef: Any, linked: bool, use: Callable[[Any, Curvature], Any]) -> Any:
        return over_tiles(lambda tile: use(tile.terms, _CURVATURE[linked](objective, coef, tile)))

    return Passes(lambda coef: over_tiles(partial(_gradient, objective, coef)), curved)


def in_one_tile(objective: Objective, tile: Tile) -> Passes:
    return _passes(objective, lambda function: function(tile))


def in_kernel(
    objective: Objective, design: Design, frame: Frame, rows: Rows, weights: Any, store_terms: bool
) -> Callable[[Hyper], Posed]:
    def read(rows: Rows, of_loss: Any) -> Tile:
        return Tile(design.for_products(expand(design.terms, frame, rows.X, rows.weight, axis=1)), of_loss)

    y = rows.y[:, 0]
    whole = rows, jnp.vstack([y, objective.weights(y, weights)]).T
    stored = read(*whole) if store_terms else None

    def over_tiles(function: Callable[[Tile], Any]) -> Any:
        return function(stored) if stored else sum_rows(lambda part: function(read(*part)), whole)

    def pose(line: Hyper) -> Posed:
        at_line = objective.at(line)
        return Posed(starts(at_line, y, weights, design.fit_intercept), _passes(at_line, over_tiles))

    return pose


def on_host(
    objective: Objective, design: Design, frame: Frame, job: Job, weights: np.ndarray, store_terms: bool
) -> Callable[[Hyper], Posed]:
    data, size, n_fits = job.data, design.terms.size, len(weights) * objective.n_outputs
    y, weights = data.y[:, 0], weights[:, : data.n_rows]
    cells = min(_TILE_CELLS, job.budget / 64)
    n_tiles = -(-job.length // max(int(cells / (size + 16 * n_fits)), _SHORTEST_TILE, 4 * size))
    height, of_loss = round_up(-(-job.length // n_tiles)), objective.weights(y, weights)
    cached = max(_CACHED_CELLS // size, _SHORTEST_TILE, 4 * size)

    def over_runs(function: Callable[[slice], Any], length: int, flops: float) -> Any:
        """Adds up over runs of a tile's rows that stay in the cache."""
        n_threads = n_threads_for(length * flops)
        run = -(-length // (n_threads * -(-length // (n_threads * cached))))

        @np.errstate(all="ignore")
        def of_share(firsts: np.ndarray) -> Any:
            return reduce(iadd, (function(slice(first, min(first + run, length))) for first in firsts))

        firsts = np.arange(0, length, run)
        return reduce(iadd, in_threads(of_share, np.array_split(firsts, min(n_threads, len(firsts)))))

    def read(first: int) -> Tile:
        X, live = data.X[first : first + height], data.weight[first : first + height, None] > 0
        dtype = design.for_products(np.zeros(0)).dtype
        tile = Tile(aligned_zeros((height, size), dtype), aligned_zeros((height, 1 + len(weights))))

        def fill(run: slice) -> int:
            rows = slice(first + run.start, first + run.stop)
            columns = X[run] if live.all() else np.where(live[run], X[run], frame.shift)
            tile.terms[run] = expand(design.terms, frame, np.asfortranarray(columns)).T
            tile.of_loss[run, 0], tile.of_loss[run, 1:] = y[rows], of_loss[:, rows].T
            return 0

        over_runs(fill, len(X), size * _FETCH_FLOPS)
        return jax.device_put(tile, may_alias=True)

    firsts = range(0, data.n_rows, height)
    stored, start_rows = list(map(read, firsts)) if store_terms else [], _start_rows(objective, job, weights)

    def pose(line: Hyper) -> Posed:
        values = {name: line[name] for name in objective.parameters}

        def call(function: Callable[..., Any], *arrays: Any) -> Any:
            return _at_values(values, *arrays, function=function, objective=objective, small=False)

        def gradient(coef: np.ndarray) -> np.ndarray:
            return reduce(np.add, (np.asarray(call(_gradient, coef, t)) for t in stored or map(read, firsts)))

        def curved(coef: np.ndarray, linked: bool, use: Callable[[Any, Curvature], Any]) -> np.ndarray:
            def of_tile(tile: Tile) -> np.ndarray:
                terms = np.asarray(tile.terms)
                curvature = jax.tree.map(np.asarray, call(_CURVATURE[linked], coef, tile))
                return over_runs(
                    lambda run: use(terms[run], jax.tree.map(lambda array: array[..., run], curvature)),
                    height,
                    size * (size + _FETCH_FLOPS) * objective.n_outputs,
                )

            return reduce(iadd, map(of_tile, stored or map(read, firsts)))

        start = _starts(
            *start_rows,
            values,
            objective=objective,
            fit_intercept=design.fit_intercept,
            small=start_rows[1].size <= _CACHED_CELLS,
        )
        start = jax.tree.map(lambda array: np.asarray(array)[: len(weights)], start)
        return Posed(start, Passes(gradient, curved))

    return pose


def _start_rows(objective: Objective, job: Job, weights: np.ndarray) -> tuple[Any, Any]:
    """To a constant, the rows of a class are all alike. One program then serves most classifiers' studies."""
    y = job.data.y[:, 0]
    if not objective.classifier:
        return pad_to_device(y, job.length), np.pad(weights, [(0, 0), (0, job.length - len(y))])
    labels = np.arange(max(objective.n_outputs, 2), dtype=float)
    masses = product(weights, 1.0 * (y == labels[:, None]).T)
    return labels, np.resize(masses, (next_power_of_two(max(len(masses), 64)), len(labels)))


@kernel
def _starts(y: Any, weights: Any, values: Hyper, *, objective: Objective, fit_intercept: bool) -> Start:
    return starts(objective.at(values), y, weights, fit_intercept)


@kernel
def _at_values(values: Hyper, *arrays: Any, function: Callable[..., Any], objective: Objective) -> Any:
    return function(objective.at(values), *arrays)
