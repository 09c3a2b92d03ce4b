"""Draw patching maps and overlaps, and the parts that other interventions' plots share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from probe.analyses.patching.map_cells import standing
from probe.analyses.patching.maps import EffectMap
from probe.core.plotting import DIVERGING, grid, panels, points, set_title, shared_legend


def draw_maps(figure: Figure, maps: Sequence[EffectMap]) -> None:
    """Draw patching effects as heat maps, with layers across and regions, heads or neurons down."""
    height = 1.5 + 0.25 * max(len(found.grid) for found in maps)
    for axes, found in zip(grid(figure, len(maps), 2, (6.2, height)), maps, strict=True):
        cells = found.grid
        image = axes.imshow(cells, DIVERGING, Normalize(-found.limit, found.limit), aspect="auto")
        axes.set_xticks(range(cells.shape[1]), cells.columns, fontsize=points(8, "xtick.labelsize"))
        axes.set_yticks(range(cells.shape[0]), cells.index, parse_math=False)
        axes.set_xlabel(
            "; ".join(["Layer", *_mark_cells(axes, found)]), fontsize=points(9, "axes.labelsize")
        )
        title = f"{found.paradigm}: {found.site}, {found.standing}\n{found.method}"
        axes.set_title(title, fontsize=points(9, "axes.titlesize"), parse_math=False)
        figure.colorbar(image, ax=axes, label=found.unit)


def _mark_cells(axes: Axes, found: EffectMap) -> Iterator[str]:
    """Hatch the cells whose effect is known in advance, and frame exact cells among estimates.

    Yields an explanation of each kind of mark that was drawn, for the axis label.
    """
    cells, places = found.cells, found.grid
    marks: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "hatched: fixed by the design": (cells["fixed"], {"hatch": "////", "ec": "#999", "lw": 0}),
        "framed: patched exactly": (cells["patched_exactly"] & (not found.exact), {"lw": 1.2}),
    }
    for label, (marked, style) in marks.items():
        for row, layer in cells.loc[marked, ["row", "layer"]].to_numpy():
            corner = places.columns.get_loc(layer) - 0.5, places.index.get_loc(row) - 0.5
            axes.add_artist(Rectangle(corner, 1, 1, fill=False, **style))
        if marked.any():
            yield label


def draw_overlap(figure: Figure, table: pd.DataFrame) -> None:
    """Draw a paradigm-by-paradigm matrix of how many top components each two have in common."""
    own = table[
        (table["first"] == table["second"]) & (table["first_suite"] == table["second_suite"])
    ]
    several, k = own["first_suite"].nunique() > 1, table["k"].iloc[0]
    names = own["first_suite"] + "/" + own["first"] if several else own["first"]
    names = names + np.where(own["caution"] != "", " *", "")
    shared = table["shared"].to_numpy(float, na_value=np.nan).reshape(len(own), -1)
    figure.set_size_inches(4.6 + 0.3 * len(own), 3.2 + 0.3 * len(own))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shared, cmap="Blues", vmin=0, vmax=k), label="shared", shrink=0.7)
    for (row, column), count in np.ndenumerate(shared if len(own) <= 30 else shared[:0]):
        colour, text = "white" if count > k / 2 else "black", f"{count:.0f}".replace("nan", "–")
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=points(8))
    axes.set_yticks(range(len(own)), names, parse_math=False, fontsize=points(8, "ytick.labelsize"))
    axes.set_xticks(
        range(len(own)),
        names,
        parse_math=False,
        fontsize=points(8, "xtick.labelsize"),
        rotation=45,
        ha="right",
    )
    title = f"Top {k} of {table['components'].iloc[0]} at {table['site'].iloc[0]} in common"
    title += f"; {table['expected'].max():.1f} by chance"
    title += "\nDiagonal: two halves of the pairs"
    figure.suptitle(
        title + (". *No finding" if own["caution"].any() else ""),
        fontsize=points(9, "figure.titlesize"),
    )


def held_out_panels(
    figure: Figure, table: pd.DataFrame, key: list[str], title: str
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Yield a titled panel and its rows for each group of `table` with the same values of `key`.

    `title` is a format string over the table's columns. Once the caller has drawn on every panel, a
    shared legend is added.
    """
    for axes, rows in panels(figure, table, key, 3, (4.4, 3.4)):
        title_held_out(axes, rows, title)
        yield axes, rows
    shared_legend(figure, columns=3)


def title_held_out(axes: Axes, rows: pd.DataFrame, details: str) -> None:
    """Title a panel with its paradigm and number of held-out pairs, and a second line.

    `details` is a format string for that line, which is filled in from the first of `rows`. The
    x axis gets whole numbers as ticks.
    """
    first, tested = rows.iloc[0], standing(int(rows["pairs"].max()))
    set_title(axes, f"{first['paradigm']}: {tested} held out\n{details.format_map(first)}")
    axes.locator_params("x", integer=True, min_n_ticks=1)
