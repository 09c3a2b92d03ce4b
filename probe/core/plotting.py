"""The colours and layouts that plots share. Nothing here changes matplotlib's global style."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rcParams, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from probe.core.phrases import count_text

# The colour and dashes of the model's curve and of each baseline's. The colours are Okabe and
# Ito's, which colour-blind readers can tell apart.
LINES = {
    "model": ("#0072B2", "-"),
    "untrained": ("#D55E00", "--"),
    "surface": ("#009E73", "-."),
    "permuted": ("#888888", ":"),
    "control": ("#CC79A7", "--"),
}
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DIVERGING = colormaps["RdBu_r"].with_extremes(bad="#cccccc")


def is_users(setting: Any) -> bool:
    """Whether the user has changed one of matplotlib's settings, which then goes before ours."""
    return bool(rcParams[setting] != rcParamsDefault[setting])


def points(size: float, setting: Any = "font.size") -> Any:
    """Give a font size: the user's own for this `setting`, or else ours, scaled to their font."""
    if setting != "font.size" and is_users(setting):
        return rcParams[setting]
    return size * rcParams["font.size"] / rcParamsDefault["font.size"]


def draw_agreement(figure: Figure, table: pd.DataFrame) -> None:
    """Draw, for each paradigm, how often people's judgements agree with the pairs' labels."""
    axes = draw_shares(figure, table, "agreement", "paradigm")
    axes.set_xlabel("Agreement with the labels, with 95% interval")


def draw_shares(figure: Figure, table: pd.DataFrame, column: str, level: str) -> Axes:
    """Draw the proportions in `column` as dots, with their intervals and a line at chance.

    Each row is labelled with its suite and with the column `level`, such as "paradigm".
    """
    figure.set_size_inches(6.4, 1.0 + 0.3 * len(table))
    axes = row_axes(figure.subplots(), table["suite"] + " / " + table[level])
    rows, value = np.arange(len(table)), table[column]
    errors = [value - table["low"], table["high"] - value]
    colour = LINES["model"][0]
    axes.errorbar(value, rows, xerr=errors, fmt="o", color=colour, capsize=3, label="model")
    axes.axvline(0.5, color="#888888", linewidth=0.8)
    axes.set_xlim(0, 1.02)
    return axes


def row_axes(axes: Axes, labels: Collection[str], **style: Any) -> Axes:
    """Give the axes a labelled row for each label, from y = 0 at the top downwards."""
    axes.set_yticks(range(len(labels)), labels, parse_math=False, **style)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def grid(figure: Figure, count: int, most_columns: int, size: tuple[float, float]) -> list[Axes]:
    """Fill the figure with `count` panels, row by row. `size` is one panel's, in inches."""
    columns = min(count, most_columns)
    rows = -(-count // columns)
    figure.set_size_inches(size[0] * columns, size[1] * rows)
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def panels(
    figure: Figure, table: pd.DataFrame, key: list[str], columns: int, size: tuple[float, float]
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Make a `grid` with a panel for each value of the columns `key`. Give each with its rows."""
    groups = [rows for _, rows in table.groupby(key, sort=False, dropna=False)]
    return zip(grid(figure, len(groups), columns, size), groups, strict=True)


def set_title(axes: Axes, title: str, **style: Any) -> None:
    """Give a panel its title, and take away the top and the right side of its frame."""
    axes.set_title(title, fontsize=points(9, "axes.titlesize"), parse_math=False, **style)
    axes.spines[["top", "right"]].set_visible(False)


def draw_band(
    axes: Axes, x: pd.Series, y: pd.DataFrame, colour: str, dashes: str, label: str | None
) -> None:
    """Draw a line with its interval. The three columns of `y` are the value and its two bounds."""
    value, low, high = y.to_numpy(float).T
    axes.plot(x, value, dashes, c=colour, marker=".", label=label)
    if len(x) > 1:
        axes.fill_between(x, low, high, fc=colour, alpha=0.12)
    else:
        axes.vlines(x, low, high, color=colour, alpha=0.5)


def shared_legend(figure: Figure, *, columns: int = 4) -> None:
    """Put one legend under the figure, in which each label of any panel appears once."""
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for own in entries for handle, label in own}
    style = {"frameon": False, "fontsize": points(8, "legend.fontsize"), "columnspacing": 1}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns, **style)


def token_axis(axes: Axes, tokens: pd.Series) -> np.ndarray:
    """Make the x axis a log scale of training tokens, and return the x value of each count.

    A log scale has no zero, so an untrained model is placed a little to the left of the others, at
    a tick that is labelled 0.
    """
    positive = tokens[tokens > 0]
    least, most = (positive.min(), positive.max()) if len(positive) else (1, 1)
    zero = least / max(3, (most / least) ** 0.2)
    powers = 10.0 ** np.arange(np.ceil(np.log10(least)), np.floor(np.log10(most)) + 1)
    ticks = list(powers[:: 1 + len(powers) // 5]) if len(powers) > 1 else [least, most]
    axes.set_xscale("log")
    axes.set_xticks([zero] * (len(positive) < len(tokens)) + ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: count_text(0 if x == zero else x)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Tokens seen")
    axes.spines[["top", "right"]].set_visible(False)
    return np.where(tokens > 0, tokens, zero)
