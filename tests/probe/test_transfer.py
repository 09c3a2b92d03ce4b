"""Transfer matrices, and probes beside scores."""

from dataclasses import replace

import numpy as np
import pytest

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
