"""JAX functions that treat each row alone, for NumPy's arrays too.

The rows then go through a kernel in chunks of one length, so that one program serves data of every shape.
The functions must be hashable, and compare by value.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import float64, kernel

_CHUNK_CELLS, _SHORTEST_CHUNK = 2**13, 64


def by_row(function: Callable[..., Any], *arrays: Any, given: tuple[Any, ...] = ()) -> Any:
    """``function(*arrays, *given)``. Each array has a first axis of its own; the others are the rows'."""
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return function(*arrays, *given)
    shape = np.broadcast(*(array[0] for array in arrays)).shape
    count, length = math.prod(shape), max(_CHUNK_CELLS // max(map(len, arrays)), _SHORTEST_CHUNK)
    firsts = range(0, max(count, 1), length)
    flat = np.zeros((sum(map(len, arrays)), len(firsts) * length))
    for cells, values in zip(flat, chain(*arrays), strict=True):
        cells[:count].reshape(shape)[...] = values
    call = partial(_of_chunk, function=function, widths=tuple(map(len, arrays)), small=False)
    found = np.concatenate([call(flat[:, first : first + length], given) for first in firsts], axis=1)
    return found[:, :count].reshape(len(found), *shape)


def by_cell(function: Callable[..., Any], *arrays: Any) -> Any:
    """The same for a function of single numbers. Unlike ``by_row``, it may be called outside a study."""
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return function(*arrays)
    with float64():
        return by_row(function, *(array[None] for array in arrays))[0]


@kernel
def _of_chunk(cells: Any, given: Any, *, function: Callable[..., Any], widths: tuple[int, ...]) -> Any:
    return function(*jnp.split(cells, np.cumsum(widths)[:-1]), *given)
