"""Values as a tree of JSON and a list of arrays, and back. docs/scaling.md describes the tree."""

import copyreg
import math
from enum import Enum
from types import MethodType, NoneType
from typing import Any, NoReturn

import jax
import numpy as np

from jaxml.core.plan import Plan
from jaxml.storage.kinds import KINDS, take_apart
from jaxml.storage.trusted import class_name, constant_name, constants, find_class


class CannotStore(TypeError):
    """A value that only code could bring back."""


class NotSaved:
    """Stands in for such a value in a loaded result."""

    name = ""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<not saved: {self.name}>"

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(f"The file could not hold {self.name}. Fit it again with result.best_params.")

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"The file could not hold {self.name}. Give it to the model again with set_params.")


class Encoder:
    """If ``strict``, what cannot be stored is an error. If not, it is listed in ``left_out``."""

    def __init__(self, strict: bool) -> None:
        self.arrays: list[np.ndarray] = []
        self.left_out: list[str] = []
        self._strict = strict
        self._seen: dict[int, tuple[Any, Any]] = {}
        """It holds each value too, so that no other takes its id."""

    def encode(self, value: Any) -> Any:
        if type(value) in (NoneType, bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is list:
            return [self.encode(item) for item in value]
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if apart := take_apart(value):
            return {"kind": apart[0]} | self._each(apart[1])
        if isinstance(value, np.ndarray | jax.Array):
            self._seen[id(value)] = value, {"kind": "array", "number": len(self.arrays)}
            self.arrays.append(np.asarray(value))
            return self._seen[id(value)][1]
        if isinstance(value, NotSaved):
            return self._leave_out(value.name)
        if name := class_name(type(value)):
            return self._instance(value, name)
        if name := constant_name(value):
            return {"kind": "constant", "name": name}
        if isinstance(value, MethodType) and isinstance(value.__self__, Plan) and value.__name__ == "rows":
            return {"kind": "rows", "plan": self.encode(value.__self__)}
        return self._leave_out(_describe(value))

    def _each(self, parts: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(part) for name, part in parts.items()}

    def _instance(self, value: Any, name: str) -> Any:
        if isinstance(value, Enum):
            return {"kind": "member", "class": name, "name": value.name}
        if isinstance(value, tuple):
            return {"kind": "record", "class": name, "fields": self._each(value._asdict())}  # type: ignore[attr-defined]
        make, args, state = (value.__reduce_ex__(2) + (None,))[:3]  # noqa: RUF005
        if make is not copyreg.__newobj__:  # type: ignore[attr-defined]
            # The call that unpickling would make is made now, so that opening the file makes none.
            if type(twin := make(*args)) is not type(value):
                return self.encode(twin)
            state = vars(twin)
        number, n_arrays, n_left_out = len(self._seen), len(self.arrays), len(self.left_out)
        self._seen[id(value)] = value, {"kind": "same", "id": number}
        attributes = self._each(state or {})
        if name.startswith("jaxml.") or len(self.left_out) == n_left_out:
            return {"kind": "object", "class": name, "id": number, "attributes": attributes}
        # Part of another library's estimator would fail in ways that explain nothing.
        del self.arrays[n_arrays:], self.left_out[n_left_out:]
        while len(self._seen) > number:
            self._seen.popitem()
        return self._leave_out(_describe(value))

    def _leave_out(self, name: str) -> Any:
        if self._strict:
            raise CannotStore(name)
        self.left_out.append(name)
        return {"kind": "not saved", "name": name}


def can_store(value: Any) -> bool:
    encoder = Encoder(strict=False)
    encoder.encode(value)
    return not encoder.left_out


def _describe(value: Any) -> str:
    name = getattr(value, "__name__", None)
    return f"the function {name}" if callable(value) and name else f"the {type(value).__name__}"


class Decoder:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._arrays = arrays
        self._objects: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["kind"]:
            case "array":
                return self._arrays[node["number"]]
            case "same":
                return self._objects[node["id"]]
            case "constant":
                return constants()[node["name"]]
            case "rows":
                return self.decode(node["plan"]).rows
            case "not saved":
                return NotSaved(node["name"])
            case "member":
                return _class(node, Enum)[node["name"]]
            case "record":
                return _class(node, tuple)(**self._each(node["fields"]))
            case "object":
                return self._object(node)
        parts = {name: part for name, part in node.items() if name != "kind"}
        return KINDS[node["kind"]].together(**self._each(parts))

    def _each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}

    def _object(self, node: dict[str, Any]) -> Any:
        gone = node["class"].startswith("sklearn.") and find_class(node["class"]) is None
        value = NotSaved(node["class"]) if gone else object.__new__(_class(node, object))
        self._objects[node["id"]] = value
        attributes = self._each(node["attributes"])
        if hasattr(type(value), "__setstate__"):
            value.__setstate__(attributes)
        elif not gone:
            vars(value).update(attributes)
        return value


def _class(node: dict[str, Any], base: type) -> Any:
    if (kind := find_class(node["class"])) is None or not issubclass(kind, base):
        raise ValueError(f"it names {node['class']!r}, which is no class that jaxml stores")
    return kind
