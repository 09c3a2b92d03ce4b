"""Draw the results of a sweep. Each plot also shows or states how high placebos reach."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from probe.analyses.probing.columns import PANEL
from probe.analyses.probing.verdict_names import DECODABLE, EARLIER_RULE, ENCODED, REVERSED
from probe.core.plotting import (
    DIVERGING,
    LINES,
    grid,
    panels,
    points,
    row_axes,
    set_title,
    shared_legend,
)

PLACEBO, DIRECTION = "#E69F00", "#000000"

_NOT_MEASURED = (
    "No placebos were measured here. A probe that is trained on its own labels can score as high "
    "on pairs of which both sentences are fine."
)
_CHARACTERS_AN_INCH = 16
_BLUE, _ORANGE, _GREY = (LINES[name][0] for name in ("model", "untrained", "permuted"))
# The marker and colour for the first layer of each of these verdicts.
_ONSETS = {ENCODED: (">", DIRECTION), REVERSED: ("<", _ORANGE)}


def draw_curves(figure: Figure, probes: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Draw each probe's accuracy by layer beside its baselines, with a panel for each curve.

    A curve that has `readings` along the reference direction gets a second panel for those.
    """
    read = dict(iter(readings.sort_values("layer").groupby(PANEL)))
    curves = dict(iter(probes.groupby(PANEL, sort=False)))
    beside = [key for key in curves if key in read]
    every = iter(grid(figure, len(curves) + len(beside), 4 if beside else 3, (3.7, 3.2)))
    for key in [*beside, *(key for key in curves if key not in read)]:
        axes, panel = next(every), curves[key]
        columns = measure_of(panel)
        label = columns[0].replace("_", " ").capitalize()
        _draw_lines(axes, panel, columns, label, level=panel["chance"].iloc[0])
        axes.set_ylim(0, 1.03)
        if (rows := read.get(key)) is not None:
            best, label = rows["placebo_probe"], "best placebo (pairs ranked)"
            axes.plot(rows["layer"], best, c=PLACEBO, lw=1.2, zorder=1, label=label)
            _draw_alignment(next(every), rows)
    if not beside:
        note_placebos(figure, readings)
    shared_legend(figure)


def draw_information(figure: Figure, information: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Draw two panels for each curve: the labels' compression, and the bits beyond n-grams."""
    curves = [panel for _, panel in information.groupby(PANEL, sort=False)]
    every = grid(figure, 2 * len(curves), 2, (3.9, 3.1))
    bits = ["conditional_bits", "conditional_low", "conditional_high"]
    for panel, code, added in zip(curves, every[::2], every[1::2], strict=True):
        _draw_lines(code, panel, ["compression"], "MDL compression", level=1)
        _draw_lines(added, panel, bits, "Bits beyond n-grams", level=0)
    note_placebos(figure, readings)
    shared_legend(figure)


def draw_heads(figure: Figure, probes: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Draw a map of layers by heads, coloured by each head's margin over its best baseline.

    Accuracy itself would mislead, since the heads of an untrained model also classify well.
    """
    for axes, panel in panels(figure, probes, PANEL, 2, (4.8, 3.6)):
        value = measure_of(panel)[0]
        cells = panel.pivot(index=["head", "layer"], columns="features", values=value)
        rivals = cells.filter(["untrained", "surface", "permuted"]).max(axis=1)
        margins = (cells["model"] - rivals.clip(lower=panel["chance"].iloc[0])).unstack()
        image = axes.imshow(margins, cmap=DIVERGING, vmin=-0.5, vmax=0.5, aspect="auto")
        axes.set_xticks(
            range(margins.shape[1]), margins.columns, fontsize=points(8, "xtick.labelsize")
        )
        axes.set(xlabel="Layer", ylabel="Head")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        figure.colorbar(image, ax=axes, label="Margin over the best baseline")
        set_title(axes, _heading(panel))
    note_placebos(figure, readings)


def draw_neurons(figure: Figure, neurons: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Draw the weights of a sparse probe's neurons by layer, and number each layer's largest.

    A filled dot is a neuron that the probe of every fold chose too.
    """
    for axes, panel in panels(figure, neurons, PANEL, 2, (6.4, 3.4)):
        fills = np.where(panel["stability"] == 1, _BLUE, "white")
        axes.scatter(panel["layer"], panel["weight"], s=16, c=fills, edgecolors=_BLUE)
        ranked = panel.sort_values("weight", key=abs, ascending=False)
        for row in ranked.groupby("layer").head(1).itertuples():
            name = row.neuron if pd.isna(row.head) else f"{row.head}.{row.neuron}"
            axes.text(row.layer, row.weight, f" {name}", fontsize=points(7), va="bottom")
        _by_layer(axes, _heading(panel), "Standardised weight", level=0)
        axes.set_xlabel("Layer (filled: chosen in every fold)")
    note_placebos(figure, readings)


def measure_of(panel: pd.DataFrame) -> list[str]:
    """Return the columns of the accuracy that a curve is judged by, and of its two bounds.

    A phenomenon is judged by pairs ranked right, since a probe's threshold need not suit a paradigm
    that it was not trained on. A paradigm is judged by sentences classified right.
    """
    if panel["scope"].iloc[0] == "phenomenon" and panel["pair_accuracy"].notna().any():
        return ["pair_accuracy", "pair_low", "pair_high"]
    return ["accuracy", "low", "high"]


def _draw_lines(
    axes: Axes, panel: pd.DataFrame, columns: list[str], label: str, *, level: float
) -> None:
    """Draw a line by layer for the model and each baseline, taking each layer's best head if any.

    `columns` names the value to draw, and then its two bounds if it has an interval.
    """
    value, *bounds = columns
    for features, (colour, dashes) in LINES.items():
        rows = panel[panel["features"] == features].dropna(subset=value)
        rows = rows.sort_values(value, ascending=False)
        curve = rows.drop_duplicates("layer").sort_values("layer")
        if not curve.empty:
            marker = "." if features == "model" or len(curve) == 1 else None
            axes.plot(curve["layer"], curve[value], dashes, c=colour, marker=marker, label=features)
            if bounds and features != "permuted":
                low, high = (curve[bound] for bound in bounds)
                axes.fill_between(curve["layer"], low, high, fc=colour, alpha=0.12)
    _by_layer(axes, _heading(panel.replace({"site": {"head": "best head"}})), label, level=level)


def _by_layer(axes: Axes, title: str, label: str, *, level: float) -> None:
    """Label a panel whose x axis is the layer, and draw a faint line at `level`, such as chance."""
    axes.axhline(level, color="#bbbbbb", linewidth=0.8, zorder=0)
    axes.set(xlabel="Layer", ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    set_title(axes, title)


def _heading(panel: pd.DataFrame) -> str:
    """Say in two or three lines what a panel's probe was trained on, and how it was tested."""
    first = panel.iloc[0]
    size = f"; {first['pairs']} pairs" if "pairs" in first else ""
    lines = [f"{first['suite']} / {first['scope_name']}"]
    if (first["target"], first["probe"]) != ("grammaticality", "logistic"):
        lines.append(f"{first['target']}; {first['probe'][:40]}")
    lines.append(f"{first['site']}, {first['position']}; split by {first['split']}{size}")
    return "\n".join(lines).replace("by lexical", "by cue word")


def _draw_alignment(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw the alignment with the reference direction by layer, over the placebos' band."""
    layers, reach = rows["layer"], rows["placebo"]
    axes.fill_between(layers, -reach, reach, fc=PLACEBO, alpha=0.3, label="what placebos reach")
    axes.plot(layers, rows["alignment"], ".-", c=DIRECTION, label="reference direction")
    low, high = rows["alignment_low"], rows["alignment_high"]
    axes.fill_between(layers, low, high, fc=DIRECTION, alpha=0.15)
    name, reference = rows[["scope_name", "reference"]].iloc[0]
    _by_layer(axes, f"{name}\nwithout its labels; reference: {reference}", "Alignment", level=0)
    limit = 1.1 * max(0.4, reach.max(), rows["alignment"].abs().max())
    axes.set_ylim(-limit, limit)


def note_placebos(figure: Figure, readings: pd.DataFrame | None) -> None:
    """Put a note above a figure that has no curve of placebos, to say how high placebos reach.

    Without `readings`, the note says that no placebos were measured.
    """
    text = _NOT_MEASURED
    if readings is not None and len(readings):
        text = (
            "On placebos, of which both sentences are fine, a probe trained on their own labels "
            f"ranks up to {readings['placebo_probe'].max():.0%} of pairs right (mean of resid)."
        )
    width = int(figure.get_size_inches()[0] * _CHARACTERS_AN_INCH)
    figure.suptitle(textwrap.fill(text, width), fontsize=points(7.5), color="#555555")


def draw_verdicts(figure: Figure, verdicts: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Draw each verdict's first layer on the left, and its alignment on the right."""
    figure.set_size_inches(9.5, 1.4 + 0.26 * len(verdicts))
    rows, measured = np.arange(len(verdicts)), verdicts["alignment"].notna().any()
    layers = figure.add_subplot(1, 1 + measured, 1)
    _draw_onsets(layers, verdicts)
    varied = [name for name in PANEL[:8] if name != "scope" and verdicts[name].nunique() > 1]
    names = verdicts[[name for name in PANEL if name in (*varied, "scope_name")]].to_numpy()
    labels = [
        " / ".join(row) + " (earlier rule)" * (rule == EARLIER_RULE)
        for row, rule in zip(names, verdicts["rule"], strict=True)
    ]
    row_axes(layers, labels, fontsize=points(8, "ytick.labelsize"))
    if measured:
        axes = figure.add_subplot(1, 2, 2, sharey=layers)
        axes.use_sticky_edges = False
        reach = verdicts["placebo"].to_numpy(float)
        axes.barh(rows, 2 * reach, 0.7, -reach, color=PLACEBO, alpha=0.3, label="placebos reach")
        axes.plot(verdicts["alignment"], rows, "o", c=DIRECTION, markersize=4, label="alignment")
        axes.axvline(0, color="#bbbbbb", linewidth=0.8, zorder=0)
        axes.set_xlabel("Alignment at the layer that the verdict's reason cites")
        axes.tick_params(labelleft=False)
        axes.spines[["top", "right"]].set_visible(False)
    else:
        note_placebos(figure, readings)
    shared_legend(figure, columns=5)


def _draw_onsets(axes: Axes, verdicts: pd.DataFrame) -> None:
    """Mark where each curve becomes decodable, encoded or reversed, or else write its verdict."""
    rows, current = np.arange(len(verdicts)), (verdicts["rule"] != EARLIER_RULE).to_numpy()
    decodable = verdicts["decodable_layer"].astype(float)
    if decodable.notna().any():
        axes.plot(decodable, rows, "o", c=_BLUE, mfc="white", label=f"{DECODABLE} from")
    for verdict, (marker, colour) in _ONSETS.items():
        if (chosen := (verdicts["verdict"] == verdict).to_numpy() & current).any():
            onsets = verdicts["onset_layer"].astype(float)[chosen]
            axes.plot(onsets, rows[chosen], marker, c=colour, markersize=9, label=f"{verdict} from")
    every = [int(layer) for own in verdicts["layers"] for layer in own.split()]
    unmarked = verdicts["onset_layer"].isna().to_numpy()
    for row, verdict in zip(rows[unmarked], verdicts["verdict"][unmarked], strict=True):
        axes.text(min(every), row, verdict, va="center", fontsize=points(8), color="#555555")
    axes.set(xlim=(min(every) - 0.5, max(every) + 0.5), xlabel="Layer")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def draw_usage(figure: Figure, usage: pd.DataFrame) -> None:
    """Draw each paradigm's probe, placebo and reference direction beside the model's accuracy."""
    figure.set_size_inches(7.0, 1.5 + 0.36 * len(usage))
    axes, rows = figure.subplots(), np.arange(len(usage))
    axes.hlines(rows - 0.22, usage["probe_low"], usage["probe_high"], color=_BLUE, linewidth=1)
    axes.plot(usage["probe"], rows - 0.22, "o", c=_BLUE, mfc="white", label="probe on own labels")
    if usage["ranked"].notna().any():
        label = "the same on the best placebo"
        axes.plot(usage["placebo_probe"], rows - 0.22, "|", c=PLACEBO, mew=2, ms=9, label=label)
        axes.plot(usage["ranked"], rows, "s", c=DIRECTION, ms=4, label="reference direction")
    else:
        note_placebos(figure, None)
    axes.hlines(rows + 0.22, usage["low"], usage["high"], color=_ORANGE, linewidth=1)
    axes.plot(usage["accuracy"], rows + 0.22, "D", c=_ORANGE, markersize=4, label="model's scores")
    axes.axvline(0.5, color=_GREY, linewidth=0.8)
    row_axes(
        axes, usage["suite"] + " / " + usage["paradigm"], fontsize=points(8, "ytick.labelsize")
    )
    axes.set(xlim=(0, 1.02), xlabel="Pairs ranked right, with 95% interval")
    shared_legend(figure)


DRAW = {
    "curves": draw_curves,
    "verdicts": draw_verdicts,
    "heads": draw_heads,
    "neurons": draw_neurons,
    "information": draw_information,
}
