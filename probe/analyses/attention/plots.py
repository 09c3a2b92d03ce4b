"""Draw attention between regions and between tokens, and the effects of blocking it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paradigms.pairs import SIDES
from probe.analyses.attention.findings import telling_head
from probe.analyses.attention.record import PANEL, REGIONS
from probe.core.plotting import DIVERGING, points, set_title
from probe.core.results import rows_of

_SHARES: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1}
_LABEL = "Share of attention"


def draw_attention(
    figure: Figure, masses: pd.DataFrame, _: pd.DataFrame, knockouts: pd.DataFrame
) -> None:
    """For each paradigm, draw one telling head's attention, and beneath it the knock-outs."""
    groups = [(own, rows_of(knockouts, own, PANEL)) for _, own in masses.groupby(PANEL, sort=False)]
    heights = [h for _, own in groups for h in [3.4, *[_height(own)] * bool(len(own))]]
    figure.set_size_inches(8, sum(heights))
    parts = iter(figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0])
    for own, blocked in groups:
        (layer, head), why = telling_head(own, blocked)
        rows, part = own[(own["layer"] == layer) & (own["head"] == head)], next(parts)
        part.suptitle(
            f"{rows['paradigm'].iloc[0]}: head {layer}.{head}, {why}",
            fontsize=points(9, "figure.titlesize"),
            parse_math=False,
        )
        panels = part.subplots(1, 2, sharey=True)
        for axes, side in zip(panels, SIDES, strict=True):
            image = _heat(
                axes, _pivot(rows, "from_region", "to_region", side), f"{side} sentences", **_SHARES
            )
            axes.set_xlabel("Region attended to")
        panels[0].set_ylabel("Region that attends")
        part.colorbar(image, ax=panels, label=_LABEL)
        if len(blocked):
            _draw_knockouts(next(parts).subplots(), blocked)


def draw_heads(figure: Figure, rows: pd.DataFrame) -> None:
    """Draw the attention between two regions for every head: good, bad and their difference."""
    figure.set_size_inches(10, 1.6 + 0.2 * rows["head"].nunique())
    first, panels = rows.iloc[0], figure.subplots(1, 3, sharey=True)
    title = (
        f"{first['paradigm']}: attention from “{first['from_region']}” to “{first['to_region']}”"
    )
    figure.suptitle(title, fontsize=points(10, "figure.titlesize"), parse_math=False)
    for axes, side in zip(panels, SIDES, strict=False):
        image = _heat(axes, _pivot(rows, "head", "layer", side), f"{side} sentences", **_SHARES)
    figure.colorbar(image, ax=panels[:2], label=_LABEL)
    limit = max(rows["difference"].abs().max(), 0.01)
    cells = _pivot(rows, "head", "layer", "difference")
    figure.colorbar(
        _heat(panels[2], cells, "good less bad", cmap=DIVERGING, vmin=-limit, vmax=limit)
    )
    panels[0].set_ylabel("Head")
    figure.supxlabel("Layer", fontsize=points(10, "axes.labelsize"))


def draw_tokens(figure: Any, rows: pd.DataFrame) -> None:
    """Draw one head's attention from each token to each token, in a pair's two sentences."""
    size, first = 1.4 + 0.2 * (rows["to_position"].max() + 1), rows.iloc[0]
    figure.set_size_inches(2 * size + 0.8, size + 0.3)
    title = f"{first['paradigm']}, pair {first['pair_id']}: head {first['layer']}.{first['head']}"
    figure.suptitle(title, fontsize=points(9, "figure.titlesize"), parse_math=False)
    panels = figure.subplots(1, 2)
    for axes, side in zip(panels, SIDES, strict=True):
        own = rows[rows["side"] == side]
        cells = _pivot(own, "from_position", "to_position", "weight")
        tokens = own.drop_duplicates("to_position")["to_token"].str.strip().tolist()
        image = _heat(
            axes, cells.set_axis(tokens).set_axis(tokens, axis=1), f"{side} sentence", **_SHARES
        )
        axes.set_xlabel("Token attended to")
    panels[0].set_ylabel("Token that attends")
    figure.colorbar(image, ax=panels, label=_LABEL)


def _draw_knockouts(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows.assign(row=rows[REGIONS[0]] + " to " + rows[REGIONS[1]])
    rows = rows.assign(span=rows["last_layer"] - rows["first_layer"])
    rows = rows.sort_values(["span", "first_layer"], kind="stable")
    if clear := rows["lost"].notna().any():
        values, label = rows["lost"], "Share of the preference lost"
    else:
        values, label = rows["gap"] - rows["gap_blocked"], "Nats lost (no clear preference)"
    limit = 1.0 if clear else max(values.abs().max(), 1e-3)
    cells = _pivot(rows.assign(value=values), "row", "layers", "value")
    title = f"Attention blocked: {rows['pairs'].max()} pairs, design {rows['design'].iloc[0]}"
    image = _heat(axes, cells, title, cmap=DIVERGING, vmin=-limit, vmax=limit)
    axes.set_xlabel("Layers")
    axes.figure.colorbar(image, ax=axes, label=label)


def _height(knockouts: pd.DataFrame) -> float:
    return max(2.6, 1.4 + 0.25 * len(knockouts.drop_duplicates(REGIONS)))


def _pivot(rows: pd.DataFrame, down: str, across: str, values: str) -> pd.DataFrame:
    """Lay out values with their rows and columns in the order in which they first occur."""
    cells = rows.pivot(index=down, columns=across, values=values)
    return cells.loc[rows[down].unique(), rows[across].unique()]


def _heat(axes: Axes, cells: pd.DataFrame, title: str, **style: Any) -> Any:
    image = axes.imshow(cells.to_numpy(float), aspect="auto", **style)
    across: Sequence[str] = [*map(str, cells.columns)]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    slant = slant if max(map(len, across)) > 2 else {}
    axes.set_xticks(
        range(len(across)), across, fontsize=points(8, "xtick.labelsize"), parse_math=False, **slant
    )
    axes.set_yticks(
        range(len(cells)),
        [*map(str, cells.index)],
        fontsize=points(8, "ytick.labelsize"),
        parse_math=False,
    )
    set_title(axes, title)
    return image
