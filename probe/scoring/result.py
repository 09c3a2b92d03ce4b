"""The scores of a suite."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from probe.results import Result
from probe.scoring.accuracy import Average, By, accuracy_table
from probe.scoring.linking import Link, judge

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores(Result):
    """`frame` has a row per pair, in input order, and `tokens` a row per scored token."""

    tokens: pd.DataFrame

    def accuracy(
        self,
        by: By = "paradigm",
        *,
        link: Link | None = None,
        alpha: float | None = None,
        average: Average = "paradigms",
    ) -> pd.DataFrame:
        """The share of pairs whose good sentence scores higher, with a 95% interval.

        `link` and `alpha` default to those of the scoring; others need no model. `alpha` belongs to
        `slln_lp`, and given alone it chooses that link. `average` weighs every paradigm alike, as
        the benchmarks' papers do, or every pair alike. The interval covers the sampling of pairs
        within these paradigms, not the choice of paradigms.
        """
        settings = self.provenance["settings"]
        link = link or (settings["link"] if alpha is None else "slln_lp")
        judged = judge(self.frame, link, settings["alpha"] if alpha is None else alpha)
        return accuracy_table(judged, by=by, average=average)

    @property
    def cautions(self) -> list[str]:
        """What should be known before these scores are trusted."""
        frame, total = self.frame, len(self.frame)
        cautions = []
        if count := frame["indistinguishable"].sum():
            cautions.append(f"The tokenizer cannot tell apart {count} of {total} pairs, which tie.")
        if count := (frame["unknown_good"] + frame["unknown_bad"] > 0).sum():
            cautions.append(f"{count} of {total} pairs hold tokens unknown to the tokenizer.")
        if count := frame.duplicated(["suite", "paradigm", "sentence_good", "sentence_bad"]).sum():
            cautions.append(f"{count} of {total} pairs are repeats, which narrow the intervals.")
        model, halves = self.provenance["model"], ("bfloat16", "float16")
        if model["dtype"] in halves:
            cautions.append(
                f"Rounding in {model['dtype']} can change verdicts: confirm in float32."
            )
        elif model["given_dtype"] in halves:
            cautions.append(
                f"The model was given in {model['given_dtype']}. If its checkpoint is more "
                "precise, that has moved the scores: load it by name."
            )
        return cautions

    def _digest(self) -> pd.DataFrame:
        return self.accuracy("phenomenon")

    def _draw(self, figure: "Figure") -> None:
        from probe.reporting.plots import draw_accuracy

        draw_accuracy(figure, self.accuracy("phenomenon"))
