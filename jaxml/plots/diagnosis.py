"""A diagnosis: the remedies' gains, and the learning curve against what is reachable."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from jaxml.core.display import rounded
from jaxml.plots.axes import BLUE, RED, TEST, TRAIN, finish, legible, literal, new_axes

_WILD = 3
"""Values this many times beyond those that matter are left off the axes."""
_LINE = 38
"""Characters in a label's line."""


def gains(table: pd.DataFrame, metric: str, verdict: str, ax: Any) -> Any:
    """A point and an interval for each remedy, from the top down."""
    ax, measured = new_axes(ax), table.dropna(subset="gain")
    ax.axvline(0, color="0.5", linewidth=0.8)
    ends = np.nan_to_num(measured[["gain", "low", "high"]].to_numpy(float))
    high = ends.max(initial=0)
    low = max(ends.min(initial=0), -_WILD * high) if high else ends.min(initial=0)
    labels = []
    for place, row in enumerate(table.itertuples()):
        extrapolated = row.status == "extrapolated"
        labels.append(f"{row.remedy}\n{row.status if np.isnan(row.gain) else fill(row.detail, _LINE)}")
        labels[-1] += ", extrapolated" * extrapolated
        colour = BLUE if row.low > 0 else RED if row.high < 0 else "0.4"
        ax.plot([row.low, row.high], [place] * 2, color=colour, linestyle="--" if extrapolated else "-")
        ax.plot(row.gain, place, "o", color=colour, mfc="white" if extrapolated else colour)
        if row.gain < low:
            text = f"← {rounded(row.gain, 3)}, off the scale"
            ax.annotate(
                text, (low, place), (0, 5), textcoords="offset points", color=colour, fontsize="small"
            )
    ax.set_yticks(range(len(table)), [literal(label) for label in labels], fontsize="small")
    if high > low:
        ax.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    ax.set(
        xlabel=literal(f"gain in validation {metric}, with 95% interval"),
        ylim=(len(table) - 0.5, -0.5),
        title=f"Verdict: {verdict}",
    )
    ax.grid(alpha=0.25, axis="x")
    ax.locator_params("x", nbins=5)
    return legible(ax)


def errors_by_size(
    curve: pd.DataFrame, doubled: np.ndarray, reachable: tuple[float, str], metric: str, verdict: str, ax: Any
) -> Any:
    """``doubled`` is the validation score to expect from twice the rows, and the ends of its interval."""
    ax, last = new_axes(ax), curve.iloc[-1]
    ax.plot(curve["rows"], curve["validation"], label="validation", **TEST)
    ax.plot(curve["rows"], curve["train"], label="training", **TRAIN)
    if np.isfinite(doubled[0]):
        rows, scores = [last["rows"], 2 * last["rows"]], [last["validation"], doubled[0]]
        ax.plot(rows, scores, "o:", color=RED, mfc="white", markevery=[1], label="extrapolated")
        ax.vlines(rows[1], *doubled[1:], color=RED, linewidth=1)
    ax.axhline(
        reachable[0], color="0.3", linewidth=1, label=literal(fill(f"reachable ({reachable[1]})", _LINE))
    )
    values = np.append(curve[["train", "validation"]], reachable[0])
    top = _WILD * max(last["validation"], reachable[0])
    if values.min() >= 0 and values.max() > top > 0:
        ax.set_ylim(-0.03 * top, top)
    ax.set_title(f"Verdict: {verdict}")
    return finish(ax, "training rows", metric)
