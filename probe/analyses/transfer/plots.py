"""Draw transfer matrices."""

import pandas as pd
from matplotlib.figure import Figure

from probe.analyses.probing.plots import note_placebos
from probe.analyses.transfer.result import as_matrix
from probe.core.plotting import DIVERGING, points


def draw_transfer(figure: Figure, rows: pd.DataFrame) -> None:
    """Draw one layer's transfer matrix for the model, beside those of its twin and of n-grams."""
    kinds = [kind for kind in ("model", "untrained", "surface") if kind in set(rows["features"])]
    count = len(as_matrix(rows[rows["features"] == "model"]))
    side, font = min(1.6 + 0.2 * count, 12.0), min(8.0, 700 / count)
    figure.set_size_inches(2.6 + side * len(kinds), side + 2.0)
    every = figure.subplots(1, len(kinds), sharey=True)
    for axes, kind in zip(every, kinds, strict=True):
        matrix = as_matrix(rows[rows["features"] == kind])
        image = axes.imshow(matrix, cmap=DIVERGING, vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(
            range(count),
            matrix.columns,
            rotation=90,
            fontsize=points(font, "xtick.labelsize"),
            parse_math=False,
        )
        axes.set_yticks(
            range(count), matrix.index, fontsize=points(font, "ytick.labelsize"), parse_math=False
        )
        place = f", {rows['site'].iloc[0]} at layer {rows['layer'].iloc[0]}" * (kind != "surface")
        axes.set_title(kind + place, fontsize=points(9, "axes.titlesize"))
        axes.set_xlabel("Tested on")
    every[0].set_ylabel("Trained on")
    figure.colorbar(image, ax=every, label="Pair accuracy")
    note_placebos(figure, None)
