"""Score a fitted block: from what the path already knows where possible, otherwise from predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import kernel, round_up
from jaxml.core.plan import TEST, TRAIN
from jaxml.core.protocol import Cost, Fits, Job, Model, Output
from jaxml.core.tiles import Rows, Tiles, cut, largest_tile, sum_by_set, take, tile_size
from jaxml.engine.outcome import Request
from jaxml.metrics import SQUARED_ERROR, Term, term_mean, term_sum

_CELLS_PER_ROW = 64
_PREDICTION_ROWS = 8192
_FEW_SPLITS, _FEW_CELLS = 64, 2**21
"""Up to here, a kernel would save a few milliseconds, and take a hundred to compile."""


def with_scoring(cost: Cost, job: Job, request: Request) -> Cost:
    """A path's cost, and that of predicting where the request cannot do without."""
    train, test = (not enough for enough in request.squared_errors_suffice)
    n_rows = job.length if train else test * job.plan.usual_test_size
    on_host = request.held_out or not all(term.per_row for terms in request.terms for term in terms)
    cells = n_rows * job.data.n_outputs
    # On the host, one split's predictions are held at a time; this allows for a few splits to a block.
    return cost._replace(
        split_bytes=cost.split_bytes + 8 * n_rows,
        fit_bytes=cost.fit_bytes + 4 * cells * bool(on_host),
        fit_flops=cost.fit_flops + cells * (2 * job.data.X.shape[1] + 200),
    )


@dataclass(frozen=True)
class BlockScores:
    job: Job
    model: Model
    splits: np.ndarray
    fits: Fits
    wanted: np.ndarray
    """The fits whose scores will be kept. It leaves off the block's padding and refit."""
    small: bool

    def means(self, request: Request) -> Iterator[tuple[int, Term, np.ndarray]]:
        """Each side's terms, with the axes (split, line, point, column)."""
        count, fits = len(self.wanted), self.fits
        missing = np.zeros((len(self.splits), 2), bool)
        known: dict[tuple[int, Term], np.ndarray] = {}
        unknown: list[tuple[int, Term]] = []
        asked = [(side, term) for side in (TRAIN, TEST) for term in request.terms[side]]
        for side, term in asked:
            if term == SQUARED_ERROR and fits.squared_errors is not None:
                known[side, term] = means = np.asarray(fits.squared_errors[side])[:count]
                if fits.held_out is None and np.isnan(means).any():
                    missing[:count, side] |= (np.isnan(means).any(axis=-1) & self.wanted).any(axis=(1, 2))
                    unknown.append((side, term))
            elif term.per_row and side == TEST and fits.held_out is not None:
                y = self.job.data.y[self._held_out_rows(), None, None]
                with np.errstate(all="ignore"):  # A row without weight may hold anything.
                    known[side, term] = term.function(y, np.asarray(fits.held_out)[:count])
            else:
                missing[:count, side] = True
                unknown.append((side, term))
        for (side, term), means in self._from_predictions(unknown, missing).items():
            rescored = missing[:count, side, None, None, None]
            known[side, term] = np.where(rescored, means, known.get((side, term), np.nan))
        for (side, term), means in known.items():
            yield side, term, means

    def outputs(self, kind: Output, position: int, side: int) -> np.ndarray:
        """(row, line, point, column) for one side of one split."""
        if side == TEST and self.fits.held_out is not None:
            return np.asarray(self.fits.held_out)[position, None]
        if self._eta is not None:
            with np.errstate(all="ignore"):
                return np.asarray(self.model.output(kind, self._eta(position, side)))
        job, size = self.job, min(self.job.length, _PREDICTION_ROWS)
        rows, fitted = job.plan.rows(self.splits[position], side), self._fitted(position)
        found = np.empty(0)
        for start, piece in job.pieces():
            inside = np.flatnonzero((start <= rows) & (rows < start + len(piece.y)))
            for first in range(0, len(inside), size):
                part = inside[first : first + size]
                index = np.resize(rows[part] - start, size)
                values = _predict(piece, index, fitted, model=self.model, kind=kind, small=self.small)
                values = np.moveaxis(np.asarray(values), 2, 0)
                found = found if found.size else np.empty((len(rows), *values.shape[1:]), values.dtype)
                found[part] = values[: len(part)]
        return found

    def _held_out_rows(self) -> np.ndarray:
        return self.job.plan.test_rows[self.splits[: len(self.wanted)]]

    def _fitted(self, position: int) -> tuple[Any, Any]:
        fitted = self.fits.basis, self.fits.fit.params
        return jax.tree.map(lambda array: np.asarray(array)[position], fitted)

    @cached_property
    def _eta(self) -> Callable[[int, int], np.ndarray] | None:
        """As ``Fits.predict``, where predictions are made on the host."""
        job, X = self.job, self.job.data.X
        on_host = getattr(self.model, "predicts_in_numpy", False) and job.on_host
        if self.fits.predict is not None or not on_host or len(self.wanted) > _FEW_SPLITS:
            return self.fits.predict
        n_rows = job.plan.usual_test_size if job.squared_errors_suffice[TRAIN] else len(X)
        n_outputs, n_terms = jax.tree.leaves(self.fits.fit.params)[0].shape[-2:]
        if n_rows * (self.wanted.size * n_outputs + len(self.wanted) * n_terms) > _FEW_CELLS:
            return None

        def predict(position: int, side: int) -> np.ndarray:
            eta = self.model.predict(*self._fitted(position), X[job.plan.rows(self.splits[position], side)])
            return np.moveaxis(eta, 2, 0)

        return predict

    def _from_predictions(
        self, unknown: list[tuple[int, Term]], missing: np.ndarray
    ) -> dict[tuple[int, Term], np.ndarray]:
        count, found = len(self.wanted), {}
        in_kernel = missing.any() and self._eta is None
        if compiled := [(side, term) for side, term in unknown if in_kernel and term.per_row]:
            terms = tuple(dict.fromkeys(term for _, term in compiled))
            asked = missing & np.isin([TRAIN, TEST], [side for side, _ in compiled])
            means = dict(zip(terms, self._in_kernel(terms, asked), strict=True))
            found = {(side, term): means[term][:count, side] for side, term in compiled}
        for side in (TRAIN, TEST):
            if left := [term for own, term in unknown if own == side and (side, term) not in compiled]:
                by_split = [self._on_host(left, n, side, missing[n, side]) for n in range(count)]
                found |= {(side, term): np.stack([each[term] for each in by_split]) for term in left}
        return found

    def _on_host(self, terms: list[Term], position: int, side: int, asked: bool) -> dict[Term, np.ndarray]:
        """One side of one split, which is predicted once for all the terms that read the same output."""
        data, rows = self.job.data, self.job.plan.rows(self.splits[position], side)
        y, weight, lattice = data.y[rows], data.weight[rows], self.wanted.shape[1:]
        means = {term: np.full((*lattice, term.width(data.n_targets)), np.nan) for term in terms}
        if not (asked and weight.any()):
            return means
        outputs = {kind: self.outputs(kind, position, side) for kind in {term.reads for term in terms}}
        mass = None if (weight == 1).all() else weight
        for term in terms:
            if term.per_row:
                with np.errstate(all="ignore"):
                    means[term] = term_mean(term, y[:, None, None], outputs[term.reads], mass)
                continue
            for line, point in np.argwhere(self.wanted[position]).tolist():
                means[term][line, point] = term_mean(term, y, outputs[term.reads][:, line, point], mass)
        return means

    def _in_kernel(self, terms: tuple[Term, ...], missing: np.ndarray) -> list[np.ndarray]:
        job, plan, none = self.job, self.job.plan, np.zeros(0, int)
        sets = [
            plan.rows(split, side) if missing[position, side] else none
            for position, split in enumerate(self.splits)
            for side in (TRAIN, TEST)
        ]
        typical = job.length if missing[:, TRAIN].any() else round_up(int(plan.usual_test_size))
        width = max(job.data.n_outputs, *(term.width(job.data.n_targets) for term in terms))
        size = tile_size(min(typical / 8, _CELLS_PER_ROW * largest_tile() / (self.wanted[0].size * width)))
        tiles = cut(sets, size, len(self.splits) * (typical // size + 2))
        fitted = (self.fits.basis, self.fits.fit.params)
        add_up = partial(_sums, fitted=fitted, model=self.model, terms=terms, small=self.small)
        sums, mass = jax.tree.map(np.asarray, job.sum_over(tiles, add_up))
        with np.errstate(all="ignore"):
            return [(each / mass[:, None, None, None]).reshape(-1, 2, *each.shape[1:]) for each in sums]


def _over_lattice(function: Any, params: Any) -> Any:
    return jax.vmap(jax.vmap(function))(params)


@kernel
def _sums(rows: Rows, tiles: Tiles, fitted: Any, *, model: Model, terms: tuple[Term, ...]) -> Any:
    def of_tile(tile: Rows, owner: Any) -> Any:
        basis, params = jax.tree.map(lambda array: array[owner // 2], fitted)

        def of_fit(params: Any) -> list[Any]:
            eta = model.predict(basis, params, tile.X)
            return [term_sum(term, tile.y, model.output(term.reads, eta), tile.weight) for term in terms]

        return _over_lattice(of_fit, params), tile.weight.sum()

    n_splits, *lattice = jax.tree.leaves(fitted[1])[0].shape[:3]
    zeros = [jnp.zeros((2 * n_splits, *lattice, term.width(rows.y.shape[1]))) for term in terms]
    return sum_by_set(of_tile, rows, tiles, (zeros, jnp.zeros(2 * n_splits)))


@kernel
def _predict(rows: Rows, index: Any, fitted: Any, *, model: Model, kind: Output) -> Any:
    X, (basis, params) = take(rows, index).X, fitted
    return _over_lattice(lambda params: model.output(kind, model.predict(basis, params, X)), params)
