"""Draw the accuracies of a grid's models side by side."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probe.core.plotting import COLOURS, points, row_axes, shared_legend
from probe.workflows.grids.tables import model_names, scope_names


def draw_models(figure: Figure, accuracy: pd.DataFrame) -> None:
    """Draw each model's accuracy with its interval, in a row for each suite and phenomenon."""
    rows = accuracy[accuracy["scope"] != "paradigm"]
    rows = accuracy if rows.empty else rows
    places, names = pd.factorize(scope_names(rows))
    models = list(rows.assign(place=places).groupby(model_names(rows), sort=False))
    figure.set_size_inches(7.5, 1.4 + len(names) * (0.2 + 0.07 * len(models)))
    axes, styles = figure.subplots(), zip(cycle(COLOURS), cycle("osD^v"))
    offsets = (np.arange(len(models)) - (len(models) - 1) / 2) * 0.7 / len(models)
    for (name, own), offset, (colour, mark) in zip(models, offsets, styles, strict=False):
        axes.hlines(own["place"] + offset, own["low"], own["high"], color=colour, linewidth=1)
        label = " " + name.replace("$", r"\$")  # A leading underscore would hide it.
        axes.plot(own["accuracy"], own["place"] + offset, mark, c=colour, ms=4, label=label)
    axes.axvline(0.5, color="#888888", linewidth=0.8)
    row_axes(axes, names, fontsize=points(8, "ytick.labelsize"))
    axes.set_xlim(0, 1.02)
    axes.set_xlabel("Accuracy, mean over paradigms, with 95% interval")
    shared_legend(figure)
