"""Draw accuracies, length bias and comparisons."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.scoring.columns import LENGTH_GROUPS, bounded
from probe.core.plotting import LINES, draw_band, draw_shares, grid, points, row_axes, set_title


def draw_accuracy(figure: Figure, accuracy: pd.DataFrame) -> None:
    """Draw the model's accuracy on each phenomenon, beside people's where that is known."""
    axes = draw_shares(figure, accuracy, "accuracy", "phenomenon")
    if accuracy["human"].notna().any():
        rows = np.arange(len(accuracy))
        axes.plot(accuracy["human"], rows, "D", c="#D55E00", markersize=4, label="humans")
        figure.legend(
            loc="outside upper right", ncols=2, frameon=False, fontsize=points(8, "legend.fontsize")
        )
    axes.set_xlabel("Accuracy, mean over paradigms, with 95% interval")


def draw_length_bias(figure: Figure, table: pd.DataFrame) -> None:
    """Draw two panels for each suite: each length group's accuracy against alpha, and delta."""
    suites = list(table.groupby("suite", sort=False))
    every = grid(figure, 2 * len(suites), 2, (4.0, 3.1))
    for (suite, rows), splits, delta in zip(suites, every[::2], every[1::2], strict=True):
        rows = rows.sort_values("alpha")
        for split, style in zip(LENGTH_GROUPS, ("model", "permuted", "untrained"), strict=True):
            if count := rows[f"{split}_pairs"].iloc[0]:
                label = f"good {split} ({count:,})"
                draw_band(splits, rows["alpha"], rows[bounded(split)], *LINES[style], label)
        draw_band(delta, rows["alpha"], rows[bounded("delta")], "#000000", "-", None)
        if rows["delta"].isna().all():
            note = "Not defined: a length group is empty"
            delta.text(0.5, 0.5, note, ha="center", transform=delta.transAxes)
        splits.legend(frameon=False, fontsize=points(8, "legend.fontsize"))
        splits.set_ylim(0, 1.02)
        delta.set_ylim(bottom=0)
        for axes, label in ((splits, "Accuracy over pairs"), (delta, "Delta")):
            axes.set(xlim=(0, 1), xlabel="Alpha (0: summed LP, 1: mean LP)", ylabel=label)
            set_title(axes, suite)


def draw_comparison(figure: Figure, table: pd.DataFrame, title: str, names: list[str]) -> None:
    """Draw each group's difference in accuracy between two scorings, with its interval."""
    figure.set_size_inches(7.0, 1.4 + 0.25 * len(table))
    groups = table.filter(["suite", "phenomenon", "paradigm"]).to_numpy()
    axes = row_axes(figure.subplots(), [" / ".join(row) or "overall" for row in groups])
    rows = np.arange(len(table))
    colour = LINES["model"][0]
    axes.hlines(rows, table["low"], table["high"], color=colour)
    fills = np.where(table["significant"], colour, "white")
    axes.scatter(table["difference"], rows, c=fills, edgecolors=colour, zorder=3)
    axes.axvline(0, color="#888888", linewidth=0.8)
    label = f"Accuracy of {names[0]} minus {names[1]}, with 95% interval"
    axes.set_xlabel(f"{label}\nFilled: corrected p < 0.05", parse_math=False)
    figure.suptitle(title, fontsize=points(9, "figure.titlesize"), parse_math=False, wrap=True)
