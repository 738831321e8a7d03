"""A user's function, frozen as the program that it is right now.

JAX caches by the identity of a function, so it would keep the old value of a global that the function
read. A ``RowFunction`` is traced anew for each study and compares by its program and constants: an edited
function compiles again, and an unchanged one does not.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import float64


@dataclass(frozen=True)
class RowFunction:
    """A traced function of one row, applied to each element of broadcast arrays."""

    fingerprint: str
    program: Callable[..., Any] = field(compare=False, repr=False)

    def __call__(self, *arrays: Any) -> Any:
        arrays, apply = tuple(jnp.broadcast_arrays(*arrays)), self.program
        for _ in range(arrays[0].ndim):
            apply = jax.vmap(apply)
        return apply(*arrays)


def trace_rowwise(name: str, function: Callable[..., Any], n_arguments: int) -> RowFunction:
    def of_one_row(*scalars: Any) -> Any:
        return jnp.asarray(function(*(scalar[None] for scalar in scalars)), float).reshape(())

    # Without jit, functions that the user has jitted are traced anew as well.
    with float64(), jax.disable_jit():
        try:
            vectors = [jax.ShapeDtypeStruct((3,), float)] * n_arguments
            # The program for three rows has all that the one for a row has. With its derivative, it
            # also shows any custom rule.
            whole = jax.make_jaxpr(
                lambda *args: jax.jvp(lambda *a: jnp.asarray(function(*a), float), args, args)
            )
            checked = whole(*vectors)
            if (shape := checked.out_avals[0].shape) != (3,):
                raise ValueError(
                    f"{name} must return one value per row, but for 3 rows it returned shape {shape}. "
                    "Leave out any sum or mean: jaxml weights and adds the rows."
                )
            traced = jax.make_jaxpr(of_one_row)(*[jax.ShapeDtypeStruct((), float)] * n_arguments)
        except TypeError as error:  # JAX's tracer errors are TypeErrors.
            raise TypeError(
                f"{name} could not be traced as a function of {n_arguments} array(s). Write it with "
                f"jax.numpy, and jnp.where in place of if. The cause: {str(error).splitlines()[0]}"
            ) from None
    digest = hashlib.sha256(str(checked).encode())
    for constant in _constants(checked):
        digest.update(np.asarray(constant).tobytes())
    # Copies, since the user may go on to change an array in place.
    constants = [np.array(constant) for constant in traced.consts]
    return RowFunction(digest.hexdigest(), lambda *row: jax.core.eval_jaxpr(traced.jaxpr, constants, *row)[0])


def _constants(program: Any) -> Iterator[Any]:
    """The numbers in a program and in those that it calls. Its printed form leaves out arrays."""
    yield from getattr(program, "consts", ())
    for equation in getattr(program, "eqns", ()):
        yield from (operand.val for operand in equation.invars if hasattr(operand, "val"))
        for part in jax.tree.leaves(equation.params):
            yield from _constants(part)
