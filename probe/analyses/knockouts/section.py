"""How knock-outs appear in the report, in an export and on the terminal."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from probe.analyses.knockouts.record import PANEL
from probe.analyses.knockouts.result import Knockouts
from probe.analyses.scoring.cautions import precision_cautions
from probe.core.phrases import share_text
from probe.core.presenting import Paradigm, Presenter, Section
from probe.core.results import varied


class KnockoutsPresenter(Presenter[Knockouts]):
    """Presents what each paradigm loses without the chosen parts, beside random ones."""

    heading = "Knock-outs"
    explanation = (
        "The model was scored with some of its parts switched off, and again with as many random "
        "parts switched off. The margin is how much higher the good sentence scores than the bad "
        "one. The parts are “needed” for a paradigm if it loses a tenth of its margin or more, and "
        "clearly more than it does at random. They are specific to a target paradigm only if the "
        "control paradigms lose much less."
    )
    apart_by = PANEL

    def cautions(self) -> list[str]:
        return self.result.cautions + precision_cautions(self.result.provenance["model"])

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        for row in self.result.frame.itertuples():
            yield (
                (row.suite, row.paradigm),
                f"accuracy goes from {row.intact:.0%} to {row.accuracy:.0%} without {row.without}, "
                f"and to {row.random:.0%} without as many random parts (conclusion: "
                f"{row.conclusion}).",
            )

    def printed(self) -> pd.DataFrame:
        frame = self.result.frame
        shown = {name.capitalize(): frame[name] for name in varied(frame, PANEL)}
        shown |= {"Paradigm": frame["paradigm"], "Role": frame["role"], "Pairs": frame["pairs"]}
        shown |= {
            "Intact": frame["intact"],
            "Knocked out": frame["accuracy"],
            "Random": frame["random"],
        }
        for heading, name in {"Margin lost [95%]": "lost", "At random": "random_lost"}.items():
            shown[heading] = [
                *map(share_text, frame[name], frame[f"{name}_low"], frame[f"{name}_high"])
            ]
        return pd.DataFrame(shown | {"Conclusion": frame["conclusion"]})

    def sections(self) -> Iterator[Section]:
        yield from (replace(own, table=self.printed()) for own in super().sections())

    def remarks(self) -> list[str]:
        without = self.result.provenance["settings"]["without"]
        return [
            f"These are accuracies: intact, without {without}, and without random parts.",
            *self.cautions(),
        ]

    def methods(self) -> Iterator[str]:
        for without, draws in self.result.frame[["without", "draws"]].drop_duplicates().to_numpy():
            yield (
                f"The pairs were scored without {without}, and for comparison without each of "
                f"{draws} random sets of the same size."
            )
