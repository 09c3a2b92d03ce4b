"""Draw the lens: accuracy by layer, beside the parts that write the preference."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probe.analyses.lens.record import PANEL, SAMPLE
from probe.core.plotting import COLOURS, LINES, draw_band, grid, points, row_axes, set_title
from probe.core.results import rows_of

_MOST_PARTS = 10


def draw_lens(figure: Figure, table: pd.DataFrame, shares: pd.DataFrame, onsets: pd.Series) -> None:
    """Give each paradigm a row, with its curve and then its direct attribution."""
    curves = [
        own for _, own in table.sort_values("layer", kind="stable").groupby(PANEL, sort=False)
    ]
    panels = iter(grid(figure, 2 * len(curves), 2, (4.4, 3.0)))
    for curve, onset in zip(curves, onsets, strict=True):
        axes, first = next(panels), curve.iloc[0]
        draw_band(axes, curve["layer"], curve[["accuracy", "low", "high"]], *LINES["model"], None)
        axes.axhline(0.5, color="#888888", linewidth=0.8)
        if pd.notna(onset):
            axes.axvline(onset, color=COLOURS[1], linestyle="--", linewidth=1)
        axes.set(
            xlabel="Layer (k comes just before block k)",
            ylabel="Accuracy of the lens",
            ylim=(0, 1.02),
        )
        axes.locator_params("x", integer=True)
        found = "no onset" if pd.isna(onset) else f"preferred from layer {onset}"
        set_title(axes, f"{first['paradigm']}: {first['pairs']} pairs, {found}")
        _draw_shares(next(panels), rows_of(shares, curve, SAMPLE))


def _draw_shares(axes: Axes, shares: pd.DataFrame) -> None:
    if shares.empty:
        axes.set_axis_off()
        return
    top = shares.loc[shares["logits"].abs().nlargest(_MOST_PARTS).index]
    top = top.sort_values("logits", ascending=False)
    rest = shares.drop(top.index)["logits"]
    row_axes(
        axes,
        [*top["component"], *[f"the other {len(rest)}"] * bool(len(rest))],
        fontsize=points(8, "ytick.labelsize"),
    )
    errors = [top["logits"] - top["low"], top["high"] - top["logits"]]
    colours = [COLOURS[own < 0] for own in top["logits"].tolist()]
    axes.barh(range(len(top)), top["logits"], xerr=errors, color=colours, error_kw={"lw": 0.8})
    if len(rest):
        axes.barh(len(top), rest.sum(), color="#aaaaaa")
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.set_xlabel("Logit of the good token, less the bad token's")
    set_title(axes, f"What writes the difference of {shares['whole'].iloc[0]:z.2f}")
