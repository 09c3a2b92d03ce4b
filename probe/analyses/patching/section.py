"""How patching appears in the report, in an export and on the terminal."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from paradigms.errors import OptionError
from probe.analyses.patching.columns import BLANK, EXAMPLE
from probe.analyses.patching.map_tables import map_table
from probe.analyses.patching.maps import (
    MEANINGS,
    EffectMap,
    caution,
    maps,
    names_regions,
    strong_stretches,
)
from probe.analyses.patching.overlap import comparable
from probe.analyses.patching.result import Effects
from probe.analyses.patching.summary import FEWEST_FREE_PAIRS, PREVIEW_BELOW
from probe.core.phrases import names_text
from probe.core.presenting import Export, Paradigm, Picture, Presenter, Section, templates
from probe.core.results import rows_of

# For each design: its grammatical input, its ungrammatical input, and its metric.
_DESIGNS = {
    "pair": (
        "the good sentence",
        "the bad one",
        "the log-probability of the tokens that they share",
    ),
    "crossed": ("a pair's context", "its mirror's", "the log-odds of the two targets"),
    "critical": ("the good condition", "the bad one", "the log-probability of the critical region"),
    "continuation": ("a pair's context", "another pair's", "the log-odds of its two continuations"),
}
_ABLATIONS = {"mean": "their mean over the paradigm", "resample": "those of another pair"}
_ESTIMATORS = {
    "integrated": "integrated gradients (Hanna et al. 2024)",
    "relp": "RelP (Rezaei Jafari et al. 2025)",
    "plain": "the plain gradient",
    "odds": "pairprobe's estimator odds",
    "blended": "pairprobe's estimator blended",
}


class EffectsPresenter(Presenter[Effects]):
    """Presents each paradigm's patching maps, and the heads that paradigms share."""

    heading = "Shared heads"
    explanation = (
        "This shows how many of their top heads two paradigms have in common. The diagonal "
        "compares two halves of one paradigm, and shows how stable its ranking is. Heads that are "
        "strong on any text rank high everywhere, so some overlap above chance is to be expected."
    )
    legend = (
        "Maps:",
        "how much of the gap is restored, or under noising removed, by patching one region at one "
        "layer. 0 means that nothing changes, and 1 that the model's preference follows entirely. "
        "Red is positive and blue negative, and the 95% interval stands beneath. The row “all” "
        "patches every region, and “special” the tokens that the model adds round a sentence.",
    )
    references = {
        "Hanna et al. 2024": "Hanna, Pezzelle and Belinkov (2024). Have Faith in Faithfulness: "
        "Going Beyond Circuit Overlap When Finding Model Mechanisms. COLM.",
        "Nanda 2023": "Nanda (2023). Attribution Patching: Activation Patching at Industrial "
        "Scale.",
        "Rezaei Jafari et al. 2025": "Rezaei Jafari et al. (2025). RelP: Faithful and Efficient "
        "Circuit Discovery via Relevance Patching.",
        "Vig et al. 2020": "Vig et al. (2020). Investigating Gender Bias in Language Models Using "
        "Causal Mediation Analysis. NeurIPS.",
    }

    def printed(self) -> pd.DataFrame:
        rows = [
            (
                m.paradigm,
                ", ".join(filter(None, [m.design, m.contrast])),
                m.site,
                m.pairs,
                m.finding,
            )
            for m in maps(self.result.frame)
        ]
        return pd.DataFrame(
            rows, columns=["Paradigm", "Design", "Site", "Pairs", "Matters most, by layer"]
        )

    def figures(self) -> Iterator[tuple[str, Picture]]:
        for (suite, name), rows in self.result.frame.groupby(["suite", "paradigm"], sort=False):
            yield f"patching-{suite}-{name}", Picture(replace(self.result, frame=rows)._draw)

    def sections(self) -> Iterator[Section]:
        if len(comparable(self.result.frame, "head")) > 1:
            with suppress(OptionError):  # Too few heads were patched.
                shared = Picture(self.result.overlap()._draw)
                yield Section(self.heading, self.explanation, [shared], anchor="overlap")

    def panels(self) -> Iterator[tuple[Paradigm, Markup]]:
        template = templates(Path(__file__).parent).get_template("map.html.j2")
        for found in maps(self.result.frame):
            shown = map_table(found) | {"example": _example_of(found, self.result)}
            yield (found.suite, found.paradigm), Markup(template.render(shown))

    def methods(self) -> Iterator[str]:
        return patching_methods(self.result)

    def exports(self) -> dict[str, Export]:
        return {}


def _example_of(found: EffectMap, effects: Effects) -> dict[str, Any]:
    """Give the pair that is shown with a map. It has no regions if an earlier release made that."""
    for row in rows_of(effects._examples, found.cells, EXAMPLE).to_dict("records"):
        return {**row, "regions": json.loads(row["regions"])}
    return {"regions": []}


def plain_route(found: EffectMap, effects: Effects) -> str:
    """Say in plain words at which words the contrast lies, or give "" if the map does not show."""
    if not names_regions(found):
        return ""
    example = _example_of(found, effects)
    words = {name: good for name, good, _ in example["regions"]}

    def place(region: str) -> str:
        if BLANK in (text := words.get(region, "")):
            return f"the place of {example['right']}/{example['wrong']}"
        return f"{text} ({region})" if text else f"“{region}”"

    *first, last = (f"at {place(row)} {own}" for row, own in strong_stretches(found).items())
    places = ", ".join([*first, f"and {last}"]) if first else last
    lead = "it holds the deciding information" if found.verb == "restore" else "it needs what is"
    how = f" ({', '.join(found.unusual)})" if found.unusual else ""
    return f"{lead} {places}{how}{found.caveats}"


def patching_methods(effects: Effects) -> Iterator[str]:
    """Give the sentences of the methods paragraph that say how activations were patched."""
    frame = effects.frame
    yield "Activations were patched (Vig et al. 2020)."
    kinds = frame[["design", "direction", "intervention", "metric"]].assign(
        along=frame["along"].notna(), metric=frame["metric"].str.partition(", ")[0]
    )
    for design, direction, intervention, metric, along in kinds.drop_duplicates().to_numpy():
        good, bad, usual = _DESIGNS[design]
        if intervention in _ABLATIONS:
            what = f"activations of {good} were replaced by {_ABLATIONS[intervention]}"
        elif direction == "noising":
            what = f"activations of {good} were replaced by those of {bad}"
        else:
            what = f"activations of {good} were put into {bad}"
        measured = (
            f"the user's own, {metric.partition(':')[2]}" if metric.startswith("custom:") else usual
        )
        what += ", along a fitted direction" * along
        yield f"Under the {design} design, {what}; the metric was {measured}."
    every = maps(frame)
    yield (
        "An effect is the mean change as a share of the mean gap between the inputs. Its 95% "
        "interval treats a pair and its mirror as one unit, and is not corrected for the number "
        f"of cells. Fewer than {PREVIEW_BELOW} pairs yield no finding, and neither does a cell "
        "that the design fixes."
    )
    earlier = sum(found.earlier for found in every)
    if earlier < len(every):
        yield (
            "The intervals cover the choice of words, and findings rest on the pairs in which no "
            f"token changes position, of which there must be {FEWEST_FREE_PAIRS}."
        )
    if earlier:
        yield (
            f"An earlier release stored {earlier} of the {len(every)} maps, with bootstrap "
            "intervals that do not cover the choice of words."
        )
    if used := [_ESTIMATORS[name] for name in frame["estimator"].dropna().unique()]:
        yield f"Attribution (Nanda 2023) used {' and '.join(used)}."
        yield from _checks([found for found in every if not found.exact])


def _checks(estimated: list[EffectMap]) -> Iterator[str]:
    """Say how many of the maps estimated by attribution passed their check."""
    for earlier in (False, True):
        if not (passed := [not m.failed_check for m in estimated if m.earlier == earlier]):
            continue
        share = f"{sum(passed)} of {len(passed)} maps"
        if earlier:
            yield f"Of those stored earlier, {share} passed only the earlier check of a few cells."
        else:
            yield f"It passed a check against a sample of exact patches in {share}."
            if not all(passed):
                yield "Where it failed, findings rest on the leading cells, patched exactly."


_MOST_FINDINGS = 4


def restored(maps: Sequence[EffectMap]) -> Iterator[str]:
    """Say where patching restores each paradigm. Those with the same finding share a sentence."""
    findings, without = defaultdict(list), defaultdict(list)
    for found in maps:
        if caution(found):
            without["too few pairs" if found.preview else found.finding].append(found.paradigm)
        else:
            how = f" ({', '.join(found.unusual)})" if found.unusual else ""
            findings[f"{how}, {found.finding}"].append(found.paradigm)
    ranked = sorted(findings.items(), key=lambda item: -len(item[1]))
    yield from (f"In {names_text(names)}{text}." for text, names in ranked[:_MOST_FINDINGS])
    if rest := sum(len(names) for _, names in ranked[_MOST_FINDINGS:]):
        yield f"For {rest} more, see the findings by paradigm."
    yield from (f"No finding for {names_text(names)}: {why}." for why, names in without.items())
    yield from dict.fromkeys(MEANINGS[found.verb] for found in maps if names_regions(found))
