"""Probes on stores with planted activations: find the signal, and find nothing without it."""

import numpy as np
import pytest

import probe
from activations.sites import Point
from activations.store.layout import Bag, Header
from activations.store.writer import write_part
from probe import PairprobeError
from probe.probing.splits import Scope, make_folds


def neutral_suite(paradigms=1, size=100):
    """Every sentence is one word of its own, so the surface says nothing."""
    return probe.load_suite(
        {"paradigm": f"p{p}", "phenomenon": f"f{p // 3}", "good": f"g{p}x{i}", "bad": f"b{p}x{i}"}
        for p in range(paradigms)
        for i in range(size)
    )


def noise(suite, seed, layers=3):
    return np.random.default_rng(seed).normal(size=(layers, len(suite), 2, 16)).astype(np.float32)


@pytest.fixture
def planted(tmp_path):
    def write(suite, model):
        arrays = {"model": model, "untrained": noise(suite, 99, len(model))}
        settings = {"data": suite.fingerprint, "pooling": ["mean"], "untrained_seed": 0}
        settings["layers"] = {"resid": list(range(len(model)))}
        write_part(
            tmp_path,
            Header(0, 1, settings, {"model": {"name": "planted"}}),
            pairs=list(suite),
            log_probs=[None] * 2 * len(suite),
            rows=[Bag("mean", i, side, "mean", ()) for i in range(len(suite)) for side in (0, 1)],
            arrays={
                name: {
                    Point("resid", k): a.reshape(2 * len(suite), -1) for k, a in enumerate(values)
                }
                for name, values in arrays.items()
            },
            heads=1,
        )
        return probe.open_activations(tmp_path)

    return write


def curves(probes, measure="accuracy"):
    return probes.frame.pivot_table(index="layer", columns="features", values=measure)


def test_a_planted_signal_is_found_at_its_layer_and_in_no_baseline(planted):
    suite = neutral_suite(size=200)
    values = noise(suite, 0)
    values[1, :, 0, 3] += 5
    probes = probe.sweep(planted(suite, values))
    found = curves(probes)
    assert found.loc[1, "model"] > 0.97
    found.loc[1, "model"] = 0.5
    assert found.shape == (3, 4) and (found - 0.5).abs().max(axis=None) < 0.09
    assert probes.frame.query("low > 0.55")[["features", "layer"]].values.tolist() == [["model", 1]]


def test_noise_shared_by_a_pair_gives_chance(planted):
    """Folds that split a pair would learn each sentence's partner, and score far below chance."""
    suite = neutral_suite(size=200)
    shared = np.random.default_rng(0).normal(size=(1, 200, 1, 300)).astype(np.float32)
    probes = probe.sweep(planted(suite, np.repeat(shared, 2, axis=2)))
    assert curves(probes).loc[0, "model"] == curves(probes, "pair_accuracy").loc[0, "model"] == 0.5


def test_a_label_that_is_one_word_is_solved_by_the_surface(planted):
    suite = probe.load_suite("zh", paradigms="ba_resumptive_pronoun", sample=60)
    assert curves(probe.sweep(planted(suite, noise(suite, 0)))).loc[0, "surface"] > 0.97


def test_the_surface_baseline_alone_is_that_of_a_sweep(planted):
    suite = probe.load_suite("zh", paradigms=["anaphor_gender", "npi_scope"], sample=20)
    frame = probe.sweep(planted(suite, noise(suite, 0, layers=1)), seed=3).frame
    measures = ["accuracy", "low", "high", "pair_accuracy"]
    alone = probe.surface_baseline(suite, seed=3)
    assert (
        alone[measures].values.tolist()
        == frame.query("features == 'surface'")[measures].values.tolist()
    )
    assert alone["crossed"].tolist() == [True, False]


@pytest.mark.parametrize("split", ["paradigm", "phenomenon"])
def test_only_a_common_direction_carries_to_held_out_paradigms(planted, split):
    suite = neutral_suite(paradigms=6, size=60)
    values = noise(suite, 0, layers=2)
    values[0, np.arange(360), 0, np.arange(360) // 60] += 5  # A direction for each paradigm.
    values[1, :, 0, 0] += 5
    store = planted(suite, values)
    assert curves(probe.sweep(store))["model"].min() > 0.93
    probes = probe.sweep(store, split=split)
    assert set(probes.frame["scope_name"]) == {"f0", "f1"} and set(probes.frame["pairs"]) == {180}
    across = curves(probes, "pair_accuracy")["model"]
    assert across[0] < 0.75 and across[1] > 0.97


def test_duplicates_and_mirrors_share_a_fold():
    rows = [
        {"good": f"g{i}", "bad": f"b{i}", "mirror": i + 1 if i == 2 else None} for i in range(12)
    ]
    rows += [{"good": "g0", "bad": "b0"}, {"good": "new", "bad": "b1"}]
    pairs = list(probe.load_suite(rows))
    for seed in range(10):
        folds = make_folds(pairs, Scope("", "paradigm", "", []), "pair", count=5, seed=seed).folds
        fold_of = {index: k for k, (_, test) in enumerate(folds) for index in test}
        assert (fold_of[0], fold_of[1], fold_of[2]) == (fold_of[12], fold_of[13], fold_of[3])
        assert len(fold_of) == 14


def test_a_held_out_sentence_is_not_trained_on_under_another_paradigm():
    rows = [("a", "x", "y"), ("a", "u", "v"), ("b", "x", "z"), ("b", "s", "t")]
    pairs = list(probe.load_suite({"paradigm": p, "good": g, "bad": b} for p, g, b in rows))
    folds = make_folds(pairs, Scope("", "phenomenon", "", []), "paradigm", count=5, seed=0).folds
    assert [(list(train), list(test)) for train, test in folds] == [([3], [0, 1]), ([1], [2, 3])]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "5 folds need 5 pairs .* it has 4"),
        ({"split": "paradigm"}, "single paradigm"),
        ({"split": "phenomenon"}, "only phenomenon"),
        ({"split": "random"}, "Unknown split"),
        ({"sites": "mlp"}, "holds no site 'mlp'"),
        ({"positions": "last"}, "holds no position 'last'"),
        ({"layers": [7]}, "cached layers are"),
        ({"folds": 1}, "at least 2"),
    ],
)
def test_an_impossible_sweep_says_what_to_do(planted, options, message):
    suite = neutral_suite(size=4)
    with pytest.raises(PairprobeError, match=message):
        probe.sweep(planted(suite, noise(suite, 0)), **options)


def test_heads_and_regions_but_not_a_region_that_one_side_lacks(tiny_model, tmp_path):
    suite = probe.load_suite("zh", paradigms=["ba_bare_verb", "ba_negation"], sample=10)
    probe.score(
        tiny_model("bert"), suite, cache=tmp_path, sites="head", layers=[1], pooling="region"
    )
    store = probe.open_activations(tmp_path)
    assert "result" not in store.positions
    frame = probe.sweep(store, positions=["negation"]).frame
    assert set(frame["scope_name"]) == {"ba_negation"}
    assert frame.groupby("features")["head"].agg(sorted).tolist() == [[0, 1, 2, 3]] * 4
