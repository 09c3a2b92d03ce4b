"""Scoring without some parts: against plain transformers, on paper, and apart from the intact."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import probe
from activations.backends.base import BACKENDS
from tests import tiny
from tests.probe import paper_model, plain_parts

LPS = ["lp_good", "lp_bad"]
HEADS, NEURONS = [(0, 1), (2, 3)], [(1, 7), (2, 0)]


def own_tokens(module, tokenizer, suite, hooked):
    """Give the input of the module `hooked` at the scored tokens of every distinct sentence."""
    seen, end = [], -1 if module.config.model_type in tiny.MASKED else None
    with plain_parts.hooked([(hooked, lambda value: seen.append(value[0, 1:end]) or value)]):
        for sentence in dict.fromkeys(text for pair in suite for text in pair.sentences):
            module(torch.tensor([tiny.plain_ids(module, tokenizer, sentence)]))
    return torch.cat(seen)


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "llama", "gemma2", "bloom", "bert"])
@pytest.mark.parametrize(
    ("backend", "ablation"), list(zip(BACKENDS, ("zero", "mean"), strict=True))
)
def test_knock_outs_equal_plain_transformers(
    architecture, backend, ablation, tiny_model, fresh, edits
):
    model, (module, tokenizer), suite = (
        tiny_model(architecture, backend),
        fresh(architecture),
        edits[:3],
    )
    changes = []
    for site, units in (("head", HEADS), ("neuron", NEURONS)):
        for layer, unit in units:
            own = plain_parts.projection(module, site, layer)
            value = own_tokens(module, tokenizer, suite, own).mean(0) * (ablation == "mean")
            size = len(value) // 4 if site == "head" else 1
            gone = torch.arange(len(value)) // size == unit
            changes.append((own, lambda given, g=gone, v=value: torch.where(g, v, given)))
    with plain_parts.hooked(changes):
        expected = plain_parts.summed(module, tokenizer, suite)
    found = probe.score(
        model, suite, without_heads=HEADS, without_neurons="1.7, 2.0", ablation=ablation
    )
    np.testing.assert_allclose(found.frame[LPS], expected, atol=1e-3)
    intact = probe.score(model, suite).frame
    np.testing.assert_allclose(intact[LPS], plain_parts.summed(module, tokenizer, suite), atol=1e-3)
    assert abs(intact[LPS].to_numpy() - expected).max() > 0.02 and "without" not in intact


@pytest.mark.parametrize("ablation", ["zero", "mean"])
def test_directions_are_projected_out_together(ablation, cached, tiny_model, fresh, edits):
    (module, tokenizer), suite = fresh("bert"), edits[:2]
    both = [
        probe.fit_direction(cached[0], layer=1, paradigms=p)
        for p in ("anaphor_gender", "ba_negation")
    ]
    block = plain_parts.blocks(module)[1]
    basis = torch.linalg.qr(torch.tensor(np.array([own.vector for own in both])).float().T).Q
    mean = own_tokens(module, tokenizer, suite, block).mean(0) * (ablation == "mean")
    with plain_parts.hooked([(block, lambda given: given - (given - mean) @ basis @ basis.T)]):
        expected = plain_parts.summed(module, tokenizer, suite)
    found = probe.score(
        tiny_model("bert"), suite, without_directions=[*both, both[0]], ablation=ablation
    )
    np.testing.assert_allclose(found.frame[LPS], expected, atol=1e-3)
    random = probe.knockout(tiny_model("bert"), suite, directions=both[0], draws=2).per_pair
    assert random["removed"].nunique() == 3


def test_such_scores_are_never_taken_for_the_intact_models(command, model_folder, tmp_path):
    given = (
        "--model",
        model_folder("gpt2"),
        "--data",
        "zh",
        "--paradigm",
        "anaphor_gender",
        "--sample",
        4,
    )
    without = "--without-head", "1.2", "--without-head", "0.0", "--ablation", "zero"
    runs = {"intact": (), "zero": without, "mean": without[:4], "other": without[2:]}
    for name, options in runs.items():
        status, printed, _ = command(
            "score", *given, *options, "--out", tmp_path / name, "--cache", "--reference", "none"
        )
        assert status == 0 and ("not the intact model's" in printed) == bool(options)
    frames = {name: pd.read_parquet(tmp_path / name / "scores.parquet") for name in runs}
    assert set(frames["zero"]["without"]) == {"heads 0.0, 1.2 (zero ablation)"}
    assert len({own["lp_good"][0] for own in frames.values()}) == 4
    stores = [probe.open_activations(tmp_path / name) for name in runs]
    assert len({own.settings["model"]["weights"] for own in stores}) == 4
    assert not np.allclose(stores[0].read(layer=2), stores[1].read(layer=2))

    for folder, options in (("intact", without), ("zero", ()), ("zero", without[:4])):
        status, _, error = command("score", *given, *options, "--out", tmp_path / folder)
        assert status == 1 and "what is knocked out" in error
    assert command("score", *given, "--out", tmp_path / "zero", "--overwrite")[0] == 0
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "zero/scores.parquet"), frames["intact"]
    )

    run = probe.open_run(tmp_path / "mean")
    for table in (run.scores.accuracy(), run.scores.rescore(link="lp").frame):
        assert set(table["without"]) == {"heads 0.0, 1.2 (mean ablation)"}
    assert "without heads 0.0, 1.2 (mean ablation)</h1>" in run.write_report().read_text("utf-8")


def test_items_are_marked_too(tiny_model):
    rows = [
        {"item": 1, "condition": c, "sentence": s}
        for c, s in (("a", "The dog|is"), ("b", "The cat|is"))
    ]
    found = probe.score(tiny_model("gpt2"), rows, without_heads="1.1")
    assert (
        set(found.frame["without"])
        == set(found.sentences["without"])
        == {"head 1.1 (mean ablation)"}
    )


def test_the_paper_model_loses_a_heads_gain_and_more_than_at_random():
    model, suite = paper_model.build(), paper_model.mirrors()
    [row] = (found := probe.knockout(model, suite, heads="1.0")).frame.to_dict("records")
    assert [row[n] for n in ("lost", "random_lost", "beyond_random")] == pytest.approx(
        [0.5, 0, 0.5], abs=1e-4
    )
    assert row["conclusion"] == "needed" and "general damage" in found.cautions[0]
    assert set(found.per_pair["removed"].dropna()) == {
        f"head 1.{n} (mean ablation)" for n in (0, 1)
    }

    expected = {"1.1": "hardly any loss", "0.1": "no more than random"}
    for head, conclusion in expected.items():
        assert (
            probe.knockout(model, suite, heads=head, draws=2).frame["conclusion"].item()
            == conclusion
        )
    # Both heads of layer 0 are compared with those of layer 1. Three heads have no three others.
    found = probe.knockout(model, suite, heads="0.0, 0.1", draws=2)
    assert set(found.per_pair.query("run > 'r'")["removed"]) == {"heads 1.0, 1.1 (mean ablation)"}
    found = probe.knockout(model, suite, heads="0.0, 0.1, 1.1", draws=2)
    assert found.frame["conclusion"].item() == "no random control"
    swapped = [pair.sentences[::-1] for pair in suite]
    assert (
        probe.knockout(model, swapped, heads="1.0", draws=2).frame["conclusion"].item()
        == "no preference to lose"
    )

    both = probe.Suite([*suite, *paper_model.mirrors("twin")])
    found = probe.knockout(model, both, heads="1.0", targets="gender", draws=2)
    assert found.frame["role"].tolist() == ["target", "control"]
    assert "not specific to its target: twin loses" in found.cautions[0]


def test_paradigms_that_are_too_small_alone_give_a_conclusion_together(tmp_path):
    model = paper_model.build()
    parts = [paper_model.mirrors(name)[12 * n : 12 * n + 12] for n, name in enumerate("abc")]
    suite = probe.Suite(replace(pair, phenomenon="all") for own in parts for pair in own)
    for head in ("1.0", "1.1"):
        found = probe.knockout(model, suite, heads=head, targets="a", draws=2, out=tmp_path)
    assert set(found.frame["conclusion"]) == {"too few pairs"}
    stored = probe.open_run(tmp_path).knockouts
    whole = stored.together().set_index("without").sort_index()
    assert list(whole["lost"]) == pytest.approx([0.5, 0], abs=1e-4) and set(whole["pairs"]) == {36}
    assert list(whole["conclusion"]) == ["needed", "hardly any loss"]
    roles = found.together("role").set_index("role")
    assert roles["pairs"].to_dict() == {"target": 12, "control": 24}
    with pytest.raises(probe.PairprobeError, match="phenomenon, role"):
        found.together("suite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without_heads": "3.0"}, "no head 3.0: it has layers 0 to 2, each with heads 0 to 3"),
        ({"without_heads": {1: 4}}, "no head 1.4"),
        ({"without_heads": "-1.0"}, "at least 0"),
        ({"without_heads": 1.1}, "as the text '3.4'"),
        ({"without_heads": []}, "Cannot read the heads"),
        ({"without_neurons": "0.128"}, "neurons 0 to 127, not 128"),
        ({"without_heads": "1.1", "ablation": "resample"}, "choose from zero, mean"),
        ({"ablation": "zero"}, "needs parts to knock out"),
        ({"without_circuit": 3}, "not a int"),
    ],
)
def test_what_cannot_be_knocked_out_is_refused(options, message, tiny_model, edits, tmp_path):
    with pytest.raises(probe.PairprobeError, match=message):
        probe.score(tiny_model("gpt2"), edits, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
