from collections import Counter

import pytest
from paradigms.builtin import SUITES

from paradigms.templates.generation import generate
from paradigms.templates.schema import read_lexicon, read_template
from probe import PairprobeError, PairprobeWarning, load_suite

LEXICON = read_lexicon(SUITES / "zh" / "lexicon.toml")
HEAD = 'format = 1\nphenomenon = "p"\ncontrast = "c"\nexample = "e"\n'


@pytest.fixture
def pairs_of(tmp_path):
    def make(body, count=1, seed=0):
        path = tmp_path / "t.toml"
        path.write_text(HEAD + body, encoding="utf-8")
        template = read_template(path)
        return generate(template, LEXICON, suite="s", paradigm="t", count=count, seed=seed)

    return make


def slots(pair):
    return {region.name: pair.texts(region) for region in pair.regions}


def test_slots_become_regions_through_movement_insertion_and_deletion(pairs_of):
    [pair] = pairs_of(
        'separator = " "\ngood = ["a", "b", "c", "gone"]\nbad = ["b", "new", "a", "c"]\n'
        'slots = { a = "we", b = "do", c = { good = "x", bad = "yy" }, gone = "g", new = "n" }'
    )
    assert pair.sentences == ("we do x g", "do n we yy")
    assert list(slots(pair).items()) == [
        ("a", ("we", "we")),
        ("b", ("do", "do")),
        ("new", ("", "n")),
        ("c", ("x", "yy")),
        ("gone", ("g", "")),
    ]


def test_generation_is_seeded(pairs_of):
    body = (
        'good = ["a", "b"]\nslots.a.where.class = "person"\nslots.b = { good = "来", bad = "的" }'
    )
    assert pairs_of(body, 5) == pairs_of(body, 5) != pairs_of(body, 5, seed=1)
    with pytest.warns(PairprobeWarning, match="24 distinct pairs, not the 30"):
        pairs_of(body, 30)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('good = ["a"]\nslots.b = "x"', "slot a is used but not defined"),
        ('good = ["a"]\nslots.a = "x"', "sentences are the same"),
        ('good = ["a"]\nslots.a.where.class = "dragon"', "slot a: no word .*dragon"),
        ('good = ["a"]\nslots.a = { words = "x", agree.gender = "b" }', "refers to b"),
        ('good = ["a"]\nslots.a.colour = "x"', "colour"),
        ("good = [", "Cannot read"),
        (
            'good = ["a", "b"]\nslots.a.where.class = "thing"\n'
            'slots.b = { where.class = "pronoun", disagree.gender = "a" }',
            "no word of slot b",
        ),
    ],
)
def test_a_faulty_template_is_named(pairs_of, body, message):
    with pytest.raises(PairprobeError, match=message):
        pairs_of(body)


def test_the_built_in_suite_has_no_sentence_twice():
    suite = load_suite("zh")
    assert Counter(pair.phenomenon for pair in suite) == {"anaphor": 900, "ba": 900}
    assert len({sentence for pair in suite for sentence in pair.sentences}) == 2 * len(suite)


@pytest.mark.parametrize(
    ("paradigm", "antecedent", "feature"),
    [
        ("anaphor_gender", "subject", "gender"),
        ("anaphor_c_command", "possessed", "gender"),
        ("anaphor_number", "count", "number"),
    ],
)
def test_only_the_good_anaphor_agrees(paradigm, antecedent, feature):
    values = {word.text: word.features[feature] for word in LEXICON if feature in word.features}
    for pair in load_suite("zh")[paradigm]:
        both = zip(slots(pair)[antecedent], slots(pair)["pronoun"], strict=True)
        assert [values[word] == values[pronoun] for word, pronoun in both] == [True, False]
