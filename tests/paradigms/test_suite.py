import pytest

from probe import PairprobeError, load_suite


def keys(suite):
    return [pair.key for pair in suite]


def test_selection_is_a_union_in_any_letter_case():
    suite = load_suite("zh", phenomena="PASSIVE", paradigms=["Anaphor_Gender"])
    assert suite.paradigms == ["anaphor_gender", "passive_intransitive", "passive_negation"]
    assert suite["PASSIVE_NEGATION"].paradigms == ["passive_negation"]


def test_a_phenomenon_answers_to_an_unambiguous_first_word():
    names = ["anaphor_agreement", "verb_phrase", "verb_complement"]
    suite = load_suite([{"paradigm": name, "good": "a", "bad": "b"} for name in names])
    assert suite.select(phenomena="anaphor").phenomena == ["anaphor_agreement"]
    with pytest.raises(PairprobeError, match="no phenomenon 'verb'"):
        suite.select(phenomena="verb")


def test_an_unknown_paradigm_gets_a_suggestion():
    with pytest.raises(PairprobeError, match="did you mean ba_negation"):
        load_suite("zh", paradigms="ba_negaton")


def test_samples_are_seeded_nested_ordered_and_independent_of_other_paradigms():
    whole = load_suite("zh")
    large, small = whole.sample(20), whole.sample(4)
    assert len(large) == 20 * len(whole.paradigms)
    assert keys(large.sample(4)) == keys(small) != keys(whole.sample(4, seed=1))
    assert keys(whole["ba_negation"].sample(4)) == keys(small["ba_negation"])
    assert keys(small) == [key for key in keys(whole) if key in keys(small)]
    assert len(whole.sample(10**6)) == len(whole)


def test_a_sample_keeps_mirrors_together():
    rows = [{"good": f"a{i}", "bad": f"b{i}", "pair_id": i, "mirror": i ^ 1} for i in range(100)]
    sample = load_suite(rows, sample=10)
    assert {pair.mirror for pair in sample} == {pair.pair_id for pair in sample}


@pytest.mark.parametrize("count", [0, -1, 2.5, True])
def test_a_sample_must_be_a_positive_number(count):
    with pytest.raises(PairprobeError, match="whole number"):
        load_suite("zh", sample=count)


def test_the_fingerprint_follows_text_and_order():
    variants = [[("a", "b"), ("c", "d")], [("c", "d"), ("a", "b")], [("a", "b"), ("c", "e")]]
    assert len({load_suite(pairs).fingerprint for pairs in variants * 2}) == 3
