"""Find data that reads without a fault, but is probably not what its author meant."""

from collections import defaultdict
from collections.abc import Iterator

from paradigms.errors import warn
from paradigms.pairs import Pair
from paradigms.suite import Suite


def warn_of_likely_slips(suite: Suite) -> None:
    if padded := [pair for pair in suite if any(s != s.strip() for s in pair.sentences)]:
        warn(
            f"{len(padded)} pair(s), such as {padded[0].label}, have a sentence that starts or "
            "ends with white space. It is kept, and can change scores: remove it unless meant."
        )
    if starred := [pair for pair in suite if pair.sentence_bad.startswith(("*", "＊"))]:
        warn(
            f"{len(starred)} pair(s), such as {starred[0].label}, have a bad sentence that starts "
            "with *. The model would score that mark too: remove it."
        )
    phenomena = defaultdict(set)
    spellings = defaultdict(set)
    for pair in suite:
        phenomena[pair.suite, pair.paradigm].add(pair.phenomenon)
        spellings[pair.suite, "paradigms", pair.paradigm.casefold()].add(pair.paradigm)
        spellings[pair.suite, "phenomena", pair.phenomenon.casefold()].add(pair.phenomenon)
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
    first: dict[tuple[str, ...], Pair] = {}
    for pair in suite:
        good, bad = pair.sentences
        if good == bad:
            yield pair, "identical", "its two sentences are the same"
        elif other := first.get((pair.suite, bad, good)):
            yield pair, "contradictory", f"{other.label} has them the other way round"
        if (other := first.setdefault((pair.suite, good, bad), pair)) is not pair:
            yield pair, "duplicate", f"it repeats {other.label}"
