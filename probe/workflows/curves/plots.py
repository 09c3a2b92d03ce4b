"""Plot accuracy, probes and patching effects against the number of training tokens."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from probe.analyses.probing.columns import PANEL
from probe.analyses.probing.plots import measure_of, note_placebos
from probe.core.phrases import count_text
from probe.core.plotting import (
    DIVERGING,
    LINES,
    panels,
    points,
    set_title,
    shared_legend,
    token_axis,
)
from probe.workflows.curves.shapes import Fit
from probe.workflows.curves.tables import CURVE

_BLUE, _ORANGE, _GREY = (LINES[name][0] for name in ("model", "untrained", "permuted"))


def draw_learning(figure: Figure, table: pd.DataFrame) -> None:
    """Draw a panel for each accuracy curve, and mark where it is acquired and where it dips."""
    for axes, rows in panels(figure, table, CURVE, 4, (2.9, 2.4)):
        first, tokens = rows.iloc[0], rows["tokens_seen"]
        x = token_axis(axes, tokens)
        axes.axhline(0.5, color="#bbbbbb", linewidth=0.8)
        axes.plot(x, rows["accuracy"], "o-", c=_BLUE, markersize=2.5, lw=1, label="accuracy, 95%")
        axes.fill_between(x, rows["low"], rows["high"], fc=_BLUE, alpha=0.15)
        if not pd.isna(first["ceiling"]):
            fine = np.geomspace(tokens[tokens > 0].min(), tokens.max())
            fitted = Fit(*first[list(Fit._fields)]).at(fine)
            axes.plot(fine, fitted, "--", c="#000000", lw=0.8, label="saturating fit")
        for column, mark, label in (("acquired_at", "*", "acquired"), ("dip_tokens", "v", "dip")):
            if (at := (tokens == first[column]).to_numpy()).any():
                axes.plot(x[at], rows["accuracy"][at], mark, c=_ORANGE, markersize=7, label=label)
        axes.set(ylim=(0, 1.03), ylabel="Accuracy")
        name = "all" if first["scope"] == "suite" else first["scope_name"]
        set_title(axes, f"{first['suite']} / {name}")
    shared_legend(figure)


def draw_probing(figure: Figure, probes: pd.DataFrame) -> None:
    """Draw each layer's probe over training, beside the untrained and n-gram baselines."""
    key = [name for name in PANEL if name != "store"]
    colours, last = colormaps["viridis_r"], max(1, probes["layer"].max())
    for axes, rows in panels(figure, probes, key, 3, (3.7, 2.9)):
        value, first = measure_of(rows)[0], rows.iloc[0]
        best = rows.pivot_table(value, "tokens_seen", "features", "max")
        x = token_axis(axes, best.index.to_series())
        layers = rows[rows["features"] == "model"].pivot_table(value, "tokens_seen", "layer")
        for layer, own in layers.items():
            label = f"layer {layer}" if last < 8 or layer in (0, last // 2, last) else None
            axes.plot(x, own, ".-", c=colours(0.1 + 0.9 * layer / last), lw=1.2, label=label)
        for name in best.columns.intersection(["untrained", "surface"]):
            axes.plot(x, best[name], LINES[name][1], c=LINES[name][0], lw=1, label=name)
        axes.axhline(first["chance"], color="#bbbbbb", linewidth=0.8, zorder=0)
        axes.set(ylim=(0, 1.03), ylabel=value.replace("_", " ").capitalize())
        set_title(axes, f"{first['scope_name']}, split by {first['split']}")
    note_placebos(figure, None)
    shared_legend(figure)


def draw_patching(figure: Figure, effects: pd.DataFrame) -> None:
    """Draw the effect of patching by layer and checkpoint, with a heat map for each region.

    Effects are in nats. A share of the gap between the good and the bad sentence would mean nothing
    at an early checkpoint, where that gap is close to zero.
    """
    effects = effects[effects["pairs"] > 0]
    paradigms = [rows for _, rows in effects.groupby(["suite", "paradigm"], sort=False)]
    widest = max(rows["region"].nunique() for rows in paradigms)
    figure.set_size_inches(1.4 + 1.9 * widest, 2.5 * len(paradigms))
    for strip, rows in zip(
        figure.subfigures(len(paradigms), squeeze=False).flat, paradigms, strict=True
    ):
        regions, limit = list(rows.groupby("region", sort=False)), rows["restored"].abs().max()
        every = strip.subplots(1, len(regions), sharey=True, squeeze=False)[0]
        for axes, (region, own) in zip(every, regions, strict=True):
            cells = own.pivot(index="layer", columns="tokens_seen", values="restored")
            scale = {"vmin": -max(limit, 1e-3), "vmax": max(limit, 1e-3)}
            image = axes.imshow(cells, cmap=DIVERGING, aspect="auto", origin="lower", **scale)
            ticks = np.unique(np.linspace(0, cells.shape[1] - 1, 4).round().astype(int))
            axes.set_xticks(
                ticks, map(count_text, cells.columns[ticks]), fontsize=points(7, "xtick.labelsize")
            )
            axes.set_yticks(range(len(cells)), cells.index, fontsize=points(7, "ytick.labelsize"))
            axes.set_title(region, fontsize=points(8, "axes.titlesize"), parse_math=False)
            axes.set_xlabel("Tokens seen", fontsize=points(8, "axes.labelsize"))
        every[0].set_ylabel("Layer")
        strip.colorbar(image, ax=every, label="Nats restored", pad=0.02)
        first = rows.iloc[0]
        title = f"{first['paradigm']}: {first['design']} design, {rows['pairs'].max()} pairs"
        strip.suptitle(title, fontsize=points(9, "figure.titlesize"), parse_math=False)


DRAW = {
    "accuracy": draw_learning,
    "paradigms": draw_learning,
    "probes": draw_probing,
    "patching": draw_patching,
}
