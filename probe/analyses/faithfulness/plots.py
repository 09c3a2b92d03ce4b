"""Draw faithfulness curves."""

import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.faithfulness.columns import PANEL
from probe.analyses.patching.columns import NATS, SHARES
from probe.analyses.patching.plots import held_out_panels
from probe.core.plotting import LINES, draw_band, points


def draw_faithfulness(figure: Figure, table: pd.DataFrame) -> None:
    """Plot each paradigm's effect against the number of components patched, top and random."""
    title = "{sites}, {direction}, {intervention}\n{metric}"
    for axes, rows in held_out_panels(figure, table, PANEL, title):
        shares = (rows["status"] == "share").all()
        columns = SHARES if shares else NATS
        for chosen, style in (("top", "model"), ("random", "permuted")):
            own = rows[rows["chosen"] == chosen].sort_values("k")
            draw_band(axes, own["k"], own[columns], *LINES[style], f"{chosen} k")
        axes.axhline(1 if shares else 0, color="#888888", linewidth=0.8)
        axes.set_xscale("log", base=2)
        ticks = [2**power for power in range(int(rows["k"].max()).bit_length())]
        axes.set_xticks(ticks, map(str, ticks))
        label = "Share of the gap" if shares else "Nats (no gap to restore)"
        counted = f"Components patched together, of {rows['components'].iloc[0]}"
        if pd.isna(shifted := rows.iloc[0].get("shifted_pairs")):
            counted += "\nStored by an earlier release: intervals ignore the choice of words"
        elif shifted:
            counted += f"\nIn {shifted:.0f} pairs a patch may restore only token positions"
        axes.set_xlabel(counted, fontsize=points(9, "axes.labelsize"))
        axes.set_ylabel(label)
