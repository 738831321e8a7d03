"""Local regression on one training set: by moments where they can be trusted, else from each query's rows.

How many rows a query needs depends on the data. That second pass is in NumPy, so it never compiles.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from jaxml.core.compiling import EPS, float64
from jaxml.core.cores import n_parts, serial_lapack
from jaxml.core.tiles import Rows
from jaxml.metrics import mean_and_variance
from jaxml.models.local.moments import MAX_TERMS, Queries, RowTiles, from_moments, in_turns, tile_rows
from jaxml.models.local.queries import (
    CUTOFF,
    HUGE,
    Estimates,
    Local,
    average,
    column_scales,
    gaussian,
    hat_rows,
)
from jaxml.models.local.relations import Relations

_BATCH_CELLS = 2**17
_KERNEL_CELLS = 50_000
"""Below this many queries x rows x bandwidths x terms, NumPy is done before a kernel has started."""
_QUERIES_PER_THREAD = 500


class Smoother:
    def __init__(self, model: Local, rows: Rows, capacity: int) -> None:
        """``rows`` all have weight. ``capacity`` is at least their number, and fixes the kernel's shapes."""
        self.model, self._capacity = model, capacity
        self.rows = rows._replace(weight=rows.weight / rows.weight.max())
        self._scale = column_scales(rows.X, rows.weight) if model.standardize else np.ones(model.n_columns)
        self._origin = np.median(rows.X[:: len(rows.X) // 256 + 1], axis=0)

    def __getstate__(self) -> dict[str, Any]:
        """Without the tiles: a pickled JAX array comes back as float32."""
        return {name: value for name, value in vars(self).items() if name not in ("_tiles", "_tree")}

    def at(self, X: np.ndarray, bandwidths: np.ndarray, *, variance: bool = False) -> Estimates:
        """With the axes (query, bandwidth) in front. Bandwidths must fall."""
        scale = np.broadcast_to(self._scale, X.shape)
        return self._estimate(Queries(X, scale, np.full(len(X), -1), None), bandwidths, variance)

    def leaving_out(self, rows: np.ndarray, bandwidths: np.ndarray, *, variance: bool = False) -> Estimates:
        """At each of these rows, from all the others."""
        queries = Queries(self.rows.X[rows], self._scales_without[rows], rows, None)
        return self._estimate(queries, bandwidths, variance)

    @cached_property
    def _scales_without(self) -> np.ndarray:
        X, _, weight = self.rows
        if not self.model.standardize:
            return np.broadcast_to(self._scale, X.shape)
        columns, share = (X - self._origin) / self._scale, weight[:, None] / weight.sum()
        mean, total = mean_and_variance(columns, weight)
        with np.errstate(all="ignore"):
            left = 1 - share / (1 - share) * (columns - mean) ** 2 / np.where(total > 0, total, 1.0)
            scales = self._scale * np.sqrt(left / (1 - share))
        # Downdating cancels for the odd row that holds most of the weight or of a column's variance.
        for row in np.flatnonzero(~(left > 0.1).all(axis=1) | (share[:, 0] > 0.5)):
            scales[row] = column_scales(X, weight * (np.arange(len(X)) != row))
        return scales

    def _points(self, X: np.ndarray) -> np.ndarray:
        """Clipping only shortens distances, so a search within a radius misses no row."""
        return np.clip((X - self._origin) / self._scale, -HUGE, HUGE)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._points(self.rows.X))

    @cached_property
    def _relations(self) -> Relations:
        return Relations(self.model.terms, self.rows.X)

    @cached_property
    def _tiles(self) -> RowTiles:
        return tile_rows(self.rows, self._tree.data, self._relations.redundant, self._capacity)

    def _estimate(self, queries: Queries, bandwidths: np.ndarray, variance: bool) -> Estimates:
        terms, n_targets = self.model.terms, self.rows.y.shape[1]
        shape = (len(queries.X), len(bandwidths), terms.degree + 1)
        found = Estimates(np.empty((*shape, n_targets)), np.empty(shape) if variance else None)
        trusted = np.zeros(shape[:2], bool)
        tiny = trusted.size * self._capacity * terms.size <= _KERNEL_CELLS

        def redo(batch: np.ndarray) -> None:
            cells = query[batch], which[batch]
            part = self._from_rows(queries, cells[0], bandwidths[cells[1]], n_rows[batch].max(), variance)
            found.mean[cells] = part.mean
            if variance:
                found.variance[cells] = part.variance

        with float64(), serial_lapack, np.errstate(all="ignore"):
            if not tiny:
                queries = queries._replace(nearest=self._nearest(queries))
            if not tiny and terms.size <= MAX_TERMS:
                found, trusted = from_moments(self._tiles, queries, bandwidths, terms, variance=variance)
                trusted &= self._relations.obeyed_by(queries.X)[:, None]
            query, which = np.nonzero(~trusted)
            if len(query):
                n_rows = np.full(len(query), len(self.rows.X))
                n_rows = n_rows if tiny else self._count_in_reach(queries.take(query), bandwidths[which])
                in_turns(redo, _batches(n_rows, terms.size + terms.n_columns + n_targets))
        return found

    def _neighbours(self, X: np.ndarray, count: int, workers: int = 1) -> np.ndarray:
        return self._tree.query(self._points(X), count, workers=workers)[1].reshape(len(X), count)

    def _nearest(self, queries: Queries) -> np.ndarray:
        rows = self._neighbours(queries.X, 1 + int(queries.left_out[0] >= 0), _workers(queries))
        row = np.where(rows[:, 0] == queries.left_out, rows[:, -1], rows[:, 0])
        return (((self.rows.X[row] - queries.X) / queries.scale) ** 2).sum(axis=1)

    def _count_in_reach(self, queries: Queries, bandwidths: np.ndarray) -> np.ndarray:
        points = self._points(queries.X)
        radius = np.sqrt(queries.nearest + 2 * CUTOFF * bandwidths**2) * (queries.scale / self._scale).max(
            axis=1
        )
        radius += 64 * EPS * (radius + np.abs(points).sum(axis=1)) + 1 / HUGE
        return self._tree.query_ball_point(points, radius, return_length=True, workers=_workers(queries))

    @np.errstate(all="ignore")
    def _from_rows(
        self, queries: Queries, batch: np.ndarray, bandwidths: np.ndarray, n_rows: int, variance: bool
    ) -> Estimates:
        """From each query's nearest ``n_rows``, or from all where searching would take longer."""
        X, scale, left_out = (array[batch] for array in queries[:3])
        total = len(self.rows.X)
        index = self._neighbours(X, n_rows) if 2 * n_rows < total else np.arange(total)[None]
        columns, targets, weight = (array.T[..., index] for array in self.rows)
        columns, targets = (np.ascontiguousarray(array.swapaxes(0, 1)) for array in (columns, targets))
        local = weight * gaussian(columns, index != left_out[:, None], X, scale, bandwidths[:, None])
        hats = hat_rows(columns, local, X, self.model.terms)
        spread = (hats**2 / weight[:, None]).sum(axis=-1) if variance else None
        return Estimates(average(hats, targets, local), spread)


def _workers(queries: Queries) -> int:
    return min(n_parts(), len(queries.X) // _QUERIES_PER_THREAD + 1)


def _batches(n_rows: np.ndarray, width: int) -> list[np.ndarray]:
    """Queries that need about as many rows go together, since each gets as many as the most needy."""
    order, batches = np.argsort(-n_rows, kind="stable"), []
    while len(order):
        size = max(_BATCH_CELLS // (width * max(n_rows[order[0]], width)), 1)
        batches.append(order[:size])
        order = order[size:]
    return batches
