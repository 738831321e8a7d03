"""Exact linear relations among the terms, as one-hot columns and the square of a 0/1 column have.

They make every local Gram matrix singular. At a query that obeys them too, the redundant terms can be left
out without changing the prediction, which keeps such data on the fast path.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxml.core.tiles import MAX_TILE
from jaxml.features import Terms
from jaxml.models.local.queries import expand

_ROUNDING = 1e-11
_NO_PART = 1e-8


class Relations:
    """A Gram matrix suggests them, and each is then checked on every row against that row's own terms."""

    def __init__(self, terms: Terms, X: np.ndarray) -> None:
        columns = np.ascontiguousarray(X.T)
        # An origin inside a wide range could round away the differences among the small values.
        self._terms, self._origin = terms, np.clip(0.0, columns.min(axis=1), columns.max(axis=1))
        zeros = np.zeros((terms.size, terms.size))
        self._relations = _suggested(sum((tile @ tile.T for tile in self._tiles(X)), zeros))
        self.redundant = self._relations.diagonal() != 0
        if self.redundant.any():
            self.redundant[self.redundant] = self._holding(X).all(axis=1)

    def obeyed_by(self, X: np.ndarray) -> Any:
        return self._holding(X).all(axis=0) if self.redundant.any() else np.ones(len(X), bool)

    def _tiles(self, X: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(X), MAX_TILE):
            yield expand(self._terms, np.ascontiguousarray((X[start : start + MAX_TILE] - self._origin).T))

    def _holding(self, X: np.ndarray) -> np.ndarray:
        """(relation, row)"""
        relations = self._relations[self.redundant]
        slack = (_ROUNDING * abs(relations) @ abs(tile) - abs(relations @ tile) for tile in self._tiles(X))
        return np.hstack([part >= 0 for part in slack])


def _suggested(gram: np.ndarray) -> np.ndarray:
    """Row j is zero, or writes term j by the terms before it. That order holds about any origin."""
    norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram, residuals = gram / norms / norms[:, None], np.eye(len(gram))
    for term, residual in enumerate(residuals):
        overlaps = residuals[term:] @ (gram @ residual)
        if not overlaps[0] <= _ROUNDING:
            residuals[term + 1 :] -= np.outer(overlaps[1:] / overlaps[0], residual)
            residual[:] = 0
    return np.where(abs(residuals) > _NO_PART, residuals / norms, 0.0)
