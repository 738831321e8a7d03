"""The boundary with XLA: precision, shapes that recur, and how much effort to spend on compiling."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial, update_wrapper, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from jaxml.core import devices

EPS = float(np.finfo(np.float64).eps)
MAX_PROGRAMS = 64
"""Each holds hundreds of memory mappings, and XLA crashes at Linux's limit of 65,530."""
_PROGRAMS_LOCK = threading.Lock()
_ALIGNMENT = 64
_PASSED_AS_IT_IS = 2**14
"""Cells up to which a kernel takes a NumPy array sooner than ``device_put`` would."""
_PADDED_ON_DEVICE = 2**20
"""Cells from which a copy on the host costs more than a kernel."""


@contextmanager
def float64() -> Iterator[None]:
    """The JAX settings that kernels assume, for this thread and this scope alone."""
    # Kernels report failure as NaN, so a user's NaN trap would fire on fits that are then redone.
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),  # A GPU would round float32 factors to ten bits.
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


class Sharded(NamedTuple):
    """Marks a part of a kernel's arguments: each device takes an equal run of its first axis.

    The devices' results are joined along their first axis.
    """

    arrays: Any


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose keyword-only arguments are static, and wait for its result.

    Calls take one more keyword: ``small=True`` says that compiling will take longer than running.
    """
    parameters = inspect.signature(function).parameters.values()
    static_names = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @wraps(function)
    def call(*args: Any, small: bool, **kwargs: Any) -> Any:
        static = tuple((name, kwargs.pop(name)) for name in static_names)
        leaves, structure = jax.tree.flatten((args, kwargs))
        with _PROGRAMS_LOCK:
            program = _program(
                function, static, small, (devices.current(), structure, *map(np.shape, leaves))
            )
        # Unlike np.asarray on a pending result, block_until_ready answers Ctrl-C.
        return jax.block_until_ready(program(*args, **kwargs))

    return call


@lru_cache(MAX_PROGRAMS)
def _program(function: Callable[..., Any], static: Any, small: bool, shapes: Any) -> Callable[..., Any]:
    """A function of its own for each set of shapes, so that JAX frees its code when it leaves this cache."""
    if _program.cache_info().misses % MAX_PROGRAMS == 0:
        _forget_traces()
    bound = update_wrapper(partial(_on_each_device, partial(function, **dict(static))), function)
    return jax.jit(bound, compiler_options=_compiler_options(small))


def _forget_traces() -> None:
    """JAX keeps a trace of each of its own functions for every shape that it has ever met.

    The public ``jax.clear_caches`` would also drop the caller's compiled code.
    """
    with suppress(ImportError, AttributeError):
        from jax._src.interpreters.partial_eval import trace_to_jaxpr

        trace_to_jaxpr.cache_clear()


def _on_each_device(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    parts, structure = jax.tree.flatten((args, kwargs), lambda part: isinstance(part, Sharded))
    if not any(shared := [isinstance(part, Sharded) for part in parts]):
        return function(*args, **kwargs)

    def on_one(*own: Any) -> Any:
        args, kwargs = jax.tree.unflatten(structure, (p.arrays if isinstance(p, Sharded) else p for p in own))
        return function(*args, **kwargs)

    along = PartitionSpec(devices.AXIS)
    specs = tuple(along if each else PartitionSpec() for each in shared)
    return jax.shard_map(on_one, mesh=devices.mesh(), in_specs=specs, out_specs=along, check_vma=False)(
        *parts
    )


def _compiler_options(small: bool) -> dict[str, Any]:
    if not devices.on_cpu():
        return {}
    # Unoptimised code compiles in a third of the time, and small jobs then run at about half speed.
    options: dict[str, Any] = {"xla_backend_optimization_level": 0} if small else {}
    if jax.__version_info__ < (0, 10):
        # The older code generator is twice as quick to compile; later releases have dropped it.
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def next_power_of_two(count: float) -> int:
    return 1 << max(int(np.ceil(count)) - 1, 0).bit_length()


def round_up(count: int) -> int:
    """One of four sizes per doubling, so that new data rarely compiles again."""
    step = max(next_power_of_two(count) // 8, 8)
    return -(-count // step) * step


def aligned_zeros(shape: tuple[int, ...], dtype: Any = float) -> np.ndarray:
    """An array that the CPU backend adopts without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _ALIGNMENT, np.uint8)
    return buffer[-buffer.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def pad_to_device(array: np.ndarray, length: int) -> Any:
    """Append rows of zeros."""
    if not devices.on_cpu() and array.size >= _PADDED_ON_DEVICE:
        return padded(jax.device_put(np.asarray(array), devices.everywhere()), length=length, small=False)
    aligned = aligned_zeros((length, *array.shape[1:]))
    aligned[: len(array)] = array
    if aligned.size <= _PASSED_AS_IT_IS and devices.on_one_cpu():
        return aligned
    return jax.device_put(aligned, devices.everywhere() if devices.current() else None, may_alias=True)


@kernel
def padded(array: Any, *, length: int) -> Any:
    """The same for an array that is on a device already."""
    return jnp.pad(array.astype(float), [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))
