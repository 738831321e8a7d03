"""A classifier's curves and confusion matrix."""

from typing import Any

import numpy as np
import pandas as pd

from jaxml.plots.axes import finish, legible, literal, new_axes

_MAX_WRITTEN, _MAX_TICKS = 15, 40
_REFERENCE: dict[str, Any] = {"color": "0.6", "linestyle": ":", "linewidth": 1, "zorder": 1}


def unit_curve(
    x: np.ndarray,
    y: np.ndarray,
    band: pd.DataFrame | None,
    chance: Any,
    names: tuple[str, str, str],
    ax: Any,
    steps: bool = False,
) -> Any:
    """A curve over 0 to 1 with its band, above the line that chance gives. ``names``: x, y and the curve."""
    ax = new_axes(ax)
    if steps:  # Later points at the same x would hang below each step as whiskers.
        x, first = np.unique(x, return_index=True)
        y = y[first]
    (line,) = ax.plot(x, y, drawstyle="steps-pre" if steps else "default", label=literal(names[2]))
    if band is not None:
        ax.fill_between(band.index, band["low"], band["high"], color=line.get_color(), alpha=0.2, linewidth=0)
    for earlier in ax.lines:  # One entry, and the last, however many curves share the axes.
        if earlier.get_label() == "chance":
            earlier.set_label("_chance")
    ax.plot(*chance, label="chance", **_REFERENCE)
    ax.set_xlim(-0.02, 1.02)
    ax.update_datalim([(0, 0)])
    ax.autoscale(axis="y")
    return finish(ax, *names[:2])


def heat_map(table: pd.DataFrame, ax: Any) -> Any:
    """Shaded by each cell's share of its row, so that a rare class's mistakes show as well."""
    ax, counts = new_axes(ax), table.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="share of the true class")
    ticks = range(0, len(table), -(-len(table) // _MAX_TICKS))
    names = [literal(str(table.index[tick])) for tick in ticks]
    ax.set_xticks(ticks, names, rotation=90 if sum(map(len, names)) > 40 else 0)
    ax.set_yticks(ticks, names)
    ax.set(xlabel="predicted", ylabel="true")
    for (row, column), count in np.ndenumerate(counts) if len(table) <= _MAX_WRITTEN else ():
        text = f"{count:,.0f}" if count % 1 == 0 or count >= 1000 else f"{count:.3g}"
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour)
    return legible(ax)


def precision_against_recall(parts: pd.DataFrame, averages: pd.DataFrame, ax: Any) -> Any:
    """Each two-class problem as a point, with their averages marked."""
    ax = new_axes(ax)
    ax.plot(parts["recall"], parts["precision"], "o", alpha=0.6, label="each")
    for (name, row), marker in zip(averages.iterrows(), "Ds", strict=True):
        ax.plot(row["recall"], row["precision"], marker, color="black", mfc="none", markersize=8, label=name)
    return finish(ax, "recall", "precision")
