"""How the lens appears in the report, in an export and on the terminal."""

from collections.abc import Iterator

import pandas as pd

from probe.analyses.lens.record import PANEL
from probe.analyses.lens.result import Lens
from probe.analyses.scoring.cautions import precision_cautions
from probe.core.presenting import Paradigm, Presenter


class LensPresenter(Presenter[Lens]):
    """Presents each paradigm's accuracy by layer, and its direct attribution."""

    heading = "When the preference appears"
    explanation = (
        "Each layer was read as if it were the model's last, and both sentences were scored from "
        "it. The onset is the layer from which the good sentence clearly wins at every layer. The "
        "model may hold the contrast earlier, in a form that cannot be read in this way. The bars "
        "show how much each head and MLP adds directly to the choice between the two words that "
        "differ, with 95% intervals. A part that acts only through later layers has no bar."
    )
    apart_by = PANEL
    references = {
        "nostalgebraist 2020": "nostalgebraist (2020). Interpreting GPT: the logit lens. "
        "LessWrong.",
        "Elhage et al. 2021": "Elhage et al. (2021). A Mathematical Framework for Transformer "
        "Circuits. Transformer Circuits Thread.",
    }

    def cautions(self) -> list[str]:
        return precision_cautions(self.result.provenance["model"])

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        for row in self.result.findings.dropna(subset="onset").itertuples():
            limit = "" if pd.isna(row.caution) else f" ({row.caution})"
            text = f"the model would already prefer the good sentence at layer {row.onset}{limit}."
            yield (row.suite, row.paradigm), text

    def methods(self) -> Iterator[str]:
        yield (
            "Each layer's residual stream was decoded with the model's own closing norm and output "
            "layer (the logit lens; nostalgebraist 2020)."
        )
        if len(self.result.attribution):
            yield (
                "The difference of logits at the differing token was split among the heads and "
                "MLPs, with the scales of all norms held (direct attribution; Elhage et al. 2021)."
            )
