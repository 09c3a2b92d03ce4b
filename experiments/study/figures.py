"""Draw the study's figures. Each takes the stored tables, and has a column for each model."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.study.data import HALVES, PHENOMENA, PUBLISHED, phenomenon_of
from experiments.study.findings import at_the_target, located, onsets
from experiments.study.labels import labelled
from experiments.study.tables import Stored
from probe.core.plotting import row_axes

# From Okabe and Ito's palette, which is safe for colour-blind readers.
_COLOURS, _OTHER, _GREY = {"anaphor": "#0072B2", "ba": "#D55E00"}, "#009E73", "#888888"


def knowledge(stored: Stored) -> Figure:
    """Draw each crossed paradigm's accuracy in both halves, and the layer that encodes it."""
    table = stored("accuracy").query("suite in @HALVES").dropna(subset="paradigm")
    names, encoded = list(table["paradigm"].unique()), onsets(stored)
    figure, panels = _by_row(table, names, "Accuracy (right: first layer that encodes it)")
    for axes, model, own in panels:
        for half, shift, face in zip(HALVES, (-0.18, 0.18), ("white", "black"), strict=True):
            style = {"color": "black", "mfc": face, "label": f"{half} half of the words"}
            _dots(axes, own[own["suite"] == half], "accuracy", names, shift, **style)
        for name, layers in encoded[encoded["model"] == model].groupby("paradigm"):
            shown = layers.set_index("suite")["layer"].reindex(HALVES)
            text = ", ".join("-" if pd.isna(layer) else f"{layer:.0f}" for layer in shown)
            axes.text(1.04, names.index(str(name)), text, va="center", fontsize=7)
        axes.axvline(0.5, color=_GREY, linewidth=0.8)
        axes.set(xlim=(0, 1.28), xticks=[0, 0.5, 1])
    return _finished(figure)


def layers(stored: Stored) -> Figure:
    """Draw each measure that has been taken by layer, on the second half of the words."""
    bounds = {"alignment_low": "low", "alignment_high": "high"}
    reference = stored("reference").rename(columns={"scope_name": "paradigm", **bounds})
    measures = [
        ("Alignment with\nother violations", reference, "alignment"),
        ("Accuracy under\nthe logit lens", stored("lens"), "accuracy"),
        ("Share restored\nat the target", at_the_target(stored), "effect"),
    ]
    measures, models = [own for own in measures if len(own[1])], reference["model"].unique()
    figure = Figure(
        figsize=(1 + 2.7 * len(models), 0.7 + 1.5 * len(measures)), layout="constrained"
    )
    grid = figure.subplots(len(measures), len(models), sharex="col", sharey="row", squeeze=False)
    for panels, (label, table, value) in zip(grid, measures, strict=True):
        for axes, model in zip(panels, models, strict=True):
            _curves(axes, table[(table["model"] == model) & (table["suite"] == HALVES[1])], value)
        panels[0].set_ylabel(label, fontsize=9)
    for axes, model in zip(grid[0], models, strict=True):
        axes.set_title(model, fontsize=10)
    figure.supxlabel("Layer", fontsize=9)
    return _finished(figure)


def heads(stored: Stored) -> Figure:
    """Draw what each phenomenon's heads restore in every paradigm with a clear gap."""
    table, names = _with_placebos(stored("transfer"))
    chosen, random = (table[table["chosen"] == how] for how in ("top", "random"))
    return _by_set(chosen, random, names, "Share of the preference that the heads restore", "heads")


def circuits(stored: Stored) -> Figure:
    """Draw what each circuit alone restores, in every circuit's paradigm and in the placebos."""
    table, names = _with_placebos(stored("circuits"))
    origins = sorted(table["circuit_paradigm"].unique())
    shifts = np.linspace(-0.36, 0.36, len(origins))
    label = "Share of the preference that a circuit alone restores"
    figure, panels = _by_row(table, names, label, height=0.08 * max(3, len(origins)))
    for axes, _, own in panels:
        for name, shift, face in zip(origins, shifts, cycle([None, "white"]), strict=False):
            rows = own[own["circuit_paradigm"] == name]
            style = {"color": _COLOURS.get(phenomenon_of(name), _OTHER), "mfc": face}
            style["label"] = f"circuit of {labelled(name)}"
            _dots(axes, rows, "effect", names, shift, **style)
            _crosses(axes, rows, "random", names, shift, label="random edges")
        _as_shares(axes)
    return _finished(figure)


def knockouts(stored: Stored) -> Figure:
    """Draw what is lost without each phenomenon's heads.

    One of the other phenomena gets a row of its own only if it clearly loses something.
    """
    table = stored("knockouts").query("scope != 'paradigm' or suite != 'second'")
    shown = table["group"].isin([*PHENOMENA, "BA", "control"]) | (table["scope"] == "paradigm")
    hurt = (table["lost_low"] > 0).groupby(table["group"]).transform("any")
    return _losses(table[shown | hurt], "heads")


def cuts(stored: Stored) -> Figure:
    """Draw what is lost without the edges that only one phenomenon's circuits have."""
    return _losses(stored("cuts").query("scope != 'phenomenon' or group == 'BA'"), "edges")


def published(stored: Stored) -> Figure:
    """Draw each published paradigm's accuracy, and whether patching locates its contrast."""
    table = stored("accuracy").dropna(subset="paradigm")
    table = table[table["suite"].isin(PUBLISHED)]
    table = table.merge(located(stored), how="left").fillna({"outcome": "not patched"})
    table = table.sort_values(["suite", "phenomenon"], ascending=[False, True], kind="stable")
    table["paradigm"] = table["suite"] + ": " + table["paradigm"]
    names = list(table["paradigm"].unique())
    figure, panels = _by_row(table, names, "Accuracy")
    faces = {"located by patching": "black", "not located": "silver", "not patched": "white"}
    for axes, _, own in panels:
        for label, face in faces.items():
            rows = own[own["outcome"] == label]
            _dots(axes, rows, "accuracy", names, 0, color="black", mfc=face, label=label)
        axes.axvline(0.5, color=_GREY, linewidth=0.8)
        axes.set(xlim=(-0.05, 1.05), xticks=[0, 0.5, 1])
    return _finished(figure)


# Each figure, with the tables that it needs.
FIGURES: dict[Callable[[Stored], Figure], str] = {
    knowledge: "accuracy verdicts",
    layers: "reference effects",
    heads: "transfer",
    circuits: "circuits",
    knockouts: "knockouts",
    cuts: "cuts",
    published: "accuracy maps",
}


def _with_placebos(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Keep the rows with an `effect`, and list their paradigms, with the placebos marked last."""
    table = table.dropna(subset="effect")
    names = table["paradigm"].where(table["suite"] == HALVES[1], "placebo: " + table["paradigm"])
    return table.assign(paradigm=names), sorted(set(names), key=lambda name: (":" in name, name))


def _by_row(
    table: pd.DataFrame, names: Sequence[str], label: str, height: float = 0.19
) -> tuple[Figure, Iterator[tuple[Axes, str, pd.DataFrame]]]:
    """Lay out a panel for each model, with a striped row for each of `names`."""
    models = list(table["model"].unique())
    figure = Figure(figsize=(2.5 + 2 * len(models), 1 + height * len(names)), layout="constrained")
    [panels] = figure.subplots(1, max(1, len(models)), sharey=True, squeeze=False)
    row_axes(panels[0], [*map(labelled, names)] or [""])  # A model may know nothing.
    for axes, model in zip(panels, models, strict=False):
        axes.set_title(model, fontsize=10)
        for row in range(0, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    figure.supxlabel(label, fontsize=9)
    parts = (table[table["model"] == model] for model in models)
    return figure, zip(panels, models, parts, strict=False)


def _losses(table: pd.DataFrame, parts: str) -> Figure:
    """Draw the rows of a knock-out: our pairs first, and the other phenomena last."""
    table = table.dropna(subset="lost").rename(columns={"lost_low": "low", "lost_high": "high"})
    table = table.sort_values(["suite", "scope"], kind="stable")
    groups = table["group"].replace("control", "all other phenomena")
    table["paradigm"] = (table["suite"] + ": ").replace(f"{HALVES[1]}: ", "our ") + groups
    chosen, random = (table.assign(effect=table[own]) for own in ("lost", "random_lost"))
    label = f"Share of the margin that is lost without the {parts}"
    return _by_set(chosen, random, list(table["paradigm"].unique()), label, parts)


def _by_set(
    chosen: pd.DataFrame, random: pd.DataFrame, names: list[str], label: str, parts: str
) -> Figure:
    """Draw the `effect` of each phenomenon's `parts` beside that of random ones, row by row."""
    figure, panels = _by_row(chosen, names, label)
    for axes, model, own in panels:
        drawn = random[random["model"] == model]
        for name, shift in zip(PHENOMENA, (-0.18, 0.18), strict=True):
            ours, others = (rows[rows["piece"].str.contains(f" {name}")] for rows in (own, drawn))
            _dots(axes, ours, "effect", names, shift, color=_COLOURS[name], label=f"{name} {parts}")
            _crosses(axes, others, "effect", names, shift, label=f"random {parts}")
        _as_shares(axes)
    return _finished(figure)


def _as_shares(axes: Axes) -> None:
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.set(xlim=(-0.35, 1.45), xticks=[0, 0.5, 1])


def _places(rows: pd.DataFrame, names: list[str], shift: float) -> list[float]:
    return [names.index(name) + shift for name in rows["paradigm"]]


def _curves(axes: Axes, rows: pd.DataFrame, value: str) -> None:
    """Draw a phenomenon as a line with its interval, and a single paradigm as a thin line."""
    for name, curve in rows.groupby("paradigm"):
        colour = _COLOURS[phenomenon_of(str(name))]
        if name in PHENOMENA:
            axes.plot(curve["layer"], curve[value], color=colour, label=name)
            axes.fill_between(curve["layer"], curve["low"], curve["high"], fc=colour, alpha=0.15)
        else:
            axes.plot(curve["layer"], curve[value], color=colour, linewidth=0.8, alpha=0.7)
    if "placebo" in rows:
        reach = rows.groupby("layer")["placebo"].max()
        axes.plot(reach.index, reach, "--", color=_GREY, label="highest placebo")
    axes.locator_params("x", integer=True)


def _dots(
    axes: Axes, rows: pd.DataFrame, value: str, names: list[str], shift: float, **style: Any
) -> None:
    places = _places(rows, names, shift)
    axes.hlines(places, rows["low"], rows["high"], color=style["color"], linewidth=0.7)
    axes.plot(rows[value], places, "o", markersize=3.5, **style)


def _crosses(
    axes: Axes, rows: pd.DataFrame, value: str, names: list[str], shift: float, label: str
) -> None:
    axes.plot(rows[value], _places(rows, names, shift), "x", c=_GREY, markersize=3, label=label)


def _finished(figure: Figure) -> Figure:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=3, frameon=False, fontsize=9
    )
    return figure
