"""The only classes and functions that a file can name. Opening it calls none of their constructors."""

import re
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.base import BaseEstimator

from jaxml import losses, solvers

_PACKAGE = re.compile(r"(jaxml\.(?!cli)|sklearn\.(?!conftest|experimental|externals|tests))[a-z]\w*")


def class_name(kind: type) -> str | None:
    """It names only the top subpackage, so that the modules within may move between releases."""
    name = f"{'.'.join(kind.__module__.split('.')[:2])}:{kind.__qualname__}"
    return name if find_class(name) is kind else None


@cache
def find_class(name: str) -> type | None:
    """The one class of that name in a layer of jaxml, or a public estimator of scikit-learn's."""
    package, _, short = name.partition(":")
    if not _PACKAGE.fullmatch(package):
        return None
    try:
        top = import_module(package)
    except ImportError:
        return None
    if package.startswith("sklearn."):
        kind = vars(top).get(short)
        is_estimator = isinstance(kind, type) and issubclass(kind, BaseEstimator)
        return kind if is_estimator and kind.__module__.startswith("sklearn.") else None
    inner = (import_module(each.name) for each in walk_packages(vars(top).get("__path__", []), f"{package}."))
    offered = [(vars(module).get(short), module.__name__) for module in (top, *inner)]
    found = [kind for kind, module in offered if isinstance(kind, type) and kind.__module__ == module]
    return found[0] if len(found) == 1 else None


@cache
def constants() -> dict[str, Any]:
    """Functions that only compute, and types of numbers."""
    elementwise = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
    own_losses = [name for name, value in vars(losses).items() if isinstance(value, FunctionType)]
    offered = [
        (losses, [name for name in own_losses if getattr(losses, name).__module__ == losses.__name__]),
        (solvers, solvers.__all__),
        (np, [*elementwise, "float32", "float64", "int32", "int64"]),
        (jnp, elementwise),
        (jax.nn, ["identity", "relu", "sigmoid", "softplus"]),
    ]
    found = {
        f"{m.__name__}:{name}": vars(m)[name] for m, names in offered for name in names if name in vars(m)
    }
    return found | {kind.__name__: kind for kind in (bool, int, float, str, object)}


def constant_name(value: Any) -> str | None:
    return next((name for name, each in constants().items() if each is value), None)
