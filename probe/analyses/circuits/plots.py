"""Draw circuits' curves of effect against size, and what circuits restore in other paradigms."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.circuits.record import PANEL
from probe.analyses.patching.columns import NATS, SHARES
from probe.analyses.patching.plots import held_out_panels
from probe.core.plotting import DIVERGING, LINES, draw_band, points
from probe.core.results import rows_of


def draw_circuits(figure: Figure, table: pd.DataFrame, summary: pd.DataFrame) -> None:
    """Plot each paradigm's effect against the number of edges kept, top and random."""
    for axes, rows in held_out_panels(figure, table, PANEL, "{ranking}"):
        shares, circuit = (rows["status"] == "share").all(), rows_of(summary, rows, PANEL).iloc[0]
        for chosen, style in (("top", "model"), ("random", "permuted")):
            own = rows[(rows["chosen"] == chosen) & (rows["edges"] > 0)].sort_values("edges")
            draw_band(
                axes,
                own["edges"],
                own[SHARES if shares else NATS],
                *LINES[style],
                f"{chosen} edges",
            )
        axes.axhline(1 if shares else 0, color="#888888", linewidth=0.8)
        if shares:
            axes.axvline(
                circuit["edges"], color=LINES["untrained"][0], ls="--", lw=1, label="the circuit"
            )
        axes.set_xscale("log")
        axes.set_xlabel(f"Edges kept, of {circuit['all_edges']:,}")
        axes.set_ylabel("Share of the gap restored" if shares else "Nats (no gap to restore)")


def draw_transfer(figure: Figure, table: pd.DataFrame) -> None:
    """Draw what each paradigm's circuit restores of each paradigm's gap."""
    several = pd.concat([table["suite"], table["circuit_suite"]]).nunique() > 1
    tested, found = (
        table[f"{start}suite"] + "/" + table[f"{start}paradigm"]
        if several
        else table[f"{start}paradigm"]
        for start in ("", "circuit_")
    )
    table = table.assign(tested=tested, found=found + " (" + table["edges"].astype(str) + " edges)")
    cells = table.groupby(["found", "tested"])["effect"].last().unstack()
    cells = cells.loc[table["found"].unique(), table["tested"].unique()]
    figure.set_size_inches(4.8 + 0.45 * cells.shape[1], 2.6 + 0.4 * len(cells))
    axes = figure.subplots()
    image = axes.imshow(values := cells.to_numpy(float), DIVERGING, vmin=-1, vmax=1, aspect="auto")
    figure.colorbar(image, label="Share of the gap restored")
    for (row, column), value in np.ndenumerate(values if len(cells) <= 30 else values[:0]):
        colour, text = "white" if abs(value) > 0.6 else "black", f"{value:z.2f}".replace("nan", "–")
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=points(8))
    axes.set_yticks(
        range(len(cells)), cells.index, parse_math=False, fontsize=points(8, "ytick.labelsize")
    )
    axes.set_xticks(
        range(cells.shape[1]),
        cells.columns,
        parse_math=False,
        fontsize=points(8, "xtick.labelsize"),
        rotation=45,
        ha="right",
    )
    axes.set(xlabel="Tested on the held-out pairs of", ylabel="The circuit of")
