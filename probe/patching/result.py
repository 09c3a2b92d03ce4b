"""Patching effects by layer and region."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from probe.patching.maps import maps
from probe.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Result):
    """A row per cell in `frame`, per pair and cell in `per_pair`, per unused pair in `skipped`."""

    per_pair: pd.DataFrame
    skipped: pd.DataFrame

    def _digest(self) -> pd.DataFrame:
        rows = [
            (m.suite, m.paradigm, m.site, m.method, m.pairs, m.finding) for m in maps(self.frame)
        ]
        return pd.DataFrame(
            rows, columns=["suite", "paradigm", "site", "method", "pairs", "finding"]
        )

    def _draw(self, figure: "Figure") -> None:
        from probe.reporting.plots import draw_maps

        draw_maps(figure, maps(self.frame))
