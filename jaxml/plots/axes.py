"""What all plots share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "SimHei",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
)
_FIRST_IDEOGRAPH = "\u2e80"
# Colours that colour-blind readers tell apart, with dashes and markers that survive printing in grey.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
TRAIN: dict[str, Any] = {"color": BLUE, "linestyle": "--", "marker": "s"}
TEST: dict[str, Any] = {"color": RED, "marker": "o"}
_INCHES_PER_ROW = 0.32


def new_axes(ax: Any, n_rows: int | None = None) -> Any:
    """A new figure for a list of ``n_rows`` is as high as they need."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    size = None if n_rows is None else (8, 1.2 + _INCHES_PER_ROW * min(n_rows, 45))
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def finish(ax: Any, x: str, y: str) -> Any:
    ax.set(xlabel=literal(x), ylabel=literal(y), axisbelow=True)
    ax.grid(alpha=0.25)
    ax.legend(fontsize="small")
    return legible(ax)


def legible(ax: Any) -> Any:
    """Let Chinese text fall back on an installed font that has its characters. matplotlib's own has none."""
    from matplotlib.font_manager import fontManager

    legend = ax.get_legend()
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, *(legend.get_texts() if legend else ())]
    # Ticks that were given labels exist already. To ask for the others would make them, which is slow.
    texts += [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks]
    if chinese := [text for text in texts if max(text.get_text(), default="") >= _FIRST_IDEOGRAPH]:
        installed = set(fontManager.get_font_names())
        for text in chinese:
            text.set_fontfamily([*text.get_fontfamily(), *(f for f in _CHINESE_FONTS if f in installed)])
    return ax


def place(ax: Any, values: pd.Series) -> pd.Series:
    """Choose the x scale, and give each value its position."""
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        codes, labels = pd.factorize(pd.Series([label_of(value) for value in values]))
        ax.set_xticks(range(len(labels)), [literal(label) for label in labels])
        return pd.Series(codes, values.index)
    numbers = values.astype(float)
    positive = numbers[numbers > 0]
    if numbers.min() >= 0 and len(positive) and positive.max() >= 100 * positive.min():
        if numbers.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    elif (numbers % 1 == 0).all():
        ax.xaxis.get_major_locator().set_params(integer=True)
    return numbers


def name_sides(ax: Any, left: str, right: str) -> None:
    """Above the axes, what each direction means."""
    for edge, text in enumerate([f"← {left}", f"{right} →"]):
        style = {"ha": "right" if edge else "left", "va": "bottom", "color": "0.25", "style": "italic"}
        ax.annotate(text, (edge, 1), (0, 3), "axes fraction", "offset points", **style)


def plain_ticks(axis: Any) -> None:
    """On a logarithmic axis: numbers written out, and enough of them for a short range."""
    from matplotlib import ticker

    low, high = axis.get_view_interval()
    if axis.get_scale() == "log" and high < 300 * low:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def label_of(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else getattr(value, "__name__", str(value))


def settings_label(params: Mapping[Any, Any] | pd.Series, separator: str = ", ") -> str:
    return separator.join(f"{key}={label_of(value)}" for key, value in params.items())


def literal(text: str) -> str:
    """Keep matplotlib from reading the user's dollar signs as mathematics."""
    return text.replace("$", r"\$")
