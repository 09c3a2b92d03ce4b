"""How erasure appears in the report, in an export and on the terminal."""

from collections.abc import Iterator

import pandas as pd

from probe.analyses.erasure.columns import PANEL
from probe.analyses.erasure.result import Erasure
from probe.core.presenting import Paradigm, Presenter


class ErasurePresenter(Presenter[Erasure]):
    """Presents what each erasure costs the model, and the conclusion that follows."""

    heading = "Erasure"
    explanation = (
        "This is the share of the model's margin for the good sentences that is lost when a "
        "feature is erased, beside two random controls. The conclusion and its reason stand with "
        "each plot. Curves for single layers carry no conclusion."
    )
    apart_by = PANEL
    tabulated = False
    references = {
        "Belrose et al. 2023": "Belrose et al. (2023). LEACE: Perfect Linear Concept Erasure in "
        "Closed Form. NeurIPS."
    }

    def remarks(self) -> list[str]:
        return self.result._notes()

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        for row in self.result.conclusions.itertuples():
            yield (
                (row.suite, row.paradigm),
                f"accuracy goes from {row.intact_accuracy:.0%} to {row.accuracy:.0%} when "
                f"{row.feature} is erased (conclusion, against random erasures: {row.conclusion}).",
            )

    def methods(self) -> Iterator[str]:
        if len(self.result.conclusions):
            yield (
                "Features were erased with LEACE (Belrose et al. 2023) at several layers at once, "
                "each pair being scored with erasers fitted on other pairs. A feature counts as "
                "used if its erasure cost clearly over a tenth of the margin more than both a "
                "random erasure of equal rank and a random shift of equal size."
            )
        if self.result.frame["layer"].notna().any():
            yield (
                "Concepts were erased from single layers with LEACE (Belrose et al. 2023), beside "
                "a random subspace of equal rank, and held-out pairs were scored again."
            )

    def _summary_of(self, part: Erasure) -> pd.DataFrame:
        table = part._digest()
        if len(part.conclusions):
            table.insert(3, "layers", part.conclusions["layers"])
        return table
