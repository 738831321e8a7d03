"""From a table to a problem: which rows and columns to use, in what role, and a note on each decision."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.data import as_vector, check_choice, check_length
from jaxml.core.display import counted
from jaxml.studies.report import identifiers
from jaxml.studies.report.columns import Column, find_column, listed, read_column
from jaxml.studies.report.dates import is_date, time_ranks
from jaxml.studies.report.numbers import place

TASKS = ("auto", "regression", "classification")
_MAX_CODED_CLASSES, _MIN_PER_CODED_CLASS = 10, 5


@dataclass(frozen=True, eq=False)
class Dataset:
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    time: np.ndarray | None
    """Each row's rank."""
    rows: np.ndarray
    """Positions in the table as it was given."""
    classify: bool
    roles: dict[str, Any]
    """The names of the target, groups, weights and time columns."""
    left_out: dict[Any, str]
    notes: list[str]

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"

    @property
    def keywords(self) -> dict[str, Any]:
        """For a study."""
        return {"sample_weight": self.weight, "groups": self.groups}

    @property
    def n_units(self) -> int:
        """The number of groups, or without any, of rows."""
        return len(self.y if self.groups is None else np.unique(self.groups))

    def take(self, rows: np.ndarray) -> "Dataset":
        arrays = {name: getattr(self, name) for name in ("y", "weight", "groups", "time", "rows")}
        taken: dict[str, Any] = {name: None if a is None else a[rows] for name, a in arrays.items()}
        return replace(self, X=self.X.iloc[rows], **taken)

    def describe(self) -> str:
        what = "regression"
        if self.classify:
            what = f"classification into {listed(map(repr, np.unique(self.y).tolist()), 6)}"
        size = f"{counted(len(self.y), 'row')} and {counted(self.X.shape[1], 'feature')}"
        return f"Predicting {self.roles['target']!r} from {size}: {what}"

    def to_dict(self) -> dict[str, Any]:
        return self.roles | {
            "task": self.task,
            "classes": np.unique(self.y).tolist() if self.classify else None,
            "features": list(self.X.columns),
            "left_out": self.left_out,
            "n_rows": len(self.y),
        }


def make_dataset(
    table: pd.DataFrame,
    target: Any,
    *,
    groups: Any = None,
    weights: Any = None,
    time: Any = None,
    drop: Iterable[Any] = (),
    keep: Iterable[Any] = (),
    task: str = "auto",
    decimal: str | None = None,
    usual_mark: str | None = ".",
) -> Dataset:
    """Each role is a column's name, or a value per row. No decision looks at how a column bears on y."""
    check_choice("task", task, TASKS)
    if table.columns.has_duplicates:
        raise ValueError(
            f"Two columns are named {table.columns[table.columns.duplicated()][0]!r}: rename one."
        )
    if not len(table):
        raise ValueError("The table has no rows.")
    given = {"target": target, "groups": groups, "weights": weights, "time": time}
    named = {role: find_column(each, table) for role, each in given.items() if np.isscalar(each)}
    drop, keep = ([find_column(n, table) for n in ([c] if isinstance(c, str) else c)] for c in (drop, keep))
    taken = [*named.values(), *set(drop)]
    if len(set(taken)) < len(taken) or {named.get("target"), *drop} & set(keep):
        raise ValueError(
            "A column can have only one role: check target, groups, weights, time, drop and keep."
        )
    cells = {
        role: table[named[role]] if role in named else _per_row(role, each, table)
        for role, each in given.items()
        if each is not None
    }
    found = {role: read_column(each, decimal, usual_mark) for role, each in cells.items()}
    columns = {
        name: read_column(table[name], decimal, usual_mark)
        for name in table
        if name in keep or name not in taken
    }

    left_out = {name: why for name, c in columns.items() if name not in keep and (why := _unusable(c.labels))}
    notes: list[str] = []
    repeating = [
        n for n, why in left_out.items() if why == "an identifier" and identifiers.repeats(columns[n].labels)
    ]
    if repeating and groups is None:
        # Of nested identifiers, such as patients and their visits, the coarser keeps both whole.
        name = min(
            repeating, key=lambda n: (not identifiers.names_individuals(n), columns[n].labels.nunique())
        )
        found["groups"] = columns.pop(name)
        del left_out[name]
        notes.append(
            f"{name!r} is an identifier that repeats, so its {found['groups'].labels.nunique():,} values are "
            "the groups: none is on both sides of a split."
        )
    features = {name: column for name, column in columns.items() if name not in left_out}
    for why in dict.fromkeys(left_out.values()):
        notes.append(f"Left out as {why}: {', '.join(repr(n) for n in left_out if left_out[n] == why)}.")
    if not features:
        remedy = [*notes, "Name one under keep."] if notes else []
        raise ValueError(" ".join(["No column is left to predict from.", *remedy]))
    notes += [
        f"{name!r} holds numbers but also {strays}, read as missing."
        for name, c in features.items()
        if (strays := c.strays)
    ]

    rows = _usable_rows(found, notes)
    y, classify = _read_target(found["target"], rows, task, notes)
    X = pd.DataFrame({name: column.values for name, column in features.items()}, copy=False)
    return Dataset(
        X=X if len(rows) == len(X) else X.iloc[rows],
        y=y,
        weight=found["weights"].values.to_numpy(float, na_value=np.nan)[rows] if "weights" in found else None,
        groups=identifiers.group_numbers(found["groups"].labels.iloc[rows]) if "groups" in found else None,
        time=time_ranks(found["time"].values.iloc[rows]) if "time" in found else None,
        rows=rows,
        classify=classify,
        roles={role: found[role].cells.name if role in found else None for role in given},
        left_out=left_out,
        notes=notes,
    )


def _per_row(role: str, values: Any, table: pd.DataFrame) -> pd.Series:
    name = getattr(values, "name", None) or {"target": "y"}.get(role, role)
    if not isinstance(values, pd.Series):
        keeps_types = isinstance(values, list | pd.Categorical) and np.ndim(values) == 1
        values = pd.Series(values if keeps_types else as_vector(name, values))
    check_length(name, np.empty(len(values), bool), len(table))
    return values.set_axis(table.index).rename(name)


def _unusable(values: pd.Series) -> str | None:
    if not values.count():
        return "empty"
    if identifiers.is_row_index(values):
        return "a row index"
    if is_date(values):
        return "a date"
    if values.dtype.kind == "m":
        return "a duration"
    return "an identifier" if identifiers.is_identifier(values) else None


def _usable_rows(found: dict[str, Column], notes: list[str]) -> np.ndarray:
    target = found["target"]
    usable = target.values.notna().to_numpy()
    if not usable.any():
        raise ValueError(f"The target {target.cells.name!r} is empty in every row.")
    if (missing := np.flatnonzero(~usable)).size:
        where = listed(place(target.cells, row) for row in missing)
        words = f" It holds numbers but also {target.strays}." if target.strays else ""
        notes.append(f"Left out {counted(missing.size, 'row')} without a target: {where}.{words}")
    if (weights := found.get("weights")) is not None:
        numbers = pd.to_numeric(weights.values, errors="coerce").to_numpy(float, na_value=np.nan)
        if (bad := np.flatnonzero(usable & ~(numbers >= 0))).size or not weights.is_numbers:
            row = bad[0] if bad.size else 0
            cell = "nothing" if pd.isna(weights.cells.iloc[row]) else repr(str(weights.cells.iloc[row]))
            raise ValueError(
                f"The weights {weights.cells.name!r} have {cell} on {place(weights.cells, row)}. "
                "Every row needs a number that is 0 or more."
            )
        if n_zero := int((usable & (numbers == 0)).sum()):
            notes.append(f"Left out {counted(n_zero, 'row')} of weight zero.")
        if not (usable := usable & (numbers > 0)).any():
            raise ValueError("Every weight is zero: give some rows a positive weight.")
    return np.flatnonzero(usable)


def _read_target(column: Column, rows: np.ndarray, task: str, notes: list[str]) -> tuple[np.ndarray, bool]:
    y, name = column.values.iloc[rows], column.cells.name
    counts = y.value_counts().loc[lambda counts: counts > 0]
    if len(counts) < 2:
        raise ValueError(
            f"The target {name!r} is {str(y.iloc[0])!r} in every row: there is nothing to predict."
        )
    whole = column.is_numbers and not (y % 1).any() and float(y.abs().max()) < 2**53
    classify = task == "classification" or not column.is_numbers or (task == "auto" and len(counts) == 2)
    if task == "auto" and whole and 2 < len(counts) <= _MAX_CODED_CLASSES:
        classify = bool(
            y.max() <= _MAX_CODED_CLASSES and np.ptp(y) < len(counts) and counts.min() >= _MIN_PER_CODED_CLASS
        )
        kind, other = ("classes", "regression") if classify else ("a quantity", "classification")
        notes.append(
            f"The target's {len(counts)} whole numbers are read as {kind}. If not, set the task to {other}."
        )
    if not classify:
        return y.to_numpy(float), False
    examples = listed(map(repr, map(str, counts.index)))
    if task == "regression":
        raise ValueError(f"Regression needs numbers, but the target {name!r} has {examples}.")
    if len(counts) > max(2, min(2 * len(y) ** 0.5, len(y) / 4)):
        raise ValueError(
            f"The target {name!r} has {len(counts):,} different values: {examples}. "
            "It must hold numbers, or classes that each recur."
        )
    spellings = counts.index.astype(str)
    if (twins := spellings[spellings.str.strip().str.casefold().duplicated(keep=False)]).size:
        raise ValueError(
            f"The target {name!r} spells a class in several ways, {list(twins)}: use one spelling."
        )
    if whole:
        return y.to_numpy(int), True
    labels = np.array(y.tolist())  # Fractions are labels all the same.
    return labels if labels.dtype.kind in "biU" else labels.astype(str), True
