"""How circuits appear in the report, in an export and on the terminal."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from probe.analyses.circuits.drawing import draw_graph
from probe.analyses.circuits.plots import draw_transfer
from probe.analyses.circuits.record import PANEL
from probe.analyses.circuits.result import Circuits
from probe.analyses.scoring.cautions import precision_cautions
from probe.core.phrases import share_text
from probe.core.presenting import Export, Paradigm, Picture, Presenter, Section, picture
from probe.core.results import varied

_SHARING = (
    "The map shows how much of each paradigm's contrast is restored by the circuit that was found "
    "for another. The table counts the heads and edges that two circuits share. “Expected” is the "
    "count if the heads of each were drawn at random within the same layers. Heads that serve any "
    "sentence exceed that too, so compare with a paradigm that has nothing to do with these."
)


class CircuitsPresenter(Presenter[Circuits]):
    """Presents each circuit's curve and graph, and what the circuits share."""

    heading = "Circuits"
    explanation = (
        "An edge is the path from one part of the model to one input of a later part, and a "
        "circuit is a small set of edges. The edges were ranked on some pairs, and tested on the "
        "others. In the test, only the circuit's edges carry the grammatical input, and all others "
        "carry the ungrammatical one. “Effect” is the share of the model's preference that is then "
        "restored, and “random” is that for as many random edges. “Left” is what remains if only "
        "the circuit's edges carry the ungrammatical input. It can be near 0 for an unrelated "
        "paradigm too. Other circuits may do as well as this."
    )
    apart_by = PANEL
    references = {
        "Hanna et al. 2024": "Hanna, Pezzelle and Belinkov (2024). Have Faith in Faithfulness: "
        "Going Beyond Circuit Overlap When Finding Model Mechanisms. COLM."
    }

    def printed(self) -> pd.DataFrame:
        rows = self.result.findings
        shown = {"Paradigm": rows["paradigm"]}
        shown |= {name.capitalize(): rows[name] for name in varied(self.result.summary, PANEL)}
        shown["Tested"] = rows["pairs"]
        shown["Edges"] = [*map("{:,} ({:.1%})".format, rows["edges"], rows["share"])]
        shown["Heads"] = rows["heads"]
        shown["Effect [95%]"] = [*map(share_text, rows["effect"], rows["low"], rows["high"])]
        return pd.DataFrame(shown | {"Random": rows["random"], "Left without it": rows["left"]})

    def cautions(self) -> list[str]:
        found = []
        for row in self.result.findings.dropna(subset="caution").to_dict("records"):
            origin = row.get("circuit_paradigm", row["paradigm"])
            tested = f", tested on {row['paradigm']}" * (origin != row["paradigm"])
            found.append(f"The circuit of {origin}{tested}: {row['caution']}.")
        return found + precision_cautions(self.result.provenance["model"])

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        for row in self.result.findings.dropna(subset="effect").itertuples():
            limit = "" if pd.isna(row.caution) else f" But {row.caution}."
            yield (
                (row.suite, row.paradigm),
                f"{row.share:.1%} of the model's connections are enough for {row.effect:.0%} of "
                f"its preference (95% interval {row.low:.0%} to {row.high:.0%}), and as many "
                f"random ones for {row.random:z.0%}.{limit}",
            )

    def figures(self) -> Iterator[tuple[str, Picture]]:
        yield from super().figures()
        for number, (paradigm, graph) in enumerate(self._graphs(), 1):
            yield f"circuit_{number}_{paradigm}", graph
        if len(self.result.transfer):
            yield "circuit_transfer", self._transfer()

    def sections(self) -> Iterator[Section]:
        [section] = super().sections()
        pictures = [Picture(self.result._draw), *(graph for _, graph in self._graphs())]
        yield replace(section, pictures=pictures, table=self.printed())
        if len(overlap := self.result.overlap()):
            table = overlap.drop(columns=["first_suite", "second_suite", "common"])
            table["p"] = table["p"].map("{:.2g}".format)
            pictures = [self._transfer()] if len(self.result.transfer) else []
            yield Section(
                "What circuits share", _SHARING, pictures, table, anchor="circuit_overlap"
            )

    def methods(self) -> Iterator[str]:
        rankings = "; ".join(self.result.summary["ranking"].unique())
        ranked = self.result.summary.drop_duplicates(["suite", "paradigm"])["ranked_pairs"].sum()
        yield (
            f"Edges were ranked ({rankings}; after Hanna et al. 2024) on {ranked} pairs. On other "
            "pairs, every edge outside the circuit was given its value for the ungrammatical input."
        )

    def exports(self) -> dict[str, Export]:
        found = super().exports()
        if self.result.summary.query("not given").groupby(["suite", "paradigm"]).ngroups > 1:
            found["circuit_overlap"] = Export(self.result.overlap, ["sheet"])
        return found

    def _graphs(self) -> Iterator[tuple[str, Picture]]:
        """Yield the graph of each circuit that was found here, with its paradigm."""
        for _, row in self.result.summary.query("not given").iterrows():
            ranked, name = self.result._ranked(pd.DataFrame([row])), row["paradigm"]
            yield name, picture(draw_graph, row, ranked, alt=f"The circuit of {name}, as a graph")

    def _transfer(self) -> Picture:
        return picture(
            draw_transfer, self.result.transfer, alt="Each circuit, tested on each paradigm"
        )
