"""Draw distinct pairs from a template. Each slot becomes a region."""

import random
from collections.abc import Sequence

from paradigms.errors import DataError, warn
from paradigms.pairs import Pair
from paradigms.regions import Region, Span
from paradigms.templates.schema import Choice, Template, Word

# This many draws in a row without a new pair are taken to mean that there are no more.
_PATIENCE = 2000

Filling = dict[str, Word]
Options = dict[tuple[str, int], tuple[Choice, list[Word]]]


class _DeadEnd(Exception):
    """No word fits a slot, given the words already drawn. Its argument is the slot."""


def generate(
    template: Template,
    lexicon: Sequence[Word],
    *,
    suite: str,
    paradigm: str,
    count: int,
    seed: int = 0,
) -> list[Pair]:
    """`count` pairs in which no sentence occurs twice; fewer, with a warning, if that is all."""
    options = _options(template, lexicon, paradigm)
    rng = random.Random(f"{seed}/{paradigm}")
    pairs: list[Pair] = []
    seen: set[str] = set()
    failures, obstacle = 0, "its good and bad sentences are the same"
    while len(pairs) < count and failures < _PATIENCE:
        failures += 1
        try:
            fillings = _draw(options, rng)
        except _DeadEnd as dead_end:
            obstacle = f"no word of slot {dead_end} meets its `agree` and `disagree`"
            continue
        good, bad, regions = _lay_out(template, fillings)
        if good != bad and seen.isdisjoint((good, bad)):
            seen |= {good, bad}
            failures = 0
            pairs.append(
                Pair(
                    suite=suite,
                    paradigm=paradigm,
                    phenomenon=template.phenomenon,
                    pair_id=str(len(pairs)),
                    sentence_good=good,
                    sentence_bad=bad,
                    regions=regions,
                )
            )
    if not pairs:
        raise DataError(f"Template {paradigm} yields no pair: {obstacle}.")
    if len(pairs) < count:
        warn(f"Template {paradigm} yields {len(pairs)} distinct pairs, not the {count} asked for.")
    return pairs


def _options(template: Template, lexicon: Sequence[Word], paradigm: str) -> Options:
    options = {}
    for name, slot in template.slots.items():
        for side, choice in enumerate((slot.good, slot.bad)):
            if choice is None:
                continue
            words = [Word(text, {}) for text in choice.words] or [
                word
                for word in lexicon
                if all(word.features.get(f, set()) & set(v) for f, v in choice.where.items())
            ]
            if not words:
                raise DataError(
                    f"Template {paradigm}, slot {name}: no word of the lexicon has {choice.where}."
                )
            options[name, side] = choice, words
    return options


def _draw(options: Options, rng: random.Random) -> tuple[Filling, Filling]:
    """Constraints look at the words of the same sentence, and no lexicon word is used twice."""
    good: Filling = {}
    bad: Filling = {}
    for (name, side), (choice, words) in options.items():
        filling = bad if side else good
        taken = {word.text for word in (*good.values(), *bad.values()) if word.features}
        fitting = [w for w in words if _fits(w, choice, filling) and w.text not in taken]
        if not fitting:
            raise _DeadEnd(name)
        filling[name] = bad[name] = rng.choice(fitting)
    return good, bad


def _fits(word: Word, choice: Choice, filling: Filling) -> bool:
    for constraints, must_share in ((choice.agree, True), (choice.disagree, False)):
        for feature, slot in constraints.items():
            mine, theirs = word.features.get(feature), filling[slot].features.get(feature)
            if not mine or not theirs or bool(mine & theirs) != must_share:
                return False
    return True


def _lay_out(
    template: Template, fillings: tuple[Filling, Filling]
) -> tuple[str, str, tuple[Region, ...]]:
    good_order, bad_order = template.orders
    good, good_spans = _join(good_order, fillings[0], template.separator)
    bad, bad_spans = _join(bad_order, fillings[1], template.separator)
    names = _insert_missing(good_order, good_spans, bad_order)
    _insert_missing(bad_order, bad_spans, good_order)
    return good, bad, tuple(Region(name, good_spans[name], bad_spans[name]) for name in names)


def _join(order: list[str], filling: Filling, separator: str) -> tuple[str, dict[str, Span]]:
    sentence, spans = "", {}
    for name in order:
        text = filling[name].text
        sentence += separator if sentence and text else ""
        spans[name] = len(sentence), len(sentence) + len(text)
        sentence += text
    return sentence, spans


def _insert_missing(order: list[str], spans: dict[str, Span], other: list[str]) -> list[str]:
    """Give each slot that only the other sentence has an empty span after its neighbour there."""
    names = list(order)
    for index, name in enumerate(other):
        if name not in spans:
            point = spans[other[index - 1]][1] if index else 0
            spans[name] = point, point
            names.insert(names.index(other[index - 1]) + 1 if index else 0, name)
    return names
