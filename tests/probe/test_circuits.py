"""Circuits and single paths: against a slow twin, and in a model that is solved on paper."""

import json
import random
import sys
from contextlib import contextmanager
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import probe
from activations.backends.base import BACKENDS
from activations.edges import Edge, Graph
from activations.network.wiring import Wiring
from probe.analyses.circuits import measuring
from probe.analyses.circuits.edge_patching import EdgeBatch
from probe.analyses.circuits.job import Options, ParadigmJob
from probe.analyses.circuits.sharing import overlap_table
from probe.analyses.patching.planning import plan
from tests import tiny
from tests.probe import paper_model, plain_parts

STYLES = ["gpt2", "llama", "gpt_neox", "bert"]
SAME_LENGTH = probe.load_suite([("The cat near us is here.", "The act near us is here.")])
QUICK = {"exact": 10, "steps": 2, "progress": False}
PATHS = {"0.0": 3 / 8, "0.1": 1 / 8, "1.0": 4 / 8}
KNOWN = {f"embeddings -> value {h}": share for h, share in PATHS.items()}
KNOWN |= {f"head {h} -> logits": share for h, share in PATHS.items()}


def runs_of(model, suite, design=None):
    paradigms = plan(suite, model.objective, design=design).paradigms
    return [run for own in paradigms for design in own for run in design.runs]


def names(graph, mask):
    return {str(graph.edge(*place)) for place in np.argwhere(mask)}


@pytest.fixture(scope="module")
def paper():
    return paper_model.build()


@pytest.fixture(scope="module")
def solved(paper):
    return probe.circuit(paper, paper_model.mirrors(), edges=6, sizes=range(1, 7), progress=False)


def test_gpt2_has_the_published_number_of_edges():
    graph = Graph(12, 12, 12)
    assert len(graph) == graph.every.sum() == 32_491
    assert len(Graph(12, 12, 12, parallel=True)) == 32_491 - 144
    assert all(graph.place(Edge.read(str(graph.edge(*own)))) == own for own in [(0, 0), (444, 156)])


@pytest.mark.parametrize("architecture", STYLES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_any_set_of_edges_gives_what_the_slow_twin_does(architecture, backend, tiny_model, fresh):
    model, rng = tiny_model(architecture, backend), np.random.default_rng(0)
    run = runs_of(model, SAME_LENGTH)[-1]
    assert run.token_for_token
    wiring = Wiring(model.network, "tiny")
    graph, batch = wiring.graph, EdgeBatch(wiring, [run])
    twin = plain_parts.Edges(fresh(architecture)[0], run)
    assert graph.parallel == (architecture == "gpt_neox")

    cut = graph.every & (rng.random(graph.every.shape) < 0.3)
    expected = twin.metric(names(graph, cut).__contains__)
    assert min(abs(expected - own.item()) for own in (batch.source, batch.base)) > 2e-3
    assert batch.cutting(cut).item() == pytest.approx(expected, abs=2e-4)
    assert batch.keeping(graph.every & ~cut).item() == pytest.approx(expected, abs=2e-4)

    texts = [
        "embeddings -> key 1.1",
        "head 0.3 -> mlp 1",
        "mlp 0 -> value 2.0",
        "head 2.1 -> logits",
    ]
    found = batch.singly([graph.place(Edge.read(text)) for text in texts])[0]
    assert found.tolist() == pytest.approx([twin.metric(text.__eq__) for text in texts], abs=2e-4)


@pytest.mark.parametrize("architecture", tiny.CONFIGS)
def test_all_edges_give_the_source_and_none_the_base(architecture, tiny_model, fresh, edits):
    """The pairs differ in length and in word order, and both designs are used."""
    model, (module, _) = tiny_model(architecture), fresh(architecture)
    crossed = probe.load_suite("zh", paradigms="ba_bei_roles", sample=4)
    runs = [
        *runs_of(model, edits, "pair")[:: 1 + 4 * (model.kind == "masked")],
        *runs_of(model, crossed, "crossed"),
    ]
    assert {np.sign(len(run.source) - len(run.base)) for run in runs} == {-1, 0, 1}
    wiring = Wiring(model.network, "tiny")
    batch, every = EdgeBatch(wiring, runs), wiring.graph.every
    for kept, side in ((every, "source"), (every & False, "base")):
        expected = [plain_parts.metric(module, run, side) for run in runs]
        np.testing.assert_allclose(batch.keeping(kept), expected, atol=1e-3)
    # With no path from the embeddings, not even the length of the source gets through.
    np.testing.assert_allclose(
        batch.keeping(every & (np.arange(every.shape[1]) > 0)), expected, atol=1e-3
    )


@pytest.mark.parametrize("architecture", STYLES)
def test_gradients_are_the_slopes_of_exact_patches(architecture, tiny_model):
    model = tiny_model(architecture, dtype="float64")
    wiring = Wiring(model.network, "tiny")
    graph, batch = wiring.graph, EdgeBatch(wiring, runs_of(model, SAME_LENGTH)[-1:])
    # Integrated over the whole way, the edges that leave the embeddings account for the whole gap.
    gap = (batch.source - batch.base).item()
    assert batch.estimates(60)[:, 0].sum() == pytest.approx(gap, rel=0.02)

    kept = graph.every & (np.random.default_rng(0).random(graph.every.shape) < 0.6)
    metrics, slopes = batch.keeping(kept), batch.within(kept)
    place = np.unravel_index(abs(slopes).argmax(), slopes.shape)
    dial = torch.zeros(kept.shape, dtype=torch.float64)
    dial[place] = 2e-3
    hooks = wiring.cutting(graph.every & ~graph.live(kept), batch._base_outputs, dial)
    nudged = (
        model.network.log_probs(batch._rows, hooks)
        @ torch.tensor([r.weight for r in batch._runs[0].reads]).double()
    )
    assert (metrics.item() - nudged.item()) / 2e-3 == pytest.approx(slopes[place], rel=0.01)


@pytest.mark.parametrize("options", [{}, {"prune": False}, {"prune": False, "exact": 0}])
def test_the_circuit_of_the_paper_model_is_the_known_one(paper, options):
    found = probe.circuit(paper, paper_model.mirrors(), edges=6, sizes=[2, 4], **options)
    assert set(found.circuit().edges) == set(KNOWN) and found.circuit().heads == list(PATHS)
    effects = found.edges.set_index("edge")["exact" if options.get("exact", 1) else "estimate"]
    expected = [KNOWN.get(edge, 0) * paper_model.GAP for edge in effects.index]
    np.testing.assert_allclose(effects, expected, atol=1e-4)
    top = found.frame.query("chosen == 'top'").set_index("edges")["effect"]
    assert top[[0, 2, 4, 6, 46]].tolist() == pytest.approx([0, 4 / 8, 7 / 8, 1, 1], abs=1e-4)
    [row] = found.summary.to_dict("records")
    assert (row["left"], row["error"]) == pytest.approx((0, 0), abs=1e-4) and row["random"] < 0.3
    assert (row["pairs"], row["ranked_pairs"]) == (36, 36) and found.findings[
        "caution"
    ].isna().all()


def test_the_default_circuit_is_the_smallest_that_restores_enough(paper):
    found = probe.circuit(paper, paper_model.mirrors(), **QUICK)
    assert found.summary[["edges", "effect"]].to_numpy().tolist() == [[4, pytest.approx(7 / 8)]]
    assert {"share", "edges", "chosen", "effect", "low", "high"} <= set(found.frame)
    assert found.frame["share"].tolist() == (found.frame["edges"] / 46).tolist()


def test_swapped_labels_and_random_weights_give_no_circuit(paper, tiny_model):
    swapped = probe.load_suite([pair.sentences[::-1] for pair in paper_model.mirrors()])
    crossed = probe.load_suite("zh", paradigms="anaphor_gender", sample=40)
    for model, suite in ((paper, swapped), (tiny_model("bert"), crossed)):
        found = probe.circuit(model, suite, prune=False, **QUICK)
        assert found.frame["effect"].isna().all() and "no clear preference" in repr(
            found.findings["caution"][0]
        )


def test_one_path_passes_at_the_cue_and_the_next_at_the_prediction(paper):
    edges = ["embeddings -> value 1.0", "Head 1.0→logits", "embeddings -> key 1.0"]
    for mode in ("noising", "denoising"):
        found = probe.patch_path(paper, paper_model.mirrors(), edges=edges, mode=mode)
        effects = found.frame.set_index(["edge", "region"])["effect"]
        passing = {("embeddings -> value 1.0", "cue"), ("head 1.0 -> logits", "between")}
        passing |= {(edge, "all") for edge, _ in passing}
        expected = [0.5 * (cell in passing) for cell in effects.index]
        assert len(effects) == 12 and effects.tolist() == pytest.approx(expected, abs=1e-4)
        sign = 1 if mode == "noising" else -1
        assert (sign * found.per_pair["base"]).tolist() == pytest.approx([3.2] * 12 * 72, abs=1e-4)


def test_a_circuit_is_saved_tested_elsewhere_and_knocked_out(paper, solved, tmp_path):
    saved = probe.load_circuit(path := solved.circuit().save(tmp_path / "gender.json"))
    assert saved == solved.circuit()
    with pytest.raises(probe.PairprobeError, match="exists"):
        saved.save(path)

    again = probe.circuit(paper, paper_model.mirrors("renamed"), given=path)
    assert again.summary[["pairs", "edges"]].to_numpy().tolist() == [[36, 6]]
    assert again.summary["effect"].item() == pytest.approx(1, abs=1e-4) and again.plot_graph()
    brief = probe.circuit(paper, paper_model.mirrors("renamed"), given=path, sizes=2)
    top = brief.frame.query("chosen == 'top'")
    assert list(top["edges"]) == [2, 6] and top["effect"].iloc[-1] == again.summary["effect"].item()

    for edges, left in ((6, 0), (2, 0.5)):
        for ablation in ("zero", "mean"):
            circuit = solved.circuit(edges=edges)
            frame = probe.score(
                paper, paper_model.mirrors(), without_circuit=circuit, ablation=ablation
            ).frame
            # The full stop sees no target in this model, so only the target's own odds differ.
            np.testing.assert_allclose(frame["lp_good"] - frame["lp_bad"], 3.2 * left, atol=1e-3)
            assert frame["without"].str.startswith(f"a circuit of {edges} edges").all()


def test_circuits_are_compared_with_each_other_and_with_chance(paper, tmp_path):
    suite = probe.Suite([*paper_model.mirrors("first"), *paper_model.mirrors("second")])
    found = probe.circuit(
        paper, suite, edges=6, save=tmp_path / "circuits", out=tmp_path / "run", **QUICK
    )
    assert len(found.transfer) == 4 and found.transfer["effect"].tolist() == pytest.approx(
        [1] * 4, abs=1e-4
    )
    assert probe.load_circuit(tmp_path / "circuits/second.json").paradigm == "second"
    stored = probe.open_run(tmp_path / "run").circuits
    assert stored.circuit("first").edges == found.circuit("first").edges
    # Both heads of layer 0 are bound to be shared, and that of layer 1 is by a chance of one half.
    overlap = stored.overlap().set_index("of")[["shared", "expected", "p"]]
    assert overlap.to_numpy().tolist() == [[3, 2.5, 0.5], [6, 5, 0.25]]
    page = probe.open_run(tmp_path / "run").write_report().read_text(encoding="utf-8")
    assert "What circuits share" in page and "The circuit of second, as a graph" in page
    with pytest.raises(probe.PairprobeError, match="Say which paradigm"):
        found.circuit()


def test_a_folder_tells_given_circuits_from_found_ones_and_drops_those_replaced(paper, tmp_path):
    first, second = (paper_model.mirrors(name) for name in ("first", "second"))
    quick = {"out": tmp_path, "prune": False, **QUICK}
    for edges in (2, 4):
        found = probe.circuit(paper, probe.Suite([*first, *second]), edges=edges, **quick)
    transfer = probe.open_run(tmp_path).circuits.transfer
    assert transfer["edges"].tolist() == [4] * 4 and transfer["circuit_paradigm"].nunique() == 2
    probe.circuit(paper, first, edges=6, **quick)
    probe.circuit(paper, second, edges=6, **quick)
    assert probe.open_run(tmp_path).circuits.transfer.empty

    for suite in (second, paper_model.mirrors("third")):
        probe.circuit(paper, suite, given=found.circuit("first"), out=tmp_path)
    stored = probe.open_run(tmp_path).circuits
    assert (
        set(stored.overlap()["second"]) == {"second"} and len(stored.circuit("second").edges) == 6
    )
    assert stored.circuit("third").paradigm == "first"

    lost = probe.knockout(paper, first, circuit=found.circuit("first"), draws=2)
    assert lost.frame["pairs"].item() == len(lost.skipped) == 36
    assert found.circuit("first").fingerprint[:6] in lost.frame["without"].item()


def test_held_out_pairs_borrow_no_context_from_the_ranking(paper):
    words = product("那这我你小老", "也很不会都常")
    rows = [
        (f"{a}{cue}{b}说{right}", f"{a}{cue}{b}说{wrong}")
        for n, (a, b) in enumerate(words)
        for cue, right, wrong in [("哥他她", "姐她他")[(n + n // 6) % 2]]
    ]
    suite = probe.load_suite(rows)
    [designs] = plan(suite, paper.objective, design="continuation").paradigms
    settings = {"edges": None, "sizes": [], "steps": 1, "exact": 0, "prune": False, "given": None}
    options = Options(**settings, held_out=0.5, seed=0)
    job = ParadigmJob(Graph(2, 2, 2), designs, paper.objective, options)
    ranked, tested = (
        {ids for own in half for run in own.runs for ids in (run.source, run.base)}
        for half in (job._ranked, job.testing.designs)
    )
    assert len(ranked) == len(tested) == 18 and not ranked & tested


def test_unrelated_circuits_seldom_overlap_beyond_chance():
    graph, rng = Graph(4, 6, 3), random.Random(0)
    every = [graph.edge(*own) for own in np.argwhere(graph.every)]
    # They agree on layers, as real circuits do, so plain chance would find every two alike.
    late = [edge for edge in every if edge.sender.layer == 2]
    circuits = [rng.sample(late, 20) for _ in range(20)]
    rows = [{"suite": "s", "paradigm": n, "layer_heads": 6, "layer_groups": 3} for n in range(20)]
    table = overlap_table(pd.DataFrame(rows), circuits).query("of == 'edges'")
    assert (table["p"] < 0.05).mean() < 0.07 and table["shared"].mean() > 5 * 400 / len(graph)
    assert table["shared"].mean() == pytest.approx(table["expected"].mean(), rel=0.1)


def test_a_rerun_measures_nothing_again(paper, tmp_path, monkeypatch):
    first = probe.circuit(paper, paper_model.mirrors(), out=tmp_path, **QUICK)
    monkeypatch.setattr(EdgeBatch, "__init__", None)
    again = probe.circuit(paper, paper_model.mirrors(), out=tmp_path, **QUICK)
    pd.testing.assert_frame_equal(again.frame, first.frame)
    assert len(probe.open_run(tmp_path).circuits.edges) == 46


def test_the_size_of_batches_changes_nothing(tiny_model, small_suite, monkeypatch):
    model, suite = tiny_model("gpt2"), small_suite["anaphor_gender"]
    whole = probe.circuit(model, suite, prune=False, **QUICK)
    monkeypatch.setattr(model.network.budget, "tokens", 40)
    monkeypatch.setattr(measuring, "_EDGES_AT_ONCE", 3)
    pieces = probe.circuit(model, suite, prune=False, **QUICK)
    np.testing.assert_allclose(pieces.frame["patched"], whole.frame["patched"], atol=1e-4)
    np.testing.assert_allclose(
        *(own.edges[["estimate", "exact"]][:20] for own in (pieces, whole)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        ("head 3.0 -> logits", "no head 3.0: it has layers 0 to 2, each with head 0 to 3"),
        ("head 0.0 -> key 1.2", "no key 1.2: it has layers 0 to 2, each with key 0 to 1"),
        ("head 1.0 -> value 1.0", "value 1.0 does not come after head 1.0"),
        ("head 1.0 -> head 2.0", "ends at a query, key, value"),
        ("3.4", "Write it as in 'head 3.4 -> value 5.1'"),
    ],
)
def test_an_edge_that_does_not_exist_is_refused(edge, message, tiny_model, small_suite):
    with pytest.raises(probe.PairprobeError, match=message):
        probe.patch_path(tiny_model("llama"), small_suite, edges=edge)


def test_a_large_model_is_refused_before_its_weights_are_read(command, tmp_path):
    sizes = {"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8}
    transformers.LlamaConfig(hidden_size=8192, **sizes).save_pretrained(tmp_path / "large")
    given = "--model", tmp_path / "large", "--data", "en", "--sample", 8, "--out", tmp_path / "run"
    status, _, error = command("circuit", *given)
    assert status == 1 and "has 16,654,201 edges" in error and "at most 3,000,000" in error
    error = command("score", *given, "--without-head", "3.64")[2]
    assert "no head 3.64: it has layers 0 to 79, each with heads 0 to 63" in error
    assert not (tmp_path / "run").exists()


def test_a_model_whose_nodes_do_not_add_up_is_refused(fresh, small_suite):
    module, tokenizer = fresh("bloom", apply_residual_connection_post_layernorm=True)
    with pytest.warns(match="slow"):
        model = probe.load_model(module, tokenizer=tokenizer)
    with pytest.raises(probe.PairprobeError, match="do not add up"):
        probe.circuit(model, small_suite)


def test_a_circuit_that_does_not_fit_is_refused(paper, solved, tiny_model, small_suite, tmp_path):
    circuit, suite = solved.circuit(), paper_model.mirrors()
    with pytest.raises(probe.PairprobeError, match="differ in their weights"):
        probe.circuit(tiny_model("llama"), small_suite, given=circuit)
    with pytest.raises(probe.PairprobeError, match="from 1 to 46"):
        probe.circuit(paper, suite, edges=47)
    content = json.loads(circuit.save(tmp_path / "c.json").read_text(encoding="utf-8"))
    faults = {
        "edge twice": {"edges": content["edges"] * 2},
        "Cannot read the edge": {"edges": ["x"]},
    }
    for message, change in (
        faults | {"damaged": {"provenance": {}}, "upgrade": {"version": 2}}
    ).items():
        (tmp_path / "c.json").write_text(json.dumps(content | change), encoding="utf-8")
        with pytest.raises(probe.PairprobeError, match=message):
            probe.load_circuit(tmp_path / "c.json")


def test_the_forecast_counts_the_work_that_is_then_done(tiny_model, monkeypatch):
    module, left = sys.modules[probe.circuit.__module__], []

    @contextmanager
    def count(title, total, show):
        done = []
        yield done.append
        left.append(1 - sum(done) / total)

    monkeypatch.setattr(module, "progress_bar", count)
    model = tiny_model("gpt2")
    suite = probe.load_suite("zh", paradigms=["anaphor_gender", "anaphor_number"], sample=8)
    found = probe.circuit(model, suite, edges=4, **QUICK)
    probe.circuit(model, suite, given=found.circuit("anaphor_gender"), progress=False)
    assert left[1] == pytest.approx(0)
    assert 0 <= left[0] < 0.01  # Circuits of one size share their random edges.
