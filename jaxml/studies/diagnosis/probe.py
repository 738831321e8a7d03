"""A flexible model that is quick to fit: forward selection among the columns' bends, steps and products.

It shows what error is reachable whatever the user's model is, and which columns matter. A term enters only
if it explains more than the best of as many useless terms would (Foster and George's risk inflation
criterion), so the probe stays small on noise. It runs in NumPy because compiling would take far longer.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from jaxml.core.compiling import EPS
from jaxml.core.data import Data
from jaxml.core.intervals import effective_count
from jaxml.core.warning_traps import held_back
from jaxml.metrics import mean_and_variance

_MAX_ROWS, _MAX_CELLS = 10_000, 10_000_000
_MAX_TERMS, _ROWS_PER_TERM = 80, 4
_CURVED_COLUMNS = 25
_CROSSED_COLUMNS = 3
_KNOTS = np.arange(1, 8) / 8
_PREDICTION_ROWS = 2**14
_NEGLIGIBLE = 1e-10
_PATIENCE = 4
"""Terms that do not pay at once may do so together, so the search goes this far beyond its best."""
_AT_KNOTS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "hinge": lambda z, knot: np.maximum(z - knot if knot > 0 else knot - z, 0),
    "step": lambda z, knot: np.sign(z - knot),
    "bump": lambda z, knot: np.exp(-3 * (z - knot) ** 2),
}


class _Factor(NamedTuple):
    column: int
    shape: str = "line"
    knot: float = 0.0


_Term = tuple[_Factor, ...]


class Probe:
    """Fitted to some rows of ``numbers``.

    Attributes:
        rows: Those that it was fitted to, which are a sample if there were many.
        used: The columns in its terms, in the order in which they entered.
        runner_up: For each column, how much its best term would still have explained.
    """

    def __init__(self, numbers: np.ndarray, data: Data, rows: np.ndarray, seed: int) -> None:
        most = min(_MAX_ROWS, max(_MAX_CELLS // numbers.shape[1], 200))
        if len(rows) > most:
            rows = np.random.default_rng(seed).choice(rows, most, replace=False)
        self.rows = rows
        X, weight = numbers[rows], data.weight[rows] / data.weight[rows].mean()
        self._numbers, self._classes = numbers, data.classes
        self._centre, variance = mean_and_variance(X, None)
        self._scale = np.where(variance**0.5 > 2 * EPS * abs(self._centre), variance**0.5, np.inf)
        Z = self._standardized(rows)
        self._ends = Z.min(axis=1), Z.max(axis=1)
        y = data.y[rows] if data.classes is None else np.eye(len(data.classes))[data.y[rows, 0].astype(int)]
        self.constant = weight @ y / len(y)
        """The mean of y, or the classes' shares."""
        goal = y - self.constant
        goal = goal[:, 1:] if data.classes is not None and len(data.classes) == 2 else goal

        def select(terms: list[_Term]) -> tuple[list[_Term], np.ndarray]:
            chosen, left = _forward(self._evaluate(terms, Z), goal, weight)
            return [terms[n] for n in chosen], left

        linear: list[_Term] = [(_Factor(column),) for column in range(len(Z))]
        strongest = np.argsort(-np.square(Z @ (goal * weight[:, None])).sum(axis=1), kind="stable")
        terms = linear + _curved(Z, sorted(strongest[:_CURVED_COLUMNS].tolist()))
        self._terms, left = select(terms)
        self.runner_up = np.zeros(len(Z))
        np.maximum.at(self.runner_up, [term[0].column for term in terms], left)
        self.used = list(dict.fromkeys(factor.column for term in self._terms for factor in term))
        if self._terms:
            parts = list(dict.fromkeys([*self._terms[:12], *(linear[column] for column in self.used[:8])]))
            products = [a + b for a, b in combinations(parts, 2)]
            steps = [t for t in terms if t[0].shape == "step" and t[0].column in self.used[:_CROSSED_COLUMNS]]
            products += [a + b for a, b in combinations(steps, 2) if a[0].column != b[0].column]
            self._terms = select(list(dict.fromkeys(terms + products)))[0]
        self._from_terms = self._fit(self._evaluate(self._terms, Z).T, y, weight)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """(rows, targets), or a probability for each class."""
        parts = np.array_split(rows, len(rows) // _PREDICTION_ROWS + 1)
        return np.vstack(
            [self._from_terms(self._evaluate(self._terms, self._standardized(p)).T) for p in parts]
        )

    def _standardized(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(((self._numbers[rows] - self._centre) / self._scale).T)

    def _evaluate(self, terms: list[_Term], Z: np.ndarray) -> np.ndarray:
        """(terms, rows). Beyond the training rows' range, powers stay level."""

        @cache
        def of_factor(factor: _Factor) -> np.ndarray:
            column, shape, knot = factor
            if shape in _AT_KNOTS:
                return _AT_KNOTS[shape](Z[column], knot)
            if shape == "line":
                return Z[column]
            z = Z[column].clip(self._ends[0][column], self._ends[1][column])
            return z * z if shape == "square" else z * z * z

        values = np.ones((len(terms), Z.shape[1]))
        for row, term in zip(values, terms, strict=True):
            for factor in term:
                row *= of_factor(factor)
        of_factor.cache_clear()
        return values

    def _fit(
        self, terms: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        constant, centre, scale = self.constant, weight @ terms / len(y), terms.std(axis=0)
        if not self._terms:
            return lambda new: np.tile(constant, (len(new), 1))
        terms = (terms - centre) / scale
        if self._classes is None:
            root = np.sqrt(weight)[:, None]
            coef = np.linalg.lstsq(terms * root, (y - constant) * root)[0]
            return lambda new: constant + (new - centre) / scale @ coef
        from sklearn.linear_model import LogisticRegression

        with held_back():  # A rough fit still shows an error that is reachable.
            model = LogisticRegression(C=3.0).fit(terms, y.argmax(axis=1), weight)
        return lambda new: model.predict_proba((new - centre) / scale) @ np.eye(len(constant))[model.classes_]


def _curved(Z: np.ndarray, columns: list[int]) -> list[_Term]:
    terms: list[_Term] = [(_Factor(a), _Factor(b)) for a, b in combinations(columns, 2)]
    for column, knots in zip(columns, np.quantile(Z[columns], _KNOTS, axis=1).T, strict=True):
        inside = np.unique(knots[(knots > Z[column].min()) & (knots < Z[column].max())])
        terms += [(_Factor(column, shape),) for shape in ("square", "cube") if len(inside)]
        terms += [(_Factor(column, shape, knot),) for shape in _AT_KNOTS for knot in inside.tolist()]
    return terms


def _forward(terms: np.ndarray, goal: np.ndarray, weight: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The chosen rows of ``terms``, which are overwritten, and what each would explain after those."""
    root, n_rows, n_goals = np.sqrt(weight), len(weight), goal.shape[1]
    gross = np.einsum("tr,tr,r->t", terms, terms, weight)
    terms -= (terms @ weight / n_rows)[:, None]
    terms *= root
    residual = goal * root[:, None]
    spread = np.linalg.norm(residual, axis=0)
    residual = residual / np.where(spread > 0, spread, 1)
    length, pull = np.einsum("tr,tr->t", terms, terms), terms @ residual
    # Unequal weights leave the evidence of fewer rows.
    n_effective = effective_count(weight)
    price = (np.sqrt(2 * np.log(len(terms) + 2)) + np.sqrt(n_goals) - 1) ** 2 / n_goals
    chosen: list[int] = []
    basis, left = np.zeros((0, n_rows)), float(np.count_nonzero(spread))
    path = []
    while True:
        usable = length > _NEGLIGIBLE * gross
        explains = np.square(pull).sum(axis=1) * usable / np.where(usable, length, 1)
        # What is left, per degree of freedom, so that a nearly saturated fit does not look perfect.
        freedom = max(n_effective - len(chosen) - 1, 1)
        path.append(
            (n_effective * np.log(max(left, _NEGLIGIBLE) / freedom) + (price - 1) * len(chosen), explains)
        )
        size = int(np.argmin([cost for cost, _ in path]))
        room = len(chosen) < min(_MAX_TERMS, n_rows // _ROWS_PER_TERM, size + _PATIENCE)
        if not (room and left > _NEGLIGIBLE and explains.any()):
            return chosen[:size], path[size][1]
        best = int(explains.argmax())
        direction = terms[best] - (basis @ terms[best]) @ basis
        direction /= np.linalg.norm(direction)
        along = terms @ direction
        length, pull = length - along**2, pull - np.outer(along, direction @ residual)
        basis, chosen, left = np.vstack([basis, direction]), [*chosen, best], left - explains[best]
