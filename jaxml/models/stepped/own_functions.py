"""A user's ``init``, ``predict`` and ``loss``, frozen as the programs that they are right now.

As in ``core/tracing.py``, they are traced for each study and compare by their programs. They are traced for
one row, so that one program serves any number of rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxml.core.compiling import float64, kernel
from jaxml.core.data import Data
from jaxml.core.tracing import Retraced, as_function, fingerprint

_PROBE_ROWS = 3


class NotTraceable(TypeError):
    """A user's function fails on JAX's abstract arrays."""


@dataclass(frozen=True)
class OwnFunctions(Retraced):
    fingerprint: str
    keywords: tuple[str, ...]
    shapes: Any = field(compare=False)
    init: Callable[..., Any] = field(compare=False)
    eta: Callable[..., Any] = field(compare=False)
    loss: Callable[..., Any] = field(compare=False)
    together: Callable[..., Any] = field(compare=False)
    """The losses of a few rows, which the user's functions get in one call."""
    n_columns: tuple[int, int] = field(compare=False)
    retrace: Callable[[], Any] = field(compare=False)

    def penalty(self, alpha: Any) -> Any:
        return alpha


@dataclass(frozen=True)
class OwnLoss:
    """The loss as a metric's term. Kernels tell losses apart by their model, so all of these are equal."""

    function: Callable[..., Any] = field(compare=False)

    def __call__(self, y: Any, eta: Any) -> Any:
        with jax.disable_jit():
            return jnp.broadcast_to(_losses(self.function, y, eta), y.shape)


def freeze(
    init: Callable[..., Any],
    predict: Callable[..., Any],
    loss: Callable[..., Any],
    traced: list[str],
    data: Data,
) -> OwnFunctions:
    """``init`` and ``predict`` take a dict of the ``traced`` keywords as their last argument."""
    return _freeze((init, predict, loss), traced, data.X.shape[1], data.n_targets)


def _freeze(
    functions: tuple[Any, Any, Any], traced: list[str], n_features: int, n_targets: int
) -> OwnFunctions:
    (init, predict, loss), own = functions, dict.fromkeys(traced, np.float64(0))
    X, y = np.zeros((_PROBE_ROWS, n_features)), np.zeros((_PROBE_ROWS, n_targets))

    def start(seed: Any, own: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jnp.asarray(leaf, float), init(jax.random.key(seed), n_features, own)
        )

    def eta(params: Any, X: Any, own: Any) -> Any:
        return as_columns(predict(params, X, own), len(X))

    def of_rows(params: Any, X: Any, y: Any, own: Any) -> Any:
        return _losses(loss, y, eta(params, X, own)).sum(axis=1)

    def with_slopes(params: Any, *rest: Any) -> Any:
        """The derivative is there so that a custom rule becomes part of the fingerprint."""
        return of_rows(params, *rest), jax.grad(lambda params: of_rows(params, *rest).sum())(params)

    with _tracing("init(key, n_features, **hyper)"):
        starting, shapes = jax.make_jaxpr(start, return_shape=True)(np.int64(0), own)
        flat = jax.make_jaxpr(lambda *args: ravel_pytree(start(*args))[0])(np.int64(0), own)
    if not flat.out_avals[0].size:
        raise ValueError("init must return the parameters: an array, or a dict or list of arrays.")
    with _tracing("predict(params, X, **hyper)"):
        row = jax.make_jaxpr(lambda params, x, own: eta(params, x[None], own)[0])(shapes, X[0], own)
        jax.eval_shape(eta, shapes, X, own)
    with _tracing("loss(y, eta)"):
        together = jax.make_jaxpr(with_slopes)(shapes, X, y, own)
        row_loss = jax.make_jaxpr(lambda y, eta: _losses(loss, y[None], eta[None]).sum())(
            y[0], row.out_avals[0]
        )
    draw, of_row = _on_pytrees(flat), _on_pytrees(row)
    return OwnFunctions(
        fingerprint(starting) + fingerprint(together) + fingerprint(row) + str(shapes),
        tuple(sorted(traced)),
        shapes,
        lambda seed, own: ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))[1](draw(seed, own)),
        jax.vmap(of_row, (None, 0, None)),
        jax.vmap(_on_pytrees(row_loss)),
        _on_pytrees(together),
        (n_features, n_targets),
        partial(_freeze, functions, traced, n_features, n_targets),
    )


@lru_cache
def check_rows_apart(functions: OwnFunctions) -> None:
    """What only running the functions can show. It compiles, so it comes after every other check."""

    def probe(params: Any, X: Any, y: Any, own: Any) -> Any:
        return functions.loss(y, functions.eta(params, X, own)), functions.together(params, X, y, own)

    random = np.random.default_rng(0)
    params = jax.tree.map(
        lambda leaf: random.uniform(0.1, 1, leaf.shape) / max(leaf.size, 1) ** 0.5, functions.shapes
    )
    X, y = (random.uniform(0.1, 1, (_PROBE_ROWS, count)) for count in functions.n_columns)
    with float64():
        alone, together = kernel(probe)(params, X, y, dict.fromkeys(functions.keywords, 0.5), small=True)
    if not np.allclose(alone, together, rtol=1e-5, atol=1e-12, equal_nan=True):
        raise ValueError(
            "A row's prediction and loss must not depend on other rows, as through X.mean(axis=0) or len(y). "
            "To scale the columns by the training rows, use standardize=True."
        )


def as_columns(eta: Any, n_rows: int) -> Any:
    """What ``predict`` returned, as (rows, outputs)."""
    if np.ndim(eta) not in (1, 2) or len(eta) != n_rows:
        raise ValueError(
            "predict must return shape (rows,) or (rows, outputs), "
            f"but for {n_rows} row(s) it returned shape {np.shape(eta)}."
        )
    return jnp.asarray(eta, float).reshape(n_rows, -1)


def _losses(loss: Callable[..., Any], y: Any, eta: Any) -> Any:
    """(rows, 1 or targets). Single columns go in as vectors, so that none broadcasts to a square."""
    if y.shape[1] > 1 == eta.shape[1]:
        raise ValueError(f"y has {y.shape[1]} targets, but predict returns one column: return one for each.")
    found = jnp.asarray(loss(*(array[:, 0] if array.shape[1] == 1 else array for array in (y, eta))), float)
    if found.shape not in (y.shape[:1], y.shape):
        raise ValueError(
            f"loss must return one value per row, but for {len(y)} row(s) it returned shape {found.shape}. "
            "Leave out any sum or mean: jaxml weights and adds the rows."
        )
    return found.reshape(len(y), -1)


def _on_pytrees(program: Any) -> Callable[..., Any]:
    function = as_function(program)
    return lambda *arguments: function(*jax.tree.leaves(arguments))


@contextmanager
def _tracing(name: str) -> Iterator[None]:
    # Without jit, functions that the user has jitted are traced anew as well.
    with float64(), jax.disable_jit():
        try:
            yield
        except TypeError as error:  # JAX's tracer errors are TypeErrors.
            raise NotTraceable(
                f"{name} could not be traced. Write it with jax.numpy, use jnp.where in place of if, and "
                f"give each of its keywords a value. The cause: {str(error).splitlines()[0]}"
            ) from error
