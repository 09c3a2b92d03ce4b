"""The result of `probe.patch`: the effect of patching each layer, region and component."""

from dataclasses import field
from operator import attrgetter

import pandas as pd

from probe.analyses.patching.maps import maps
from probe.analyses.patching.overlap import Overlap, overlap_table
from probe.core.results import Result


class Effects(Result):
    """The result of `patch`. Printing it shows a one-line finding for each paradigm and site.

    Attributes:
        frame: A row for each paradigm and *cell*: a `site`, `layer` and `region`, with a `head` or
            `neuron` where that applies. `effect` is the share of the gap between the grammatical
            and the ungrammatical input that the patch restores (or, under noising, removes), and
            `low` and `high` bound its 95% interval. It is missing if there is no clear gap.
            `restored` has the same change in nats. `fixed` marks cells whose effect would be the
            same in any model.
        per_pair: A row for each pair and cell, with the metric on the input that supplies the
            activations (`source`), on the one that receives them (`base`), and after the patch
            (`patched`).
        skipped: A row for each pair that could not be patched, with the reason.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> import probe
        >>> model = probe.load_model("openai-community/gpt2")
        >>> suite = probe.load_suite("en", paradigms="anaphor_gender", sample=20)
        >>> effects = probe.patch(model, suite)
        >>> subject = effects.frame.query("region == 'subject'")[["layer", "effect"]]
        >>> figure = effects.plot()
    """

    per_pair: pd.DataFrame
    skipped: pd.DataFrame
    _examples: pd.DataFrame = field(default_factory=pd.DataFrame)
    _drawn_by = "probe.analyses.patching.plots:draw_maps"
    _selectable = ("paradigms", "sites", "layers", "regions")

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each paradigm and site, with the `finding` that sums up its map in a phrase."""
        columns = ["suite", "paradigm", "site", "method", "pairs", "finding"]
        return pd.DataFrame(map(attrgetter(*columns), maps(self.frame)), columns=columns)

    def overlap(self, *, site: str = "head", k: int = 10) -> Overlap:
        """Count how many of their most important components each two paradigms have in common.

        Args:
            site: The kind of component: "head", "attn", "mlp" or "neuron". It must have been
                patched in at least two paradigms.
            k: How many components to take from the top of each paradigm's ranking by effect.

        Returns:
            An `Overlap`, with a row for each two paradigms.

        Example:
            >>> import probe
            >>> model = probe.load_model("openai-community/gpt2")
            >>> suite = probe.load_suite("en", phenomena="anaphor", sample=20)
            >>> effects = probe.patch(model, suite, sites="head", method="attribution")
            >>> counts = effects.overlap(k=5).frame[["first", "second", "shared"]]
        """
        frame = overlap_table(self.frame, self.per_pair, site, k)
        return Overlap(frame=frame, provenance=self.provenance)

    def _digest(self) -> pd.DataFrame:
        return self.findings

    def _to_draw(self) -> list[object]:
        return [maps(self.frame)]
