"""The estimators of attribution, and their check against exact patching."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import probe
from probe import PairprobeWarning
from probe.analyses.patching import attribution, exact
from probe.analyses.patching.attribution import from_odds
from probe.analyses.patching.checking import Check
from probe.analyses.patching.design import Read, Run
from probe.analyses.patching.map_tables import map_table, notes
from probe.analyses.patching.maps import maps
from tests.probe import paper_model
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
        return probe.patch(model, edits["longer"], **options).per_pair["patched"]

    slope = (partly(2e-3) - partly(-2e-3)) / 4e-3  # No smaller: RMS norms work in float32.
    assert slope.abs().max() > 0.1
    changes = estimated.per_pair["estimate"] - estimated.per_pair["base"]
    np.testing.assert_allclose(changes, slope, atol=1e-3, rtol=1e-3)


def test_a_change_in_log_odds_is_turned_back_into_log_probability():
    run = Run.of((0, 1), (0, 2), [Read(1, 1, 5)], {"edit": ([1], [1])}, causal=False)
    runs = SimpleNamespace(runs=[run], metric=None, base_metrics=torch.tensor([0.5]).double().log())
    changes = from_odds(runs, torch.tensor([[0, np.log(3), -np.log(3)]]))
    np.testing.assert_allclose((runs.base_metrics + changes[0]).exp(), [0.5, 0.75, 0.25], atol=2e-3)


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.filterwarnings("ignore:Attribution for")
def test_blended_attribution_adds_up_over_every_layer(tiny_model, architecture):
    model, suite = tiny_model(architecture), [("We see a cat here.", "We see a car here.")]
    cells = probe.patch(model, suite, method="attribution", steps=40, regions="all").per_pair
    assert set(cells["estimator"]) == {"blended"}
    np.testing.assert_allclose(cells["estimate"], cells["source"], atol=2e-3)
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
        row = estimated.per_pair.query("region == 'all'").iloc[0]
        assert row.estimate - row.base == pytest.approx(whole, rel=0.03, abs=2e-3)


def checked(estimates, truth, seed=0):
    check = Check(estimates, np.ones(truth.shape, bool), rounding=1e-3, seed=seed)
    while not check.decided:
        check.learn(np.where(check.wanted, truth, np.nan))
    return check


@pytest.fixture
def heads():
    """The exact changes of 144 heads on 20 pairs. Five heads matter."""
    rng = np.random.default_rng(0)
    means = np.r_[3, 2, 1, 1, -1, rng.normal(0, 0.05, 139)]
    return means * rng.lognormal(0, 0.4, (20, 144))


def test_a_good_estimate_passes_for_a_small_part_of_the_cost(heads):
    estimates = heads * np.random.default_rng(1).normal(1, 0.2, heads.shape)
    for seed in range(10):
        check = checked(estimates, heads, seed)
        assert check.agreement.passed and check.wanted.mean() <= 0.1


@pytest.mark.parametrize("fault", ["a missed cell", "one wild pair", "the wrong size", "nothing"])
def test_a_poor_estimate_never_passes(heads, fault):
    estimates = heads * {"the wrong size": 3, "nothing": 0}.get(fault, 1)
    if fault == "a missed cell":
        heads[:, 77] += 4
    if fault == "one wild pair":
        estimates[11, 77] += 80
    checks = [checked(estimates, heads, seed) for seed in range(20)]
    assert not any(check.agreement.passed for check in checks)
    if fault == "a missed cell":
        assert {check.corrected.argmax() for check in checks} == {77}


def test_an_undecided_check_draws_more(heads):
    noisy = heads + np.random.default_rng(1).normal(0, 0.15, heads.shape)
    first = Check(noisy, np.ones(heads.shape, bool), rounding=1e-3, seed=0).wanted
    check = checked(noisy, heads)
    assert check.agreement.passed and check.wanted.sum() > first.sum() and check.wanted[first].all()


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.filterwarnings("ignore:Attribution for")
def test_the_check_patches_as_the_exact_method_does(tiny_model, small_suite, architecture):
    model, suite = tiny_model(architecture), small_suite["anaphor_number"]
    options = {"sites": ["resid", "head", "neuron"], "neurons": {1: range(30)}}
    cells = probe.patch(model, suite, method="attribution", **options).per_pair
    key = ["pair_id", "site", "layer", "head", "neuron", "region"]
    truth = cells[key].merge(probe.patch(model, suite, **options).per_pair, on=key, how="left")
    some = cells["exact"].notna()
    assert 0.05 < some.mean() < 0.5
    np.testing.assert_allclose(cells["exact"][some], truth["patched"][some], atol=1e-4)


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("head", "head 0 at layer 1 has the largest clear effect, and restores 50% of the gap"),
        ("resid", "“cue” carries it at layer 1, and “between” at layer 1"),
    ],
)
def test_a_failed_map_rests_on_exact_cells(site, expected, monkeypatch, tmp_path):
    model, suite = paper_model.build(), paper_model.mirrors()[:20]
    options = {"method": "attribution", "sites": site}
    [good] = maps(probe.patch(model, suite, **options).frame)
    assert good.finding == f"{expected.replace('clear', 'estimated')} (estimated by attribution)"
    assert not good.cells["patched_exactly"].any()
    honest = attribution._products
    monkeypatch.setattr(attribution, "_products", lambda *args: -3 * honest(*args))
    with pytest.warns(PairprobeWarning, match="agrees poorly"):
        failed = probe.patch(model, suite, out=tmp_path, **options)
    [found] = maps(failed.frame)
    assert found.finding.startswith(f"{expected} (attribution failed its check, so this rests on")
    marked, truth = failed.frame["patched_exactly"], probe.patch(model, suite, sites=site).frame
    assert not failed.frame["check_passed"].any() and not marked.all()
    np.testing.assert_allclose(failed.frame["effect"][marked], truth["effect"][marked], atol=1e-4)
    cells = [cell for row in map_table(found)["rows"].values() for cell in row]
    framed = [patch for patch in failed.plot().axes[0].patches if not patch.get_hatch()]
    assert sum("exact" in cell.marks for cell in cells) == len(framed) > 0
    # An estimate, however large, is no part of the finding.
    wild = failed.frame.assign(free_effect=failed.frame["free_effect"].where(marked, 9), free_low=1)
    assert maps(wild.assign(fixed=wild["fixed"] & marked))[0].finding == found.finding
    monkeypatch.setattr(model.network, "log_probs", partial(widths_alone, model.network.log_probs))
    with pytest.warns(PairprobeWarning, match="agrees poorly"):
        assert probe.patch(model, suite, out=tmp_path, **options).frame.equals(failed.frame)


def widths_alone(honest, rows, *args, **options):
    assert not rows.ids.any()
    return honest(rows, *args, **options)


def test_a_map_joined_from_two_calls_has_the_worse_check(tiny_model, small_suite):
    frame = probe.patch(
        tiny_model("bert"), small_suite[:5], method="attribution", sites="head"
    ).frame
    frame.loc[frame["layer"] == 2, ["check_r", "check_passed"]] = -0.75, False
    [joined] = maps(frame)
    assert joined.failed_check and "r = -0.75" in notes(joined)[-1]


@pytest.mark.filterwarnings("ignore:Attribution for")
def test_all_neurons_are_estimated_unless_some_are_chosen(tiny_model, small_suite):
    model, suite = tiny_model("llama"), small_suite["anaphor_gender"]
    every = probe.patch(model, suite, sites="neuron", method="attribution").per_pair
    assert len(every) == 3 * 48 * len(suite) and set(every["region"]) == {"all"}
    one = probe.patch(model, suite, neurons="1.7", regions="all", method="attribution").per_pair
    same = every.query("layer == 1 and neuron == 7")
    np.testing.assert_allclose(same["estimate"], one["estimate"], atol=1e-4)
    with pytest.raises(probe.PairprobeError, match="rank them all, use the method 'attribution'"):
        probe.patch(model, suite, sites="neuron")
