"""Tell whether a change to a folder of templates would make `generate` refuse it."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import PurePath

from paradigms.errors import DataError, PairprobeWarning
from paradigms.readers.documents import is_data_file
from paradigms.templates.generation import PAIRS, generate_pairs
from paradigms.templates.lexicon import EMPTY, Lexicon
from paradigms.templates.native import parse_template
from paradigms.templates.parsing import is_lexicon
from paradigms.templates.schema import LEXICON_FILE

# The text of each file of a folder, by its name.
Texts = Mapping[str, str]

# So many pairs are drawn from a template that has not itself been changed.
_TRIAL = 10


def check_name(name: str, text: str | None, others: Collection[str]) -> None:
    """Refuse a name, or a kind of text under it, that can never be right beside the `others`."""
    stem = PurePath(name).stem
    for other in {*others, LEXICON_FILE} - {name}:
        if PurePath(other).stem.casefold() == stem.casefold():
            raise DataError(f"{name} cannot be told from {other}: choose another name.")
    if not is_data_file(f"{stem}.jsonl"):
        raise DataError(f"A file of pairs cannot be called {stem}: choose another name.")
    if text is not None and not text.strip():
        raise DataError(f"{name} is empty: write in it, or delete it.")
    if text is not None and name != LEXICON_FILE and is_lexicon(text):
        raise DataError(
            f"{name} would be a second lexicon, and a folder reads only {LEXICON_FILE}: put these "
            "words there, or download them."
        )


def check_change(before: Texts, after: Texts) -> None:
    """Refuse a change after which a changed file has a fault, or another file has a new one."""
    changed = {name for name in after if after[name] != before.get(name)}
    everything = before.get(LEXICON_FILE) != after.get(LEXICON_FILE)
    for name, fault in _faults(after, after if everything else changed, changed):
        if name in changed:
            raise DataError(fault)
        if not _faults(before, [name], ()):
            raise DataError(f"That would break another file. {fault}")


def _faults(
    texts: Texts, names: Collection[str], thorough: Collection[str]
) -> list[tuple[str, str]]:
    """List each of the files `names` that `generate` would refuse, with the reason."""
    with warnings.catch_warnings(action="ignore", category=PairprobeWarning):
        try:
            lexicon = Lexicon(texts.get(LEXICON_FILE, EMPTY))
        except DataError as error:
            blamed = [LEXICON_FILE] if LEXICON_FILE in names else names
            return [(name, str(error)) for name in blamed]
        found = []
        for name in sorted({*names} - {LEXICON_FILE}):
            try:
                template = parse_template(texts[name], lexicon, name=name[:-5], origin=name)
                generate_pairs(template, suite="trial", count=PAIRS if name in thorough else _TRIAL)
            except DataError as error:
                found.append((name, str(error)))
    return found
