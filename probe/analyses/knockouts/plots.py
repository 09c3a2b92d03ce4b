"""Draw what each paradigm loses in a knock-out."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.knockouts.record import PANEL
from probe.core.plotting import LINES, grid, points, row_axes, shared_legend


def draw_knockouts(figure: Figure, table: pd.DataFrame) -> None:
    """Give each knock-out a row, with accuracies on the left and the margin lost on the right."""
    groups = [rows for _, rows in table.groupby(PANEL, sort=False)]
    panels = iter(grid(figure, 2 * len(groups), 2, (4.6, 1.7 + 0.35 * max(map(len, groups)))))
    styles = {"without the chosen parts": LINES["untrained"][0], "without random parts": "#888888"}
    for rows in groups:
        rows = rows.sort_values("role", ascending=False, kind="stable")
        left, right, y = next(panels), next(panels), np.arange(len(rows))
        row_axes(
            left,
            rows["paradigm"] + " (" + rows["role"] + ")",
            fontsize=points(8, "ytick.labelsize"),
        )
        row_axes(right, [""] * len(rows))
        left.plot(rows["intact"], y, "|", color=LINES["model"][0], ms=16, mew=2, label="intact")
        columns = ("accuracy", "lost", -0.12), ("random", "random_lost", 0.12)
        for (label, colour), (accuracy, lost, shift) in zip(styles.items(), columns, strict=True):
            left.plot(rows[accuracy], y + shift, "o", color=colour, label=label)
            errors = abs(rows[[f"{lost}_low", f"{lost}_high"]].to_numpy().T - rows[lost].to_numpy())
            right.errorbar(rows[lost], y + shift, xerr=errors, fmt="o", color=colour, capsize=2)
        for row in y[rows["lost"].isna()]:
            right.text(
                0.03, row, "no preference to lose", va="center", fontsize=points(8), color="#666666"
            )
        left.axvline(0.5, color="#888888", linewidth=0.8)
        for line in (0, 1):
            right.axvline(line, color="#888888", linewidth=0.8)
        left.set(xlabel="Accuracy", xlim=(0, 1.03))
        right.set_xlabel("Share of the margin lost, with 95% interval")
        left.set_title(
            fill(f"Without {rows['without'].iloc[0]}", 50),
            fontsize=points(9, "axes.titlesize"),
            parse_math=False,
        )
    shared_legend(figure)
