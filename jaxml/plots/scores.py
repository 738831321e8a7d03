"""A study's scores."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxml.plots.axes import (
    BLUE,
    RED,
    finish,
    literal,
    name_sides,
    new_axes,
    place,
    plain_ticks,
    settings_label,
)

_MAX_LINES, _MAX_NAMED_KEYS = 10, 2
_TRAIN_STYLE: dict[str, Any] = {"linestyle": "--", "linewidth": 1.0, "alpha": 0.7}


def score_curves(
    table: pd.DataFrame,
    keys: list[str],
    x: str,
    metric: str,
    marks: Mapping[str, int | None],
    richer: int,
    ax: Any,
) -> Any:
    """``table`` has a row per candidate, as from ``to_frame()``. ``marks`` name the rows to point out.

    ``richer`` is 1 or -1 where the model is known to grow more flexible as x rises or falls, and otherwise 0.
    """
    ax = new_axes(ax)
    position = place(ax, table[x])
    test, error, train = (
        table.get(name) for name in (f"test_{metric}", f"test_{metric}_se", f"train_{metric}")
    )
    others = [key for key in keys if key != x]
    names = pd.Series("test", table.index)
    if others:
        names = table[others].astype(object).apply(settings_label, axis=1)
    marked = [row for row in marks.values() if row is not None]
    lines = list(dict.fromkeys(names))
    # With many lines, colours no longer tell them apart: only those through a marked point keep one.
    coloured = lines if len(lines) <= _MAX_LINES else list(dict.fromkeys(names[marked]))
    for name, rows in position.sort_values(kind="stable").groupby(names, sort=False):
        if name not in coloured:
            marker = "." if len(rows) == 1 else None
            ax.plot(rows, test[rows.index], color="0.8", linewidth=0.7, marker=marker)
    for number, name in enumerate(coloured):
        rows, colour = position[names == name].sort_values(kind="stable"), f"C{number}"
        mean, spread, marker = test[rows.index], error[rows.index], "o" if len(rows) < 12 else None
        ax.plot(rows, mean, color=colour, label=literal(name), marker=marker, markersize=4)
        ax.fill_between(rows, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
        if train is not None:
            ax.plot(rows, train[rows.index], color=colour, **_TRAIN_STYLE)
    if train is not None:
        ax.plot([], [], color="0.3", label="training rows", **_TRAIN_STYLE)
    for (label, row), marker in zip(marks.items(), "*D", strict=True):
        if row is not None:
            size = 13 if marker == "*" else 6
            if marker == "*" and len(keys) <= _MAX_NAMED_KEYS:
                label += literal(": " + settings_label({key: table[key][row] for key in keys}))
            ax.plot(position[row], test[row], marker, color="black", markersize=size, label=label, zorder=3)
    if test.min() > 0 and test.max() > 5 * test.min():
        ax.set_yscale("log")
        plain_ticks(ax.yaxis)
    if richer and table[x].dtype.kind in "if" and table[x].nunique() > 1:
        name_sides(ax, *("underfitting", "overfitting")[::richer])
    return finish(ax, x, f"{metric} (mean ± standard error)")


def split_scores(test: Any, train: Any, ax: Any) -> Any:
    """One model's score on each split."""
    ax = new_axes(ax)
    size = 6 if test.size <= 100 else 2
    ax.plot(test["split"], test, "o", color=RED, markersize=size, label="test")
    if train is not None:
        ax.plot(
            train["split"], train, "s", color=BLUE, markersize=size, markerfacecolor="none", label="train"
        )
    ax.xaxis.get_major_locator().set_params(integer=True)
    return finish(ax, "split", test.name)
