"""Polynomial terms, and how they change when the columns' origin moves."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.core.algebra import namespace
from jaxml.core.tiles import gather

MAX_TERMS = 1_000_000
MAX_DEGREE = 100


@dataclass(frozen=True)
class Terms:
    """The constant, then the monomials in ``PolynomialFeatures`` order: lower degrees are a prefix."""

    n_columns: int
    degree: int

    def __post_init__(self) -> None:
        if self.degree > MAX_DEGREE:
            raise ValueError(f"degree {self.degree} is above the limit of {MAX_DEGREE}: lower it.")
        if self.degree > 1 and self.size > MAX_TERMS:
            raise ValueError(
                f"degree {self.degree} on {self.n_columns:,} columns makes {self.size - 1:,} terms; "
                f"the limit is {MAX_TERMS:,}. Lower the degree or use fewer columns."
            )

    @property
    def size(self) -> int:
        return self.size_at(self.degree)

    def size_at(self, degree: int) -> int:
        return math.comb(self.n_columns + int(degree), int(degree))

    @property
    def factors(self) -> np.ndarray:
        """(terms, degree): each term's factors, numbered from 1. Factor 0 is the constant."""
        return _factors(self.n_columns, self.degree)

    @property
    def degrees(self) -> np.ndarray:
        return np.count_nonzero(self.factors, axis=1)

    def expand(self, columns: Any, subset: Any = slice(None)) -> Any:
        """(columns, ...) to (terms, ...), for NumPy or JAX arrays."""
        xp = namespace(columns)
        factors = xp.concatenate([xp.ones_like(columns[:1]), columns])
        if self.degree == 1:
            return factors[subset]
        if xp is np:
            return self._from_lower_degrees(factors)[subset]
        return math.prod(gather(factors, index) for index in self.factors[subset].T)

    def _from_lower_degrees(self, factors: np.ndarray) -> np.ndarray:
        """NumPy cannot fuse a product. A run of terms is one column times the last of the degree before."""
        terms, end = np.empty((self.size, *factors.shape[1:]), factors.dtype), len(factors)
        terms[:end] = factors
        for degree in range(1, self.degree):
            below = end
            for column in range(1, len(factors)):
                count = math.comb(self.n_columns - column + degree, degree)
                np.multiply(terms[column], terms[below - count : below], out=terms[end : end + count])
                end += count
        return terms

    def translation(self, offset: Any) -> Any:
        """The lower triangular T with ``expand(x + offset) == T @ expand(x)``, for each row of offsets."""
        (entries, place), shape = self._translation(offset), (*offset.shape[:-1], self.size, self.size)
        if not isinstance(offset, np.ndarray):
            return (
                jnp.zeros(shape).at[..., *place].set(entries, mode="promise_in_bounds", unique_indices=True)
            )
        matrices = np.zeros(shape)
        matrices[..., *place] = entries
        return matrices

    def sparse_translation(self, offset: np.ndarray) -> sparse.csr_array:
        """The same for one offset, and any number of terms."""
        return sparse.csr_array(self._translation(offset), (self.size, self.size))

    def _translation(self, offset: Any) -> tuple[Any, tuple[np.ndarray, np.ndarray]]:
        term, part, rest, binomial = _binomial_expansion(self.n_columns, self.degree)
        return binomial * self.expand(offset.T)[rest].T, (term, part)

    @property
    def cover(self) -> np.ndarray:
        """Terms whose products with all terms include every product of two terms.

        Sort such a product's factors and cut them in the middle: either the first half has low-numbered
        columns only, or the second half has high-numbered ones only.
        At degree 3 that is a third of the terms.
        """
        return np.flatnonzero(
            (self.factors[:, -1] <= self.n_columns // 2) | (self.factors[:, 0] > self.n_columns // 2)
        )

    @property
    def gram_from_cover(self) -> np.ndarray:
        """(terms, terms): where each product is in the flattened matrix of (cover, terms)."""
        return _gram_from_cover(self)

    def names(self, columns: Any) -> list[str]:
        """Names of the terms after the constant, such as ``age^2 bmi``."""
        powers = (Counter(row[row > 0] - 1).items() for row in self.factors[1:])
        return [" ".join(f"{columns[c]}" + (f"^{k}" if k > 1 else "") for c, k in term) for term in powers]


@lru_cache(32)
def _factors(n_columns: int, degree: int) -> np.ndarray:
    return np.array(list(combinations_with_replacement(range(n_columns + 1), degree)), np.int32)


@lru_cache(4)
def _gram_from_cover(terms: Terms) -> np.ndarray:
    factors, cover, degree = terms.factors, terms.cover, terms.degree
    place = np.full(terms.size, -1)
    place[cover] = np.arange(len(cover))
    # In this order, a term's distance from the last is a sum of one binomial coefficient per factor.
    later = [
        [math.comb(terms.n_columns - f + k - 1, k) for f in range(terms.n_columns + 1)]
        for k in range(degree, 0, -1)
    ]
    table, index = np.array(later), np.empty((terms.size, terms.size), np.int32)
    for row, term in zip(index, factors, strict=True):
        halves = np.sort(np.hstack([factors, np.broadcast_to(term, factors.shape)])).reshape(-1, 2, degree)
        first, second = terms.size - 1 - table[np.arange(degree), halves].sum(axis=-1).T
        row[:] = np.where(
            place[first] >= 0, place[first] * terms.size + second, place[second] * terms.size + first
        )
    return index


class _Expansion(NamedTuple):
    term: np.ndarray
    part: np.ndarray
    rest: np.ndarray
    binomial: np.ndarray


@lru_cache(32)
def _binomial_expansion(n_columns: int, degree: int) -> _Expansion:
    """Every way to write a term as the product of two terms, with its binomial coefficient."""
    monomials = [tuple(f for f in row if f) for row in _factors(n_columns, degree).tolist()]
    position = {monomial: number for number, monomial in enumerate(monomials)}
    entries = []
    for number, monomial in enumerate(monomials):
        choices = [
            [((column,) * k, (column,) * (power - k), math.comb(power, k)) for k in range(power + 1)]
            for column, power in Counter(monomial).items()
        ]
        for choice in product(*choices):
            part, rest, binomial = (), (), 1.0
            for more_part, more_rest, ways in choice:
                part, rest, binomial = part + more_part, rest + more_rest, binomial * ways
            entries.append((number, position[part], position[rest], binomial))
    return _Expansion(*map(np.array, zip(*entries, strict=True)))
