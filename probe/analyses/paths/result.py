"""The result of `probe.patch_path`: the effect of single edges."""

import pandas as pd

from probe.analyses.paths.record import PANEL
from probe.core.results import Result, varied


class PathEffects(Result):
    """The result of `patch_path`: how much of each contrast passes along each edge.

    Attributes:
        frame: A row for each paradigm, `edge` and `region`. `effect` is the share of the gap
            between the grammatical and the ungrammatical input that the patch removes (or, under
            denoising, restores), and `low` and `high` bound its 95% interval. It is missing if
            there is no clear gap. `restored` has the same change in nats. `shifted_pairs` counts
            the pairs whose tokens change position, where an edge may carry only those positions.
        per_pair: A row for each pair too, with the metric on the input that supplies the edge's
            value (`source`), on the one that receives it (`base`), and after the patch (`patched`).
        skipped: A row for each pair that could not be patched, with the reason.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> found = probe.patch_path(model, suite, edges="head 2.1 -> logits")
        >>> figure = found.plot()
    """

    per_pair: pd.DataFrame
    skipped: pd.DataFrame
    _drawn_by = "probe.analyses.paths.plots:draw_paths"

    def _digest(self) -> pd.DataFrame:
        columns = [
            "paradigm",
            *varied(self.frame, PANEL),
            "edge",
            "region",
            "effect",
            "low",
            "high",
        ]
        order = self.frame.groupby([*PANEL, "edge"], sort=False).ngroup().argsort(kind="stable")
        return self.frame.iloc[order][[*columns, "restored", "pairs", "preview"]]
