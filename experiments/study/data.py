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
# In these both sentences are acceptable: a pronoun is free, or an object is less typical.
PLACEBOS = ["possessor_gender", "typical_object"]
_TEMPLATES = SUITES / "zh_crossed"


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


def pooled(suite: probe.Suite) -> probe.Suite:
    """Make each phenomenon one paradigm. Its intervals then cover the choice of frames too."""
    found = []
    for pair in suite:
        name, mirror = (own and f"{pair.paradigm}/{own}" for own in (pair.pair_id, pair.mirror))
        found.append(replace(pair, paradigm=pair.phenomenon, pair_id=name or "", mirror=mirror))
    return probe.Suite(found)


def to_knock_out(crossed: probe.Suite, sizes: Sizes) -> probe.Suite:
    """Gather ba and anaphors, both crossed and from ZhoBLiMP, and ZhoBLiMP's other phenomena.

    Each of ZhoBLiMP's anaphor paradigms gets enough pairs for a conclusion of its own, because a
    model may know some and reverse others.
    """
    anaphors, ba, others = _zhoblimp()
    parts = [spread(crossed, sizes.targets), anaphors.sample(sizes.controls)]
    return probe.load_suite([*parts, spread(ba, sizes.targets), spread(others, sizes.controls)])


def to_cut(own: probe.Suite, sizes: Sizes) -> probe.Suite:
    """Gather fewer pairs, since edges cost more to knock out than heads."""
    anaphors, ba, others = _zhoblimp()
    gender, ones = anaphors["anaphor_gender_agreement"], others.sample(1)
    parts = [own.sample(sizes.cut), gender.sample(sizes.cut), spread(ba, sizes.cut)]
    return probe.load_suite([*parts, ones[:: max(1, len(ones) // sizes.cut)]])


def _zhoblimp() -> list[probe.Suite]:
    """Divide ZhoBLiMP into its anaphors, its ba, and all the rest."""
    whole, names = probe.load_suite("zhoblimp"), PUBLISHED["zhoblimp"]
    others = probe.Suite(pair for pair in whole if pair.phenomenon not in names)
    return [*(whole.select(phenomena=name) for name in names), others]
