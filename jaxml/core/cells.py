"""From whatever holds numbers to finite float64, or to an error that names the first bad cell."""

from typing import Any

import numpy as np
import pandas as pd


def column_names(table: Any) -> list[Any] | None:
    return list(table.columns) if hasattr(table, "columns") else None


def as_numbers(
    name: str, values: Any, rows: Any = None, columns: Any = None, finite: bool = True
) -> np.ndarray:
    """For a part of a table, ``rows`` and ``columns`` say what its cells are called in the whole.

    ``finite=False`` spares a pass for a caller whose result will show any NaN or infinity.
    """
    columns = columns or column_names(values)
    cure = ", or wrap the model: jm.Tabular(model) encodes text and fills gaps" * (name == "X")
    for column, dtype in values.schema.items() if _is_polars_frame(values) else ():
        if dtype.is_temporal():  # Polars would hand these over as counts of an arbitrary unit.
            raise ValueError(f"{name} has dates or times in column {column!r}: convert them to numbers.")
    try:
        array = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
        )
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths: give every row the same length.") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: pass the real and imaginary parts of {name} apart.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations: convert them to numbers, such as days.")
    try:
        numbers = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        cell = _first_non_number(array)
        found = "a missing value (NaN)" if pd.isna(array[cell]) is True else repr(str(array[cell]))
        message = f"{name} has {found} at {_locate(cell, rows, columns)}, where a number is needed"
        if isinstance(error, TypeError) and pd.api.types.is_list_like(array[cell]):
            raise TypeError(f"{message} ({error}). Give each value a column of its own.") from error
        raise ValueError(f"{message}. Encode or drop that column, or fill that cell{cure}.") from error
    # One pass, and no mask the size of the data. einsum adds twice as fast as sum, and never warns.
    suspect = finite and not np.isfinite(np.einsum(numbers, range(numbers.ndim), []))
    if suspect and not (good := np.isfinite(numbers)).all():
        cell = tuple(int(i) for i in np.unravel_index(good.argmin(), numbers.shape))
        found = "NaN" if np.isnan(numbers[cell]) else "infinity"
        raise ValueError(
            f"{name} has {found} at {_locate(cell, rows, columns)} "
            f"({good.size - np.count_nonzero(good):,} such{' in all' * (rows is None)}). "
            f"Drop those rows or fill those cells{cure * (found == 'NaN')}."
        )
    return numbers


def _is_polars_frame(values: Any) -> bool:
    return type(values).__module__.startswith("polars.dataframe")


def _first_non_number(array: np.ndarray) -> tuple[int, ...]:
    """By bisection, so that NumPy does the converting and a large table fails quickly."""
    flat, start, stop = array.ravel(order="F"), 0, array.size
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            flat[start:middle].astype(float)
            start = middle
        except (TypeError, ValueError):
            stop = middle
    return tuple(map(int, np.unravel_index(start, array.shape, order="F")))


def _locate(cell: tuple[int, ...], rows: Any, columns: Any) -> str:
    row = f"row {0 if not cell else cell[0] if rows is None else rows[cell[0]]}"
    return row if len(cell) < 2 else f"column {columns[cell[1]] if columns else cell[1]!r}, {row}"
