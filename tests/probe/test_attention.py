"""Attention as sites, between regions and knocked out: against plain transformers, and on paper."""

import numpy as np
import pytest
import torch

import probe
from activations.backends.base import BACKENDS
from activations.network.rows import Rows
from activations.sites import Point
from activations.tokens.alignment import align
from probe.analyses.patching.planning import plan
from tests import tiny
from tests.probe import paper_model, plain_parts

SAME_LENGTH = [("The cat near us is here.", "The act near us is here.")]


@torch.no_grad()
def plain_patterns(module, ids):
    return torch.cat(module(torch.tensor([ids]), output_attentions=True).attentions)


@pytest.mark.parametrize("architecture", tiny.CONFIGS)
def test_patterns_equal_plain_transformers_whichever_attention_runs(
    architecture, tiny_model, fresh
):
    module, tokenizer = fresh(architecture)
    sequences = [(0, 25, 11), (0, 17, 40, 23, 9, 31, 12)]
    expected = [plain_patterns(module, ids) for ids in sequences]
    models = [tiny_model(architecture, backend) for backend in BACKENDS]
    if architecture not in tiny.SLOWER:
        module.set_attn_implementation("sdpa")
        models.append(probe.load_model(module, tokenizer=tokenizer))
    for model in models:
        for chosen in (slice(2), slice(1, 2)):  # With no padding, fused attention gets no mask.
            _, seen = model.network.observe(
                Rows.padded(sequences[chosen]), model.network.points(["pattern"], None)
            )
            found = torch.stack(list(seen.values()), 1).unflatten(-1, (4, 7)).transpose(2, 3)
            for own, plain in zip(found, expected[chosen], strict=True):
                torch.testing.assert_close(
                    own[..., : plain.shape[-1], : plain.shape[-1]], plain, atol=1e-5, rtol=0
                )


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "qwen3", "bloom", "bert"])
def test_patching_what_a_site_is_computed_from_equals_patching_the_site(architecture, tiny_model):
    network = tiny_model(architecture, "transformer-lens").network
    rows, other = (Rows.causal([ids]) for ids in [(0, 17, 40, 23, 9), (0, 25, 11, 40, 31)])
    plain = network.log_probs(rows)

    def patched(*sites):
        _, seen = network.observe(other, [Point(site, 1) for site in sites])
        return network.log_probs(
            rows, {point: lambda _, v=value: v for point, value in seen.items()}
        )

    same = [("query key", "pattern"), ("pattern value", "head"), ("mlp_input", "mlp")]
    for parts, whole in same:
        torch.testing.assert_close(patched(*parts.split()), patched(whole), atol=1e-4, rtol=0)
        assert (patched(whole) - plain).abs().max() > 1e-3
    assert (patched("query") - patched("key")).abs().max() > 1e-3


def test_keys_and_values_belong_to_their_group(tiny_model, fresh, tmp_path):
    model, (module, tokenizer) = tiny_model("llama"), fresh("llama")
    suite, sites = probe.load_suite(SAME_LENGTH), ["query", "key", "value"]
    probe.score(model, suite, cache=tmp_path, sites=sites, pooling="token", untrained=False)
    ids = torch.tensor([tiny.plain_ids(module, tokenizer, suite[0].sentence_good)])
    with torch.no_grad():
        block = module.model.layers[1]
        normed = block.input_layernorm(module(ids, output_hidden_states=True).hidden_states[1][0])
        for site, heads in zip(sites, (4, 2, 2), strict=True):
            expected = getattr(block.self_attn, f"{site[0]}_proj")(normed).unflatten(
                -1, (heads, 12)
            )
            found, _ = probe.open_activations(tmp_path).read_tokens(0, layer=1, site=site)
            np.testing.assert_allclose(found, expected, atol=1e-4)
    cells = probe.patch(model, suite, sites=sites, layers=1).frame
    assert cells.groupby("site")["head"].nunique().to_dict() == {"query": 4, "key": 2, "value": 2}


@pytest.mark.filterwarnings("ignore:.*[Aa]ttribution")
def test_patterns_are_patched_alike_in_any_batch(tiny_model, edits):
    model = tiny_model("bert")
    rows = [edits[name][0].sentences for name in ("english", "substitution", "insertion")]
    together = probe.patch(model, rows, sites="pattern", layers=1, regions="all")
    assert "no pattern fits both" in together.skipped["reason"].item()
    alone = [
        probe.patch(model, [own], sites="pattern", layers=1, regions="all").per_pair
        for own in rows[:2]
    ]
    np.testing.assert_allclose(
        together.per_pair["patched"], np.concatenate([own["patched"] for own in alone]), atol=1e-4
    )
    assert (together.per_pair["patched"] - together.per_pair["base"]).abs().min() > 1e-5
    estimated = probe.patch(
        model, rows, sites="pattern", layers=1, regions="all", method="attribution"
    ).per_pair
    changes = [
        own[name] - own["base"]
        for own, name in ((estimated, "estimate"), (together.per_pair, "patched"))
    ]
    assert np.corrcoef(*changes)[0, 1] > 0.7


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
def test_attention_between_regions_sums_the_patterns(architecture, tiny_model, fresh):
    model, (module, _) = tiny_model(architecture), fresh(architecture)
    suite = probe.load_suite("zh", paradigms="anaphor_gender", sample=4)
    found = probe.attention(model, suite, knock_out=False, example=suite[2].pair_id)
    row = found.frame.query(
        "layer == 1 and head == 2 and from_region == 'pronoun' and to_region == 'subject'"
    )
    for side, name in enumerate(("good", "bad")):
        masses = []
        for pair in suite:
            own = align(pair, model.tokenizer.encode(pair))
            pattern = plain_patterns(module, own.sentences[side].ids)[1, 2]
            masses.append(
                pattern[own.positions("pronoun")[side]][:, own.positions("subject")[side]]
                .sum(1)
                .mean()
            )
            if pair is suite[2]:
                tokens = found.tokens.query("layer == 1 and head == 2 and side == @name")
                np.testing.assert_allclose(tokens["weight"], pattern.ravel(), atol=1e-5)
        assert row[name].item() == pytest.approx(np.mean(masses), abs=1e-5)
    totals = found.frame.groupby(["layer", "head", "from_region"])[["good", "bad"]].sum()
    np.testing.assert_allclose(totals, 1, atol=1e-4)
    assert "weight alone shows nothing" in found.findings["finding"].item()
    assert found.plot_heads("pronoun", "subject") and found.plot_tokens(1, 2)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "bert"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_knock_out_equals_a_mask_in_plain_transformers(architecture, backend, tiny_model, fresh):
    model, (module, _) = tiny_model(architecture, backend), fresh(architecture)
    suite = probe.load_suite([tiny.PAIRS["longer"]])
    found = probe.attention(
        model, suite, from_regions="suffix", to_regions="edit", window=2
    ).knockouts
    assert found["layers"].tolist() == ["0, 1", "1, 2", "0 to 2"]
    gap = 0
    for run in plan(suite, model.objective, design=None).paradigms[0][0].runs:
        for index, side in enumerate(("source", "base")):
            count = len(getattr(run, side))
            mask = (
                torch.full((count, count), -torch.inf).triu(1)
                if run.causal
                else torch.zeros(count, count)
            )
            mask[
                torch.tensor(run.groups["suffix"][index])[:, None], run.groups["edit"][index]
            ] = -torch.inf

            def block(_, args, kwargs, mask=mask[None, None]):
                if "attention_mask" in kwargs:
                    return args, kwargs | {"attention_mask": mask}
                at = 1 + (architecture == "gpt2")
                return (*args[:at], mask, *args[at + 1 :]), kwargs

            _, first, second = (own.register_forward_pre_hook for own in plain_parts.blocks(module))
            with first(block, with_kwargs=True), second(block, with_kwargs=True):
                gap += (1 - 2 * index) * plain_parts.metric(module, run, side)
    assert found["gap_blocked"][1] == pytest.approx(gap, abs=1e-3)
    assert abs(found["gap"][1] - gap) > 5e-3


def test_the_paper_model_needs_its_attention_to_the_cue_alone():
    model, suite = paper_model.build(), paper_model.mirrors()
    found = probe.attention(model, suite, window=1)
    lost = found.knockouts.set_index(["to_region", "layers"])["lost"]
    assert lost["cue"].tolist() == pytest.approx([0.5, 0.5, 1], abs=1e-4)
    # With one token of five hidden, the cue gets a quarter of the attention.
    assert lost["prefix"].tolist() == pytest.approx([-1 / 8, -1 / 8, -1 / 4], abs=1e-4)
    assert "from “prediction” to “cue” in layer" in found.findings["finding"].item()
    # The weights have the regions of the knock-outs, though these pairs name none.
    weights = found.frame.query("from_region == 'between' and to_region == 'cue'")["good"]
    assert weights.tolist() == pytest.approx([(1 / 4 + 1 / 5) / 2] * 4)
    swapped = probe.attention(model, [pair.sentences[::-1] for pair in suite])
    assert "no clear preference" in swapped.findings["finding"].item() and swapped.plot()


def test_what_cannot_be_done_with_attention_is_refused(tiny_model, small_suite, tmp_path):
    model, refusals = tiny_model("gpt2"), {}
    refusals["cannot be cached"] = probe.score, {"cache": tmp_path / "store", "sites": "pattern"}
    refusals["only from the other input"] = (
        probe.patch,
        {"sites": "pattern", "intervention": "mean"},
    )
    refusals["did you mean subject"] = probe.attention, {"to_regions": "subjcet"}
    refusals["only to earlier tokens"] = (
        probe.attention,
        {"from_regions": "subject", "to_regions": "verb"},
    )
    refusals["no layer 3"] = probe.attention, {"layers": 3}
    refusals["No pair has the id"] = probe.attention, {"example": "none"}
    for message, (function, options) in refusals.items():
        with pytest.raises(probe.PairprobeError, match=message):
            function(model, small_suite, **options)
