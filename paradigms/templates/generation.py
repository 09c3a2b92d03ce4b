"""Draw distinct pairs from a template."""

import random
from collections import Counter
from collections.abc import Mapping

from paradigms.errors import DataError, warn
from paradigms.pairs import Pair
from paradigms.templates.drawing import DeadEnd, Drawn, draw
from paradigms.templates.grammar import Sentence, Template
from paradigms.templates.layout import regions, written

PAIRS = 300
# This many draws in a row without a new pair are taken to mean that there are no more.
_PATIENCE = 3000


class _Seen:
    """The sentences that are in a pair, and those that were drawn with either label."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._good: set[str] = set()
        self._bad: set[str] = set()

    def take(self, texts: list[str]) -> None:
        """Good and bad sentences in turn."""
        self._good.update(texts[::2])
        self._bad.update(texts[1::2])
        if not self._used.isdisjoint(texts):
            raise DeadEnd("a sentence has been used")
        self._used.update(texts)

    @property
    def with_both_labels(self) -> set[str]:
        return self._good & self._bad


def generate_pairs(template: Template, *, suite: str, count: int, seed: int = 0) -> list[Pair]:
    """`count` pairs in which no sentence occurs twice; fewer, with a warning, if that is all.

    A pair and its mirror come together, so a crossed template rounds an odd `count` up. Under one
    seed, a smaller `count` gives the first pairs of a larger one.
    """
    rng = random.Random(f"{seed}/{template.name}")
    pairs: list[Pair] = []
    seen = _Seen()
    obstacles: Counter[str] = Counter()
    while len(pairs) < count and obstacles.total() < _PATIENCE:
        try:
            pairs += _new_pairs(template, draw(template.draws, rng), suite, len(pairs), seen)
            obstacles.clear()
        except DeadEnd as dead_end:
            obstacles[str(dead_end)] += 1
    if not pairs:
        raise DataError(f"{template.origin} yields no pair: {obstacles.most_common(1)[0][0]}.")
    if both := seen.with_both_labels:
        warn(
            f"{template.origin} draws {len(both)} sentence(s) as good and also as bad, such as "
            f"{min(both)!r}, so some labels are wrong: add a constraint, or mend a word's features."
        )
    if len(pairs) < count:
        warn(
            f"{template.origin} gave {len(pairs)} pairs that share no sentence, not the {count} "
            f"asked for, and then none in {_PATIENCE:,} draws: add words for more."
        )
    return pairs


def _new_pairs(
    template: Template, drawn: Mapping[str, Drawn], suite: str, first_id: int, seen: _Seen
) -> list[Pair]:
    laid_out = [[written(template, side, drawn) for side in pair] for pair in template.pairs]
    texts = [text for pair in laid_out for text, _ in pair]
    if not all(map(str.strip, texts)):
        raise DeadEnd("a sentence is empty")
    if len(set(texts)) < len(texts):
        raise DeadEnd("two of its sentences are the same")
    if template.equal_length and any(len(good) != len(bad) for (good, _), (bad, _) in laid_out):
        raise DeadEnd("its sentences must be equally long, and are not")
    seen.take(texts)
    pairs = []
    for index, ((good, good_spans), (bad, bad_spans)) in enumerate(laid_out):
        own = regions(good_spans, bad_spans)
        critical = next((region.spans for region in own if region.name == template.target), None)
        try:
            pair = Pair(
                suite=suite,
                paradigm=template.name,
                phenomenon=template.phenomenon,
                pair_id=str(first_id + index),
                sentence_good=good,
                sentence_bad=bad,
                regions=own,
                mirror=str(first_id + 1 - index) if len(laid_out) == 2 else None,
                critical=critical if critical and all(a < b for a, b in critical) else None,
                cue=template.cue,
                target=template.target,
                features=_features(template, template.pairs[index], drawn),
            )
        except DataError as error:
            raise DataError(f"{template.origin}: {error}") from None
        pairs.append(pair)
    return pairs


def _features(
    template: Template, sides: tuple[Sentence, Sentence], drawn: Mapping[str, Drawn]
) -> dict[str, tuple[str, str]]:
    features = {}
    for region, feature in template.record:
        good, bad = ("/".join(sorted(drawn[side[region]].head.values(feature))) for side in sides)
        if good and bad:
            features[f"{region}.{feature}"] = good, bad
    return features
