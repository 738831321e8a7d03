"""The boundary with XLA: precision, shapes that recur, and how much effort to spend on compiling."""

import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property, wraps
from typing import Any

import jax
import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

EPS = float(np.finfo(np.float64).eps)
THREADED_MATRIX = 400
"""From this order on, a decomposition gains from LAPACK's own threads."""
_ALIGNMENT = 64


@contextmanager
def float64() -> Iterator[None]:
    """The JAX settings that kernels assume, for this thread and this scope alone."""
    # Kernels report failure as NaN, so a user's NaN trap would fire on fits that are then redone.
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose keyword-only arguments are static, and wait for its result.

    Calls take one more keyword: ``small=True`` says that compiling will take longer than running.
    """
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]

    @cache
    def compiled(small: bool) -> Callable[..., Any]:
        return jax.jit(function, static_argnames=static, compiler_options=_compiler_options(small))

    @wraps(function)
    def call(*args: Any, small: bool, **kwargs: Any) -> Any:
        # Unlike np.asarray on a pending result, block_until_ready answers Ctrl-C.
        return jax.block_until_ready(compiled(small)(*args, **kwargs))

    return call


def across_cores(function: Callable[..., Any], batch: Any, *shared: Any) -> Any:
    """Give each core an equal part of a batch. Within one call, XLA decomposes one matrix after another."""
    batch = jax.tree.map(np.asarray, batch)
    total = len(jax.tree.leaves(batch)[0])
    size = -(-total // cpu_count())
    # The last part overlaps the one before it, so that all have one shape and compile once.
    starts = [min(start, total - size) for start in range(0, total, size)]

    def run(start: int) -> Any:
        with float64():
            return function(jax.tree.map(lambda array: array[start : start + size], batch), *shared)

    def join(*parts: Any) -> np.ndarray:
        return np.concatenate([*parts[:-1], np.asarray(parts[-1])[size * len(parts) - total :]])

    with ThreadPoolExecutor(len(starts)) as pool:
        return jax.tree.map(join, *pool.map(run, starts))


def _compiler_options(small: bool) -> dict[str, Any]:
    if jax.default_backend() != "cpu":
        return {}
    # Unoptimised code compiles in a third of the time, and small jobs then run at about half speed.
    options: dict[str, Any] = {"xla_backend_optimization_level": 0} if small else {}
    if jax.__version_info__ < (0, 10):
        # The older code generator is twice as quick to compile; later releases have dropped it.
        options["xla_cpu_use_fusion_emitters"] = False
    return options


class _SerialLapack:
    """Holds BLAS to one thread while any caller is inside. The setting is process-wide, hence the count.

    XLA's decompositions call SciPy's LAPACK, whose threads then spin and take the cores from XLA's own.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limits = self._controller.limit(limits=1, user_api="blas")
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limits.restore_original_limits()


serial_lapack = _SerialLapack()


def next_power_of_two(count: float) -> int:
    return 1 << max(int(np.ceil(count)) - 1, 0).bit_length()


def round_up(count: int) -> int:
    """One of four sizes per doubling, so that new data rarely compiles again."""
    step = max(next_power_of_two(count) // 8, 8)
    return -(-count // step) * step


def pad_to_device(array: np.ndarray, length: int) -> jax.Array:
    """Append rows of zeros. The buffer is aligned, so that the CPU backend adopts it without a copy."""
    size = length * array[0].size
    buffer = np.zeros(size + _ALIGNMENT // 8)
    start = -buffer.ctypes.data % _ALIGNMENT // 8
    padded = buffer[start : start + size].reshape(length, *array.shape[1:])
    padded[: len(array)] = array
    return jax.device_put(padded, may_alias=True)
