"""Compute what the editor's page shows of the template or lexicon that is being typed."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from paradigms.errors import PairprobeWarning
from paradigms.pairs import Pair
from paradigms.suite import Suite
from paradigms.templates.generation import PAIRS, generate_pairs
from paradigms.templates.lexicon import Lexicon
from paradigms.templates.native import parse_template
from paradigms.templates.words import LENGTH, WORD

# Measures how well n-grams alone tell good from bad, as a table with `accuracy`, `low` and `high`.
Baseline = Callable[[Suite], Any]

SHOWN = 20


def of_template(
    name: str, text: str, lexicon: str, seed: int, baseline: Baseline, *, search: str, shown: int
) -> dict[str, Any]:
    """Preview a template: some of its pairs, any warnings, and the n-gram baseline.

    The pairs are those that `generate` would give, and the baseline is measured on all of them. Up
    to `shown` are listed, of those whose sentences hold every word of `search`.
    """
    pairs, about = _generated(name, text, lexicon, seed, baseline)
    words = search.casefold().split()
    found = [p for p in pairs if all(word in "\n".join(p.sentences).casefold() for word in words)]
    listed = [[_pieces(pair, side) for side in (0, 1)] for pair in found[:shown]]
    return about | {"count": len(pairs), "found": len(found), "pairs": listed}


def of_lexicon(text: str) -> dict[str, Any]:
    """List a lexicon's words with their features, its phrases, and any warnings about it."""
    lexicon, said = _lexicon(text)
    words = [
        [word.text, {k: sorted(v) for k, v in word.features.items() if k not in (WORD, LENGTH)}]
        for word in lexicon.words
    ]
    return {"words": words, "phrases": lexicon.phrases, "warnings": said}


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """Give a list that, after the block, holds the messages of our warnings within it."""
    said: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=PairprobeWarning) as caught:
        yield said
    said += dict.fromkeys(str(one.message) for one in caught if one.category is PairprobeWarning)


@lru_cache(maxsize=2)
def _lexicon(text: str) -> tuple[Lexicon, list[str]]:
    with noted_warnings() as said:
        lexicon = Lexicon(text)
    return lexicon, said


@lru_cache(maxsize=2)
def _generated(
    name: str, text: str, lexicon: str, seed: int, baseline: Baseline
) -> tuple[list[Pair], dict[str, Any]]:
    with noted_warnings() as said:
        paradigm = name.removesuffix(".toml")
        template = parse_template(text, _lexicon(lexicon)[0], name=paradigm, origin=name)
        pairs = generate_pairs(template, suite="preview", count=PAIRS, seed=seed)
        surface = baseline(Suite(pairs))[["accuracy", "low", "high"]].iloc[0].tolist()
    known = None if math.isnan(surface[0]) else surface
    return [*pairs], {"crossed": len(template.pairs) > 1, "surface": known, "warnings": said}


def _pieces(pair: Pair, side: int) -> list[dict[str, Any]]:
    """Describe the regions of the good (0) or the bad (1) sentence, in that sentence's order."""
    return [
        {
            "region": region.name,
            "text": pair.texts(region)[side],
            "differs": len(set(pair.texts(region))) > 1,
            "cue": region.name in pair.cue,
            "target": region.name == pair.target,
        }
        for region in sorted(pair.regions, key=lambda region: region.spans[side])
    ]
