"""How scores appear in the report, in an export and on the terminal."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import pandas as pd
from markupsafe import Markup

from paradigms.benchmarks.catalogue import BENCHMARKS
from paradigms.regions import ALL
from probe.analyses.scoring.accuracy import Grouping
from probe.analyses.scoring.examples import examples
from probe.analyses.scoring.result import Scores
from probe.analyses.scoring.surprisal import TextLevel
from probe.core.phrases import share_text
from probe.core.presenting import Export, Paradigm, Picture, Presenter, Section, templates

_LENGTH_BIAS = (
    "These plots give the accuracy under SLLN-LP where the good sentence has more tokens than the "
    "bad one, as many, and fewer. Delta is the mean distance of the two unequal groups from the "
    "equal one. The groups hold different paradigms, so delta reflects their difficulty as well as "
    "length."
)
_LEVELS: dict[str, Grouping] = {
    "overall": "suite",
    "phenomenon": "phenomenon",
    "paradigm": "paradigm",
}


class ScoresPresenter(Presenter[Scores]):
    """Presents accuracy by phenomenon, its bias by length, and single pairs."""

    heading = "Accuracy by phenomenon"
    explanation = (
        "Accuracy is the share of pairs whose good sentence scores higher, averaged over "
        "paradigms. Guessing gives 0.5, which is the grey line. In a tie both score the same."
    )
    legend = (
        "Pairs:",
        "the surprisal in nats stands over each character or word, and what differs is underlined. "
        "The sign ~ marks an even share of a longer token's surprisal.",
    )
    references = {
        "Kauf and Ivanova 2023": "Kauf and Ivanova (2023). A Better Way to Do Masked Language "
        "Model Scoring. ACL.",
        "Liu et al. 2026": BENCHMARKS["zhoblimp"].citation,
        "Salazar et al. 2020": "Salazar, Liang, Nguyen and Kirchhoff (2020). Masked Language Model "
        "Scoring. ACL.",
    }

    def printed(self) -> pd.DataFrame:
        table = self.result.accuracy("phenomenon")
        if len(table) > table["suite"].nunique():
            table = pd.concat([self.result.accuracy("suite").assign(phenomenon="all"), table])
        return _accuracy_text(table, digits=3)

    def cautions(self) -> list[str]:
        return self.result.cautions

    def figures(self) -> Iterator[tuple[str, Picture]]:
        yield "accuracy", Picture(self.result._draw)

    def sections(self) -> Iterator[Section]:
        table = _accuracy_text(self.result.accuracy("phenomenon"), digits=2)
        table.insert(2, "Guessing", "0.50")
        yield Section(
            self.heading, self.explanation, [Picture(self.result._draw)], table, anchor="accuracy"
        )
        bias = self.result.length_bias()
        if len(rows := bias.frame.dropna(subset="delta")):
            yield Section("Length bias", _LENGTH_BIAS, [Picture(replace(bias, frame=rows)._draw)])

    def panels(self) -> Iterator[tuple[Paradigm, Markup]]:
        template = templates(Path(__file__).parent).get_template("examples.html.j2")
        every = self.result.frame.groupby(["suite", "paradigm"])
        for paradigm, pairs in examples(self.result).items():
            rows = every.get_group(paradigm)
            missed = rows.loc[(rows["score_good"] - rows["score_bad"]).sort_values().index]
            missed = list(missed[missed["outcome"] != "correct"].itertuples())
            yield paradigm, Markup(template.render(pairs=pairs, missed=missed, total=len(rows)))

    def methods(self) -> Iterator[str]:
        settings, measure = self.result.provenance["settings"], "log-probability"
        if variant := settings["pll_variant"]:
            source = "Salazar et al. 2020" if variant == "original" else "Kauf and Ivanova 2023"
            measure = f"pseudo-log-likelihood ({variant}; {source})"
        measure += ", with EOS," * settings["eos"]
        measure += f" in the region {settings['region']}" * (settings["region"] != ALL)
        link = f"judged by {settings['link']}"
        if settings["link"] == "morcela":
            link += f" with beta {settings['beta']} and gamma {settings['gamma']}"
        if settings["link"] == "slln_lp":
            link = f"divided by its number of tokens to the power {settings['alpha']}"
            link += " (SLLN-LP; Liu et al. 2026)"
        yield f"Each sentence's {measure} was {link}."
        if (rounding := settings.get("rounding", {})).get("largest_error") and rounding["verified"]:
            exact = (self.result.frame["precision"] == "float32").sum()
            yield (
                f"Products were computed in {rounding['fast_format']}, and the {exact} pairs that "
                "were close or were drawn as a sample were scored again in float32."
            )
        yield (
            "A pair is correct if its good sentence scores higher, and a tie is not. Each paradigm "
            "weighs the same. The 95% intervals count a pair and its mirror as one unit, and cover "
            "the choice of words within these paradigms."
        )

    def exports(self) -> dict[str, Export]:
        scores = self.result
        found = {
            f"accuracy_{name}": Export(partial(scores.accuracy, by), ["page", "sheet"])
            for name, by in _LEVELS.items()
        }
        found["length_bias"] = Export(lambda: scores.length_bias().frame, ["sheet"])
        found["tokens"] = Export(lambda: scores.tokens.copy())
        levels = get_args(TextLevel)
        return found | {f"surprisal_{by}": Export(partial(scores.surprisal, by)) for by in levels}


def _accuracy_text(table: pd.DataFrame, *, digits: int) -> pd.DataFrame:
    shares = map(partial(share_text, digits=digits), table["accuracy"], table["low"], table["high"])
    columns = {
        "Phenomenon": table["suite"] + "/" + table["phenomenon"],
        "Accuracy [95%]": [*shares],
    }
    if table["human"].notna().any():
        columns["Humans"] = table["human"]
    return pd.DataFrame(
        columns | {name: table[name.lower()] for name in ("Paradigms", "Pairs", "Ties")}
    )
