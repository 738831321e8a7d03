"""Sharing a batch out: over several devices, or over a CPU's cores where XLA and LAPACK do that poorly."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, cached_property
from itertools import chain
from typing import Any

import jax
import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from jaxml.core import devices
from jaxml.core.compiling import Sharded, float64

THREADED_MATRIX = 400
"""From this order on, a decomposition gains from LAPACK's own threads."""
FETCH_FLOPS = 100
"""Fetching and scaling a number takes as long as this many of a matrix product's operations."""
_MAX_PARTS = 16
_MAX_THREADS = 4096
"""In effect no limit, since parts may share out work in their turn. A thread starts only if none is idle."""
_THREAD_FLOPS, _HUGE_FLOPS, _CACHED_CELLS = 3e7, 1e11, 2**16


_n_cores = cache(cpu_count)


def n_parts() -> int:
    """How many calls are worth making at once."""
    return min(_n_cores(), _MAX_PARTS) if devices.on_one_cpu() else 1


def n_threads_for(flops: float) -> int:
    """As many as have enough to do to pay for starting them."""
    return max(min(n_parts(), int(flops / _THREAD_FLOPS)), 1)


def _in_this_scope(function: Callable[..., Any]) -> Callable[..., Any]:
    """For another thread, which would start without the settings and the devices of this one."""
    places, inside = devices.identify(devices.current()), devices.in_study()

    def scoped(*args: Any) -> Any:
        with float64(), devices.placed_on(places) if inside or places else nullcontext():
            return function(*args)

    return scoped


def in_order(
    function: Callable[[Any], Any], items: Iterable[Any], n_threads: int, *, ahead: int
) -> Generator[Any, None, None]:
    """Threads take items as they come free, but at most ``ahead`` beyond the result that is awaited.

    With none ahead, the calls are made in this thread. Ctrl-C does not wait for those under way in others.
    """
    if not ahead:
        yield from map(function, items)
        return
    pool, function = ThreadPoolExecutor(n_threads), _in_this_scope(function)
    begun: deque[Future[Any]] = deque()
    try:
        for item in items:
            begun.append(pool.submit(function, item))
            if len(begun) > ahead:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@cache
def _idle_threads(process: int) -> ThreadPoolExecutor:
    """Starting a thread can take a millisecond, so they are kept. A forked process needs its own."""
    return ThreadPoolExecutor(_MAX_THREADS, "jaxml")


def in_threads(function: Callable[[Any], Any], parts: Sequence[Any]) -> list[Any]:
    """All at once. This thread takes the first part."""
    if len(parts) < 2:
        return list(map(function, parts))
    others = _idle_threads(os.getpid()).map(_in_this_scope(function), parts[1:])
    return [function(parts[0]), *others]


def across_devices(call: Callable[[Any], Any], batch: Any) -> Any:
    """Give each device an equal part of a batch. ``call`` must hand its argument to one kernel as it is."""
    if (count := devices.n_devices()) == 1:
        return call(batch)
    total = len(jax.tree.leaves(batch)[0])
    index = np.minimum(np.arange(-(-total // count) * count), total - 1)
    found = call(Sharded(jax.tree.map(lambda array: np.asarray(array)[index], batch)))
    return jax.tree.map(lambda array: np.asarray(array)[:total], found)


def across_cores(call: Callable[[Any], Any], batch: Any, *, threads: bool) -> Any:
    """Likewise each core, if ``threads`` pay. Within one call, XLA decomposes one matrix after another."""
    if not threads or n_parts() == 1:
        return across_devices(call, batch)
    batch = jax.tree.map(np.asarray, batch)
    total = len(jax.tree.leaves(batch)[0])
    size = -(-total // n_parts())
    # The last part overlaps the one before it, so that all have one shape and compile once.
    starts = [min(start, total - size) for start in range(0, total, size)]

    def run(start: int) -> Any:
        return call(jax.tree.map(lambda array: array[start : start + size], batch))

    def join(*parts: Any) -> np.ndarray:
        return np.concatenate([*parts[:-1], np.asarray(parts[-1])[size * len(parts) - total :]])

    with serial_lapack if len(starts) > 1 else nullcontext():
        return jax.tree.map(join, *in_threads(run, starts))


def in_parts(call: Callable[[slice], Any], total: int, cells: float, flops: float) -> Any:
    """NumPy's work on a batch, in parts that stay in the cache. ``cells`` and ``flops`` are per item."""
    # Only a few huge matrices are best left to LAPACK's own threads.
    serial = flops < _HUGE_FLOPS or total >= n_parts()
    n_threads = min(n_threads_for(total * flops), total) if serial else 1
    n_each = -(-total // (n_threads * max(int(_CACHED_CELLS / cells), 1)))
    size = -(-total // (n_threads * n_each))

    @np.errstate(all="ignore")  # As in a kernel, failure shows as NaN.
    def run(start: int) -> Any:
        return call(slice(start, start + size))

    shares = np.array_split(np.arange(0, total, size), n_threads) if size < total else [[0]]
    with serial_lapack if serial else nullcontext():
        parts = list(chain(*in_threads(lambda starts: list(map(run, starts)), shares)))
    return parts[0] if len(parts) == 1 else jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def vmapped(function: Callable[[Any], Any], batch: Any) -> Any:
    """``vmap`` traces a loop several times over, which a batch of one is spared."""
    if len(jax.tree.leaves(batch)[0]) > 1:
        return jax.vmap(function)(batch)
    found = function(jax.tree.map(lambda array: array[0], batch))
    return jax.tree.map(lambda array: jax.numpy.asarray(array)[None], found)


def over_batch(function: Callable[[Any], Any], batch: Any) -> Any:
    """For loops of uneven length. A CPU takes them in turn, so that none waits for the slowest."""
    in_turn = devices.on_cpu() and len(jax.tree.leaves(batch)[0]) > 1
    return jax.lax.map(function, batch) if in_turn else vmapped(function, batch)


class _SerialLapack:
    """Holds BLAS to one thread while any caller is inside. The setting is process-wide, hence the count.

    XLA's decompositions call SciPy's LAPACK, whose threads then spin and take the cores from XLA's own.

    Recent threadpoolctl obeys only the thread that last set a limit, until that thread leaves a ``with``.
    Here the first to come need not be the last to go, so each change ends with one.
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
                with self._controller.limit():
                    pass
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                with self._limits:
                    pass


serial_lapack = _SerialLapack()
