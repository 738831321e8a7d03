"""Input validation: whatever the user passes becomes a checked ``Data``, or a clear error."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from jaxml.core.cells import as_numbers, column_names
from jaxml.core.matrices import left_in_place

_MANY_LABELS = 10_000


@dataclass(frozen=True)
class Data:
    """Checked input. The arrays may be the caller's own, so nothing writes to them."""

    X: Any
    """(rows, columns) in float64, perhaps as a ``Matrix``; or as passed, for an outside estimator to read."""
    y: np.ndarray
    """(rows, targets) in float64; for a classifier, one column of positions in ``classes``."""
    weight: np.ndarray
    labels: np.ndarray
    """The target in the caller's shape, with the caller's labels."""
    classes: np.ndarray | None
    feature_names: np.ndarray | None
    target_names: list[Any] | None

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_targets(self) -> int:
        return self.y.shape[1]

    @property
    def n_outputs(self) -> int:
        """The columns of eta. Of two classes, only the second has one."""
        return len(self.classes) if self.classes is not None and len(self.classes) > 2 else self.n_targets

    @cached_property
    def weighted(self) -> bool:
        """Whether the weights do more than leave rows out."""
        return bool(((self.weight != 0) & (self.weight != 1)).any())

    def weights_by_class(self) -> Iterator[np.ndarray]:
        """For each class, the weights with the other classes' set to zero. A regressor has none."""
        numbers = range(0 if self.classes is None else len(self.classes))
        return (self.weight * (self.y[:, 0] == number) for number in numbers)

    def take(self, rows: np.ndarray) -> "Data":
        y, weight, labels = self.y[rows], self.weight[rows], self.labels[rows]
        return replace(self, X=take_rows(self.X, rows), y=y, weight=weight, labels=labels)

    @cached_property
    def live_rows(self) -> np.ndarray:
        """The rows whose weight is not zero."""
        return np.flatnonzero(self.weight != 0)  # A mask is searched several times faster than floats.


def check_data(X: Any, y: Any, sample_weight: Any, *, classifier: bool, numeric: bool = True) -> Data:
    """Check a data set. With ``numeric=False``, X is left for an outside estimator to judge."""
    if y is None:
        raise ValueError("The model requires y to be passed, but the target y is None.")
    features: Any = (left_in_place(X) or check_features(X)) if numeric else X
    n_rows = features.shape[0] if hasattr(features, "shape") else len(features)
    labels = np.asarray(y)
    check_length("y", labels, n_rows)
    weight = check_weights(sample_weight, n_rows)
    if classifier:
        labels = as_vector("y", labels)
        classes, codes = _encode_classes(y, weight)
        target = codes.astype(float)
    else:
        classes, target = None, as_numbers("y", y)
        if target.ndim > 2 or not target.size:
            raise ValueError(f"y must have shape (rows,) or (rows, targets), not {target.shape}.")
        labels = target
    return Data(
        X=features,
        y=target.reshape(n_rows, -1),
        weight=weight,
        labels=labels,
        classes=classes,
        feature_names=feature_names(X),
        target_names=column_names(y),
    )


def take_rows(X: Any, rows: Any) -> Any:
    """Of an array, a frame, a sparse matrix or a list, in the same form."""
    return X[rows] if type(X) is np.ndarray else _safe_indexing(*indexable(X), rows)


def feature_names(X: Any) -> np.ndarray | None:
    names = column_names(X)
    return np.array(names, object) if names and all(type(name) is str for name in names) else None


def check_features(X: Any, finite: bool = True) -> np.ndarray:
    """A finite float64 matrix with at least one row and one column."""
    if sparse.issparse(X):
        raise TypeError("X is sparse, and jaxml's models need dense data: pass X.toarray().")
    matrix = as_numbers("X", X, finite=finite)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must have shape (rows, columns), not {matrix.shape}. "
            "Reshape your data: a single column is X.reshape(-1, 1)."
        )
    if not matrix.size:
        empty = "feature(s)" if len(matrix) else "sample(s)"
        raise ValueError(f"X has 0 {empty} (shape={matrix.shape}) while a minimum of 1 is required.")
    return matrix


def as_ordered(name: str, values: Any) -> np.ndarray:
    """Numbers whose order counts, so that conversion must make no ties."""
    numbers, given = as_numbers(name, values), np.asarray(values)
    is_rounded = given.dtype.kind in "iu" and abs(numbers).max(initial=0) >= 2**53
    if is_rounded and len(np.unique(numbers)) < len(np.unique(given)):
        raise ValueError(
            f"{name} has integers too large to tell apart in float64: subtract the smallest, or pass ranks."
        )
    return numbers


def as_vector(name: str, values: Any) -> np.ndarray:
    """One value per row; a single column counts."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has a masked value at row {values.mask.argmax()}. Drop or fill it.")
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value per row, not shape {array.shape}.")
    return array


def check_length(name: str, array: np.ndarray, n_rows: int) -> None:
    length = len(array) if array.ndim else 1
    if length != n_rows or not array.ndim:
        raise ValueError(
            f"Inconsistent numbers of samples: the data has {n_rows:,} rows but {name} has length "
            f"{length:,}. Pass one value per row."
        )


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_vector("sample_weight", as_numbers("sample_weight", sample_weight))
    check_length("sample_weight", weight, n_rows)
    if weight.min() < 0:
        row = weight.argmin()
        raise ValueError(f"sample_weight is negative ({weight[row]:g}) at row {row}. Weights must be >= 0.")
    if not weight.any():
        raise ValueError("Every sample_weight is zero: give at least one row a positive weight.")
    return weight


def encode(name: str, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's position among them."""
    labels = as_vector(name, values)
    # Among text in a list, NumPy would spell NaN out.
    if (missing := pd.isna(np.array(values, object) if isinstance(values, list | tuple) else labels)).any():
        raise ValueError(f"{name} has a missing value (NaN) at row {missing.argmax()}. Drop or fill it.")
    try:
        if labels.dtype.kind in "biu" and len(labels) > _MANY_LABELS:  # Hashing spares sorting every row.
            codes, distinct = pd.factorize(
                labels.astype(labels.dtype.newbyteorder("="), copy=False), sort=True
            )
            return distinct, codes
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes text and numbers: convert its labels to one type.") from None


def label_kind(classes: Sequence[Any]) -> str:
    """Of distinct labels. Labels of two kinds are probably not meant to be compared."""
    if not isinstance(classes[0], Number | np.bool_):
        return "text"
    return "fractions" if any(label % 1 for label in classes) else "whole numbers"


def _encode_classes(y: Any, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = encode("y", y)
    if classes.dtype.kind in "fc" and (as_numbers("y", y) % 1).any():
        raise ValueError("Unknown label type: y is continuous. Use a regressor, or pass class labels.")
    present = classes[np.bincount(codes, weight) > 0]
    if len(present) < 2:
        raise ValueError(
            f"y has only one class ({present.tolist()[0]!r}) among the rows with weight. "
            "A classifier needs rows of at least two classes."
        )
    return classes, codes


def check_count(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number >= {minimum}, not {value!r}.")
    return int(value)


def check_choice(what: str, name: Any, known: Collection[Any]) -> Any:
    if name not in known:
        raise unknown(what, name, known)
    return name


def unknown(what: str, name: Any, known: Any) -> ValueError:
    """The error for a misspelt name."""
    choices = [str(choice) for choice in known]
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return ValueError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")
