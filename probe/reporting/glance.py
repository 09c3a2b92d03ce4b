"""The report's first table: for each phenomenon, in a few plain words, what was found."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from probe.analyses.patching.maps import EffectMap, caution, leading_maps
from probe.analyses.patching.section import plain_route
from probe.analyses.probing.verdict_names import DECODABLE, ENCODED, REVERSED, WITHHELD
from probe.analyses.probing.wording import described
from probe.core.phrases import layers_text, names_text, range_text
from probe.core.presenting import Paradigm
from probe.reporting.answers import CHANCE, answers
from probe.storage.run import Run

_KEY = ["suite", "phenomenon"]
_MOST_NAMED, _HIGH = 3, 0.8
_VERDICTS = {
    ENCODED: "From {layer}, it treats the bad sentences like other ungrammatical or very "
    "implausible ones{how}.",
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
        known = _known(row, _of(each, suite, names)) if row else _predicted(_of(held, suite, names))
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


def _known(row: dict[str, Any], each: pd.DataFrame) -> str:
    """Give the accuracy with its baselines, and the paradigms that an average could hide."""
    people = "" if pd.isna(row["human"]) else f", and people get {row['human']:.0%}"
    return (
        f"It prefers the good sentence in {row['accuracy']:.0%} of pairs. Guessing gives "
        f"{CHANCE:.0%}{people}."
    ) + _spread(each)


def _spread(each: pd.DataFrame) -> str:
    rows = each.sort_values("accuracy", kind="stable").itertuples()
    texts = [f"{own.accuracy:.0%} in {own.paradigm}" for own in rows]
    if len(texts) > _MOST_NAMED:
        return f" Its paradigms range from {texts[0]} to {texts[-1]}."
    return f" That is the mean of {names_text(texts)}." * (len(texts) > 1)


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
            f"With other vocabulary, the {row['accuracy']:.0%} could be {row['low']:.0%} to "
            f"{row['high']:.0%} (95% interval, from {row['pairs']:,} "
            f"pair{'s' * (row['pairs'] > 1)})."
        )
    if len(each) > 1:
        above = list(each["paradigm"][each["low"] > CHANCE])
        named = f" ({', '.join(above)})" * (0 < len(above) < min(len(each), _MOST_NAMED))
        yield f"It clearly beats guessing in {len(above)} of {len(each)} paradigms{named}."
    if row and ((each["low"] <= CHANCE) & (each["accuracy"] >= _HIGH)).any():
        yield "Even a high score is unsure if it rests on few pairs, or on few different words."


def _sizes(probed: pd.DataFrame, patched: list[EffectMap], probes: Any) -> Iterator[str]:
    parts = []
    if len(probed):
        rows = _of(probes.frame, probed["suite"].iloc[0], [*probed["scope_name"]], "scope_name")
        parts.append(f"{range_text(rows['pairs'])} were used to find the layers")
    if patched:
        parts.append(f"{range_text([own.pairs for own in patched])} were used to find the words")
    if parts:
        yield f"Of each paradigm's pairs, {', and '.join(parts)}."


def _from(layers: list[int]) -> str:
    two = sorted({*layers})
    return f"layer {two[0]} or {two[1]}" if len(two) == 2 else layers_text(layers)


def _probing(verdicts: pd.DataFrame, total: int) -> Iterator[str]:
    for verdict, sentence in _VERDICTS.items() if len(verdicts) else ():
        if len(own := verdicts[verdicts["verdict"] == verdict]):
            how = f" ({len(own)} of {total} paradigms)" * (total > 1)
            yield sentence.format(layer=_from(list(own["onset_layer"])), how=how)
    if len(verdicts) and not verdicts["verdict"].isin(_VERDICTS).any():
        withheld = (verdicts["verdict"] == WITHHELD).all()
        yield "The layers could not be judged." if withheld else "No layer was shown to hold it."


def _patching(maps: list[EffectMap], effects: Any, total: int) -> Iterator[str]:
    routes = [(own, text) for own in maps if (text := plain_route(own, effects))]
    for found, text in routes[:1]:
        others = [own.paradigm for own, _ in routes[1:]]
        rest = f" For {names_text(others)}, see below." if others else ""
        yield (
            f"In {found.paradigm}, {text}." if total > 1 else f"{text[0].upper()}{text[1:]}."
        ) + rest
    if maps and not routes:
        few = all(own.preview for own in maps)
        yield "Too few pairs were traced to words." if few else "It was not traced to any one word."
