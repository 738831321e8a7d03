"""From a metric's arguments, with any labels, to checked arrays with classes numbered from 0."""

from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxml.core.data import as_numbers, as_ordered, as_vector, check_length, check_weights, encode, label_kind
from jaxml.core.protocol import Output

ZERO_AND_ONE = (0, 1)


class Sample(NamedTuple):
    """``y`` and ``prediction`` have the axes (row, column). Two classes have one column of scores."""

    y: Any
    prediction: Any
    weight: Any
    """None if all rows count alike."""
    classes: tuple[Any, ...] = ZERO_AND_ONE

    @property
    def live(self) -> np.ndarray:
        """Which rows have weight."""
        return np.ones(len(self.y), bool) if self.weight is None else self.weight > 0


class OtherClass:
    """Stands for all but the positive class, where those are several or none occurs."""

    def __repr__(self) -> str:
        return "other"


def check_sample(
    reads: Output, y: Any, prediction: Any, weight: Any, labels: Any = None, pos_label: Any = None
) -> Sample:
    """``labels`` lists all classes in order. A lone column scores ``pos_label``, or else the second."""
    classes = None if labels is None else _check_labels(labels)
    if any(isinstance(array, jax.core.Tracer) for array in (y, prediction, weight)):
        return _traced_sample(reads, y, prediction, weight, classes, pos_label)
    y, found = (as_numbers("y", y), ()) if reads == "value" else _encode("y", y)
    if not y.size or not y.ndim:
        raise ValueError("y must have one value per row, and at least one row.")
    weight = None if weight is None else check_weights(weight, len(y))
    if reads == "label":
        return _label_sample(y, found, prediction, weight, classes, pos_label)
    convert = as_ordered if reads == "score" else as_numbers
    prediction = _as_columns(convert("prediction", prediction), len(y))
    if reads == "value":
        return _value_sample(y, prediction, weight)
    if reads == "probability":
        _check_probabilities(prediction)
    if prediction.shape[1] == 1 and pos_label is not None:
        others = [label for label in classes or found if label != pos_label]
        if len(others) > 1:
            position_of(pos_label, classes or found)
        y = _renumber(y, [int(label == pos_label) for label in found])
        negative = others[0] if len(others) == 1 else OtherClass()
        return Sample(y[:, None], prediction, weight, (negative, pos_label))
    if len(found) > max(prediction.shape[1], 2):
        y, found = _drop_weightless(y, found, weight)
    classes = _classes_of_columns(found, classes, max(prediction.shape[1], 2), reads)
    if prediction.shape[1] == 2:
        # Scores of both classes need not mirror each other, so the positive one's own column is taken.
        if pos_label is not None and position_of(pos_label, classes) == 0:
            classes, prediction = classes[::-1], prediction[:, ::-1]
        prediction = prediction[:, 1:]
    return Sample(_renumber(y, _positions(found, classes))[:, None], prediction, weight, classes)


def plain_sample(reads: Output, y: Any, prediction: Any, weight: Any) -> Sample | None:
    """For a metric that only subtracts or compares them, vectors of one plain type need no converting.

    Checking and numbering them would take longer than scoring. Floats may still hold NaN or infinity.
    """
    if not (
        type(y) is type(prediction) is np.ndarray and y.shape == prediction.shape == (y.size,) and y.size
    ):
        return None
    if reads == "value":
        is_plain = y.dtype == prediction.dtype == np.float64
    else:
        is_plain = y.dtype.kind == prediction.dtype.kind and y.dtype.kind in "biuU"
    if not is_plain or isinstance(weight, jax.core.Tracer):
        return None
    return Sample(y[:, None], prediction[:, None], None if weight is None else check_weights(weight, len(y)))


def position_of(pos_label: Any, classes: tuple[Any, ...]) -> int:
    if pos_label not in classes:
        raise ValueError(f"pos_label={pos_label!r} is not a class: choose from {_listed(classes)}.")
    return classes.index(pos_label)


def _listed(classes: tuple[Any, ...]) -> str:
    return ", ".join(map(repr, classes[:10])) + ", ..." * (len(classes) > 10)


def _check_labels(labels: Any) -> tuple[Any, ...]:
    classes = tuple(as_vector("labels", labels).tolist())
    if len(set(classes)) < len(classes) or not classes:
        raise ValueError(f"labels must list each class once, not {labels!r}.")
    return classes


def _encode(name: str, values: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each row's position among the sorted labels, and those. ``encode`` would sort all the rows."""
    array = as_vector(name, values)
    if array.size and array.dtype.kind in "biuf":
        low, high = array.min(), array.max()
        is_high = array == high
        if low < high and np.count_nonzero(is_high) + np.count_nonzero(array == low) == len(array):
            return is_high.view(np.uint8), (low.item(), high.item())
    # Among text in a list, NumPy would spell NaN and numbers out.
    is_spelt = array.dtype.kind == "U" and isinstance(values, list | tuple)
    codes, distinct = pd.factorize(np.array(values, object).ravel() if is_spelt else array)
    classes, order = encode(name, values if (codes < 0).any() else distinct)
    return _renumber(codes, order.tolist()), tuple(classes.tolist())


def _renumber(codes: np.ndarray, positions: list[int]) -> np.ndarray:
    return codes if positions == list(range(len(positions))) else np.array(positions).take(codes)


def _positions(found: tuple[Any, ...], classes: tuple[Any, ...]) -> list[int]:
    position = {label: number for number, label in enumerate(classes)}
    if missing := tuple(label for label in found if label not in position):
        raise ValueError(f"labels lacks {_listed(missing)}: list every class that occurs.")
    return [position[label] for label in found]


def _as_columns(prediction: Any, n_rows: int) -> Any:
    check_length("prediction", prediction, n_rows)
    return prediction.reshape(n_rows, -1)


def _value_sample(y: Any, prediction: Any, weight: Any) -> Sample:
    y = y.reshape(len(y), -1)
    if y.shape != prediction.shape:
        raise ValueError(f"y has {y.shape[1]} target(s) but prediction has {prediction.shape[1]}.")
    return Sample(y, prediction, weight)


def _check_probabilities(probability: np.ndarray) -> None:
    if not 0 <= probability.min() <= probability.max() <= 1:
        raise ValueError("Probabilities must lie between 0 and 1: pass predict_proba's result.")
    if probability.shape[1] > 1:
        totals = np.einsum("rc->r", probability)
        # Loose enough for probabilities that were stored with two decimals.
        if max(totals.max() - 1, 1 - totals.min()) > min(0.00501 * probability.shape[1], 0.1):
            row = abs(totals - 1).argmax()
            raise ValueError(
                f"The probabilities of row {row} add up to {totals[row]:g}, not 1: pass a column per class."
            )


def _classes_of_columns(
    found: tuple[Any, ...], classes: tuple[Any, ...] | None, n_classes: int, reads: Output
) -> tuple[Any, ...]:
    """Labels that are column numbers need not all occur. Nor need both classes, to rank by a score."""
    if classes is None and len(found) < n_classes:
        if set(found) <= set(range(n_classes)):
            return tuple(range(n_classes))
        if reads == "score" and n_classes == 2:
            return (*found, OtherClass())
    classes = classes or found
    if len(classes) != n_classes:
        raise ValueError(
            f"There are {len(classes)} class(es) but the prediction is for {n_classes}. "
            "Pass a column per class, and list them in labels= if some are absent from y."
        )
    return classes


def _label_sample(
    y: np.ndarray, found: tuple[Any, ...], prediction: Any, weight: Any, classes: Any, pos_label: Any
) -> Sample:
    codes, guessed = _encode("prediction", prediction)
    check_length("prediction", codes, len(y))
    kind, guessed_kind = label_kind(found), label_kind(guessed)
    if kind != guessed_kind and not set(found) & set(guessed) - set(ZERO_AND_ONE):
        raise ValueError(f"y holds {kind} but prediction holds {guessed_kind}: pass labels.")
    y, found = _drop_weightless(y, found, weight)
    codes, guessed = _drop_weightless(codes, guessed, weight)
    if classes is None:
        classes = tuple(sorted({*found, *guessed}))
        if len(classes) == 1 and pos_label is not None and pos_label != classes[0]:
            classes = (*classes, pos_label)
        elif len(classes) == 1 and classes[0] in (-1, 0, 1):
            classes = (min(classes[0], 0), 1)
    y, codes = _renumber(y, _positions(found, classes)), _renumber(codes, _positions(guessed, classes))
    return Sample(y[:, None], codes[:, None], weight, classes)


def _drop_weightless(
    codes: np.ndarray, labels: tuple[Any, ...], weight: Any
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """A label that only rows without weight hold is no class. Those rows get any class's number."""
    if weight is None or (is_class := np.bincount(codes, weight) > 0).all():
        return codes, labels
    return np.maximum(is_class.cumsum() - 1, 0).take(codes), tuple(compress(labels, is_class))


def _traced_sample(
    reads: Output, y: Any, prediction: Any, weight: Any, classes: Any, pos_label: Any
) -> Sample:
    """A traced array's labels cannot be looked at, so they are those listed or else numbers from 0."""
    if reads == "score":
        raise TypeError("This metric sorts on the host: call it outside jit, vmap and grad.")
    y = jnp.asarray(y)
    prediction = _as_columns(jnp.asarray(prediction), len(y))
    weight = jnp.ones(len(y)) if weight is None else jnp.asarray(weight)
    if reads == "value":
        return _value_sample(1.0 * y, prediction, weight)  # Differences of integers would wrap round.
    y = y.reshape(len(y), 1)
    if reads == "probability" and prediction.shape[1] == 1 and pos_label is not None:
        return Sample(1 * (y == pos_label), prediction, weight, (OtherClass(), pos_label))
    if classes is not None:
        y = _traced_codes(y, classes)
        prediction = _traced_codes(prediction, classes) if reads == "label" else prediction
    return Sample(
        y, prediction[:, -1:] if prediction.shape[1] == 2 else prediction, weight, classes or ZERO_AND_ONE
    )


def _traced_codes(column: Any, classes: tuple[Any, ...]) -> Any:
    """A label that is not listed gets a number beyond the classes."""
    matches = column == jnp.asarray([classes])
    return jnp.where(matches.any(axis=1), matches.argmax(axis=1), len(classes))[:, None]
