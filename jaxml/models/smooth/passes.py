"""A ``Problem``'s sums over the rows, for JAX or NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxml.core.protocol import Hyper
from jaxml.core.tiles import Rows, over_rows, sum_rows
from jaxml.models.basis import Design, Frame, expand
from jaxml.models.objective import Curvature, Objective, Start
from jaxml.models.smooth.problem import Passes


class Tile(NamedTuple):
    terms: Any
    """(row, term)"""
    of_loss: Any
    """(row, 1 + splits): y, then each split's weight in the loss."""


class OnRows(NamedTuple):
    """One line of the lattice on the rows of all splits."""

    start: Start
    passes: Passes


def _at(coef: Any, tile: Tile) -> tuple[Any, Any, Any]:
    """y, eta and the weights, with the axes (output, row, split)."""
    eta = tile.terms @ coef.reshape(len(coef), -1).astype(tile.terms.dtype, copy=False)
    eta = eta.astype(float, copy=False).reshape(len(eta), *coef.shape[1:]).swapaxes(0, 1)
    return tile.of_loss[:, :1], eta, tile.of_loss[:, 1:]


def gradient_at(objective: Objective, coef: Any, tile: Tile) -> Any:
    return over_rows(objective.slope(*_at(coef, tile)), tile.terms)


def _linked_curvature(objective: Objective, coef: Any, tile: Tile) -> Curvature:
    return jax.tree.map(lambda array: array.transpose(2, 0, 1), objective.curvature(*_at(coef, tile)))


def _unlinked_curvature(objective: Objective, coef: Any, tile: Tile) -> Curvature:
    return Curvature(_linked_curvature(objective, coef, tile).per_output.clip(0))


CURVATURE_AT = {True: _linked_curvature, False: _unlinked_curvature}


def _passes(objective: Objective, over_tiles: Callable[[Callable[[Tile], Any]], Any]) -> Passes:
    def curved(coef: Any, linked: bool, use: Callable[[Any, Curvature], Any]) -> Any:
        return over_tiles(lambda tile: use(tile.terms, CURVATURE_AT[linked](objective, coef, tile)))

    return Passes(lambda coef: over_tiles(partial(gradient_at, objective, coef)), curved)


def in_one_tile(objective: Objective, tile: Tile) -> Passes:
    return _passes(objective, lambda function: function(tile))


def in_kernel(
    objective: Objective, design: Design, frame: Frame, rows: Rows, weights: Any, store_terms: bool
) -> Callable[[Hyper], OnRows]:
    def read(rows: Rows, of_loss: Any) -> Tile:
        return Tile(design.for_products(expand(design.terms, frame, rows.X, rows.weight, axis=1)), of_loss)

    y = rows.y[:, 0]
    whole = rows, jnp.vstack([y, objective.weights(y, weights)]).T
    stored = read(*whole) if store_terms else None

    def over_tiles(function: Callable[[Tile], Any]) -> Any:
        return function(stored) if stored else sum_rows(lambda part: function(read(*part)), whole)

    def pose(line: Hyper) -> OnRows:
        at_line = objective.at(line)
        return OnRows(at_line.start(y, weights, design.fit_intercept), _passes(at_line, over_tiles))

    return pose
