"""Exact patching computes nothing twice, and its shortcuts change no effect."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch.utils.flop_counter import FlopCounterMode

import probe
from activations.backends.base import BACKENDS
from activations.network import shortcuts
from activations.network.branches import Branch, Memory
from activations.network.rows import Rows
from probe.analyses.patching import unpatched
from probe.analyses.patching.design import Read, Run
from tests import tiny

SITES = ["resid", "key", "head", "mlp"]
OPTIONS = {
    "denoising": {},
    "noising": {"mode": "noising"},
    "mean": {"intervention": "mean"},
    "resample": {"intervention": "resample"},
    "pair": {"design": "pair"},
    "own metric": {"design": "pair", "metric": lambda p: (p.log_probs.exp() * p.good).sum(-1)},
}


def without_shortcuts(monkeypatch, model):
    monkeypatch.setattr(model.network, "branches", False)
    monkeypatch.setattr(model.network, "own_head", False)
    monkeypatch.setattr(unpatched, "_input", lambda *_: object())


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("architecture", tiny.CONFIGS)
def test_every_model_that_shares_prefixes_can_branch(tiny_model, architecture, backend):
    network = tiny_model(architecture, backend).network
    assert shortcuts.can_branch(network) == (architecture not in (*tiny.MASKED, "bloom"))


def test_a_model_that_ignores_kept_keys_is_found_out(fresh, monkeypatch):
    module, tokenizer = fresh("llama")
    network = probe.load_model(module, tokenizer=tokenizer).network
    monkeypatch.setattr(Memory, "_span", lambda *_: (0, 0))
    assert not shortcuts.can_branch(network)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=12), min_size=1, max_size=6))
def test_a_branch_reads_what_the_whole_sequence_does(tiny_model, lists):
    network, sequences, memory = tiny_model("llama").network, [*map(tuple, lists)], Memory()
    for some in (sequences[::2], sequences[1::2]):
        if some:
            network.log_probs(memory.recording(Rows.padded(some), some))
    branches = [
        Branch(ids, start, [(len(ids) - 1, 3), (start, 4)])
        for ids in sequences
        for start in range(len(ids))
    ]
    whole = Rows.padded([own.ids for own in branches], [own.reads for own in branches])
    torch.testing.assert_close(
        network.log_probs(memory.rows(branches)), network.log_probs(whole), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "qwen3", "bert"])
def test_the_effects_are_those_of_whole_passes(
    tiny_model, small_suite, architecture, name, monkeypatch
):
    model, suite = tiny_model(architecture), small_suite.sample(4)
    options = OPTIONS[name] | {"sites": SITES, "layers": 0 if name == "resample" else [0, 2]}
    quick = probe.patch(model, suite, **options).per_pair
    without_shortcuts(monkeypatch, model)
    plain = probe.patch(model, suite, **options).per_pair
    columns = ["source", "base", "patched"]
    np.testing.assert_allclose(quick[columns], plain[columns], atol=2e-4, rtol=1e-5)
    assert (plain["patched"] - plain["base"]).abs().max() > 0.01


def test_a_causal_model_does_under_half_the_arithmetic(tiny_model, small_suite, monkeypatch):
    def operations():
        with FlopCounterMode(display=False) as counter:
            probe.patch(model, small_suite["anaphor_gender"])
        counts = counter.get_flop_counts()["Global"]
        return counts.get(torch.ops.aten.addmm, 0) + counts.get(torch.ops.aten.mm, 0)

    model = tiny_model("gpt2", "transformer-lens")
    quick = operations()
    without_shortcuts(monkeypatch, model)
    assert 0 < quick < operations() / 2


@pytest.mark.parametrize("architecture", ["llama", "bert"])
def test_a_context_that_a_pair_shares_with_its_mirror_is_run_once(
    tiny_model, small_suite, passes, architecture
):
    model, suite = tiny_model(architecture), small_suite["anaphor_gender"][:2]
    shortcuts.can_branch(model.network)
    passes.clear()
    probe.patch(model, suite, layers=1, regions="all", design="crossed")  # That needs no patch.
    inputs = [tuple(row) for rows in passes if len(rows.targets) for row in rows.ids.tolist()]
    assert len(inputs) == len(set(inputs)) >= 2


def test_patching_does_not_score_again_what_its_folder_has(tiny_model, edits, passes, tmp_path):
    model, counts = tiny_model("bert"), []
    probe.score(model, edits["moved"], out=tmp_path / "scored")
    for name in ("scored", "new"):
        passes.clear()
        rest = probe.patch(model, edits["moved"], layers=1, out=tmp_path / name).per_pair["rest"]
        counts.append((sum(len(rows.ids) for rows in passes), rest[0]))
    assert counts[1][0] - counts[0][0] == sum(map(len, edits["moved"][0].sentences))
    assert counts[0][1] == pytest.approx(counts[1][1], abs=1e-4)


def test_only_a_metric_that_compares_tokens_at_one_place_is_balanced():
    def balanced(*reads):
        return Run.of((1, 2, 3), (1, 4, 3), [Read(*own) for own in reads], {}, causal=True).balanced

    assert balanced((1, 1, 5, 1), (1, 1, 6, -1))
    assert not balanced((1, 1, 5, 1)) and not balanced((1, 1, 5, 1), (2, 2, 6, -1))
