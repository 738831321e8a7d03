"""``jax.lax``'s control flow for NumPy's arrays too, so that an iterative solver is written once."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


class _InPython:
    @staticmethod
    def cond(holds: Any, then: Callable[..., Any], otherwise: Callable[..., Any], *operands: Any) -> Any:
        return (then if holds else otherwise)(*operands)

    @staticmethod
    def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
        while goes_on(state):
            state = step(state)
        return state

    @staticmethod
    def scan(step: Callable[[Any, Any], Any], state: Any, items: Any, reverse: bool = False) -> Any:
        leaves, structure = jax.tree.flatten(items)
        found: list[Any] = [None] * len(leaves[0])
        for number in range(len(found))[:: -1 if reverse else 1]:
            state, found[number] = step(
                state, jax.tree.unflatten(structure, [leaf[number] for leaf in leaves])
            )
        return state, jax.tree.map(lambda *parts: np.array(parts), *found)

    @classmethod
    def map(cls, function: Callable[[Any], Any], items: Any) -> Any:
        return cls.scan(lambda _, item: (None, function(item)), None, items)[1]


def loops(array: Any) -> Any:
    """The control flow that suits this kind of array."""
    return _InPython if isinstance(array, np.ndarray | np.generic) else jax.lax


def when(holds: Any, change: Callable[[Any], Any], state: Any) -> Any:
    return loops(holds).cond(holds, change, lambda same: same, state)
