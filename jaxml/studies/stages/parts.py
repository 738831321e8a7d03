"""Divide a grid's candidates into parts that each have one set of leading steps and one compiled model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from jaxml.core.data import Data
from jaxml.estimators.base import Estimator
from jaxml.estimators.tabular.encoder import Encoder
from jaxml.estimators.tabular.model import Tabular
from jaxml.studies.grid import Grid
from jaxml.studies.stages.twins import KINDS, Unlike, fold, translate


@dataclass(frozen=True, eq=False)
class Part:
    candidates: np.ndarray
    head: list[Any]
    """The leading steps, unfitted."""
    setting: Any
    """Equal for parts whose leading steps are the same."""
    model: Estimator
    swept: dict[str, np.ndarray]
    original: list[Any]
    """The scikit-learn steps that the model stands for. Empty if it is the user's own."""


def runs_compiled(model: Any) -> bool:
    """A subclass that overrides fitting or prediction is another model, which only its own methods know."""
    methods = [
        getattr(type(model), name, None) for name in ("fit", "predict", "predict_proba", "decision_function")
    ]
    return isinstance(model, Estimator) and all(m.__module__.startswith("jaxml.") for m in methods if m)


def wraps_compiled(model: Any) -> bool:
    return type(model) is Tabular and runs_compiled(model.model)


def families(grid: Grid) -> list[np.ndarray]:
    """Sets of candidates that differ in numbers only, and so are the same kind of estimator."""
    numeric = [key for key, values in grid.values.items() if _numeric(values, or_none=True)]
    groups = list(grid.groups(free=numeric))
    if not grid.listed:
        return groups
    return [each for group in groups for each in _split(group, [frozenset(grid.listed[n]) for n in group])]


def divide(candidate: Callable[[int], Any], grid: Grid, data: Data) -> Iterator[Part | Unlike]:
    """The parts, and the reasons why any candidates are in none."""

    @cache
    def group_numbers(free: tuple[str, ...]) -> np.ndarray:
        numbers = np.empty(grid.size, int)
        for number, group in enumerate(grid.groups(free=free)):
            numbers[group] = number
        return numbers

    for family in families(grid):
        first = candidate(family[0])
        steps = steps_of(first)
        last = [None, *steps.values()][-1]
        if not (runs_compiled(last) or type(last) in KINDS):
            yield Unlike(f"{type(last).__name__} is not one of the models that jaxml compiles")
            continue
        names = _batched(steps)
        keys = {key: first.full_key(key) if type(first) is Tabular else key for key in grid.params(family[0])}
        batched = {k: names[full] for k, full in keys.items() if full in names}
        batched = {key: name for key, name in batched.items() if _numeric(grid.column(key, family))}
        for group in _split(family, group_numbers(tuple(batched))[family].tolist()):
            swept = {name: grid.column(key, group) for key, name in batched.items()}
            params = {keys[key]: value for key, value in grid.params(group[0]).items()}
            own = steps if group[0] == family[0] else steps_of(candidate(group[0]))
            try:
                yield from _part(group, own, params, swept, data)
            except Unlike as reason:
                yield reason


def _part(
    group: np.ndarray, steps: dict[str, Any], params: dict[str, Any], swept: dict[str, Any], data: Data
) -> Iterator[Part | Unlike]:
    line, original = list(steps.values()), []
    model, length = line[-1], len(line) - 1 - fold(line).length
    if not runs_compiled(model):
        model, swept, same = translate(line, swept, len(group), data)
        group, original = group[same], line[length:]
        if not same.all():
            yield Unlike("some values, such as an alpha or a degree of 0, are left to scikit-learn")
    prefixes = list(steps)[:length]
    setting = [
        (key, type(value), value if isinstance(value, Real | str) else id(value))
        for key, value in params.items()
        if key.endswith("steps") or any(key.startswith(p) or p.startswith(f"{key}__") for p in prefixes)
    ]
    if len(group):
        yield Part(group, line[:length], (*prefixes, frozenset(setting)), model, swept, original)


def steps_of(model: Any) -> dict[str, Any]:
    """All the steps in order, each under what the keys of its parameters start with."""
    if type(model) is Tabular:
        return {"max_categories": Encoder(model.max_categories), **dict(_flattened(model.model, "model__"))}
    return dict(_flattened(model, ""))


def _flattened(model: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if type(model) is Pipeline and len(dict(model.steps)) == len(model.steps):
        for name, step in model.steps:
            yield from _flattened(step, f"{prefix}{name}__")
    elif not (model is None or (isinstance(model, str) and model == "passthrough")):
        yield prefix, model


def _batched(steps: dict[str, Any]) -> dict[str, str]:
    """By full key, the name of each parameter that a kernel takes as an array."""
    prefixes, line = list(steps), list(steps.values())
    names = KINDS[type(line[-1])].batched if type(line[-1]) in KINDS else line[-1].batched
    found = {prefixes[-1] + name: name for name in names}
    expansion = fold(line).expansion
    return found if expansion is None else found | {f"{prefixes[expansion]}degree": "degree"}


def _numeric(values: np.ndarray, *, or_none: bool = False) -> bool:
    kinds = (int, float, type(None)) if or_none else (int, float)
    return values.dtype.kind in "iuf" or all(type(value) in kinds for value in values)


def _split(group: np.ndarray, labels: list[Any]) -> list[np.ndarray]:
    members: dict[Any, list[int]] = {}
    for number, label in zip(group.tolist(), labels, strict=True):
        members.setdefault(label, []).append(number)
    return [np.array(each) for each in members.values()]
