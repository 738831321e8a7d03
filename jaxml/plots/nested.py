"""The scores of a nested cross-validation."""

from typing import Any

import numpy as np

from jaxml.plots.axes import finish, literal, new_axes, settings_label

_MAX_LABELLED = 6


def nested_scores(test: Any, inner: Any, mean: float, choices: list[dict[str, Any]], ax: Any) -> Any:
    """Each outer split's two scores. A few splits are labelled with what they chose."""
    ax, split = new_axes(ax), np.arange(test.size)
    size = 6 if test.size <= 100 else 2
    ax.plot(split, test, "o", markersize=size, label="outer test rows")
    ax.axhline(mean, color="C0", linewidth=1, label="their mean")
    ax.plot(split, inner, "s", markersize=size, markerfacecolor="none", label="best of the inner sweep")
    ax.xaxis.get_major_locator().set_params(integer=True)
    if test.size <= _MAX_LABELLED:
        labels = [f"{number}\n" + settings_label(choice, "\n") for number, choice in enumerate(choices)]
        ax.set_xticks(split, [literal(label.strip("\n")) for label in labels], fontsize="small")
    return finish(ax, "outer split", test.name)
