"""Transfer matrices, probes beside scores, and fitted directions."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import probe
from probe import PairprobeError
from tests.probe.planting import neutral_suite, noise, plant


def test_a_probe_transfers_only_where_the_direction_is_shared(planted):
    suite = neutral_suite(paradigms=3, size=80)
    values = noise(suite, 0, layers=2)
    values[1, :160, 0, 0] += 6
    values[1, 160:, 1, 0] += 6  # The third has it the other way round.
    result = probe.transfer(planted(suite, values))
    expected = [[1, 1, 0], [1, 1, 0], [0, 0, 1]]
    np.testing.assert_allclose(result.matrix(layer=1), expected, atol=0.03)
    for layer, features in ((0, "model"), (1, "untrained"), (1, "surface")):
        np.testing.assert_allclose(result.matrix(layer=layer, features=features), 0.5, atol=0.2)
    np.testing.assert_allclose(
        result.plot(layer=1).axes[0].images[0].get_array(), expected, atol=0.03
    )
    assert "p2" in repr(result) and len(result.frame) == 2 * 4 * 9


def test_between_benchmarks_in_two_stores_no_trained_sentence_is_tested(tmp_path):
    first = neutral_suite(size=50, name="one")
    copies = [replace(pair, suite="two", pair_id=f"c{pair.pair_id}") for pair in first[:20]]
    second = probe.Suite([*neutral_suite(size=30, name="two"), *copies])
    stores = [plant(tmp_path / s[0].suite, s, noise(s, 0, layers=1)) for s in (first, second)]
    result = probe.transfer(stores, by="phenomenon")
    assert result.frame.query("features == 'model'")["pairs"].tolist() == [50, 30, 30, 50]
    assert list(result.matrix()) == ["one/f0", "two/f0"]
    other = plant(tmp_path / "other", second, noise(second, 0, layers=1), weights="v")
    with pytest.raises(PairprobeError, match="differ in their weights"):
        probe.transfer([stores[0], other])
    with pytest.raises(PairprobeError, match="single suite"):
        probe.transfer(stores[0], by="suite")


@pytest.fixture(scope="module")
def cached(tiny_model, tmp_path_factory):
    suite = probe.load_suite("zh", paradigms=["anaphor_gender", "ba_negation"], sample=20)
    folder = tmp_path_factory.mktemp("cached")
    options = {"sites": ["resid", "head"], "pooling": ["mean", "last", "region"], "layers": [1, 2]}
    scores = probe.score(tiny_model("bert"), suite, cache=folder, **options)
    return probe.open_activations(folder), scores


def test_probes_stand_beside_the_scores_of_the_same_model(cached, tiny_model):
    store, scores = cached
    probes = probe.sweep(store, sites="resid", positions=["last", "mean"])
    usage = probes.beside(scores)
    assert usage.frame["accuracy"].tolist() == scores.accuracy()["accuracy"].tolist()
    for row in usage.frame.itertuples():
        curve = probes.frame.query("features == 'model' and split == 'pair' and position == 'mean'")
        curve = curve[curve["scope_name"] == row.paradigm].set_index("layer")
        assert row.layer == curve["accuracy"].idxmax()
        assert row.probe == curve.loc[row.layer, "pair_accuracy"]
    assert len(usage.plot().axes[0].get_yticks()) == 2
    with pytest.raises(PairprobeError, match="use one model"):
        probes.beside(probe.score(tiny_model("gpt2"), store.suite[:2]))


@pytest.mark.parametrize(
    "place", [{}, {"position": "last"}, {"position": "verb"}, {"site": "head", "head": 2}]
)
def test_a_saved_direction_reads_new_sentences_as_it_reads_the_store(
    cached, tiny_model, tmp_path, place
):
    store, model = cached[0], tiny_model("bert")
    fitted = probe.fit_direction(store, layer=2, paradigms="ba_negation", **place)
    direction = probe.load_direction(fitted.save(tmp_path / "d.json"))
    assert (direction.fingerprint, direction.bias) == (fitted.fingerprint, fitted.bias)
    values = store.read(layer=2, site=direction.site, position=direction.position)
    values = values if direction.head is None else values[:, :, direction.head]
    expected = values @ direction.weights + direction.bias
    found = direction.apply(model, store.suite)
    np.testing.assert_allclose(found["log_odds"], expected.ravel(), atol=2e-3)
    assert expected[20:, 0].mean() > expected[20:, 1].mean()
    if direction.position != "verb":
        alone = direction.apply(model, list(found["sentence"][:3]))
        np.testing.assert_allclose(alone["log_odds"], found["log_odds"][:3], atol=2e-3)


@pytest.mark.parametrize("place", [{}, {"site": "head", "head": 2}])
def test_patching_along_each_axis_in_turn_adds_up_to_the_whole(cached, fresh, place):
    """Only where the rest of the model is linear in the patch, so the source is moved close."""
    store = cached[0]
    module, tokenizer = fresh("bert")
    with torch.no_grad():
        table = module.get_input_embeddings().weight
        he, she = tokenizer.convert_tokens_to_ids(["他", "她"])
        table[she] = table[he] + 1e-4 * (table[she] - table[he])
    model = probe.load_model(module, tokenizer=tokenizer, dtype="float64", device="cpu")
    direction = probe.fit_direction(store, layer=1, **place)
    direction = replace(direction, provenance={"model": model.provenance})
    pair = store.suite[:1]

    def restored(**options):
        cells = probe.patch(model, pair, **options).frame
        cells = cells if direction.head is None else cells[cells["head"] == direction.head]
        return cells["restored"].to_numpy()

    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(direction.weights),) * 2))[0]
    parts = [restored(along=replace(direction, weights=3 * axis)) for axis in axes]
    whole = restored(sites=direction.site, layers=1)
    np.testing.assert_allclose(np.sum(parts, axis=0), whole, atol=0.01 * np.abs(whole).max())
    assert np.abs(parts[0] - whole).max() > 0.1 * np.abs(whole).max() > 0


def test_a_direction_is_refused_where_it_means_nothing(cached, tiny_model, tmp_path):
    store, model = cached[0], tiny_model("bert")
    direction = probe.fit_direction(store, layer=1, target="subject.gender", position="subject")
    assert direction.label == "male"
    path = direction.save(tmp_path / "d.json")
    content = json.loads(path.read_text())
    (tmp_path / "newer.json").write_text(json.dumps(content | {"version": 2}))
    (tmp_path / "cut.json").write_text(path.read_text()[:200])
    faults = {
        "use one model": lambda: direction.apply(tiny_model("gpt2"), store.suite),
        "differ in their weights": lambda: probe.patch(
            tiny_model("gpt2"), store.suite, along=direction
        ),
        "where it was fitted": lambda: probe.patch(model, store.suite, along=direction, layers=2),
        "give a suite": lambda: direction.apply(model, "哥哥来了。"),
        "exists": lambda: direction.save(path),
        "upgrade pairprobe": lambda: probe.load_direction(tmp_path / "newer.json"),
        "damaged": lambda: probe.load_direction(tmp_path / "cut.json"),
        "Give a head": lambda: probe.fit_direction(store, layer=1, site="head"),
    }
    for message, action in faults.items():
        with pytest.raises(PairprobeError, match=message):
            action()
