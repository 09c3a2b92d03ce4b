"""Draw the results of erasure onto a figure: each conclusion, and the curves of single layers."""

from collections.abc import Callable
from functools import partial
from textwrap import fill

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from probe.analyses.erasure.columns import AT_ONCE, NO_CONCLUSION, PANEL
from probe.analyses.erasure.conclusions import SMALLEST_LOSS
from probe.analyses.patching.map_cells import standing
from probe.analyses.patching.plots import title_held_out
from probe.core.plotting import LINES, draw_band, grid, points, set_title, shared_legend

_LOSSES = {
    "lost": ("feature erased", "model"),
    "random_lost": ("random, same rank", "untrained"),
    "matched_lost": ("random, same distance", "control"),
}


def draw_erasure(figure: Figure, table: pd.DataFrame) -> None:
    """Draw the erasures, in a group of panels for each paradigm, target, site and region.

    An erasure at several layers together has a panel of the margin that was lost. The erasures of
    single layers share a panel of accuracy by layer.
    """
    panels: list[Callable[[Axes], None]] = []
    for _, rows in table.groupby(PANEL, sort=False, dropna=False):
        at_once = rows["erased"] == AT_ONCE
        panels += [partial(_draw_conclusion, row=row) for _, row in rows[at_once].iterrows()]
        if not at_once.all():
            panels.append(partial(_draw_layers, rows=rows[~at_once], alone=not at_once.any()))
    for axes, draw in zip(grid(figure, len(panels), 2, (5.4, 4.0)), panels, strict=True):
        draw(axes)
    if (table["erased"] != AT_ONCE).any():
        shared_legend(figure)


def _draw_conclusion(axes: Axes, row: pd.Series) -> None:
    """Plot the share of the model's preference that an erasure and its two controls remove."""
    title = f"{row['paradigm']}: {row['conclusion']}\n{standing(int(row['pairs']))}, "
    what = "" if pd.isna(row["feature"]) else f"{row['feature']} from {row['regions']}, "
    title += f"{what}{row['site']} {row['layers']}"
    set_title(axes, title, wrap=True)
    for place, (column, (_, style)) in enumerate(_LOSSES.items()):
        if pd.notna(row[column]):
            axes.plot(place, row[column], "o", c=LINES[style][0])
            axes.vlines(place, row[f"{column}_low"], row[f"{column}_high"], color=LINES[style][0])
    if pd.isna(row["lost"]):
        axes.text(0.5, 0.5, "No loss can be given", ha="center", transform=axes.transAxes)
    axes.axhline(0, color="#888888", linewidth=0.8)
    axes.axhline(SMALLEST_LOSS, color="#888888", linewidth=0.8, linestyle=":")
    axes.set_xticks(
        range(len(_LOSSES)),
        [label for label, _ in _LOSSES.values()],
        fontsize=points(8, "xtick.labelsize"),
    )
    low, high = axes.get_ylim()
    axes.set(xlim=(-0.5, 2.5), ylim=(min(low, -0.1), max(high, 1.05)))
    axes.set_ylabel("Share of the margin lost")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _note(axes, row["reason"])


def _draw_layers(axes: Axes, rows: pd.DataFrame, *, alone: bool) -> None:
    """Plot accuracy against the one layer erased. If `alone`, note that this is no conclusion."""
    for name, style in (("nothing", "permuted"), ("random", "untrained"), ("target", "model")):
        own = rows[rows["erased"] == name].sort_values("layer")
        layers, accuracy = own["layer"].astype(float), own[["accuracy", "low", "high"]]
        draw_band(axes, layers, accuracy, *LINES[style], f"{name} erased")
    axes.plot(layers, own["remaining"], "x", c="#444444", label="share remaining")
    axes.axhline(0.5, color="#888888", linewidth=0.8)
    axes.set(xlabel="The one layer erased", ylabel="SLLN-LP accuracy")
    axes.set_ylim(0, max(1.02, axes.get_ylim()[1]))
    title_held_out(axes, rows, "{target} from {site}, {region}")
    if alone:
        _note(axes, NO_CONCLUSION)


def _note(axes: Axes, text: str) -> None:
    """Write a wrapped note below the label of a panel's horizontal axis."""
    place = {"xycoords": ("axes fraction", axes.xaxis.label), "textcoords": "offset points"}
    style = {"fontsize": points(8), "va": "top", "parse_math": False}
    axes.annotate(fill(text, 72), (0, 0), (0, -6), **place, **style)  # type: ignore[arg-type]
