"""How faithfulness curves appear in the report, in an export and on the terminal."""

from collections.abc import Iterator

import pandas as pd

from probe.analyses.faithfulness.columns import GIVEN, PANEL
from probe.analyses.faithfulness.result import Faithfulness
from probe.analyses.patching.columns import NATS
from probe.core.presenting import Presenter


class FaithfulnessPresenter(Presenter[Faithfulness]):
    """Presents the effect of the top k components beside that of k random ones."""

    heading = "Faithfulness"
    explanation = (
        "Components were ranked on some pairs, and the top k were patched together on the others, "
        "exactly. A curve that rises well before that of k random components has found a small set "
        "that carries the contrast. Heads that were named beforehand are patched on all the pairs."
    )
    apart_by = PANEL
    tabulated = False

    def methods(self) -> Iterator[str]:
        rows = self.result.frame.query("chosen == 'top'")
        if (rows["method"] != GIVEN).any():
            yield "Components were ranked on some pairs, and patched together on the others."
        for heads in rows.query(f"method == '{GIVEN}'")["added"].unique():
            yield f"These heads were named beforehand, and patched together on every pair: {heads}."

    def _summary_of(self, part: Faithfulness) -> pd.DataFrame:
        named = ["added"] if (part.frame["method"] == GIVEN).all() else []
        return part._digest().join(part.frame[["design", *NATS, *named]])
