"""The study's pairs: two halves of the crossed paradigms, and the published ones."""

import tempfile
import tomllib
from dataclasses import replace
from pathlib import Path

import tomli_w

import probe
from experiments.study.config import Sizes
from paradigms.generating import SUITES

HALVES = ("first", "second")
PHENOMENA = ["anaphor", "ba"]
PUBLISHED = {"zhoblimp": ["anaphor", "BA"], "climp": ["anaphor", "binding", "ba"]}
_TEMPLATES = SUITES / "zh_crossed"


def phenomenon_of(paradigm: str) -> str:
    """Give a crossed paradigm's phenomenon, which is the first word of its name."""
    return paradigm.split("_")[0]


def half(name: str, pairs: int) -> probe.Suite:
    """Draw every crossed paradigm from every other entry of the lexicon.

    The halves share only the words that stand in the templates, or in groups with one entry. Those
    are function words, and a few adverbs and verbs.
    """
    lexicon = tomllib.loads((_TEMPLATES / "lexicon.toml").read_text(encoding="utf-8"))
    for group in lexicon["group"]:
        group["words"] = group["words"][HALVES.index(name) :: 2] or group["words"]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "lexicon.toml")).write_text(tomli_w.dumps(lexicon), encoding="utf-8")
        return probe.generate(_TEMPLATES, lexicon=path, pairs=pairs, name=name)


def placebos() -> probe.Suite:
    """Load two contrasts of mere preference: a free pronoun's gender, and a typical object."""
    return probe.load_suite("placebo_zh", paradigms=["possessor_gender", "typical_object"])


def unblocked(crossed: probe.Suite) -> probe.Suite:
    """Make a placebo for blocking: with 别人 "others" for 自己, both sentences are fine."""
    found = []
    for pair in crossed:
        if pair.paradigm == "anaphor_ziji_blocking" and "你" not in pair.sentence_good:
            good, bad = (own.replace("自己", "别人") for own in pair.sentences)
            found.append(
                replace(pair, sentence_good=good, sentence_bad=bad, suite="placebo", mirror=None)
            )
    return probe.Suite(found)


def published(pairs: int) -> probe.Suite:
    """Sample every ba and anaphor paradigm of ZhoBLiMP and CLiMP."""
    suites = [probe.load_suite(name, phenomena=own) for name, own in PUBLISHED.items()]
    return probe.load_suite(suites, sample=pairs)


def spread(suite: probe.Suite, pairs: int) -> probe.Suite:
    """Draw at least so many pairs of each phenomenon, equally from its paradigms."""
    parts = (suite.take(indices) for indices in suite.groups("phenomenon").values())
    return probe.Suite(p for own in parts for p in own.sample(-(-pairs // len(own.paradigms))))


def to_knock_out(crossed: probe.Suite, sizes: Sizes) -> probe.Suite:
    """Gather ba and anaphors, both crossed and from ZhoBLiMP, and ZhoBLiMP's other phenomena.

    Each of ZhoBLiMP's anaphor paradigms gets enough pairs for a conclusion of its own, because a
    model may know some and reverse others.
    """
    anaphors, ba, others = _zhoblimp()
    parts = [spread(crossed, sizes.targets), anaphors.sample(sizes.controls)]
    return probe.load_suite([*parts, spread(ba, sizes.targets), spread(others, sizes.controls)])


def to_cut(crossed: probe.Suite, sizes: Sizes) -> probe.Suite:
    """Gather fewer pairs, since edges cost more to knock out than heads.

    Every circuit is knocked out on these same pairs, so that each is a control for the others.
    """
    anaphors, ba, others = _zhoblimp()
    number, ones = anaphors["anaphor_number_agreement"], others.sample(1)
    parts = [crossed.sample(sizes.cut), number.sample(sizes.cut), spread(ba, sizes.cut)]
    return probe.load_suite([*parts, ones[:: max(1, len(ones) // sizes.cut)]])


def _zhoblimp() -> list[probe.Suite]:
    """Divide ZhoBLiMP into its anaphors, its ba, and all the rest."""
    whole, names = probe.load_suite("zhoblimp"), PUBLISHED["zhoblimp"]
    others = probe.Suite(pair for pair in whole if pair.phenomenon not in names)
    return [*(whole.select(phenomena=name) for name in names), others]
