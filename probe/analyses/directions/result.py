"""Fitted directions, as a run folder keeps them."""

from typing import TYPE_CHECKING

import pandas as pd

from paradigms.errors import one_of
from probe.analyses.components.direction import Direction
from probe.core.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DESCRIBED = ["target", "label", "site", "layer", "head", "position", "bias"]


class Directions(Result):
    """The directions that `fit_direction` has added to a run folder.

    Attributes:
        frame: A row for each direction, with what it was fitted on. The column `direction` has
            its fingerprint.
        provenance: The record of how the directions were fitted.
        weights: A row for each direction and `dimension`, with the `weight`.
    """

    weights: pd.DataFrame

    def get(self, fingerprint: str | None = None) -> Direction:
        """Give one of the directions, to apply to sentences or to patch along.

        Args:
            fingerprint: A value of the column `direction`. By default, the one fitted last.

        Returns:
            The direction, exactly as it was fitted.

        Example:
            >>> fitted = probe.fit_direction("runs/first", layer=2, out="runs/first")
            >>> direction = probe.open_run("runs/first").directions.get(fitted.fingerprint)
        """
        rows = {row["direction"]: row for row in self.frame.to_dict("records")}
        row = rows[one_of("direction", fingerprint or list(rows)[-1], rows)]
        row["head"] = None if pd.isna(row["head"]) else row["head"]
        weights = self.weights["weight"][self.weights["direction"] == row["direction"]]
        data = {
            "suites": list(row["suites"]),
            "pairs": row["pairs"],
            "fingerprint": row["fitted_on"],
        }
        source = {**self.provenance, "data": data, "settings": {"probe": row["probe"]}}
        described = {name: row[name] for name in _DESCRIBED}
        return Direction(weights=weights.to_numpy(), provenance=source, **described)

    def _digest(self) -> pd.DataFrame:
        return self.frame.drop(columns=["bias", "suites", "fitted_on"])

    def _draw(self, figure: "Figure") -> None:
        from probe.core.plotting import COLOURS, grid, set_title

        every = grid(figure, len(self.frame), 2, (5.0, 2.4))
        for axes, row in zip(every, self.frame.itertuples(), strict=True):
            vector = self.get(row.direction).vector
            axes.vlines(range(len(vector)), 0, vector, color=COLOURS[0], linewidth=0.7)
            title = f"{row.target} = {row.label} at {row.site} {row.layer} ({row.direction[:8]})"
            set_title(axes, title)
            axes.set(xlabel="Dimension", ylabel="Weight, at unit length")


def as_result(direction: Direction) -> Directions:
    """Put one direction into the tables of a run folder."""
    name, data = direction.fingerprint, direction.provenance["data"]
    row = {"direction": name} | {field: getattr(direction, field) for field in _DESCRIBED}
    row |= {"probe": direction.provenance["settings"]["probe"], "suites": data["suites"]}
    row |= {"pairs": data["pairs"], "fitted_on": data["fingerprint"]}
    weights = pd.DataFrame({"direction": name, "weight": direction.weights})
    return Directions(
        frame=pd.DataFrame([row]).astype({"head": "Int64"}),
        weights=weights.reset_index(names="dimension"),
        provenance=direction.provenance,
    )
