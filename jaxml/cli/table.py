"""Read a CSV file as people save it, or say which line and column stand in the way."""

import csv
import io
import warnings
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from jaxml.core.data import unknown

MAX_BYTES = 2 * 2**30
_SEPARATORS = ",;\t|"
_HEADER_SEARCH = 100


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    """Indexed by line number. Columns that are not plainly numbers are text."""
    separator: str
    notes: list[str]

    def column(self, wanted: str) -> str:
        """The column that the user means, in whatever letter case."""
        names = list(self.cells.columns)
        matches = [wanted] if wanted in names else [name for name in names if _fold(name) == _fold(wanted)]
        if len(matches) > 1:
            raise ValueError(f"{wanted!r} could be {' or '.join(map(repr, matches))}: type it exactly.")
        if not matches:
            raise unknown("column", wanted, names)
        return matches[0]


def read_table(path: Path, known_column: str) -> Table:
    """The header is the line that names ``known_column``, which also gives away the separator."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"The file is over the limit of {MAX_BYTES >> 30} GiB: load it in Python instead.")
    decoded = charset_normalizer.from_path(path).best()
    if decoded is None:
        raise ValueError("The file is not text. Save a spreadsheet, Parquet or compressed file as CSV.")
    text = io.StringIO(str(decoded), newline=None)
    header_line, separator, names = _find_header(list(islice(text, _HEADER_SEARCH)), known_column)
    text.seek(0)
    for _ in range(header_line):
        text.readline()
    cells = _read_body(text, separator, len(names), header_line)
    notes = [f"Skipped {header_line - 1} line(s) above the header."] if header_line > 1 else []

    for position, name in enumerate([*names, ""]):
        if name and not name.startswith("Unnamed: "):
            continue
        values = cells.pop(position)
        if position == 0 and values.is_unique and values.astype(str).str.fullmatch(r"\d+(\.0)?").all():
            notes.append(
                "The first column has no name and holds a row index, so it is not used as a feature."
            )
        elif values.notna().any():
            raise ValueError(
                f"Line {values.first_valid_index()} has a value in field {position + 1}, for which the "
                f"header has no name. Name that column, or quote values that contain {separator!r}."
            )
    cells.columns = pd.Index([names[position] for position in cells.columns])
    if cells.columns.has_duplicates:
        raise ValueError(
            f"Two columns are named {cells.columns[cells.columns.duplicated()][0]!r}: rename one."
        )
    return Table(cells, separator, notes)


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _find_header(lines: list[str], known_column: str) -> tuple[int, str, list[str]]:
    readings = [
        (
            number,
            separator,
            [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))],
        )
        for number, line in enumerate(lines, 1)
        for separator in _SEPARATORS
        if separator in line
    ]
    if not readings:
        raise ValueError("Found no table: columns must be separated by commas, semicolons, tabs or bars.")

    def width(reading: tuple[int, str, list[str]]) -> int:
        return sum(map(bool, reading[2]))

    matches = [reading for reading in readings if _fold(known_column) in map(_fold, reading[2])]
    if matches:
        return max(matches, key=width)  # A title may mention the column too, but has fewer fields.
    near = [reading for reading in readings if get_close_matches(known_column, reading[2])]
    raise unknown("column", known_column, max(near or readings[:20], key=width)[2])


def _read_body(text: io.StringIO, separator: str, width: int, header_line: int) -> pd.DataFrame:
    """With one spare column, so that a surplus field can neither shift the others nor be dropped unseen."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            cells = pd.read_csv(
                text,
                sep=separator,
                names=range(width + 1),
                index_col=False,
                # Only where commas separate the fields is a point sure to be the decimal mark.
                dtype=None if separator == "," else str,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except (pd.errors.ParserError, pd.errors.ParserWarning):
            raise ValueError(_describe_bad_line(text, separator, width, header_line)) from None
    cells.index = cells.index + header_line + 1
    for position in cells.select_dtypes(exclude="number"):
        stripped = cells[position].astype("string").str.strip()
        cells[position] = stripped.mask(stripped == "")
    cells = cells.dropna(how="all")
    if cells.empty:
        raise ValueError("The file has a header but no rows.")
    return cells


def _describe_bad_line(text: io.StringIO, separator: str, width: int, header_line: int) -> str:
    text.seek(0)
    for number, line in islice(enumerate(text, 1), header_line, None):
        if line.count('"') % 2:
            return f"Line {number} opens a quotation that it does not close."
        if (count := len(next(csv.reader([line], delimiter=separator), []))) > width + 1:
            cure = f"Quote values that contain {separator!r}."
            return f"Line {number} has {count} fields but the header has {width}. {cure}"
    return "The rows do not match the header: save the table again as CSV."


def require_values(column: pd.Series) -> pd.Series:
    if (empty := np.flatnonzero(column.isna())).size:
        raise ValueError(
            f"Column {column.name!r} is empty on line {column.index[empty[0]]} ({empty.size:,} such in all). "
            "Fill those cells or delete those lines."
        )
    return column
