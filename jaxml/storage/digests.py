"""A hash of any value that is the same in every process, and changes with whatever the value computes.

An installed library's function or class counts by its name and the library's version. The user's own count
by their code, and by the variables that the code reads.
"""

import copyreg
import dis
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxml.core.matrices import Matrix
from jaxml.storage.kinds import take_apart

_ATOMS = type(None), bool, int, float, complex, str, bytes
_CHUNK_BYTES = 2**24
_LOGGING = "append", "add", "extend", "write"
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def digest(value: Any) -> str:
    return _Hasher().of(value).hex()


def without_cached(owner: Any, state: dict[str, Any]) -> dict[str, Any]:
    kind = type(owner)
    return {
        name: v for name, v in state.items() if not isinstance(getattr(kind, name, None), cached_property)
    }


class _Hasher:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}
        """It holds each value too, so that no other takes its id."""

    def of(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return f"{value!r},".encode()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, b"itself"
            found = hashlib.sha256(type(value).__name__.encode())
            for chunk in self._chunks(value):
                found.update(chunk)
            self._seen[id(value)] = value, found.digest()
        return self._seen[id(value)][1]

    def _chunks(self, value: Any) -> Iterator[Any]:
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
            yield f"{value.dtype}{value.shape}".encode()
            rows = np.atleast_1d(np.asarray(value))
            step = max(_CHUNK_BYTES // max(rows[:1].nbytes, 1), 1)
            yield from (rows[start : start + step].tobytes() for start in range(0, len(rows), step))
        elif isinstance(value, Matrix):
            yield str(value.shape).encode()
            yield from (part.tobytes() for _, part in value.read())
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.of, value))
        else:
            yield from map(self.of, _parts(value))


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, ModuleType):
        return [_name(value.__name__)]
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, type):
        return _of_class(value)
    if isinstance(value, FunctionType):
        return _of_function(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, jax.Array):
        return [np.asarray(jax.random.key_data(value) if value.dtype.name.startswith("key") else value)]
    if apart := take_apart(value):
        return apart
    if _is_library(type(value).__module__) and hasattr(value, "__wrapped__") and not inspect.ismethod(value):
        return [value.__wrapped__]
    if is_dataclass(value) and not all(each.compare for each in fields(value)):
        return type(value), *(getattr(value, each.name) for each in fields(value) if each.compare)
    try:
        registered = copyreg.dispatch_table.get(type(value))
        reduced = registered(value) if registered else value.__reduce_ex__(4)
    except Exception:  # What cannot be pickled may raise anything.
        return type(value), re.sub("0x[0-9a-fA-F]+", "", repr(value)), getattr(value, "__dict__", None)
    if isinstance(reduced, str):
        return type(value), reduced
    parts = (list(part) if isinstance(part, Iterator) else part for part in reduced)
    return [without_cached(value, part) if type(part) is dict else part for part in parts]


def _of_function(function: FunctionType) -> list[Any]:
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            cells[name] = cell.cell_contents
    own = [function.__qualname__, function.__defaults__, function.__kwdefaults__]
    # A wrapper bears the name and module of the function that it wraps, but has globals of its own.
    if _is_library(module := function.__globals__.get("__name__", "")):
        return [_name(module), *own, code, cells]
    names = sorted({name for each in _codes(code) for name in each.co_names})
    read = {name: function.__globals__[name] for name in names if name in function.__globals__} | cells
    for prefix, module in list(read.items()):
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            read |= {f"{prefix}.{name}": vars(module)[name] for name in names if name in vars(module)}
    written = set(_written(code))
    return [*own, code, {name: value for name, value in read.items() if name not in written}]


def _of_class(kind: type) -> list[Any]:
    if _is_library(kind.__module__):
        return [_name(kind.__module__), kind.__qualname__]
    methods = {name: value for name, value in vars(kind).items() if isinstance(value, FunctionType)}
    written = {name for method in methods.values() for name in _written(method.__code__)}
    rest = {name: value for name, value in vars(kind).items() if name[:2] != "__" and name not in written}
    return [kind.__qualname__, kind.__bases__, methods | rest]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _written(code: CodeType) -> Iterator[str]:
    """The counters and logs that the code itself changes. They differ after every call, and are no input."""
    for before, step in pairwise(dis.get_instructions(code)):
        if (
            step.opname == "STORE_GLOBAL"
            or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
            or (step.opname == "STORE_ATTR" and "FAST" not in before.opname)
        ):
            yield step.argval
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _LOGGING:
            yield str(before.argval)


def _name(module: str) -> str:
    return f"{module} {getattr(sys.modules.get(module.partition('.')[0]), '__version__', '')}"


def _is_library(module: str) -> bool:
    top = module.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return top != "__main__" and (installed or top in ("jaxml", *sys.builtin_module_names))
