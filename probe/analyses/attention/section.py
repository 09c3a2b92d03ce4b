"""How attention appears in the report, in an export and on the terminal."""

from collections.abc import Iterator

from probe.analyses.attention.findings import telling_head
from probe.analyses.attention.plots import draw_tokens
from probe.analyses.attention.record import PANEL
from probe.analyses.attention.result import Attention
from probe.analyses.scoring.cautions import precision_cautions
from probe.core.presenting import Paradigm, Picture, Presenter, picture
from probe.core.results import one_paradigm, rows_of


class AttentionPresenter(Presenter[Attention]):
    """Presents attention between regions, its knock-outs, and one pair token by token."""

    heading = "Attention"
    explanation = (
        "The blue maps show where one head looks, in the good sentences and in the bad ones. That "
        "alone is no finding, because a head can look at a word and take nothing from it. So "
        "attention from one region to another was also blocked, in a few layers at a time. The red "
        "map shows how much of the model's preference is then lost. There, “prediction” is the "
        "token at which the model chooses between the two forms."
    )
    apart_by = PANEL
    references = {
        "Geva et al. 2023": "Geva, Bastings, Filippova and Globerson (2023). Dissecting Recall of "
        "Factual Associations in Auto-Regressive Language Models. EMNLP."
    }

    def panels(self) -> Iterator[tuple[Paradigm, Picture]]:
        for (suite, paradigm, *_), masses in self.result.frame.groupby(PANEL, sort=False):
            rows = one_paradigm(rows_of(self.result.tokens, masses, PANEL), paradigm, ["pair_id"])
            masses = masses[masses["layer"].isin(rows["layer"])]
            (layer, head), _ = telling_head(masses, rows_of(self.result.knockouts, masses, PANEL))
            own = rows[(rows["layer"] == layer) & (rows["head"] == head)]
            alt = f"The attention of head {layer}.{head} from token to token"
            yield (suite, paradigm), picture(draw_tokens, own, alt=alt)

    def cautions(self) -> list[str]:
        return precision_cautions(self.result.provenance["model"])

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        for row in self.result.findings.itertuples():
            if row.finding.startswith("blocking"):
                yield (row.suite, row.paradigm), f"{row.finding}."

    def methods(self) -> Iterator[str]:
        yield "Attention was summed over its targets, and averaged over the tokens that attend."
        if len(self.result.knockouts):
            yield (
                "It was knocked out between two regions in all heads of a window of layers "
                "(Geva et al. 2023), in both the grammatical and the ungrammatical input."
            )
