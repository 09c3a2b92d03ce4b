"""Probe accuracy by layer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from probe.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What the rows of one panel have in common: the model's curve and those of its baselines.
PANEL = ["suite", "scope", "scope_name", "target", "split", "probe", "site", "position"]
PANEL += ["folds", "seed", "store"]
KEY = [*PANEL, "features", "layer", "head"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Probes(Result):
    """`frame` has a row per layer and kind of features; `skipped` lists what could not be split.

    A probe's accuracy alone shows nothing: read the `model` rows beside the `surface`, `untrained`
    and `permuted` ones.
    """

    skipped: pd.DataFrame

    def _digest(self) -> pd.DataFrame:
        return peaks(self.frame).drop(
            columns=["scope", "target", "probe", "folds", "seed", "store"]
        )

    def _draw(self, figure: "Figure") -> None:
        from probe.reporting.plots import draw_probes

        draw_probes(figure, self.frame)


def measure_columns(split: str) -> list[str]:
    """A value and its interval. Across paradigms a rank can carry over, but not a threshold."""
    if split == "pair":
        return ["accuracy", "low", "high"]
    return ["pair_accuracy", "pair_low", "pair_high"]


def peaks(frame: pd.DataFrame) -> pd.DataFrame:
    """For each panel, the best that each kind of features does at any layer, and the model's layer.

    The best of many layers is optimistic, for the baselines as for the model.
    """
    rows = []
    for names, panel in frame.groupby(PANEL, sort=False):
        row = dict(zip(PANEL, names, strict=True))
        measure = measure_columns(row["split"])[0]
        best = panel.groupby("features", sort=False)[measure].max()
        model = panel[panel["features"] == "model"].sort_values("layer", kind="stable")
        layer = model["layer"].iloc[model[measure].argmax()]
        size = {"pairs": model["pairs"].iloc[0], "layers": model["layer"].nunique()}
        rows.append({**row, **size, "measure": measure, "peak_layer": layer, **best})
    features = ["model", "untrained", "surface", "permuted"]
    return pd.DataFrame(
        rows, columns=[*PANEL, "pairs", "layers", "measure", "peak_layer", *features]
    )
