"""Warn of data that reads without a fault, but is probably not what its author meant."""

from collections import defaultdict

from paradigms.errors import warn
from paradigms.suite import Suite


def warn_of_likely_slips(suite: Suite) -> None:
    if padded := [pair for pair in suite if any(s != s.strip() for s in pair.sentences)]:
        warn(
            f"{len(padded)} pair(s), such as {padded[0].label}, have a sentence that starts or "
            "ends with white space. It is kept, and can change scores: remove it unless meant."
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
