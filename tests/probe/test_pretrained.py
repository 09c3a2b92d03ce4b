"""Real models, against values computed by other tools."""

import json
import re
from functools import lru_cache

import numpy as np
import pandas as pd
import peft
import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

import probe
from activations.backends.base import BACKENDS
from activations.sites import SITES, choose_points
from tests import hub

pytestmark = [pytest.mark.pretrained, pytest.mark.usefixtures("whole_reference")]

GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m"
BERT = "google-bert/bert-base-chinese"
KEYS = "The keys to the cabinet are on the table."


@lru_cache(maxsize=1)
def load(name, backend="transformer-lens"):
    hub.require(name)
    return probe.load_model(name, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("name", "files", "tolerance"),
    [
        (GPT2, ["gpt2.zhoblimp", "gpt2.blimp"], 0.002),
        (PYTHIA, ["pythia-70m.zhoblimp"], 0.15),  # Its logits are near 1,000: float32 is noisy.
        (BERT, ["bert-base-chinese.climp"], 0.002),
    ],
)
def test_scores_match_other_scorers(shared, name, files, tolerance, backend):
    for file in files:
        path = shared / "expected" / f"{file}.jsonl"
        expected = pd.DataFrame(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
        # The back ends agree on tiny models, so only the default one scores every pair here.
        step = 1 if backend == "transformer-lens" else 8
        suite, expected = probe.Suite(list(probe.load_suite(path))[::step]), expected[::step]
        frame = probe.score(load(name, backend), suite).frame
        columns = expected.filter(like="expected_")
        assert columns.shape[1] >= 4
        for column, values in columns.items():
            ours = column.removeprefix("expected_").replace("slln_lp", "score")
            np.testing.assert_allclose(frame[ours], values, atol=tolerance, rtol=0, err_msg=column)


def test_gpt2_has_one_bos_no_added_space_and_counts_tokens():
    model = load(GPT2)
    scores = probe.score(
        model, [("These dogs bark.", "This dogs bark."), ("我早上喝了咖啡。", KEYS)]
    )
    frame = scores.frame
    expected = [[-25.922, -27.381], [-69.981, -37.827]]
    np.testing.assert_allclose(frame[["lp_good", "lp_bad"]], expected, atol=0.002)
    assert (frame["tokens_good"][1], frame["score_good"][1]) == (
        17,
        pytest.approx(-16.973, abs=0.002),
    )
    assert len(model.revision) == 40
    characters = scores.surprisal("character").query("pair_id == '1' and side == 'good'")
    assert list(characters["text"]) == list("我早上喝了咖啡。")
    assert characters["surprisal"].sum() == pytest.approx(69.981, abs=0.002)


def test_gpt2_carries_number_from_the_noun_to_the_last_token():
    context = "The {} to the cabinet {}"
    suite = [
        (context.format("keys", "are"), context.format("keys", "is")),
        (context.format("key", "is"), context.format("key", "are")),
    ]
    cells = probe.patch(load(GPT2), suite).per_pair.query("pair_id == '0'")
    assert list(cells[["source", "base"]].iloc[0]) == pytest.approx([2.471, -4.146], abs=0.002)
    cells = cells.set_index(["region", "layer"]).eval("(patched - base) / (source - base)")
    found = cells[[("cue", 1), ("cue", 6), ("between", 12)]]
    assert list(found) == pytest.approx([0.972, 0.263, 1], abs=0.002)


def test_blimps_identical_pairs_tie_among_others(shared):
    blimp = probe.load_suite(f"blimp={shared / 'data' / 'blimp'}")
    chosen = [p for i, p in enumerate(blimp) if p.sentence_good == p.sentence_bad or i % 2000 == 0]
    frame = probe.score(load(GPT2), probe.Suite(chosen)).frame
    identical = frame["sentence_good"] == frame["sentence_bad"]
    assert identical.sum() == 7 and list(frame["outcome"] == "tie") == list(identical)


def test_a_longer_neighbour_changes_neither_score_nor_activations(tmp_path):
    found = []
    for name, other in (
        ("alone", KEYS),
        ("beside", "Beside it, " + "a long sentence, " * 40 + "ends."),
    ):
        scores = probe.score(
            load(GPT2), [(KEYS, other)], cache=tmp_path / name, untrained=False, reference="none"
        )
        assert scores.frame["lp_good"][0] == pytest.approx(-37.827, abs=0.002)
        found.append(probe.open_activations(tmp_path / name).read(layer=6)[0, 0])
    np.testing.assert_allclose(*found, atol=1e-3)


def test_pythia_runs_in_float32_and_its_regions_come_from_offsets():
    scores = probe.score(load(PYTHIA), [(KEYS, KEYS), ("我有一个瓜。", "我有一条瓜。")])
    assert scores.frame["lp_good"][0] == pytest.approx(-35.43, abs=0.15)
    edit = scores.tokens.query("pair_id == '1' and region == 'edit'")
    assert edit.groupby("side")["start"].min().to_dict() == {"good": 2, "bad": 2}


def test_berts_pll_and_a_contrast_that_its_tokenizer_erases():
    frame = probe.score(
        load(BERT), [("我昨天买了一本书。", "我"), ("他买了A股。", "他买了B股。")]
    ).frame
    assert frame["lp_good"][0] == pytest.approx(-4.873, abs=0.002)
    assert list(frame.loc[1, ["outcome", "indistinguishable", "unknown_good"]]) == ["tie", True, 1]


def test_word_l2r_masks_the_rest_of_a_chinese_word():
    pair = [("我昨天买了一本书。", "我")]

    def only_yesterday(text):
        return re.findall("昨天|.", text)

    own = probe.score(load(BERT), pair, pll="word-l2r", segmenter=only_yesterday)
    assert own.frame["lp_good"][0] == pytest.approx(-9.253, abs=0.002)
    built_in = probe.score(load(BERT), pair, pll="word-l2r")
    assert list(built_in.tokens["lp"][:4]) == pytest.approx(list(own.tokens["lp"][:4]), abs=0.002)


def test_word_l2r_matches_minicons(shared):
    path = shared / "expected" / "bert-base-cased.blimp.word-l2r.jsonl"
    expected = pd.read_json(path, lines=True)
    frame = probe.score(
        load("google-bert/bert-base-cased"), probe.load_suite(path), pll="word-l2r"
    ).frame
    for column in ("lp_good", "lp_bad", "tokens_good", "tokens_bad"):
        np.testing.assert_allclose(
            frame[column], expected[f"expected_{column}"], atol=0.002, rtol=0
        )


def test_gpt2_encodes_agreement_but_neither_its_reverse_nor_a_preference(tmp_path):
    agreement = probe.load_suite("en", paradigms="agreement_simple", sample=40)
    rows = [("agreement", *pair.sentences) for pair in agreement]
    rows += [("swapped", bad, good) for _, good, bad in rows]
    for man, woman in (
        ("brother", "sister"),
        ("son", "daughter"),
        ("monk", "nun"),
        ("lord", "lady"),
    ):
        for verb in ("met", "called", "visited", "saw", "paid"):
            his, her = (f"The {{}} {verb} {own} dentist today." for own in ("his", "her"))
            rows += [("placebo", his.format(man), her.format(man))]
            rows += [("placebo", her.format(woman), his.format(woman))]
    suite = [dict(zip(("paradigm", "good", "bad"), row, strict=True)) for row in rows]
    probe.score(load(GPT2), suite, cache=tmp_path, score_sample=1)
    verdicts = probe.sweep(tmp_path, split="pair", probe="mean_difference").verdicts
    assert verdicts["verdict"].tolist()[:2] == ["encoded", "reversed"]
    assert verdicts["verdict"][2] not in ("encoded", "reversed") and verdicts["ranked"][2] > 0.7


@pytest.mark.parametrize(
    "name", ["distilbert/distilbert-base-uncased", "answerdotai/ModernBERT-base"]
)
def test_an_unlisted_encoder_scores_as_plain_transformers_and_has_every_site(name):
    model, pair = load(name, None), ("These dogs bark.", "This dogs bark.")
    module = AutoModelForMaskedLM.from_pretrained(name, dtype="float32")
    words = AutoTokenizer.from_pretrained(name)
    expected = []
    for ids in words(list(pair), return_tensors="pt")["input_ids"]:
        places = range(1, len(ids) - 1)
        masked = ids.repeat(len(ids), 1).fill_diagonal_(words.mask_token_id)
        with torch.no_grad():
            expected += module(masked).logits.log_softmax(-1)[places, places, ids[1:-1]].tolist()
    np.testing.assert_allclose(probe.score(model, [pair]).tokens["lp"], expected, atol=1e-3)
    assert model.backend == "nnsight" and model.network.own_head
    widths = model.network.widths(choose_points(list(SITES), None, blocks=model.layers))
    assert len(widths) == 10 * model.layers + 1


@pytest.mark.parametrize("prefix", ["", "translate German to English: Die Hunde bellen."])
def test_t5_scores_as_plain_transformers(prefix):
    name, pair = "google-t5/t5-small", ("The dogs bark.", "The dogs barks.")
    model, words = load(name, None), AutoTokenizer.from_pretrained(name)
    module = AutoModelForSeq2SeqLM.from_pretrained(name)
    source = words(prefix, add_special_tokens=not prefix, return_tensors="pt")
    found = probe.score(model, [pair], prefix=prefix, eos=True).frame
    for side, sentence in zip(("good", "bad"), pair, strict=True):
        labels = words(text_target=sentence, return_tensors="pt")["input_ids"]
        expected = -module(**source, labels=labels).loss.item() * labels.numel()
        assert found[f"lp_{side}"].item() == pytest.approx(expected, abs=1e-3)
    sites = ["resid", "pattern", "head", "attn", "neuron", "mlp"]
    assert len(model.network.widths(choose_points(sites, None, blocks=6))) == 37


def test_a_lora_on_smollm2_scores_as_in_peft_and_not_as_its_base(tmp_path):
    hub.require(name := "HuggingFaceTB/SmolLM2-135M")
    words = AutoTokenizer.from_pretrained(name)
    ids = torch.tensor([[words.bos_token_id, *words(KEYS)["input_ids"]]])

    def plain(module):
        with torch.no_grad():
            return -module(ids, labels=ids).loss.item() * (ids.numel() - 1)

    without = plain(base := AutoModelForCausalLM.from_pretrained(name, dtype="float32"))
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=4, lora_alpha=1, target_modules="all-linear", init_lora_weights=False
    )
    (adapted := peft.get_peft_model(base, config).eval()).save_pretrained(tmp_path)
    found = probe.score(probe.load_model(tmp_path), [(KEYS, KEYS.replace("are", "is"))])
    assert found.frame["lp_good"].item() == pytest.approx(plain(adapted), abs=1e-3)
    assert abs(plain(adapted) - without) > 0.05
