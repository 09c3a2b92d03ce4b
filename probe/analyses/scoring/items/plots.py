"""Draw surprisal region by region, and the effects of factors on it."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from paradigms.errors import OptionError
from probe.core.plotting import COLOURS, panels, points, set_title

_MARKERS = "os^Dv<>P"


def draw_regions(figure: Figure, means: pd.DataFrame) -> None:
    """Draw each paradigm's mean surprisal by region, with a line for each condition."""
    _draw_lines(figure, means, means["condition"], "surprisal", "Mean surprisal")


def draw_effects(figure: Figure, effects: pd.DataFrame) -> None:
    """Draw each paradigm's main effects and interactions by region."""
    if effects.empty:
        raise OptionError("These sentences have no conditions, so there are no effects to draw.")
    lines = effects["term"] + ": " + effects["contrast"]
    _draw_lines(figure, effects, lines, "effect", "Effect on surprisal")


def _draw_lines(figure: Figure, table: pd.DataFrame, lines: pd.Series, y: str, label: str) -> None:
    """Draw a panel for each paradigm. Lines are set a little apart, so that intervals show."""
    for axes, rows in panels(figure, table, ["suite", "paradigm"], 3, (5.6, 3.9)):
        regions, groups = list(rows["region"].unique()), list(rows.groupby(lines, sort=False))
        shifts = (np.arange(len(groups)) - (len(groups) - 1) / 2) * min(0.07, 0.5 / len(groups))
        styles = zip(groups, shifts, cycle(COLOURS), cycle(_MARKERS))
        handles = []
        for (_, own), shift, colour, marker in styles:
            x = own["region"].map(regions.index).to_numpy(float) + shift
            handles += axes.plot(
                x, own[y], marker=marker, markersize=4, color=colour, linewidth=1.2
            )
            axes.vlines(x, own["low"], own["high"], color=colour, linewidth=1)
        if y == "effect":
            axes.axhline(0, color="#888888", linewidth=0.8, zorder=0)
        slant: Any = {"rotation": 30, "ha": "right"} if len("".join(regions)) > 40 else {}
        axes.set_xticks(range(len(regions)), regions, parse_math=False, **slant)
        axes.set_xlabel("Region. Bars are 95% intervals by item")
        axes.set_ylabel(f"{label} ({rows['unit'].iloc[0]})")
        # A label that starts with _ would be left out, so the texts are set afterwards.
        legend = axes.legend(
            handles, ["-"] * len(handles), frameon=False, fontsize=points(8, "legend.fontsize")
        )
        for text, (name, _) in zip(legend.get_texts(), groups, strict=True):
            text.set(text=name, parse_math=False)
        set_title(axes, f"{rows['paradigm'].iloc[0]} ({rows['items'].iloc[0]} items)")
