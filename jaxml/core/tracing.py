"""A user's function, frozen as the program that it is right now.

JAX caches by the identity of a function, so it would keep the old value of a global that the function
read. A ``RowFunction`` is traced anew for each study and compares by its program and constants: an edited
function compiles again, and an unchanged one does not.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import float64


@dataclass(frozen=True)
class RowFunction:
    """A traced function of scalars, applied to each element of broadcast arrays."""

    fingerprint: str
    program: Any = field(compare=False, repr=False)

    def __call__(self, *arrays: Any) -> list[Any]:
        arrays = tuple(jnp.broadcast_arrays(*arrays))

        def apply(*scalars: Any) -> list[Any]:
            return jax.core.eval_jaxpr(self.program.jaxpr, self.program.consts, *scalars)

        for _ in range(arrays[0].ndim):
            apply = jax.vmap(apply)
        return apply(*arrays)

    @property
    def value(self) -> Callable[..., Any]:
        """The function without its derivatives. Unlike a method, it compares equal between tracings."""
        return _Value(self)


@dataclass(frozen=True)
class _Value:
    function: RowFunction

    def __call__(self, *arrays: Any) -> Any:
        return self.function(*arrays)[0]


def trace_rowwise(name: str, function: Callable[..., Any], n_arguments: int, order: int = 0) -> RowFunction:
    """Trace ``function`` and its first ``order`` derivatives in its last argument."""

    def value(*scalars: Any) -> Any:
        return jnp.asarray(function(*(scalar[None] for scalar in scalars)), float)[0]

    derivatives = [value]
    for _ in range(order):
        derivatives.append(jax.grad(derivatives[-1], argnums=n_arguments - 1))

    with float64():
        try:
            vectors = [jax.ShapeDtypeStruct((3,), float)] * n_arguments
            shape = jax.eval_shape(lambda *arrays: jnp.asarray(function(*arrays)), *vectors).shape
            if shape != (3,):
                raise ValueError(
                    f"{name} must return one value per row, but for 3 rows it returned shape {shape}. "
                    "Leave out any sum or mean: jaxml weights and adds the rows."
                )
            scalars = [jax.ShapeDtypeStruct((), float)] * n_arguments
            traced = jax.jit(lambda *args: [each(*args) for each in derivatives]).trace(*scalars)
        except TypeError as error:  # JAX's tracer errors are TypeErrors.
            raise TypeError(
                f"{name} could not be traced as a function of {n_arguments} array(s). Write it with "
                f"jax.numpy, and jnp.where in place of if. The cause: {str(error).splitlines()[0]}"
            ) from None
        # A printed jaxpr leaves out the constants of nested calls; the lowered text has them.
        digest = hashlib.sha256(traced.lower().as_text().encode())
    for constant in traced.jaxpr.consts:
        digest.update(np.asarray(constant).tobytes())
    return RowFunction(digest.hexdigest(), traced.jaxpr)
