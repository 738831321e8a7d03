"""What a set of rows can tell about coefficients: the span of their terms, from a triangular factor.

It is computed once per fitted model and on request, so in NumPy, which spares a compilation.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from jaxml.core.algebra import diagonal, eigh, outer
from jaxml.core.compiling import EPS
from jaxml.core.cores import in_threads, n_threads_for, serial_lapack
from jaxml.core.tiles import Rows, as_slice
from jaxml.models.basis import Design, Frame, expand, rounding_level, without_rounding_noise
from jaxml.models.plain.qr import term_noise

_TILE_CELLS, _MAX_CONDITION = 2**16, 1e3


class Span(NamedTuple):
    """Directions in the working basis, each a column."""

    design: Design
    frame: Frame
    seen: np.ndarray
    """Along these the rows' terms are orthonormal, so ``seen @ seen.T`` inverts the Gram matrix."""
    unseen: np.ndarray
    """Along these they vanish. Each is scaled as if the rows showed it just at their rounding error."""
    absent: np.ndarray
    """Per term: whether it is zero on every row."""

    @property
    def rank(self) -> int:
        return self.seen.shape[1]

    def determines(self, combinations: Any) -> np.ndarray:
        """For each row of combinations of the working coefficients: whether it is estimable.

        Rounding leaks an estimable one into the unseen directions, but by less than it has in the others.
        """
        leaked, seen = (np.linalg.norm(combinations @ part, axis=1) for part in (self.unseen, self.seen))
        return leaked <= 4 * seen

    def variance_at(self, X: np.ndarray) -> np.ndarray:
        """The variance of eta at new rows, per unit of noise variance. NaN where it is not estimable."""

        def of_tile(_: Rows, terms: np.ndarray) -> np.ndarray:
            variance = ((terms @ self.seen) ** 2).sum(axis=1)
            return np.where(self.determines(terms), variance, np.nan) if self.unseen.size else variance

        return np.concatenate(
            [*over_tiles(of_tile, self.design, self.frame, Rows(X, X[:, :0], np.ones(len(X))))]
        )


def over_tiles(
    function: Callable[[Rows, np.ndarray], Any], design: Design, frame: Frame, rows: Rows
) -> Iterator[Any]:
    """``function(tile, its terms)`` for the rows that have weight. The terms' axes are (row, term)."""
    live, size = np.flatnonzero(rows.weight != 0), design.terms.size
    height, n_threads = max(_TILE_CELLS // size, 4 * size), n_threads_for(len(live) * size * (4 * size + 400))

    def of_tile(start: int) -> Any:
        run = as_slice(live[start : start + height])
        tile = Rows(*(array[run] for array in rows))
        # With the rows along the inner axis, NumPy's loops are long however few the columns.
        X = without_rounding_noise(frame, tile._replace(X=np.asfortranarray(tile.X))).X
        return function(tile, expand(design.terms, frame, X).T)

    starts = range(0, len(live), height)
    with serial_lapack if len(starts) > 1 else nullcontext():
        for first in range(0, len(starts), n_threads):
            yield from in_threads(of_tile, starts[first : first + n_threads])


def _triangle(design: Design, frame: Frame, rows: Rows) -> np.ndarray:
    """The R of the weighted terms: from their Gram matrix if that loses few digits, and otherwise by QR."""

    def each(function: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        return over_tiles(
            lambda tile, terms: function(terms * np.sqrt(tile.weight)[:, None]), design, frame, rows
        )

    with np.errstate(all="ignore"):
        gram = reduce(np.add, each(lambda terms: terms.T @ terms))
        values = eigh(gram / outer(*[np.sqrt(diagonal(gram))] * 2))[0]
    if values[0] * _MAX_CONDITION > values[-1]:
        return np.linalg.cholesky(gram, upper=True)
    parts = each(partial(np.linalg.qr, mode="r"))
    return reduce(lambda *both: np.linalg.qr(np.vstack(both), mode="r"), parts, np.zeros_like(gram))


def span_of(design: Design, frame: Frame, rows: Rows) -> Span:
    size, mass = design.terms.size, rows.weight.sum()
    factor = _triangle(design, frame, rows._replace(weight=rows.weight / mass))
    norms = np.linalg.norm(factor[:, 1:], axis=0)
    level = rounding_level(len(rows.X)) + EPS * size
    noise = np.where(norms > 0, term_noise(design.terms, frame, norms, level), level)
    # Below its first row, the factor is that of the centred terms.
    _, values, right = np.linalg.svd(factor[int(design.centred) :, 1:] / noise, full_matrices=False)
    slopes = right.T / noise[:, None] / np.maximum(values, 1)
    directions = np.vstack([-factor[0, 1:] / factor[0, 0] * design.centred @ slopes, slopes]) / np.sqrt(mass)
    constant = np.eye(size, int(design.fit_intercept)) / np.sqrt(mass)
    seen = np.hstack([constant, directions[:, values > 1]])
    return Span(design, frame, seen, directions[:, values <= 1], np.append(False, norms == 0))
