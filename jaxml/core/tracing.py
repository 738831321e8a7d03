"""A user's function, frozen as the program that it is right now.

JAX caches by the identity of a function, so it would keep the old value of a global that the function
read. A ``RowFunction`` is traced anew for each study and compares by its program and constants: an edited
function compiles again, and an unchanged one does not.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.core.compiling import float64, kernel
from jaxml.core.rowwise import by_cell

_PROBE = np.array([[0.0, 1.0, 3.0], [0.3, 0.6, 1.7]])

Shape = Literal["smooth", "partial", "straight", "kinked"]
"""Of a loss. A "partial" one is smooth but undefined for some eta, and a "straight" one is a smooth loss of
the residual whose tails are lines, such as Huber's."""


class Retraced:
    """A traced program cannot be pickled, so it travels as the call that traces it again."""

    fingerprint: str
    retrace: Callable[[], Any]

    def __reduce__(self) -> Any:
        return _traced_again, (self.retrace, self.fingerprint)


def _traced_again(retrace: Callable[[], Any], expected: str) -> Any:
    if (traced := retrace()).fingerprint != expected:
        raise ValueError(
            "One of your functions computes something else on a worker than here. Give the workers the same "
            "code and the same JAX, and pass a value that you have changed since its import as a parameter."
        )
    return traced


@dataclass(frozen=True)
class RowFunction(Retraced):
    """A traced function of one row, applied to each element of broadcast arrays."""

    fingerprint: str
    program: Callable[..., Any] = field(compare=False, repr=False)
    on_three_rows: Callable[..., Any] = field(compare=False, repr=False)
    retrace: Callable[[], Any] = field(compare=False, repr=False)

    def __call__(self, *arrays: Any) -> Any:
        if all(isinstance(array, np.ndarray) for array in arrays):
            return by_cell(self, *arrays)
        # An axis of length 1 is not spread out first, so that work on y alone is done once per row.
        return jnp.vectorize(self.program)(*(jnp.asarray(array, float) for array in arrays))


def trace_rowwise(
    name: str, function: Callable[..., Any], n_arguments: int, n_parameters: int = 0
) -> RowFunction:
    """The parameters are single numbers that follow the arguments."""
    parameters = (np.float64(1),) * n_parameters

    def of_rows(*arrays: Any) -> Any:
        return jnp.asarray(function(*arrays), float)

    def of_one_row(*scalars: Any) -> Any:
        return of_rows(*(scalar[None] for scalar in scalars[:n_arguments]), *scalars[n_arguments:]).reshape(
            ()
        )

    # Without jit, functions that the user has jitted are traced anew as well.
    with float64(), jax.disable_jit():
        try:
            # The derivative is there so that a custom rule becomes part of the fingerprint.
            together = jax.make_jaxpr(lambda *arrays: jax.jvp(of_rows, arrays, arrays))(
                *_PROBE[:n_arguments], *parameters
            )
            if (shape := together.out_avals[0].shape) != (3,):
                raise ValueError(
                    f"{name} must return one value per row, but for 3 rows it returned shape {shape}. "
                    "Leave out any sum or mean: jaxml weights and adds the rows."
                )
            alone = jax.make_jaxpr(of_one_row)(*_PROBE[:n_arguments, 0], *parameters)
        except (TypeError, ValueError) as error:
            # JAX's tracer errors are TypeErrors, but for an ``if`` on several rows.
            if isinstance(error, ValueError) and "truth value" not in str(error):
                raise
            raise TypeError(
                f"{name} could not be traced as a function of {n_arguments} array(s). Write it with "
                "jax.numpy, use jnp.where in place of if, and pass row weights as sample_weight. "
                f"The cause: {str(error).splitlines()[0]}"
            ) from None
    retrace = partial(trace_rowwise, name, function, n_arguments, n_parameters)
    return RowFunction(
        fingerprint(together), as_function(_with_quick_slopes(alone)), as_function(together), retrace
    )


@jax.custom_jvp
def _logaddexp(a: Any, b: Any) -> Any:
    return jnp.logaddexp(a, b)


_logaddexp.defjvps(
    lambda change, _, a, b: change * jax.nn.sigmoid(a - b),
    lambda change, _, a, b: change * jax.nn.sigmoid(b - a),
)


def _with_quick_slopes(traced: Any) -> Any:
    """Give ``logaddexp``, and so ``softplus`` and ``log_sigmoid``, a derivative without a logarithm.

    JAX's own needs the function's value, which on a CPU takes as long as the rest of a pass over the rows.
    """

    def rule(equation: Any) -> Any:
        found = equation.params.get("jvp_jaxpr_fun")
        return found and found.debug_info.func_src_info

    def replaced(equation: Any) -> Any:
        if not rule(equation) or len(equation.invars) != 2:
            return equation
        operands = [operand.aval for operand in equation.invars]
        if not all(operand.dtype == float and operand.size == 1 for operand in operands):
            return equation
        theirs, ours = (jax.make_jaxpr(f)(*operands).eqns[-1] for f in (jnp.logaddexp, _logaddexp))
        return equation.replace(params=ours.params) if rule(equation) == rule(theirs) else equation

    with float64(), jax.disable_jit():
        return traced.replace(jaxpr=traced.jaxpr.replace(eqns=list(map(replaced, traced.eqns))))


def fingerprint(program: Any) -> str:
    digest = hashlib.sha256(str(program).encode())
    for constant in _constants(program):
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()


@lru_cache
def check_loss(loss: RowFunction, classifier: bool, parameters: tuple[float, ...] = ()) -> Shape:
    """What only running a loss can show. It compiles, so it comes after every other check."""
    # A margin has no unit, and far out many formulas for a probability are noise.
    ends = np.geomspace(1e-9, 15 if classifier else 1e12, 100)
    offsets = np.append(-0.73 * ends[::-1], ends)  # Lopsided, so that halving never lands on a kink at y.
    with float64():
        found = _probe(
            *_PROBE,
            offsets,
            parameters,
            loss=loss,
            n_labels=3 - classifier,
            small=True,
        )
    alone, together, undefined, slopes, at_y, along, kinked = map(np.asarray, found)
    if not np.allclose(alone, together, rtol=1e-9, atol=0, equal_nan=True):
        raise ValueError(
            "A row's loss must not depend on other rows, as through a mean, a median or len(y). "
            "Work out such a number beforehand, and pass it in loss_params."
        )
    if classifier and not slopes[0] > 0 > slopes[1]:
        raise ValueError(
            "At eta = 0 the loss must rise for y = 0 and fall for y = 1. Labels arrive as 0 and 1: "
            "for a loss of the margin, use (2 * y - 1) * eta."
        )
    if undefined or not np.isfinite(along).all():
        return "partial" if undefined else "smooth"
    far, farther = np.abs(along[:, [10, -11]]), np.abs(along[:, [0, -1]])
    straight = not classifier and (farther <= 1.001 * far).all() and (np.abs(at_y) <= 1e-9 * far.max()).all()
    return "kinked" if kinked else "straight" if straight else "smooth"


@kernel
def _probe(y: Any, eta: Any, offsets: Any, parameters: Any, *, loss: RowFunction, n_labels: int) -> Any:
    slope, labels = derivative(lambda y, eta: loss(y, eta, *parameters)), y[:n_labels, None]
    values = loss(y, eta, *parameters), loss.on_three_rows(y, eta, *parameters)
    undefined = jnp.isnan(loss(labels, labels + offsets, *parameters)).any()
    return *values, undefined, slope(y, 0 * eta), slope(y, y), *_jumps(slope, labels, labels + offsets)


def _jumps(slope: Callable[..., Any], y: Any, eta: Any) -> tuple[Any, Any]:
    """The slopes along eta, and whether any interval holds a jump that survives narrowing it to a point."""
    curvature = derivative(slope)

    def unexplained(low: Any, high: Any) -> Any:
        expected = (curvature(y, low) + curvature(y, high)) / 2 * (high - low)
        return jnp.abs(slope(y, high) - slope(y, low) - expected)

    def halve(_: Any, ends: Any) -> Any:
        middle = ends.mean(axis=0)
        first, second = unexplained(jnp.stack([ends[0], middle]), jnp.stack([middle, ends[1]]))
        return jnp.where(first > second, jnp.stack([ends[0], middle]), jnp.stack([middle, ends[1]]))

    # Twenty-five halvings leave a smooth loss nothing to explain, and the interval far wider than rounding.
    low, high = jax.lax.fori_loop(0, 25, halve, jnp.stack([eta[:, :-1], eta[:, 1:]]))
    along = slope(y, eta)
    size = (
        jnp.abs(along[:, :-1]) + jnp.abs(along[:, 1:]) + jnp.abs(slope(y, y + 1)) + jnp.abs(slope(y, y - 1))
    )
    # Unlike a pole or a cusp, a jump is the same in a wider interval.
    margin = jnp.array([0, 30])[:, None, None] * (high - low)
    jump, wider = unexplained(low - margin, high + margin)
    return along, ((jump > 1e-4 * size) & (jnp.abs(wider - jump) < 0.01 * jump)).any()


def derivative(function: Callable[..., Any]) -> Callable[..., Any]:
    """Each row's derivative in eta. Rows do not interact, so that is the gradient of their sum."""
    return jax.grad(lambda y, eta: function(y, eta).sum(), argnums=1)


def as_function(traced: Any) -> Callable[..., Any]:
    constants = [np.array(constant) for constant in traced.consts]  # The user may change theirs in place.
    return lambda *arrays: jax.core.eval_jaxpr(traced.jaxpr, constants, *arrays)[0]


def _constants(program: Any) -> Iterator[Any]:
    """The numbers in a program and in those that it calls. Its printed form leaves out arrays."""
    yield from getattr(program, "consts", ())
    for equation in getattr(program, "eqns", ()):
        yield from (operand.val for operand in equation.invars if hasattr(operand, "val"))
        for part in jax.tree.leaves(equation.params):
            yield from _constants(part)
