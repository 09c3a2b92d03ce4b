"""Choose a word for every slot, so that all agreements and disagreements hold."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from paradigms.templates.grammar import Choice, Draws, Tie
from paradigms.templates.words import WORD, Where, Word, Words


class DeadEnd(Exception):
    """These choices lead nowhere, though others may. The message names the slot and says why."""


class Drawn(NamedTuple):
    texts: list[str]
    head: Word


@dataclass(eq=False, slots=True)
class _Place:
    """The place of one word, with the words that could still go there."""

    slot: str
    words: Words
    ties: list[tuple[Tie, "_Place"]] = field(default_factory=list)
    word: Word | None = None


# The places of a word or phrase, in order, and its head.
_Opened = tuple[list[_Place], _Place]


def draw(draws: Draws, rng: random.Random) -> dict[str, Drawn]:
    places: list[_Place] = []
    opened = _open(draws, {}, None, places, rng)
    used: set[str] = set()
    words = {place: _fill(place, used, rng) for place in places}
    return {
        name: Drawn([words[place].text for place in own], words[head])
        for name, (own, head) in opened.items()
    }


def _open(
    draws: Draws,
    wanted: Mapping[str, Sequence[Where]],
    slot: str | None,
    places: list[_Place],
    rng: random.Random,
) -> dict[str, _Opened]:
    """Settle each draw's choice and each phrase's form, and add their places to `places`."""
    chosen = {name: choices[_index(choices, rng)] for name, choices in draws.items()}
    opened = {
        name: _open_choice(choice, wanted.get(name, ()), slot or name, places, rng)
        for name, choice in chosen.items()
    }
    for name, choice in chosen.items():
        for tie in choice.ties:
            ends = opened[name][1], opened[tie.other][1]
            for place, other in (ends, ends[::-1]):
                place.ties.append((tie, other))
    return opened


def _open_choice(
    choice: Choice, wanted: Sequence[Where], slot: str, places: list[_Place], rng: random.Random
) -> _Opened:
    if not choice.phrase:
        place = _Place(slot, choice.words)
        for where in wanted:
            place.words = place.words.where(where)
        places.append(place)
        return [place], place
    form = choice.phrase[_index(choice.phrase, rng)]
    inner = {form.head: list(wanted)}
    for index, where in choice.within.items():
        inner.setdefault(form.head if index is None else form.order[index], []).append(where)
    opened = _open(form.draws, inner, slot, places, rng)
    return [place for name in form.order for place in opened[name][0]], opened[form.head][1]


def _fill(place: _Place, used: set[str], rng: random.Random) -> Word:
    """Take a word that leaves some word for each place that is tied to this one."""
    candidates = list(place.words)
    repeats = any(tie.feature == WORD and tie.share and other.word for tie, other in place.ties)
    while candidates:
        word = candidates.pop(_index(candidates, rng))
        if word.listed and word.text in used and not repeats:
            continue
        left: dict[_Place, Words] = {}
        for tie, other in place.ties:
            if other.word is None:
                values = word.values(tie.feature)
                left[other] = left.get(other, other.words).sharing(
                    tie.feature, values, share=tie.share
                )
        if all(left.values()):
            for other, words in left.items():
                other.words = words
            if word.listed:
                used.add(word.text)
            place.word = word
            return word
    demands = [
        f"{'agrees' if tie.share else 'disagrees'} in {tie.feature} with {other.slot}"
        for tie, other in place.ties
    ]
    raise DeadEnd(
        f"slot {place.slot}: no word {', and '.join([*demands, 'is not in the pair already'])}"
    )


def _index(items: Sequence[object], rng: random.Random) -> int:
    """Of `rng`'s methods, Python promises only this one the same numbers in every version."""
    return int(rng.random() * len(items)) if len(items) > 1 else 0
