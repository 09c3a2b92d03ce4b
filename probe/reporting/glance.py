"""The report's first table: for each phenomenon, in a few plain words, what was found."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from probe.analyses.patching.maps import EffectMap, caution, leading_maps
from probe.analyses.patching.section import plain_route
from probe.analyses.probing.verdict_names import DECODABLE, ENCODED, REVERSED, WITHHELD
from probe.analyses.probing.wording import described
from probe.core.phrases import layers_text
from probe.core.presenting import Paradigm
from probe.reporting.answers import CHANCE, answers
from probe.storage.run import Run

_KEY = ["suite", "phenomenon"]
_VERDICTS = {
    ENCODED: "From {layer}, it treats the bad sentences like other grammatical errors{how}.",
    REVERSED: "From {layer}, it treats the good sentences like errors{how}.",
    DECODABLE: "From {layer}, good and bad can be told apart, perhaps just by their words{how}.",
}


class Glance(NamedTuple):
    """What the report says first of one phenomenon. A text is empty if that was not measured.

    Attributes:
        example: A good sentence and its bad one, if the run has any.
        verdict: Whether the model knows it, in a word or two.
        known: The figures behind that, beside their baselines.
        where: Where in the model it was found.
        sure: How much evidence there is.
        details: Each question of the longer account, with its answer.
        paradigms: The names of its paradigms.
    """

    suite: str
    phenomenon: str
    example: tuple[str, str] | None
    verdict: str
    known: str
    where: list[str]
    sure: list[str]
    details: dict[str, str]
    paradigms: list[str]


def glances(run: Run) -> list[Glance]:
    """Sum up each phenomenon of which any analysis has something to say."""
    scores, probes, effects, items = map(run.results.get, ("score", "sweep", "patch", "surprisal"))
    long = answers(run).fillna("").set_index(_KEY).to_dict("index")
    overall = scores.accuracy("phenomenon").set_index(_KEY).to_dict("index") if scores else {}
    each = scores.accuracy("paradigm") if scores else None
    held = items.accuracy() if items and len(items.predictions) else None
    verdicts = described(probes).query("scope == 'paradigm'") if probes else None
    maps = leading_maps(effects.frame) if effects else {}
    others: dict[Paradigm, list[str]] = defaultdict(list)
    for paradigm, text in (own for one in run.presenters().values() for own in one.findings()):
        others[paradigm].append(text)
    found = []
    for (suite, name), own in run.phenomena.groupby(_KEY, sort=False):
        names = list(own["paradigm"].unique())
        details, row = dict(long.get((suite, name), {})), overall.get((suite, name))
        probed = _of(verdicts, suite, names, "scope_name")
        patched = [maps[suite, one] for one in names if (suite, one) in maps]
        where = [*_probing(probed, len(names)), *_patching(patched, effects, len(names))]
        more = [f"In {one}, {text}" for one in names for text in others[suite, one]]
        details["more"] = " ".join(more)
        sure = [*_sure(row, _of(each, suite, names)), *_sizes(probed, patched, probes)]
        known = _known(row) if row else _predicted(_of(held, suite, names))
        if known or where or more:
            verdict = details["known"].partition(".")[0] + "." if row else ""
            shown = next((own.paradigm for own in patched if not caution(own)), names[0])
            example = _example(scores, effects, suite, shown)
            found.append(
                Glance(
                    suite, name, example, verdict, known, where or more[:2], sure, details, names
                )
            )
    return found


def _of(table: Any, suite: str, names: list[str], column: str = "paradigm") -> pd.DataFrame:
    if table is None:
        return pd.DataFrame()
    return table[(table["suite"] == suite) & table[column].isin(names)]


def _example(scores: Any, effects: Any, suite: str, paradigm: str) -> tuple[str, str] | None:
    """Give a pair of this paradigm: the one that is shown with its map, if that was scored."""
    if (rows := _of(scores and scores.frame, suite, [paradigm])).empty:
        return None
    if effects and len(effects._examples):
        shown = rows["pair_id"].isin(_of(effects._examples, suite, [paradigm])["pair_id"])
        rows = rows[shown] if shown.any() else rows
    return rows["sentence_good"].iloc[0], rows["sentence_bad"].iloc[0]


def _known(row: dict[str, Any]) -> str:
    people = "" if pd.isna(row["human"]) else f", and people get {row['human']:.0%}"
    return (
        f"It prefers the good sentence in {row['accuracy']:.0%} of pairs. Guessing gives "
        f"{CHANCE:.0%}{people}."
    )


def _predicted(rows: pd.DataFrame) -> str:
    """Say how often the predictions for items hold. Their chance level depends on their number."""
    texts = (
        f"In {row.paradigm}, all predictions hold in {row.accuracy:.0%} of {row.items} items "
        f"(95% interval {row.low:.0%} to {row.high:.0%})."
        for row in rows.itertuples()
    )
    return " ".join(
        [*texts, "Guessing gives 50% for one comparison, and less for several."] * (len(rows) > 0)
    )


def _sure(row: dict[str, Any] | None, each: pd.DataFrame) -> Iterator[str]:
    if row:
        yield (
            f"With other words, the {row['accuracy']:.0%} could be {row['low']:.0%} to "
            f"{row['high']:.0%} (95% interval, from {row['pairs']:,} "
            f"pair{'s' * (row['pairs'] > 1)})."
        )
    if len(each) > 1:
        above = (each["low"] > CHANCE).sum()
        yield f"It clearly beats guessing in {above} of {len(each)} paradigms."


def _sizes(probed: pd.DataFrame, patched: list[EffectMap], probes: Any) -> Iterator[str]:
    parts = []
    if len(probed):
        rows = _of(probes.frame, probed["suite"].iloc[0], [*probed["scope_name"]], "scope_name")
        parts.append(f"{_range([*rows['pairs']])} for the layers")
    if patched:
        parts.append(f"{_range([own.pairs for own in patched])} for the words")
    if parts:
        yield f"“Where” rests on so many pairs a paradigm: {', and '.join(parts)}."


def _range(counts: list[int]) -> str:
    return " to ".join(f"{own:,}" for own in sorted({min(counts), max(counts)}))


def _probing(verdicts: pd.DataFrame, total: int) -> Iterator[str]:
    for verdict, sentence in _VERDICTS.items() if len(verdicts) else ():
        if len(own := verdicts[verdicts["verdict"] == verdict]):
            how = f" ({len(own)} of {total} paradigms)" * (total > 1)
            yield sentence.format(layer=layers_text(list(own["onset_layer"])), how=how)
    if len(verdicts) and not verdicts["verdict"].isin(_VERDICTS).any():
        withheld = (verdicts["verdict"] == WITHHELD).all()
        yield "The layers could not be judged." if withheld else "No layer was shown to hold it."


def _patching(maps: list[EffectMap], effects: Any, total: int) -> Iterator[str]:
    routes = [(own, text) for own in maps if (text := plain_route(own, effects))]
    for found, text in routes[:1]:
        more = len(routes) - 1
        rest = {0: "", 1: " One more paradigm is traced below."}.get(more)
        rest = f" {more} more paradigms are traced below." if rest is None else rest
        yield (
            f"In {found.paradigm}, {text}." if total > 1 else f"{text[0].upper()}{text[1:]}."
        ) + rest
    if maps and not routes:
        few = all(own.preview for own in maps)
        yield "Too few pairs were traced to words." if few else "It was not traced to any one word."
