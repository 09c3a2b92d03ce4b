"""Real models, against values computed by other tools."""

import json
from functools import lru_cache

import numpy as np
import pandas as pd
import pytest

import probe
from activations.backends.base import BACKENDS

pytestmark = pytest.mark.pretrained

GPT2, PYTHIA = "openai-community/gpt2", "EleutherAI/pythia-70m"
BERT = "google-bert/bert-base-chinese"
KEYS = "The keys to the cabinet are on the table."


@lru_cache(maxsize=1)
def load(name, backend="transformer-lens"):
    try:
        return probe.load_model(name, backend=backend)
    except probe.PairprobeError as error:
        if "Hugging Face hub" in str(error):
            pytest.skip(str(error))
        raise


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
        frame = probe.score(load(name, backend), probe.load_suite(path)).frame
        columns = expected.filter(like="expected_")
        assert columns.shape[1] >= 4
        for column, values in columns.items():
            ours = column.removeprefix("expected_").replace("slln_lp", "score")
            np.testing.assert_allclose(frame[ours], values, atol=tolerance, rtol=0, err_msg=column)


def test_gpt2_has_one_bos_no_added_space_and_counts_tokens():
    model = load(GPT2)
    frame = probe.score(
        model, [("These dogs bark.", "This dogs bark."), ("我早上喝了咖啡。", KEYS)]
    ).frame
    expected = [[-25.922, -27.381], [-69.981, -37.827]]
    np.testing.assert_allclose(frame[["lp_good", "lp_bad"]], expected, atol=0.002)
    assert (frame["tokens_good"][1], frame["score_good"][1]) == (
        17,
        pytest.approx(-16.973, abs=0.002),
    )
    assert len(model.revision) == 40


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
