"""The estimators of attribution, and their check against exact patching."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import probe
from probe import PairprobeWarning
from probe.patching import attribution, exact
from probe.patching.design import Read, Run
from probe.patching.maps import maps
from probe.patching.odds import from_odds
from tests.probe.cells import cell


@pytest.mark.parametrize("architecture", ["gpt2", "bert", "granite"])
@pytest.mark.filterwarnings("ignore:Attribution for")
def test_plain_attribution_is_the_derivative_of_a_partial_patch(
    tiny_model, edits, architecture, monkeypatch
):
    model, options = (
        tiny_model(architecture, dtype="float64"),
        {"sites": ["resid", "head", "attn", "neuron", "mlp"], "neurons": {0: [3, 7], 2: 5}},
    )
    estimated = probe.patch(
        model, edits["longer"], method="attribution", estimator="plain", **options
    )
    whole = exact._patch

    def partly(step):
        monkeypatch.setattr(exact, "_patch", lambda *args: torch.lerp(args[-1], whole(*args), step))
        return probe.patch(model, edits["longer"], **options).frame["patched"]

    slope = (partly(2e-3) - partly(-2e-3)) / 4e-3  # No smaller: RMS norms work in float32.
    assert slope.abs().max() > 0.1
    np.testing.assert_allclose(estimated.frame["restored"], slope, atol=1e-3, rtol=1e-3)


def test_a_change_in_log_odds_is_turned_back_into_log_probability():
    run = Run.of((0, 1), (0, 2), [Read(1, 1, 5)], {"edit": ([1], [1])}, causal=False)
    runs = SimpleNamespace(runs=[run], metric=None, base_metrics=torch.tensor([0.5]).double().log())
    changes = from_odds(runs, torch.tensor([[0, np.log(3), -np.log(3)]]))
    np.testing.assert_allclose((runs.base_metrics + changes[0]).exp(), [0.5, 0.75, 0.25], atol=2e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.filterwarnings("ignore:Attribution for")
def test_blended_attribution_adds_up_over_every_layer(tiny_model, architecture):
    model, suite = tiny_model(architecture), [("We see a cat here.", "We see a car here.")]
    cells = probe.patch(model, suite, method="attribution", steps=40, regions="all").frame
    assert set(cells["estimator"]) == {"blended"}
    np.testing.assert_allclose(cells["patched"], cells["source"], atol=2e-3)
    assert (cells["source"] - cells["base"]).abs().min() > 0.01


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.filterwarnings("ignore:Attribution for")
def test_integrated_attribution_adds_up_over_a_layer(tiny_model, edits, architecture):
    """Along the patched layer's own path, the integral is the exact effect of `all`."""
    model = tiny_model(architecture)
    for suite, layer in ((edits["longer"], 1), ([("We see a cat here.", "We see a cap here.")], 0)):
        options = {"method": "attribution", "estimator": "integrated", "steps": 60}
        estimated = probe.patch(model, suite, layers=[layer], **options)
        whole = cell(probe.patch(model, suite, layers=[layer]), "all", layer).restored
        assert abs(whole) > 0.01
        assert cell(estimated, "all", layer).restored == pytest.approx(whole, rel=0.03, abs=2e-3)


def test_attribution_carries_its_check_and_warns_when_it_fails(
    tiny_model, small_suite, monkeypatch
):
    model, suite = tiny_model("bert"), small_suite["anaphor_gender"][:6]
    good = probe.patch(model, suite, method="attribution", sites="head")
    assert good.frame["check_r"].min() > 0.9 and good.frame["check_passed"].all()
    checked = good.per_pair["exact"].notna()
    patched = probe.patch(model, suite, sites="head").per_pair["patched"]
    assert checked.sum() == 4 * 12
    np.testing.assert_allclose(good.per_pair["exact"][checked], patched[checked], atol=1e-4)
    honest = attribution._products
    monkeypatch.setattr(attribution, "_products", lambda *args: 3 * honest(*args))
    with pytest.warns(PairprobeWarning, match="agrees poorly"):
        assert (
            not probe.patch(model, suite, method="attribution", sites="head")
            .frame["check_passed"]
            .any()
        )


def test_a_map_joined_from_two_calls_has_the_worse_check(tiny_model, small_suite):
    frame = probe.patch(
        tiny_model("bert"), small_suite[:5], method="attribution", sites="head"
    ).frame
    frame.loc[frame["layer"] == 2, ["check_r", "check_passed"]] = -0.75, False
    [joined] = maps(frame)
    assert joined.failed_check and "r = -0.75" in joined.notes[-1]
