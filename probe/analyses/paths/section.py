"""How the effects of single edges appear in the report, in an export and on the terminal."""

from collections.abc import Iterator

from probe.analyses.paths.record import PANEL
from probe.analyses.paths.result import PathEffects
from probe.analyses.scoring.cautions import precision_cautions
from probe.core.presenting import Presenter


class PathsPresenter(Presenter[PathEffects]):
    """Presents each edge's effect, region by region."""

    heading = "Single paths"
    explanation = (
        "An edge is the path from one part of the model to one input of a later part. Here one "
        "edge at a time was given the value that it has in the other sentence. The effect is the "
        "share of the model's preference that goes with it. The region says where it passes."
    )
    apart_by = PANEL
    tabulated = False
    references = {
        "Wang et al. 2022": "Wang, Variengien, Conmy, Shlegeris and Steinhardt (2022). "
        "Interpretability in the Wild: a Circuit for Indirect Object Identification in GPT-2 small."
    }

    def cautions(self) -> list[str]:
        return precision_cautions(self.result.provenance["model"])

    def methods(self) -> Iterator[str]:
        yield "Single edges were patched exactly, one at a time (path patching; Wang et al. 2022)."
