"""The lens and direct attribution, against plain transformers and on paper."""

import numpy as np
import pytest
import torch

import probe
from activations.backends.base import BACKENDS
from activations.network import direct
from experiments.architectures import building
from tests import tiny
from tests.probe import paper_model, plain_parts

# The module that gives the logits from a residual stream, for each style of norm and of head.
CLOSING = {
    "gpt2": lambda m, x: m.lm_head(m.transformer.ln_f(x)),
    "gpt_neox": lambda m, x: m.get_output_embeddings()(m.gpt_neox.final_layer_norm(x)),
    "llama": lambda m, x: m.lm_head(m.model.norm(x)),
    "granite": lambda m, x: m.lm_head(m.model.norm(x)) / 3,
    "gemma2": lambda m, x: 2 * torch.tanh(m.lm_head(m.model.norm(x)) / 2),
    "bert": lambda m, x: m.cls(x),
}


@pytest.mark.parametrize("architecture", CLOSING)
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_lens_equals_plain_transformers(architecture, backend, tiny_model, fresh, edits):
    model, (module, tokenizer) = tiny_model(architecture, backend), fresh(architecture)
    suite = edits[:3]
    found = probe.lens(model, suite, attribution=False).per_pair
    assert found["paradigm"].tolist() == [pair.paradigm for pair in suite for _ in range(4)]
    for layer in range(3):
        stream = []

        def decode(_, __, output, stream=stream):
            output.logits = CLOSING[architecture](module, stream.pop())

        keep = [(plain_parts.blocks(module)[layer], lambda own, s=stream: s.append(own) or own)]
        with plain_parts.hooked(keep), module.register_forward_hook(decode):
            expected = plain_parts.summed(module, tokenizer, suite)
        np.testing.assert_allclose(
            found.query("layer == @layer")[["lp_good", "lp_bad"]], expected, atol=1e-3
        )
    usual = probe.score(model, suite).frame[["lp_good", "lp_bad"]]
    np.testing.assert_allclose(found.query("layer == 3")[["lp_good", "lp_bad"]], usual, atol=1e-4)


@pytest.mark.parametrize("architecture", tiny.CONFIGS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_direct_attributions_add_up_to_the_logit_difference(
    architecture, backend, tiny_model, fresh
):
    module, tokenizer = fresh(architecture)
    pair = "哥哥批评了他自己。", "哥哥批评了她自己。"
    found = probe.lens(tiny_model(architecture, backend), [pair]).pair_attribution
    good, bad = (tiny.plain_ids(module, tokenizer, sentence) for sentence in pair)
    at = next(n for n, both in enumerate(zip(good, bad, strict=False)) if len({*both}) > 1)
    masked = architecture in tiny.MASKED
    ids = [*good[:at], tokenizer.mask_token_id, *good[at + 1 :]] if masked else good[:at]
    logits = module(torch.tensor([ids])).logits[0, at if masked else -1]
    assert len(found) == 1 + 3 * 5 + 1 and (found["logits"][:-1].abs() > 0).all()
    assert found["logits"].sum() == pytest.approx(
        (logits[good[at]] - logits[bad[at]]).item(), abs=1e-3
    )


def test_a_heads_share_is_its_output_under_the_held_scale(tiny_model, fresh):
    module, tokenizer = fresh("gpt2")
    pair = "The dogs bark", "The dogs park"
    found = probe.lens(tiny_model("gpt2"), [pair]).pair_attribution.set_index("component")["logits"]
    good, bad = (tiny.plain_ids(module, tokenizer, sentence) for sentence in pair)
    at, seen = next(n for n in range(len(good)) if good[n] != bad[n]), []
    own = [plain_parts.projection(module, "head", 1), module.transformer.ln_f]
    with plain_parts.hooked(
        [(one, lambda value: seen.append(value[0, -1]) or value) for one in own]
    ):
        module(torch.tensor([good[:at]]))
        written = seen[0][16:24] @ own[0].weight[16:24]
        scaled = (
            own[1].weight * (written - written.mean()) / (seen[1].var(correction=0) + 1e-5).sqrt()
        )
        expected = scaled @ (module.lm_head.weight[good[at]] - module.lm_head.weight[bad[at]])
    assert found["head 1.2"] == pytest.approx(expected.item(), abs=1e-4)


def test_shares_that_do_not_add_up_are_withheld(tiny_model, small_suite, monkeypatch):
    monkeypatch.setattr(direct, "_GATES", ())  # BERT's closing GELU is then not held.
    found = probe.lens(tiny_model("bert"), small_suite["anaphor_gender"])
    assert found.attribution.empty and found.skipped["reason"].str.contains("do not add up").all()
    assert len(found.skipped) == 10 and found.plot()


def test_the_paper_model_prefers_from_its_first_block_and_its_heads_write_their_gains():
    model, suite = paper_model.build(), paper_model.mirrors()
    found = probe.lens(model, suite, alpha=0)
    assert found.frame["margin"].tolist() == pytest.approx([0, 1.6, 3.2], abs=1e-4)
    shares = found.attribution.set_index("component")["share"]
    expected = {"head 0.0": 3 / 8, "head 0.1": 1 / 8, "head 1.0": 4 / 8}
    assert shares.tolist() == pytest.approx(
        [expected.get(name, 0) for name in shares.index], abs=1e-4
    )
    [row] = found.findings.to_dict("records")
    assert row["onset"] == 1 and row["writers"].startswith("head 1.0 (50%), head 0.0 (3")

    swapped = probe.lens(model, [pair.sentences[::-1] for pair in suite]).findings
    assert swapped[["onset", "writers"]].isna().all(axis=None)
    assert probe.lens(model, suite[:18]).findings["caution"].item() == "too few pairs for a finding"


def test_pairs_with_no_one_choice_are_listed_and_still_get_the_lens(tiny_model, edits, tmp_path):
    probe.lens(tiny_model("bert"), edits["insertion"], out=tmp_path)
    found = probe.open_run(tmp_path).lens
    assert len(found.per_pair) == 4 and found.attribution.empty
    assert "differ in length" in found.skipped["reason"].item()
    assert (
        "beginning of the other"
        in probe.lens(tiny_model("gpt2"), [("The dog", "The dog is")]).skipped["reason"].item()
    )


def test_an_encoder_decoder_gets_the_lens_and_no_attribution(tmp_path):
    building.build("encoder-decoder", "bart").save_pretrained(tmp_path)
    model = probe.load_model(tmp_path, tokenizer=building.tokenizer("encoder-decoder"))
    found = probe.lens(model, pairs := [("a b c d", "a f c d")])
    usual = probe.score(model, pairs).frame["lp_bad"].item()
    assert found.per_pair["lp_bad"].iloc[-1] == pytest.approx(usual, abs=1e-4)
    assert found.attribution.empty and "do not cover all" in found.skipped["reason"].item()
