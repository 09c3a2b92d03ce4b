"""The suites that ship with the package, generated from the templates under `suites/`."""

from functools import cache
from pathlib import Path

from paradigms.pairs import Pair
from paradigms.templates.generation import generate
from paradigms.templates.schema import LEXICON_FILE, read_lexicon, read_template

BUILT_IN = ("zh",)
PAIRS_PER_PARADIGM = 300
SUITES = Path(__file__).parent / "suites"


@cache
def built_in_pairs(name: str) -> tuple[Pair, ...]:
    """Always the same pairs: the user's seed chooses among them, and does not change them."""
    lexicon = read_lexicon(SUITES / name / LEXICON_FILE)
    paths = sorted(path for path in (SUITES / name).glob("*.toml") if path.name != LEXICON_FILE)
    return tuple(
        pair
        for path in paths
        for pair in generate(
            read_template(path), lexicon, suite=name, paradigm=path.stem, count=PAIRS_PER_PARADIGM
        )
    )
