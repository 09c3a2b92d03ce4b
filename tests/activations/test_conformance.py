"""One suite that every architecture passes, through both back ends."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import probe
from activations.backends.base import BACKENDS
from activations.network.rows import Rows
from activations.sites import SITES, Point, cached_sites, choose_points
from tests import tiny

EQUAL_LENGTH = [
    ("哥哥批评了他自己。", "哥哥批评了她自己。"),
    ("We see a cat here.", "We see a cap here."),
]


@pytest.fixture(params=tiny.CONFIGS, scope="module")
def architecture(request):
    return request.param


@pytest.fixture(params=BACKENDS, scope="module")
def model(request, architecture, tiny_model):
    return tiny_model(architecture, request.param)


@pytest.fixture(scope="module")
def store(model, edits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    probe.score(
        model, edits[:2], cache=folder, sites=cached_sites(), pooling="token", untrained=False
    )
    return probe.open_activations(folder)


def cached(store, site, layer, side=0):
    return torch.tensor(store.read_tokens(0, site=site, layer=layer)[side]).flatten(1)[None]


def test_scores_equal_plain_transformers(model, architecture, fresh, edits):
    module, tokenizer = fresh(architecture)
    scores = probe.score(model, edits)
    expected = [tiny.plain_log_probs(module, tokenizer, s) for p in edits for s in p.sentences]
    np.testing.assert_allclose(scores.tokens["lp"], np.concatenate(expected), atol=1e-4)
    frame = scores.frame
    sums = frame[["lp_good", "lp_bad"]].to_numpy().ravel()
    np.testing.assert_allclose(sums, [sum(values) for values in expected], atol=1e-3)
    assert frame[["tokens_good", "tokens_bad"]].to_numpy().ravel().tolist() == [*map(len, expected)]


def test_a_cached_site_patched_back_in_changes_nothing(model, store):
    rows = Rows.causal([model.tokenizer.encode(store.suite[0])[0].ids])
    plain = model.network.log_probs(rows)
    for point in choose_points(cached_sites(), None, blocks=model.layers):
        value = cached(store, *point)
        back = model.network.log_probs(rows, {point: lambda _, value=value: value})
        torch.testing.assert_close(back, plain, atol=1e-4, rtol=0, msg=str(point))
        other = model.network.log_probs(rows, {point: lambda _, value=value: value.flip(1)})
        assert (other - plain).abs().max() > 1e-3, point


def test_resid_is_the_hidden_state_before_any_closing_norm(model, store, architecture, fresh):
    module, tokenizer = fresh(architecture)
    ids = torch.tensor([tiny.plain_ids(module, tokenizer, store.suite[0].sentence_good)])
    with torch.no_grad():
        hidden = module(ids, output_hidden_states=True).hidden_states
    for layer in range(model.layers + (model.kind == "masked")):
        torch.testing.assert_close(
            cached(store, "resid", layer), hidden[layer], atol=1e-4, rtol=1e-4
        )
    if model.kind == "causal":
        assert not torch.allclose(cached(store, "resid", model.layers), hidden[-1], atol=1e-2)


def test_attn_and_mlp_are_what_a_block_adds(model, store, architecture, fresh):
    module, _ = fresh(architecture)
    for layer in range(model.layers):
        resid, attn, mlp = (cached(store, site, layer) for site in ("resid", "attn", "mlp"))
        expected = resid + attn + mlp
        if model.kind == "masked":
            block = module.base_model.encoder.layer[layer]
            expected = block.output.LayerNorm(block.attention.output.LayerNorm(resid + attn) + mlp)
        torch.testing.assert_close(
            cached(store, "resid", layer + 1), expected, atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize(("parts", "whole"), [("head", "attn"), ("neuron", "mlp")])
def test_patching_all_the_parts_equals_patching_the_whole(model, store, parts, whole):
    rows = Rows.causal([model.tokenizer.encode(store.suite[0])[0].ids])
    by_parts, by_whole = (
        model.network.log_probs(
            rows, {Point(site, 1): lambda _, s=site: cached(store, s, 1).flip(1)}
        )
        for site in (parts, whole)
    )
    torch.testing.assert_close(by_parts, by_whole, atol=1e-4, rtol=0)


@pytest.mark.parametrize("site", SITES)
def test_a_pass_that_reads_nothing_ends_at_its_last_site(model, site, monkeypatch):
    network, ids, point = model.network, (0, 17, 40, 23), Point(site, 1)
    expected = network.observe(Rows.causal([ids]), [point])[1][point]
    last = network._module.get_submodule(network.architecture.block_paths[-1])
    monkeypatch.setitem(vars(last), "forward", None)  # To call it would be an error.
    assert torch.equal(network.observe(Rows.padded([ids]), [point])[1][point], expected)


def test_padding_changes_nothing(model):
    long, short = (0, 17, 40, 23, 9, 31, 12), (0, 25, 11)
    together = model.network.log_probs(Rows.padded([short, long], [[(1, 11), (2, 5)], [(6, 5)]]))
    alone = model.network.log_probs(Rows.causal([short]))
    torch.testing.assert_close(together[0], alone[1], atol=1e-4, rtol=0)


def test_a_whole_resid_layer_restores_an_equal_length_substitution(model):
    cells = probe.patch(model, EQUAL_LENGTH, regions="all").per_pair.query(
        "region == 'all' and not unequal"
    )
    assert len(cells) >= model.layers + 1
    assert (cells["source"] - cells["base"]).abs().min() > 2e-3
    np.testing.assert_allclose(cells["patched"], cells["source"], atol=2e-4)


def test_the_last_resid_layer_restores_any_pair(model, edits):
    # Each paradigm has its own summary, which takes longer than the patches.
    merged = (
        p
        if p.paradigm == "final"
        else replace(p, paradigm="rest", phenomenon="rest", pair_id=p.paradigm)
        for p in edits
    )
    effects = probe.patch(model, probe.Suite(merged), layers=[model.layers], regions="all")
    cells = effects.per_pair.query("region == 'all'")
    assert list(effects.skipped["scope_name"]) == (["final"] if model.kind == "causal" else [])
    assert len(cells) == len(edits) - len(effects.skipped) and cells["unequal"].sum() >= 4
    assert (cells["source"] - cells["base"]).abs().mean() > 1e-2
    np.testing.assert_allclose(cells["patched"], cells["source"], atol=2e-4)


@pytest.mark.filterwarnings("ignore:Attribution for")
@pytest.mark.parametrize("method", ["exact", "attribution"])
def test_the_back_ends_agree_on_effects(tiny_model, architecture, edits, method):
    options = {"sites": ["resid", "head", "attn", "mlp"], "layers": [1]}
    options |= {"steps": 1} if method == "attribution" else {}
    first, second = (
        probe.patch(tiny_model(architecture, name), edits["longer"], method=method, **options)
        for name in BACKENDS
    )
    np.testing.assert_allclose(first.frame["patched"], second.frame["patched"], atol=5e-4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "bert"])
def test_a_folder_runs_with_fused_attention(model_folder, architecture, backend, monkeypatch):
    network = probe.load_model(model_folder(architecture), backend=backend, device="cpu").network
    fused, calls = torch.nn.functional.scaled_dot_product_attention, []

    def counted(*arguments, **options):
        calls.append(None)
        return fused(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", counted)
    network.observe(Rows.causal([(5, 6, 7)]), [Point("head", 0)])
    assert len(calls) == network.architecture.blocks
