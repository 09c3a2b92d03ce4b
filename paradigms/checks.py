"""Find data that reads without a fault, but is probably not what its author meant."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from paradigms.errors import warn
from paradigms.pairs import Pair
from paradigms.readers.pairing import SIDE_OF_LABEL
from paradigms.regions import likeness, unit_spans
from paradigms.suite import Suite

# What a sentence may hold by mistake, and the model would score.
_SLIPS = {
    r"^\s|\s$": "starts or ends with white space",
    r"^[*＊]": "starts with *",
    r"^'[=+@-]": "starts with an apostrophe that may be a spreadsheet's",
    r"[\x00-\x1f\u200b\ufeff]": "holds a tab, a line break or an invisible character",
    r"[a-zA-Z][\u0300-\u030c]|[\u3099\u309a]": "has accents as characters of their own (NFD)",
}
_NUMBERED = re.compile(r"\(?\d+[a-z]?[.):、]?\s|\d+[a-z]?[.)、]\D|\(?[ab][.)]")


def warn_of_likely_slips(suite: Suite) -> None:
    own = [pair for pair in suite if pair.suite not in suite.benchmarks]
    for pattern, slip in _SLIPS.items():
        search = re.compile(pattern).search
        if found := [pair for pair in own if any(map(search, pair.sentences))]:
            warn(
                f"{len(found)} pair(s), such as {found[0].label}, have a sentence that {slip}. "
                "It is kept, and can change scores: remove it unless meant."
            )
    if own and all(_NUMBERED.match(sentence) for pair in own for sentence in pair.sentences):
        warn("Every sentence starts with a number or letter, which is scored: is it a label?")
    if own and all(pair.sentence_bad.lower() in SIDE_OF_LABEL for pair in own):
        warn("Every bad sentence looks like a label: name the columns sentence and label.")
    if found := [pair for pair in own if _is_dissimilar(pair)]:
        warn(
            f"{len(found)} pair(s), such as {found[0].label}, have sentences with little in "
            "common: has a row or a cell slipped?"
        )
    if len(own) > 1 and len({pair.paradigm for pair in own if pair.paradigm.isdigit()}) == len(own):
        warn("Each pair is a paradigm of its own: if that column holds ids, name it pair_id.")
    phenomena = defaultdict(set)
    spellings = defaultdict(set)
    for pair in suite:
        phenomena[pair.suite, pair.paradigm].add(pair.phenomenon)
        spellings[pair.suite, "paradigms", as_meant(pair.paradigm)].add(pair.paradigm)
        spellings[pair.suite, "phenomena", as_meant(pair.phenomenon)].add(pair.phenomenon)
    for (_, paradigm), names in phenomena.items():
        if len(names) > 1:
            warn(
                f"Paradigm {paradigm} is split among the phenomena {sorted(names)}: is one a slip?"
            )
    for (_, level, _), names in spellings.items():
        if len(names) > 1:
            warn(f"{sorted(names)} count as different {level}: spell them alike if they are one.")


def pair_problems(suite: Suite) -> Iterator[tuple[Pair, str, str]]:
    """Each (pair, problem, detail) that makes an accuracy mean less than it seems to."""
    yield from repeats(suite)
    for pair in filter(_is_dissimilar, suite):
        yield pair, "dissimilar", "its two sentences have little in common"


def repeats(suite: Suite) -> Iterator[tuple[Pair, str, str]]:
    """The problems of a sentence or a pair that stands twice."""
    first: dict[tuple[str, ...], Pair] = {}
    for pair in suite:
        good, bad = pair.sentences
        if good == bad:
            yield pair, "identical", "its two sentences are the same"
        elif other := first.get((pair.suite, bad, good)):
            yield pair, "contradictory", f"{other.label} has them the other way round"
        if (other := first.setdefault((pair.suite, good, bad), pair)) is not pair:
            yield pair, "duplicate", f"it repeats {other.label}"


@lru_cache(maxsize=1024)
def as_meant(name: str) -> str:
    """Equal for names that differ only in how they were typed."""
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".。,;:")
    return re.sub(r"[\s_-]+", " ", plain)


def _is_dissimilar(pair: Pair) -> bool:
    """Under a third in common, and long enough for that to mean something."""
    return likeness(*pair.sentences) < 0.3 and any(len(unit_spans(s)) > 3 for s in pair.sentences)
