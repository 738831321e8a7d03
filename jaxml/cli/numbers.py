"""Turn a table's text into numbers. One decimal mark holds for the whole file, and it is never guessed."""

import numpy as np
import pandas as pd

_POINT = r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?"
_COMMA = r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?"
_SPELLING = {".": _POINT, ",": _COMMA}
_GROUPING = "(?<=\\d)[ '\u00a0\u202f\u2019](?=\\d{3}(?!\\d))"


def to_numbers(cells: pd.DataFrame, separator: str, decimal: str | None) -> pd.DataFrame:
    """NaN marks a cell that is no number."""
    if decimal not in (None, *_SPELLING):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    text = {
        name: cells[name].str.replace("\u2212", "-").str.replace(_GROUPING, "", regex=True)
        for name in cells.select_dtypes(exclude="number")
    }
    mark = decimal or _decimal_mark(text, separator)
    numbers = cells.copy()
    for name, column in text.items():
        plain = column.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        plain = plain.where(column.str.fullmatch(_SPELLING[mark]) & column.str.contains(r"^[^eE]*\d"))
        numbers[name] = plain.fillna(column.str.lower().map({"true": "1", "false": "0"})).fillna("nan")
    return numbers.astype(float)


def _decimal_mark(text: dict[str, pd.Series], separator: str) -> str:
    doubt = ""
    for name, column in text.items():
        marked = column[column.str.contains(r"\d[.,]|[.,]\d")]
        point, comma = (marked.str.fullmatch(spelling) for spelling in _SPELLING.values())
        if (clear := point != comma).any():
            return "." if point[clear].iloc[0] else ","
        # In 1,234 or 1.234 the mark could be either. Only between commas is a point beyond doubt.
        either = marked[point & (marked.str.contains(",") | (separator != ","))]
        if len(either) and not doubt:
            doubt = f"{either.iloc[0]!r} in column {name!r}, line {either.index[0]},"
    if doubt:
        raise ValueError(
            f"{doubt} may have a decimal mark or a thousands mark: pass --decimal . or --decimal ,"
        )
    return "."


def require_numbers(numbers: pd.Series, cells: pd.Series) -> pd.Series:
    if (bad := np.flatnonzero(~np.isfinite(numbers))).size:
        line = cells.index[bad[0]]
        raise ValueError(
            f"Column {cells.name!r} has {str(cells[line])!r} on line {line}, which is not a finite number "
            f"({bad.size:,} such in all). Correct it, or leave the column out with --drop."
        )
    return numbers
