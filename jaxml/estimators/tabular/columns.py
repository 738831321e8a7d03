"""A table's columns, read once into the two kinds that an encoder knows: numbers and labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.utils import check_array

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal"}
_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


class Numbers(NamedTuple):
    values: np.ndarray
    gaps: np.ndarray
    """The rows whose value is NaN."""


class Labels(NamedTuple):
    codes: np.ndarray
    levels: list[Any]
    """The last is None, which stands for a gap."""


Column = Numbers | Labels


def as_frame(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame) and X.size:
        return X
    # As objects, the numbers in a list stay numbers beside its text.
    cells: Any = np.array(X, object) if isinstance(X, list | tuple) else X
    cells = np.ma.filled(cells.astype(object), np.nan) if np.ma.isMaskedArray(cells) else cells
    return pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False), copy=False)


def read(frame: pd.DataFrame, numeric: Sequence[bool] | None = None) -> list[Column]:
    """Each column as its type suggests, or as ``numeric`` says that it was in training."""
    columns = [column for _, column in frame.items()]
    numeric = [_checked_kind(column) in _NUMBERS for column in columns] if numeric is None else numeric
    return [_numbers(c) if kind else _labels(c) for c, kind in zip(columns, numeric, strict=True)]


def _checked_kind(column: pd.Series) -> str:
    if (kind := infer_dtype(column)) == "mixed" or kind == "mixed-integer":
        kind = infer_dtype(column.dropna().to_numpy())  # Gaps of several spellings hide the type.
    if kind in _TIMES or kind == "complex":
        what = "dates or times" if kind in _TIMES else "complex numbers"
        raise ValueError(
            f"X has {what} in column {column.name!r}: convert them to plain numbers, or drop it."
        )
    return kind


def _numbers(column: pd.Series) -> Numbers:
    _checked_kind(column)
    try:
        values = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        row = int((pd.to_numeric(column, errors="coerce").isna() & column.notna()).argmax())
        raise ValueError(
            f"X has {column.iloc[row]!r} at column {column.name!r}, row {row}, but that column held numbers "
            "in training. Correct that cell, or leave it empty."
        ) from None
    gaps = np.flatnonzero(~np.isfinite(values))
    if (infinite := gaps[np.isinf(values[gaps])]).size:
        raise ValueError(
            f"X has infinity at column {column.name!r}, row {infinite[0]}. Correct that cell, or make it NaN."
        )
    return Numbers(values, gaps)


def _labels(column: pd.Series) -> Labels:
    try:
        codes, levels = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Every cell of the X argument must be a string, a number or a gap, but column {column.name!r} "
            f"has an {error}."
        ) from None
    return Labels(np.where(codes < 0, len(levels), codes).astype(np.int32), [*levels.tolist(), None])
