"""A template that was typed on a Chinese keyboard gives the same pairs, or names its fault."""

import pytest

import probe
from paradigms.errors import DataError
from paradigms.generating import SUITES
from paradigms.templates.punctuation import plainly_punctuated

CLEAN = """format = 1
good = "subject verb end"  # “引号”，逗号
[slots]
subject = ["哥哥", "姐姐"]
verb.good = "说：“好”，就走了"
verb.bad = "了走"
end = "。"
"""


def pairs(tmp_path, text):
    (tmp_path / "a.toml").write_text(text, encoding="utf-8")
    return [pair.sentences for pair in probe.generate(tmp_path / "a.toml", pairs=2)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("format = 1", "format　＝　１　＃ “版本"),
        ('["哥哥", "姐姐"]', "【“哥哥”，“姐姐”】"),
        ('["哥哥", "姐姐"]', "［”哥哥“、‘姐姐’］"),
        ("[slots]", "【slots】"),
        ("verb.bad", "verb。bad"),
        ("subject verb end", "subject，verb、end"),
        ('"。"', "“。”"),
    ],
)
def test_what_can_mean_one_thing_is_accepted(tmp_path, old, new):
    expected = pairs(tmp_path, CLEAN)
    assert ("哥哥说：“好”，就走了。", "哥哥了走。") in expected
    assert pairs(tmp_path, CLEAN.replace(old, new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"了走"', '"了走”', "line 6.*full-width ”"),
        ('"了走"', '“了走"', "line 6.*full-width “"),
        ("end =", "end：", "line 7.*full-width ：: write ="),
        ('["哥哥", "姐姐"]', '（"哥哥", "姐姐"）', "line 4.*full-width （"),
    ],
)
def test_what_cannot_is_named(tmp_path, old, new, named):
    with pytest.raises(DataError, match=named):
        pairs(tmp_path, CLEAN.replace(old, new))


def test_two_words_within_one_pair_of_quotes_get_a_warning(tmp_path):
    with pytest.warns(match="line 4: .* is read as one text"):
        pairs(tmp_path, CLEAN.replace('"哥哥", ', '"哥哥”，“弟弟", '))


def test_valid_toml_is_left_as_it_is():
    for path in SUITES.glob("*/*.toml"):
        assert plainly_punctuated(text := path.read_text(encoding="utf-8"), "a") == text
