"""The result of `transfer`. Importing this module does not load torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd

from paradigms.errors import OptionError, one_of
from probe.analyses.transfer.columns import SETTINGS
from probe.core.results import Result, plotted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Transfer(Result):
    """The result of `transfer`: how well a probe from each group of pairs does on each group.

    Attributes:
        frame: A row for each training group (`train`), test group (`test`) and `layer`, for the
            model and for each baseline (`features`). Read `pair_accuracy`, the share of pairs
            ranked right, and compare it with the baselines'. `accuracy` on single sentences is less
            telling, since a probe's threshold need not suit another group.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> probe.transfer("runs/first").matrix()
    """

    _drawn_by = "probe.analyses.transfer.plots:draw_transfer"

    def matrix(self, *, layer: int | None = None, features: str = "model") -> pd.DataFrame:
        """Arrange one layer's pair accuracies as a matrix.

        Args:
            layer: The layer. The default is the one at which the model transfers best, so its
                values are somewhat optimistic.
            features: "model", or one of the baselines "untrained", "surface" and "permuted".

        Returns:
            A table with a row for each training group and a column for each test group.

        Example:
            >>> found = probe.transfer("runs/first")
            >>> found.matrix(layer=2) - found.matrix(layer=2, features="surface")
        """
        rows = self._latest(layer)
        features = one_of("features", features, {*rows["features"]})
        return as_matrix(rows[rows["features"] == features])

    def plot(
        self,
        *,
        layer: int | None = None,
        ax: Any = None,
        size: tuple[float, float] | None = None,
        **selection: Any,
    ) -> "Figure":
        """Draw the model's matrix beside those of the untrained twin and of n-grams.

        Args:
            layer: The layer. The default is the one at which the model transfers best.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.
            **selection: A matrix is always drawn whole, so any selection is refused.

        Returns:
            A new pyplot figure, to show or save.

        Example:
            >>> probe.transfer("runs/first").plot(layer=2).savefig("transfer.png")
        """
        return plotted(
            resolve_name(self._drawn_by),
            self._selected(**selection)._latest(layer),
            ax=ax,
            size=size,
        )

    def _latest(self, layer: int | None) -> pd.DataFrame:
        """Return one layer's rows from the last call of `transfer`. A folder may hold several.

        If `layer` is None, the layer is the one at which the model transfers best.
        """
        frame = self.frame[(self.frame[SETTINGS] == self.frame[SETTINGS].iloc[-1]).all(axis=1)]
        if layer is None:
            own = (frame["train"] == frame["test"]) & (frame["train_suite"] == frame["test_suite"])
            across = frame[(frame["features"] == "model") & ~own]
            layer = across.groupby("layer")["pair_accuracy"].mean().fillna(0).idxmax()
        elif layer not in set(frame["layer"]):
            raise OptionError(f"The layers are {sorted(set(frame['layer']))}: choose one of those.")
        return frame[frame["layer"] == layer]

    def _digest(self) -> pd.DataFrame:
        rows = self._latest(None)
        return self.matrix().reset_index(names=f"layer {rows['layer'].iloc[0]}: train / test")

    def _to_draw(self) -> list[object]:
        return [self._latest(None)]


def as_matrix(rows: pd.DataFrame) -> pd.DataFrame:
    """Arrange pair accuracies with training groups as rows and test groups as columns.

    `rows` must be of one layer, and of the model or one baseline.
    """
    names = {end: rows[end] for end in ("train", "test")}
    if rows["train_suite"].nunique() > 1 and rows["by"].iloc[0] != "suite":
        names = {end: rows[f"{end}_suite"] + "/" + rows[end] for end in names}
    order = names["train"].unique()
    grid = rows.assign(**names).pivot(index="train", columns="test", values="pair_accuracy")
    return grid.loc[order, order]
