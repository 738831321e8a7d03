"""The built-in metrics by name, and how each becomes a ``Metric`` once the classes are known."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np

from jaxml.core.data import check_choice
from jaxml.core.protocol import Output
from jaxml.metrics.inputs import Sample, check_sample, plain_sample
from jaxml.metrics.terms import Metric, apply_to_rows, mean_and_variance, term_mean

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Recipe:
    """A built-in metric with its options."""

    name: str
    function: Callable[..., Any]
    reads: Output
    build: Callable[..., Metric]
    """Takes the classes and the options. It need not name the metric."""
    is_share: bool
    """Whether it is a share of rows or of pairs, and so between 0 and 1."""
    options: dict[str, Any] = field(default_factory=dict)

    def with_options(self, options: dict[str, Any]) -> "Recipe":
        for key in options:
            if not self.options:
                raise ValueError(f"{self.name} has no options, but got {key}=: leave it out.")
            check_choice(f"option of {self.name}", key, self.options)
        return replace(self, options=self.options | options)

    def check_one_number(self) -> None:
        if self.options.get("average", "") is None:
            raise ValueError(
                f"average=None gives a {self.name} per class, but one is needed: pass pos_label."
            )

    def metric(self, classes: tuple[Any, ...]) -> Metric:
        return replace(self.build(classes, **self.options), name=self.name, source=self)

    @property
    def labels(self) -> Any:
        """All the classes, if the options list them."""
        labels = self.options.get("labels")
        return getattr(self.options.get("costs"), "columns", None) if labels is None else labels

    def sample(self, y: Any, prediction: Any, weight: Any) -> Sample:
        return check_sample(self.reads, y, prediction, weight, self.labels, self.options.get("pos_label"))


RECIPES: dict[str, Recipe] = {}


def known(
    reads: Output, build: Callable[..., Metric], *, is_share: bool = False, averages: tuple[str, ...] = ()
) -> Callable[[Function], Function]:
    """Make a function known to studies by its name, and by that name with each of ``averages`` added."""

    def register(function: Function) -> Function:
        name, options = function.__name__, dict(function.__kwdefaults__ or {})
        del options["sample_weight"]
        required = list(inspect.signature(function).parameters)[2 : function.__code__.co_argcount]
        recipe = RECIPES[name] = Recipe(
            name, function, reads, build, is_share, dict.fromkeys(required) | options
        )
        for average in averages:
            averaged = replace(recipe.with_options({"average": average}), name=f"{name}_{average}")
            RECIPES[averaged.name] = averaged
        return function

    return register


def recipe_named(name: str) -> Recipe:
    return RECIPES[check_choice("metric", name, RECIPES)]


def find_recipe(metric: Any) -> Recipe | None:
    """For a name, a built-in function, or a ``functools.partial`` of one. None for other functions."""
    if isinstance(metric, Recipe):
        return metric
    if isinstance(metric, Metric):
        return metric.source if isinstance(metric.source, Recipe) else None
    if isinstance(metric, partial) and not metric.args:
        recipe = find_recipe(metric.func)
        return recipe and recipe.with_options(metric.keywords)
    if isinstance(metric, str):
        return recipe_named(metric)
    if not callable(metric):
        raise TypeError(f"A metric is a name, such as 'mse', or a function(y, prediction), not {metric!r}.")
    recipe = RECIPES.get(getattr(metric, "__name__", ""))
    return recipe if recipe and recipe.function is metric else None


def evaluate(name: str, y: Any, prediction: Any, weight: Any, **options: Any) -> Any:
    """A number; or with ``average=None`` one per class."""
    recipe = RECIPES[name].with_options(options)
    if not recipe.options and (plain := plain_sample(recipe.reads, y, prediction, weight)):
        # NaN or infinity in the input would show in the score, so it is looked for only then.
        with np.errstate(invalid="ignore"):
            if np.isfinite(score := score_sample(recipe.metric(plain.classes), plain)):
                return score
    sample = recipe.sample(y, prediction, weight)
    return score_sample(recipe.metric(sample.classes), sample, per_class=options.get("average", "") is None)


def score_sample(metric: Metric, sample: Sample, per_class: bool = False) -> Any:
    y, prediction, weight, _ = sample
    if not metric.term.per_row:
        score = apply_to_rows(metric.term.function, y, prediction, weight)
    else:
        mean = term_mean(metric.term, y, prediction, weight)
        variance = mean_and_variance(y, weight)[1] if metric.needs_spread else None
        score = metric.finish(mean, variance) if per_class and metric.finish else metric.score(mean, variance)
    return score if isinstance(score, jax.Array) or np.ndim(score) else float(score)
