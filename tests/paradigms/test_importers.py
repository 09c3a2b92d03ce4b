"""Templates in ZhoBLiMP's and CausalGym's formats."""

import json
from collections import Counter

import pytest

import probe
from probe import PairprobeError, PairprobeWarning

VOCABULARY = """expression\tpos\tgender
哥哥\tN\tmale
姐姐\tN\tfemale
小孩\tN\tneutral
他\tP\tmale
她\tP\tfemale
跑\tI\t
哭\tI\t
看\tT\t
"""
PHRASES = {
    "Owned": [[{"type": "direct", "rule": ["我的"]}, {"type": "lexical", "rule": {"pos": "N"}}]],
    "Loop": [[{"type": "phrase", "rule": {"name": "Loop"}}]],
}


@pytest.fixture
def all_pairs(tmp_path):
    def make(good, bad, **more):
        folder = tmp_path / "templates"
        folder.mkdir(exist_ok=True)
        (tmp_path / "zh_vocab_saved.tsv").write_text(VOCABULARY, encoding="utf-8")
        (tmp_path / "zh_phrase.json").write_text(json.dumps(PHRASES))
        (folder / "t.json").write_text(json.dumps({"good_rule": good, "bad_rule": bad, **more}))
        with pytest.warns(PairprobeWarning, match="not the 300"):
            return {pair.sentences for pair in probe.generate(folder)}

    return make


def test_a_slot_may_match_or_mismatch_one_further_on(all_pairs):
    good = ["pos:N mPos:2 mPro:gender", "夸", "pos:P"]
    bad = ["pos:N mismatchedPosition:2 mismatchedProperties:gender", "夸", "pos:P"]
    assert all_pairs(good, bad) == {("哥哥夸他", "姐姐夸他"), ("姐姐夸她", "哥哥夸她")}


def test_moved_slots_keep_their_words(all_pairs):
    assert all_pairs(["pos:P", "pos:I | 笑"], ["pos:I | 笑", "pos:P"]) == {
        (who + verb, verb + who) for who in "他她" for verb in "跑哭笑"
    }


def test_a_repeat_follows_the_slot_that_is_replaced(all_pairs):
    again = "mPos:1 mPro:expression"
    pairs = all_pairs(["他 她", "pos:T", "也", again], ["他 她", "pos:I", "也", again])
    assert len(pairs) == 2 and all(text[1] == text[3] for pair in pairs for text in pair)
    assert {bad[1] for _, bad in pairs} <= {"跑", "哭"}


def test_a_phrase_is_constrained_by_its_item_and_strict_pairs_are_equally_long(all_pairs):
    subject = "phrase:Owned -1:<gender:male/female>"
    assert all_pairs([subject, "来"], [subject, "的 的的"], strict_MP=True) == {
        (f"我的{noun}来", f"我的{noun}的") for noun in ("哥哥", "姐姐")
    }


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("phrase:Loop", "holds itself"),
        ("pos:V", r"t\.json, slot slot_0: no word has pos = V"),
        ("pos:N mPos:7 mPro:gender", "must be another slot"),
        ("pos:N mPos:1", "together"),
    ],
)
def test_a_faulty_rule_is_named(tmp_path, entry, message):
    (tmp_path / "zh_vocab_saved.tsv").write_text(VOCABULARY, encoding="utf-8")
    (tmp_path / "zh_phrase.json").write_text(json.dumps(PHRASES))
    rules = {"good_rule": [entry, "来"], "bad_rule": [entry, "的"]}
    (tmp_path / "t.json").write_text(json.dumps(rules))
    with pytest.raises(PairprobeError, match=message):
        probe.generate(tmp_path)


TASK = {
    "templates": ["The {noun} {gap} that {vp.verb} {vp.object}"],
    "label": "noun",
    "result_prepend_space": True,
    "labels": {"one": ["is"], "many": ["are"]},
    "variables": {
        "noun": {"one": ["cat"], "many": ["cats"]},
        "gap": [""],
        "vp.verb": ["ate", "sang"],
        "vp.object": ["fish", "songs"],
    },
}


def test_a_causalgym_task_is_crossed_with_rows_drawn_together(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"agr_x": TASK}))
    suite = probe.generate(tmp_path / "tasks.json", pairs=4)
    assert {pair.sentences for pair in suite} == {
        (f"The {noun} that {vp} {good}", f"The {noun} that {vp} {bad}")
        for noun, good, bad in (("cat", "is", "are"), ("cats", "are", "is"))
        for vp in ("ate fish", "sang songs")
    }
    assert (suite[0].cue, suite[0].target, suite[0].mirror) == (("noun",), "continuation", "1")


def test_a_task_s_name_cannot_lead_out_of_the_folder(tmp_path):
    (tmp_path / "tasks.json").write_text(json.dumps({"fine": TASK, "../escaped": TASK}))
    with pytest.raises(PairprobeError, match="rename that template"):
        probe.generate(tmp_path / "tasks.json", pairs=2, out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["tasks.json"]


def kinds_of_edit(pairs):
    def kind(good, bad):
        shorter, longer = sorted((good, bad), key=len)
        rest = iter(longer)
        if sorted(good) == sorted(bad):
            return "reordering"
        return "insertion" if all(char in rest for char in shorter) else "substitution"

    return Counter(kind(*pair.sentences) for pair in pairs)


def test_zhoblimp_s_templates_make_the_edits_of_its_released_pairs(shared):
    folder = shared / "data" / "zhoblimp"
    with pytest.warns(PairprobeWarning, match="white space alone|and also as bad"):
        ours = probe.generate(folder / "templates", pairs=60)
    assert len(ours) == 131 * 60
    released = probe.load_suite(folder / "ZhoBLiMP.tar.gz")
    made = {}
    for (_, name), indices in ours.groups("paradigm").items():
        uid = json.loads((folder / "templates" / f"{name}.json").read_bytes())["uid"]
        made.setdefault(uid, []).append(kinds_of_edit(ours[index] for index in indices))
    for (_, name), indices in released.groups("paradigm").items():
        theirs = kinds_of_edit(released[index] for index in indices)
        gaps = [sum(abs(own[k] / 60 - theirs[k] / 300) for k in own | theirs) for own in made[name]]
        assert min(gaps) / 2 < 0.15, name


def test_all_of_causalgym_s_tasks_are_crossed(shared):
    suite = probe.generate(shared / "data" / "causalgym", pairs=20)
    assert len(suite) == 29 * 20 and all(pair.mirror for pair in suite)
    assert not any("  " in text or text != text.strip() for p in suite for text in p.sentences)
