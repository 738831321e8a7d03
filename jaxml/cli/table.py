"""Read a CSV file as people save it, or say which line and column stand in the way."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd

from jaxml.core.data import unknown

MAX_BYTES = 2 * 2**30
_SEPARATORS = ",;\t|"
_HEADER_SEARCH = 100
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""A table has too few letters to tell the other code pages from these."""
_QUOTED_NUMBER = re.compile(r'"[-+\u2212\d. ]*\d,\d[-+\d,.eE ]*"')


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


def read_table(path: Path, known_column: str, encoding: str | None, decimal: str | None) -> Table:
    """The header is the line that names ``known_column``, which also gives away the separator."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"The file is over the limit of {MAX_BYTES >> 30} GiB: load it in Python instead.")
    decoded = charset_normalizer.from_path(path, cp_isolation=[encoding] if encoding else _ENCODINGS).best()
    if decoded is None:
        raise ValueError(
            "The file is not text in the expected encoding. Pass --encoding, or save a spreadsheet, "
            "Parquet or compressed file as CSV."
        )
    lines = io.StringIO(str(decoded), newline=None).readlines()
    header = _find_header(lines[:_HEADER_SEARCH], known_column)
    cells = _read_body(lines[header.last_line :], header, decimal)
    notes = [f"Skipped {header.first_line - 1} line(s) above the header."] if header.first_line > 1 else []

    for position, name in enumerate(header.names):
        values, unnamed = cells[position], name.startswith("Unnamed: ") or (position == 0 and not name)
        if unnamed and values.is_unique and values.astype(str).str.fullmatch(r"\d+(\.0)?").all():
            notes.append(f"Column {position + 1} has no name and holds a row index, so it is not a feature.")
            del cells[position]
        elif not name and values.notna().any():
            raise ValueError(f"Column {position + 1} has values but no name in the header: give it one.")
        elif not name:
            del cells[position]
    cells.columns = pd.Index([header.names[position] for position in cells.columns])
    if cells.columns.has_duplicates:
        raise ValueError(
            f"Two columns are named {cells.columns[cells.columns.duplicated()][0]!r}: rename one."
        )
    return Table(cells, header.separator, notes)


class _Header(NamedTuple):
    names: list[str]
    """Up to the last that is not empty."""
    separator: str
    first_line: int
    last_line: int


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _possible_headers(lines: list[str], separator: str) -> Iterator[_Header]:
    reader, first_line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for fields in reader:
        names = [" ".join(field.split()) for field in fields]
        while names and not names[-1]:
            names.pop()
        if len(names) > 1:
            yield _Header(names, separator, first_line, reader.line_num)
        first_line = reader.line_num + 1


def _find_header(lines: list[str], known_column: str) -> _Header:
    headers = [header for separator in _SEPARATORS for header in _possible_headers(lines, separator)]
    if not headers:
        raise ValueError("Found no table: columns must be separated by commas, semicolons, tabs or bars.")
    matches = [header for header in headers if _fold(known_column) in map(_fold, header.names)]
    near = (header for header in headers if get_close_matches(known_column, header.names))
    # A title may mention the column too, but it has fewer fields. So may a row of data, but it comes later.
    header = max(matches or list(near) or headers, key=lambda each: (len(each.names), -each.first_line))
    if not matches:
        hint = (
            ""
            if "".join([known_column, *header.names]).isascii()
            else " If those are garbled, pass --encoding."
        )
        raise ValueError(f"{unknown('column', known_column, header.names)}{hint}")
    return header


def _read_body(lines: list[str], header: _Header, decimal: str | None) -> pd.DataFrame:
    line_numbers, text = _check_rows(lines, header), "".join(lines)
    # Only where commas do nothing but separate the fields is a point sure to be the decimal mark.
    plain = header.separator == "," and decimal != "," and not _QUOTED_NUMBER.search(text)
    columns = range(len(header.names))
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=header.separator,
        names=columns,
        usecols=columns,
        index_col=False,
        dtype=None if plain else str,
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
    ).set_axis(line_numbers)
    for position in cells.select_dtypes(exclude="number"):
        stripped = cells[position].astype("string").str.strip()
        cells[position] = stripped.mask(stripped == "")
    return cells.dropna(how="all")


def _check_rows(lines: list[str], header: _Header) -> list[int]:
    """The line on which each row starts. pandas would pad a short row, shifting its values unseen."""
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, starts, found = len(header.names), [header.last_line + 1], False
    try:
        for fields in reader:
            if len(fields) != width and "".join(fields[width:] or fields).strip():
                raise ValueError(
                    f"Line {starts[-1]} has {len(fields)} field(s) but the header has {width}. Delete a line "
                    f"that is no data, and quote values that contain {header.separator!r}."
                )
            found = found or bool("".join(fields).strip())
            starts.append(header.last_line + reader.line_num + 1)
    except csv.Error:
        raise ValueError(f"Line {starts[-1]} opens a quotation that it does not close properly.") from None
    if not found:
        raise ValueError("The file has a header but no rows.")
    return starts[:-1]


def require_values(column: pd.Series) -> pd.Series:
    if (empty := np.flatnonzero(column.isna())).size:
        raise ValueError(
            f"Column {column.name!r} is empty on line {column.index[empty[0]]} ({empty.size:,} such in all). "
            "Fill those cells or delete those lines."
        )
    return column
