"""From whatever the user names as a metric, their own functions included, to a ``Metric`` for a study."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps
from typing import Any, get_args

import numpy as np

from jaxml.core.data import Data, check_choice
from jaxml.core.protocol import Output
from jaxml.core.warning_traps import held_back
from jaxml.metrics.inputs import ZERO_AND_ONE, OtherClass
from jaxml.metrics.means import indicators
from jaxml.metrics.ranking import ranked_output
from jaxml.metrics.registry import RECIPES, Recipe, find_recipe
from jaxml.metrics.terms import Metric, Term, term_mean

BY_NAME = {name: each.metric(ZERO_AND_ONE) for name, each in RECIPES.items() if "costs" not in each.options}
"""The built-in metrics with their default options, for a regressor or two classes."""

_TRIAL_ROWS = 200
_READS_BY_WORD: dict[str, Output] = {
    "prob": "probability",
    "score": "score",
    "decision": "score",
    "pred": "label",
    "label": "label",
    "hat": "label",
    "y2": "label",
}
_SCIKIT_LEARN_PROBABILITIES = ("log_loss", "d2_log_loss_score")
"""Older releases call their second argument ``y_pred``."""


def custom(
    function: Callable[..., float],
    *,
    higher_is_better: bool,
    reads: Output = "value",
    name: str | None = None,
) -> Metric:
    """Say which way ``function(y, prediction, *, sample_weight=None)`` improves, and what it reads.

    It gets NumPy arrays, with the caller's own labels. For a classifier, ``reads`` is "label", "probability"
    or "score"; those two have a column per class in sorted order, or of two classes the second's alone.

    >>> custom(lambda y, p: abs(y - p).max(), higher_is_better=False, name="worst").name
    'worst'
    """
    check_choice("value of reads", reads, get_args(Output))
    term = Term(reads, function, per_row=False)
    return Metric(str(name or name_of(function)), term, higher_is_better)


def name_of(function: Any) -> str:
    return getattr(_without_options(function), "__name__", "custom")


def _without_options(function: Any) -> Any:
    return _without_options(function.func) if isinstance(function, partial) else function


def check_takes_weights(name: str, function: Callable[..., Any]) -> None:
    parameters = inspect.signature(function).parameters.values()
    if not any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters):
        raise ValueError(f"The metric {name!r} needs a sample_weight argument to score weighted rows.")


def find(metric: Any, data: Data | None = None, *, chooses: bool = True) -> Metric:
    """The metric for a name, a function, a ``functools.partial`` with options, or ``custom``'s result.

    Its term suits the classes of ``data``; one that was found without, or for other data, can be passed
    again. Unless the metric ``chooses`` among candidates, it need not be clear which way it improves.
    """
    classes = None if data is None else data.classes
    if isinstance(metric, Metric):
        if metric.source is None:
            return _with_labels(metric, classes)
        found = find(metric.source, data, chooses=chooses)
        return found if found.name == metric.name else replace(found, name=metric.name)
    if recipe := find_recipe(metric):
        return _built_in(recipe, classes)
    reads = _reads(metric, classes)
    output = ranked_output(classes) if reads == "score" else reads
    found = _with_labels(custom(metric, higher_is_better=False, reads=output), classes)
    direction = _direction_by_name(metric)
    if direction is None and data is not None:
        direction = _direction_by_trial(found.term, data)
    if direction is None and chooses:
        raise TypeError(
            f"jaxml cannot tell which way {found.name} improves: "
            "pass jm.metrics.custom(function, higher_is_better=...)."
        )
    return replace(found, higher_is_better=bool(direction), needs_spread=reads == "score", source=metric)


def _built_in(recipe: Recipe, classes: np.ndarray | None) -> Metric:
    if recipe is RECIPES[recipe.name] and recipe.name in BY_NAME and (classes is None or len(classes) == 2):
        return BY_NAME[recipe.name]
    recipe.check_one_number()
    if classes is None:
        return recipe.metric(_stand_in_classes(recipe))
    listed, labels = tuple(classes.tolist()), recipe.options.get("labels")
    if labels is None:
        return recipe.metric(listed)
    if set(labels) != set(listed):
        raise ValueError(f"In a study, labels must list the classes of y, {list(listed)}, or be left out.")
    is_binary = len(listed) == 2 and recipe.options.get("average") in ("auto", "binary")
    if is_binary and recipe.options["pos_label"] is None:
        recipe = recipe.with_options({"pos_label": list(labels)[1]})
    return recipe.metric(listed)


def _stand_in_classes(recipe: Recipe) -> tuple[Any, ...]:
    """Classes that suit the options, while the real ones are not known."""
    if (labels := recipe.labels) is not None:
        return tuple(labels)
    if (pos_label := recipe.options.get("pos_label")) is not None:
        return OtherClass(), pos_label
    return ZERO_AND_ONE if recipe.options.get("costs") is None else tuple(range(len(recipe.options["costs"])))


def _with_labels(metric: Metric, classes: np.ndarray | None) -> Metric:
    """The engine numbers the classes, but a user's function knows them by their labels."""
    term = metric.term
    if classes is None or term.per_row:
        return metric

    @wraps(term.function)
    def labelled(y: np.ndarray, prediction: np.ndarray, **weights: Any) -> Any:
        if term.reads == "label" and np.isnan(prediction).any():
            return np.nan
        prediction = classes[prediction.astype(int)] if term.reads == "label" else prediction
        return term.function(classes[y.astype(int)], prediction, **weights)

    return replace(metric, term=term._replace(function=labelled), source=metric)


def _from_scikit_learn(function: Any) -> bool:
    return (getattr(_without_options(function), "__module__", None) or "").startswith("sklearn.")


def _reads(function: Callable[..., Any], classes: np.ndarray | None) -> Output:
    """A regressor has one output. Which of a classifier's is meant shows in the second argument's name."""
    names = []
    with suppress(ValueError):  # Some compiled functions have no signature.
        names = [name.lower() for name in inspect.signature(function).parameters]
    if names[:2] == ["estimator", "x"]:
        raise TypeError(
            "This is a scorer(estimator, X, y): pass a name or a function(y, prediction) instead."
        )
    if classes is None:
        return "value"
    if _from_scikit_learn(function) and name_of(function) in _SCIKIT_LEARN_PROBABILITIES:
        return "probability"
    for word, reads in _READS_BY_WORD.items():
        # The built-in metrics' own "prediction" stands for all three.
        if word in "".join(names[1:2]).replace("prediction", ""):
            return reads
    raise TypeError(
        f"jaxml cannot tell what {name_of(function)} reads: call its second argument label, probability or "
        "score, or pass jm.metrics.custom(function, higher_is_better=..., reads=...)."
    )


def _direction_by_name(function: Any) -> bool | None:
    """scikit-learn's names keep a rule."""
    ending = name_of(function).rpartition("_")[2] if _from_scikit_learn(function) else ""
    return {"score": True, "error": False, "loss": False, "deviance": False}.get(ending)


def _direction_by_trial(term: Term, data: Data) -> bool | None:
    """Whether right answers score higher than several kinds of wrong ones. None unless those all agree."""
    rows = data.live_rows[np.argsort(data.y[data.live_rows, 0], kind="stable")]
    y = data.y[rows[np.linspace(0, len(rows) - 1, min(len(rows), _TRIAL_ROWS)).astype(int)]]
    answers = [y, y[::-1], *(np.broadcast_to(end, y.shape) for end in (y.min(axis=0), y.max(axis=0)))]
    if data.classes is not None and term.reads != "label":
        n_classes = len(data.classes)
        answers = [
            (0.9 * indicators(codes, n_classes) + 0.1 / n_classes)[:, -data.n_outputs :] for codes in answers
        ]
    try:
        with held_back():
            right, *wrong = (term_mean(term, y.copy(), answer.copy(), None)[0] for answer in answers)
    except Exception:  # A user's function may refuse such answers in any way; its direction is then unknown.
        return None
    sides = {
        bool(right > score)
        for score in wrong
        if not np.isnan([right, score]).any() and not np.isclose(right, score, 1e-9, 0)
    }
    return sides.pop() if len(sides) == 1 else None
