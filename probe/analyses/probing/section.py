"""How probes and verdicts appear in the report, in an export and on the terminal."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from activations.sites import unit_of
from probe.analyses.probing.columns import PANEL
from probe.analyses.probing.result import Probes, usage_table
from probe.analyses.probing.verdict_names import EARLIER_RULE
from probe.analyses.probing.wording import verdict_text
from probe.core.presenting import Export, Paradigm, Picture, Presenter, Section, picture

_SPLITS = {
    "pair": "pairs",
    "lexical": "cue words",
    "paradigm": "paradigms",
    "phenomenon": "phenomena",
}
_USAGE = (
    "This sets the probe at its best layer and the reference direction beside the model's own "
    "choices. A probe that is higher does not show knowledge that the model fails to use, since "
    "the probe was told the labels. Only patching and erasure can show what the model uses."
)
_ACROSS = (
    "Each probe is tested on paradigms that it was not trained on, or on a whole phenomenon, so a "
    "single word is less likely to give the label away. Pair accuracy asks whether the good "
    "sentence ranks above the bad one. Bands are 95% intervals over held-out paradigms."
)


class ProbesPresenter(Presenter[Probes]):
    """Presents the verdicts, and each probe's curve by layer beside its baselines."""

    heading = "Where grammaticality is encoded"
    explanation = (
        "A probe that is trained on a paradigm's own labels shows only that the two sets of "
        "sentences differ, which is the verdict “decodable”. It does as well on a placebo, in "
        "which both sentences are fine. The reference direction is fitted on other phenomena, and "
        "never sees these labels. “Encoded” means that it ranks the good sentences higher, and "
        "aligns with the contrast clearly better than with any placebo: the model represents it "
        "the way it represents other violations, which include gross implausibility. “Reversed” "
        "means the same of the bad sentences. The reason for each verdict stands under its curve "
        "below."
    )
    legend = (
        "Curves:",
        "a probe on the model's activations, logistic and for grammaticality unless it says "
        "otherwise, beside its baselines and the best placebo. To its right is the contrast's "
        "alignment with the reference direction, and placebos reach as far as the orange band.",
    )
    references = {
        "Hewitt and Liang 2019": "Hewitt and Liang (2019). Designing and Interpreting Probes with "
        "Control Tasks. EMNLP.",
        "Hewitt et al. 2021": "Hewitt, Ethayarajh, Liang and Manning (2021). Conditional Probing: "
        "Measuring Usable Information Beyond a Baseline. EMNLP.",
        "Voita and Titov 2020": "Voita and Titov (2020). Information-Theoretic Probing with "
        "Minimum Description Length. EMNLP.",
    }

    def printed(self) -> pd.DataFrame:
        rows = [
            [r.scope_name, r.split, f"{r.site}, {r.position}", f"{r.model:.2f} ({r.peak_layer})"]
            + ["–" if pd.isna(v) else f"{v:.2f}" for v in (r.untrained, r.surface, r.permuted)]
            + ["–" if pd.isna(r.alignment) else f"{r.alignment:z.2f} ({r.placebo:.2f})"]
            + [verdict_text(r.verdict, r.onset_layer, r.rule)]
            + ["–" if pd.isna(r.specific) else "yes" if r.specific else "no"]
            for r in self.result.verdicts.itertuples()
        ]
        headings = ["Scope", "Split", "Of", "Model (layer)", "Untrained", "Surface", "Permuted"]
        return pd.DataFrame(
            rows, columns=[*headings, "Alignment (placebos)", "Verdict", "Specific"]
        )

    def remarks(self) -> list[str]:
        return [
            "Each accuracy is the best at any layer. For grammaticality across paradigms it is "
            "pair accuracy. The reason for each verdict is in verdicts.parquet.",
            *self.cautions(),
        ]

    def cautions(self) -> list[str]:
        return self.result.cautions

    def figures(self) -> Iterator[tuple[str, Picture]]:
        readings = self.result._readings
        if len(leading := self.result.leading):
            yield "verdicts", _plot("verdicts", leading, readings)
        for (suite, name), rows in self.result.frame.groupby(["suite", "scope_name"], sort=False):
            yield f"probes-{suite}-{name}", _plot("curves", rows, readings)

    def sections(self) -> Iterator[Section]:
        from probe.analyses.probing.plots import draw_usage

        if len(leading := self.result.leading):
            drawn = _plot("verdicts", leading, self.result._readings)
            yield Section(self.heading, self.explanation, [drawn], anchor="verdicts")
        if "score" in self.run and len(usage := self.exports()["usage"].make()):
            heading = "Probes beside the model's scores"
            yield Section(heading, _USAGE, [picture(draw_usage, usage)], anchor="usage")
        if across := [drawn for _, drawn in self._curves("scope != 'paradigm'")]:
            yield Section("Probes by phenomenon", _ACROSS, across)

    def panels(self) -> Iterator[tuple[Paradigm, Picture]]:
        return self._curves("scope == 'paradigm'")

    def methods(self) -> Iterator[str]:
        frame, verdicts = self.result.frame, self.result.verdicts
        kinds = ", ".join(frame["probe"].unique())
        splits = " or ".join(_SPLITS[name] for name in frame["split"].unique())
        folds = self.result.provenance["settings"].get("folds")
        splits += f" ({folds}-fold cross-validation within a paradigm)" * bool(folds)
        twin = "the model with random weights, on " * ("untrained" in set(frame["features"]))
        yield (
            f"Probes ({kinds}) were tested on held-out {splits}, beside "
            f"probes on {twin}surface 1- and 2-grams, and with permuted labels. A contrast is "
            "decodable from the first layer at which the probe clearly beats chance and each of "
            "these, by a wild bootstrap over all layers at once."
        )
        if references := list(verdicts["reference"].dropna().unique()):
            yield (
                "At each layer a reference direction was fitted by ridge regression on the "
                "good-minus-bad differences of the mean residual stream in other phenomena "
                f"({'; '.join(references)}), with placebos, whose two sentences are both "
                "acceptable, as zeros. A contrast is encoded if, at two layers in a row, that "
                "direction ranks its good sentences above its bad ones clearly beyond chance and "
                "beyond the same procedure on random weights and on n-grams, and aligns with it "
                "more than with any held-out placebo. It is reversed if the same holds of its bad "
                "sentences."
            )
        if (verdicts["rule"] == EARLIER_RULE).any():
            yield "The earlier rule calls a contrast encoded when it is only decodable."
        if (frame["features"] == "control").any():
            yield "Features of words have a control task (Hewitt and Liang 2019)."
        if len(self.result.information):
            yield (
                "Information is an online code length (Voita and Titov 2020), and the bits saved "
                "beyond the n-grams (Hewitt et al. 2021)."
            )

    def exports(self) -> dict[str, Export]:
        scores: Any = self.run.get("score")
        return {"usage": Export(partial(usage_table, self.result, scores))} if scores else {}

    def _curves(self, scopes: str) -> Iterator[tuple[Paradigm, Picture]]:
        """Give the plots of the rows that the query `scopes` picks, with their suite and name."""
        probes, readings = self.result, self.result._readings
        verdicts = dict(iter(probes.verdicts.groupby(PANEL)))
        for key, rows in probes.frame.query(scopes).groupby(PANEL, sort=False):
            notes = list(_reasons(verdicts[key])) if key in verdicts else []
            yield (key[0], key[2]), _plot("curves", rows, readings)._replace(notes=notes)
            if unit_of(rows["site"].iloc[0]) == "head":
                yield (key[0], key[2]), _plot("heads", rows, readings)
        for kind in ("neurons", "information"):
            for key, rows in getattr(probes, kind).query(scopes).groupby(PANEL):
                yield (key[0], key[2]), _plot(kind, rows, readings)


def _plot(kind: str, rows: pd.DataFrame, readings: pd.DataFrame) -> Picture:
    from probe.analyses.probing.plots import DRAW  # It imports matplotlib, which is slow.

    return picture(DRAW[kind], rows, readings, alt=f"The {kind} of the probe, beside its baselines")


def _reasons(verdicts: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Give each verdict on one curve with its reason, as notes to set beneath the plot."""
    for row in verdicts.itertuples():
        lead = row.verdict.capitalize()
        if row.rule == EARLIER_RULE:
            lead += " (made under the earlier rule, which placebos pass too)"
        yield lead + f" (of layers {row.layers})" * (len(verdicts) > 1) + ".", row.reason
