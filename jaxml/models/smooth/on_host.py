"""A ``Problem``'s passes for NumPy arrays, so that only the loss's derivatives are compiled.

The solver's own steps are on small arrays. NumPy takes under a millisecond for one, where XLA would take
one to three seconds to compile it. BLAS makes the Hessians, in half of XLA's operations.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from operator import iadd
from typing import Any

import jax
import numpy as np

from jaxml.core.compiling import aligned_zeros, kernel, round_up
from jaxml.core.cores import FETCH_FLOPS, in_threads, n_threads_for
from jaxml.core.protocol import Hyper, Job
from jaxml.core.tiles import equal_part, product
from jaxml.models.basis import Design, Frame, expand
from jaxml.models.objective import Objective, Start
from jaxml.models.smooth.passes import CURVATURE_AT, OnRows, Tile, gradient_at
from jaxml.models.smooth.problem import Passes

_TILE_CELLS, _CACHED_CELLS, _SHORTEST_TILE = 2**22, 2**16, 512
_FEW_CELLS, _FEW_PRODUCTS = 2**16, 2**22
"""Up to this many values of eta, and products to make them, a program that fuses the loss with the products
does not repay compiling."""


class OnHost:
    """The rows in tiles of one height, which XLA and BLAS both read where they lie."""

    def __init__(
        self, objective: Objective, design: Design, frame: Frame, job: Job, weights: Any, store_terms: bool
    ) -> None:
        self.objective, self.design, self.frame, self.data = objective, design, frame, job.data
        size, weights = design.terms.size, weights[:, : job.data.n_rows]
        tallest = min(_TILE_CELLS, job.budget / 64) / (size + 16 * len(weights) * objective.n_outputs)
        self._shortest = max(_SHORTEST_TILE, 4 * size)
        cells, height = weights.size * objective.n_outputs, max(tallest, self._shortest)
        self._fused = cells > min(_FEW_CELLS, _FEW_PRODUCTS / size)
        self._height = equal_part(job.data.n_rows, height)
        self._height = round_up(equal_part(job.length, height)) if self._fused else self._height
        self._weights = objective.weights(job.data.y[:, 0], weights)
        self._start_rows = _start_rows(objective, job, weights)
        self._firsts = range(0, job.data.n_rows, self._height)
        self._stored = list(map(self._read, self._firsts)) if store_terms else []

    def pose(self, line: Hyper) -> OnRows:
        objective, (y, weights) = self.objective.at(line), self._start_rows
        begin = _START_AT[self.design.fit_intercept]
        start = _call(objective, begin, y, weights, fused=weights.size > _FEW_CELLS)
        at = partial(_call, objective, fused=self._fused)
        return OnRows(start, Passes(partial(self._gradient, at), partial(self._curved, at)))

    def _tiles(self) -> Iterable[Tile]:
        return self._stored or map(self._read, self._firsts)

    def _gradient(self, at: Callable[..., Any], coef: np.ndarray) -> np.ndarray:
        return reduce(np.add, (at(gradient_at, coef, tile) for tile in self._tiles()))

    def _curved(self, at: Callable[..., Any], coef: np.ndarray, linked: bool, use: Callable[..., Any]) -> Any:
        def of_tile(tile: Tile) -> np.ndarray:
            curvature = at(CURVATURE_AT[linked], coef, tile)
            terms = np.asarray(tile.terms)
            return self._sum_of_runs(
                lambda run: use(terms[run], jax.tree.map(lambda array: array[..., run], curvature)),
                len(terms),
                terms.shape[1] * self.objective.n_outputs,
            )

        return reduce(iadd, map(of_tile, self._tiles()))

    def _read(self, first: int) -> Tile:
        data, design, rows = self.data, self.design, slice(first, first + self._height)
        X, live = data.X[rows], data.weight[rows, None] > 0
        terms = aligned_zeros((self._height, design.terms.size), np.float32 if design.single else float)
        of_loss = aligned_zeros((self._height, 1 + len(self._weights)))

        def fill(run: slice) -> int:
            columns = X[run] if live[run].all() else np.where(live[run], X[run], self.frame.shift)
            terms[run] = expand(design.terms, self.frame, np.asfortranarray(columns)).T
            of_loss[run, :1], of_loss[run, 1:] = data.y[rows][run], self._weights[:, rows][:, run].T
            return 0

        self._sum_of_runs(fill, len(X), 0)
        return jax.device_put(Tile(terms, of_loss), may_alias=True) if self._fused else Tile(terms, of_loss)

    def _sum_of_runs(self, function: Callable[[slice], Any], n_rows: int, flops_per_cell: float) -> Any:
        """Runs of rows stay in the cache, and each core takes its share of them."""
        size = self.design.terms.size
        n_threads = n_threads_for(n_rows * size * (flops_per_cell + FETCH_FLOPS))
        share = -(-n_rows // n_threads)
        length = equal_part(share, max(_CACHED_CELLS / size, self._shortest))

        @np.errstate(all="ignore")
        def of_share(first: int) -> Any:
            end = min(first + share, n_rows)
            runs = (slice(start, min(start + length, end)) for start in range(first, end, length))
            return reduce(iadd, map(function, runs))

        return reduce(iadd, in_threads(of_share, range(0, n_rows, share)))


def _start_rows(objective: Objective, job: Job, weights: np.ndarray) -> tuple[Any, Any]:
    """To a constant, the rows of a class are all alike."""
    y = job.data.y[:, 0]
    if not objective.classifier:
        return np.pad(y, (0, job.length - len(y))), np.pad(weights, [(0, 0), (0, job.length - len(y))])
    labels = np.arange(max(objective.n_outputs, 2), dtype=float)
    return labels, product(weights, 1.0 * (y == labels[:, None]).T)


def _start(objective: Objective, y: Any, weights: Any, *, fit_intercept: bool) -> Start:
    return objective.start(y, weights, fit_intercept)


_START_AT = {each: partial(_start, fit_intercept=each) for each in (False, True)}


def _call(objective: Objective, function: Callable[..., Any], *arrays: Any, fused: bool) -> Any:
    if not fused:
        return function(objective, *arrays)
    static = {"function": function, "objective": replace(objective, values=()), "small": False}
    return jax.tree.map(np.asarray, _fused(objective.values, *arrays, **static))


@kernel
def _fused(values: Any, *arrays: Any, function: Callable[..., Any], objective: Objective) -> Any:
    return function(replace(objective, values=values), *arrays)
