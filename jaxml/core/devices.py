"""Where kernels run. A study's choice holds for its own thread and scope, and changes no JAX setting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Places = tuple[tuple[str, int], ...]
"""Devices by platform and number, which unlike JAX's own objects can be pickled. Empty for JAX's default."""

AXIS = "part"
HOST_BUDGET = 512 * 2**20
_DEVICE_SHARE = 1 / 8
"""Of an accelerator's memory. The data, and XLA's temporaries, need the rest."""
_CHOSEN: ContextVar[tuple[Any, ...] | None] = ContextVar("jaxml_devices", default=None)


def identify(device: Any) -> Places:
    """From "cpu", "gpu", "all", a JAX device, or a list of devices."""
    if device is None or device == ():
        return ()
    if isinstance(device, str):
        try:
            device = jax.local_devices() if device == "all" else jax.local_devices(backend=device)[:1]
        except RuntimeError:
            raise ValueError(
                f"JAX finds no {device!r} device here, only {jax.default_backend()!r}. device must be 'cpu', "
                "'gpu', 'all' or JAX devices; for an NVIDIA GPU, install jaxml's cuda extra."
            ) from None
    listed = list(device) if isinstance(device, Sequence) else [device]
    places = [(each.platform, each.id) if isinstance(each, jax.Device) else each for each in listed]
    if not places or not all(isinstance(each, tuple) and len(each) == 2 for each in places):
        raise ValueError(f"device must be 'cpu', 'gpu', 'all', or some of jax.devices(), not {device!r}.")
    if len({platform for platform, _ in places}) > 1:
        raise ValueError("The devices are of different kinds: pass only CPUs or only GPUs.")
    return tuple(dict.fromkeys(places))


@contextmanager
def placed_on(places: Places) -> Iterator[None]:
    """The scope of a study's work."""
    known = {each.id: each for each in jax.local_devices(backend=places[0][0])} if places else {}
    chosen = tuple(known[number] for _, number in places) or current()
    token = _CHOSEN.set(chosen)
    try:
        with jax.default_device(chosen[0]) if chosen else nullcontext():
            yield
    finally:
        _CHOSEN.reset(token)


def in_study() -> bool:
    return _CHOSEN.get() is not None


def current() -> tuple[Any, ...]:
    """The devices in use. Empty for JAX's first."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    if isinstance(default, str):
        default = jax.local_devices(backend=default)[0]
    return _CHOSEN.get() or (() if default is None else (default,))


def on_cpu() -> bool:
    return (devices[0].platform if (devices := current()) else jax.default_backend()) == "cpu"


def n_devices() -> int:
    return len(current()) or 1


def on_one_cpu() -> bool:
    """If so, NumPy and the kernels share one memory and one set of cores."""
    return on_cpu() and n_devices() == 1


def mesh() -> Mesh:
    return Mesh(np.array(current()), (AXIS,))


def everywhere() -> Any:
    """The target for ``device_put`` that gives each device in use a whole copy."""
    if n_devices() > 1:
        return NamedSharding(mesh(), PartitionSpec())
    return (current() or jax.local_devices())[0]


def default_budget(places: Places) -> float:
    """Bytes for one block of fits."""
    with placed_on(places):
        devices = current() or jax.local_devices()[:1]
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in devices]
    return _DEVICE_SHARE * min(limits) if all(limits) else HOST_BUDGET
