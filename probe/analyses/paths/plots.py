"""Draw the effects of single edges."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.patching.columns import NATS, SHARES
from probe.analyses.patching.map_cells import standing
from probe.analyses.paths.record import PANEL
from probe.core.plotting import LINES, panels, row_axes, set_title


def draw_paths(figure: Figure, table: pd.DataFrame) -> None:
    """Give each paradigm and edge a panel, with the edge's effect at each region."""
    height = 1.4 + 0.25 * table.groupby([*PANEL, "edge"]).size().max()
    for axes, rows in panels(figure, table, [*PANEL, "edge"], 2, (4.4, height)):
        first, shares = rows.iloc[0], (rows["status"] == "share").all()
        value, low, high = rows[SHARES if shares else NATS].to_numpy(float).T
        row_axes(axes, rows["region"])
        errors = abs(np.array([low, high]) - value)
        axes.errorbar(
            value, range(len(rows)), xerr=errors, fmt="o", color=LINES["model"][0], capsize=3
        )
        axes.axvline(0, color="#888888", linewidth=0.8)
        verb = "removed" if first["direction"] == "noising" else "restored"
        axes.set_xlabel(f"Share of the gap {verb}" if shares else f"Nats {verb} (no clear gap)")
        set_title(
            axes, f"{first['edge']}\n{first['paradigm']}: {standing(int(rows['pairs'].max()))}"
        )
