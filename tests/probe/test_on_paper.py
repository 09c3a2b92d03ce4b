"""Every analysis of patching, on a model whose effects are known."""

import numpy as np
import pandas as pd
import pytest

import probe
from activations.backends.base import BACKENDS
from probe import PairprobeError
from probe.analyses.patching.maps import maps
from tests.probe import paper_model
from tests.probe.paper_model import GAINS, GAP

SHARES = np.ravel(GAINS) / 8


@pytest.fixture(scope="module")
def model():
    return paper_model.build()


@pytest.fixture(scope="module")
def suite():
    return paper_model.mirrors()


def effects_at(result, site, region):
    return result.frame.query("site == @site and region == @region")["effect"].to_numpy()


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "direction"), [*zip(BACKENDS, ["denoising", "noising"], strict=True)]
)
@pytest.mark.parametrize("estimator", [None, "plain", "relp", "integrated", "odds", "blended"])
def test_the_effects(suite, backend, direction, estimator):
    options = {"method": "attribution", "estimator": estimator} if estimator else {}
    sites = ["resid", "head", "attn", "mlp"]
    found = probe.patch(
        paper_model.build(backend), suite[:20], sites=sites, direction=direction, **options
    )
    assert set(found.frame["design"]) == {"crossed"} and found.skipped.empty
    close(found.frame["source"] - found.frame["base"], GAP if direction == "denoising" else -GAP)
    close(effects_at(found, "resid", "prefix"), 0)
    close(effects_at(found, "resid", "cue"), [1, 0.5, 0])
    close(effects_at(found, "resid", "between"), [0, 0.5, 1])
    close(effects_at(found, "head", "between"), SHARES)
    close(effects_at(found, "head", "cue"), 0)
    close(effects_at(found, "attn", "all"), [0.5, 0.5])
    close(effects_at(found, "mlp", "all"), 0)
    verb = "restores" if direction == "denoising" else "removes"
    kind = "estimated" if estimator else "clear"
    assert maps(found.frame)[1].finding.startswith(
        f"head 0 at layer 1 has the largest {kind} effect, and {verb} 50% of the gap"
    )


def test_mean_ablation_leaves_half_of_the_gap(model, suite):
    found = probe.patch(model, suite[:20], sites=["resid", "head"], intervention="mean")
    close(effects_at(found, "resid", "cue"), [0.5, 0.25, 0])
    close(effects_at(found, "head", "all"), SHARES / 2)
    assert set(found.frame["direction"]) == {"noising"}


def test_resample_ablation_flips_about_half_of_the_pairs(model, suite):
    def flipped(seed):
        found = probe.patch(model, suite, layers=0, intervention="resample", seed=seed)
        cells = found.per_pair.query("region == 'cue'")
        return ((cells["base"] - cells["patched"]) / GAP).round(3).to_numpy()

    first = flipped(0)
    assert set(first) == {0, 1} and 0.3 < first.mean() < 0.7
    assert (first == flipped(0)).all() and (first != flipped(1)).any()


@pytest.mark.parametrize("direction", ["denoising", "noising"])
def test_a_metric_of_ones_own(model, suite, direction):
    def doubled(p):
        return 2 * (p.log_probs * p.weights).sum(-1)

    def likeness(p):
        return -(p.good.exp() * (p.good - p.log_probs)).sum(-1)

    for method in ("exact", "attribution"):
        options = {"sites": "head", "metric": doubled, "method": method, "direction": direction}
        found = probe.patch(model, suite[:4], **options)
        close(found.frame.query("region == 'all'")["restored"], 2 * GAP * SHARES)
    assert set(found.frame["metric"]) == {"custom:doubled"}
    row = probe.patch(model, suite[:4], metric=likeness, direction=direction).frame.iloc[-1]
    good, bad = (row.source, row.base) if direction == "denoising" else (row.base, row.source)
    assert good == pytest.approx(0, abs=1e-6) and bad < -1e-3 and row.effect == pytest.approx(1)


def test_a_narrow_map_says_so_and_does_not_displace_a_wide_one(model, suite, tmp_path):
    assert "“between” carries it at layer 1 (among the cells that were patched)" in repr(
        probe.patch(model, suite, regions="between")
    )
    assert "no single region was patched" in repr(probe.patch(model, suite, regions="all"))
    probe.patch(model, suite, method="attribution", out=tmp_path)
    wide = probe.open_run(tmp_path).frame["patching"].item()
    for pairs in (4, None):
        probe.patch(model, suite, layers=1, patch_sample=pairs, out=tmp_path)
    assert probe.open_run(tmp_path).frame["patching"].item() == wide and wide.startswith(
        "“cue” carries"
    )


def test_metrics_of_one_name_and_any_size_stay_apart(model, suite, tmp_path):
    for scale in (1, 1e-6):
        probe.patch(
            model,
            suite[:4],
            metric=lambda p, s=scale: s * (p.log_probs * p.weights).sum(-1),
            out=tmp_path,
        )
    close(effects_at(probe.open_run(tmp_path).effects, "resid", "cue"), [1, 0.5, 0] * 2)


def test_the_faithfulness_curve(model, suite):
    found = probe.faithfulness(model, suite)
    top, drawn = (found.frame.query("chosen == @name") for name in ("top", "random"))
    assert list(top["added"]) == ["head 1.0", "head 0.0", "head 0.1, head 1.1"]
    close(top["effect"], [0.5, 0.875, 1])
    assert drawn["low"].iloc[0] < 0.25 < drawn["high"].iloc[0] < 0.5
    close(drawn["effect"].iloc[-1], 1)
    assert set(top["pairs"]) == {36} and found.ranking.per_pair["pair_id"].nunique() == 36


def test_heads_that_were_chosen_elsewhere(model, suite, tmp_path):
    for heads in (["1.0", "0.0"], {1: 0}, "0.1, 1.1"):
        found = probe.faithfulness(model, suite, heads=heads, out=tmp_path)
    stored = probe.open_run(tmp_path).faithfulness
    top = stored.frame.query("chosen == 'top'").set_index("added")
    close(top["effect"][["head 0.0, head 1.0", "head 1.0"]], [0.875, 0.5])
    assert len(top) == 3 and top["effect"]["head 0.1, head 1.1"] < 0.5
    assert set(top["pairs"]) == {len(suite)} and found.ranking is None
    whole = probe.faithfulness(model, suite, heads="1.0, 1.1", layers=1).frame
    close(whole["effect"].iloc[1], whole["effect"].iloc[0])  # No other heads can be drawn.
    page = probe.open_run(tmp_path).write_report(progress=False).read_text(encoding="utf-8")
    assert "on every pair: head 0.0, head 1.0." in page and stored.plot().axes[0].has_data()


def test_overlap(model, suite):
    both = probe.Suite([*suite[:20], *paper_model.mirrors("other")[20:40]])
    effects = probe.patch(model, both, sites="head", regions="all")
    same = effects.overlap(k=2).frame
    assert list(same["shared"]) == [2] * 4 and set(same["common"]) == {"head 1.0, head 0.0"}
    close(same[["expected", "p"]], [[1, 1 / 6]] * 4)
    assert not same["caution"].any()
    moved = effects.per_pair["paradigm"] == "other"
    effects.per_pair.loc[moved, "head"] = 1 - effects.per_pair.loc[moved, "head"]
    assert list(effects.overlap(k=2).frame["shared"]) == [2, 0, 0, 2]
    with pytest.raises(PairprobeError, match="4 components in common"):
        effects.overlap()


def test_directions(model, suite):
    found = probe.interchange(model, suite, layers=[0, 1], regions="cue", steps=300)
    true = found.frame.query("task == 'true'").pivot(
        index="direction", columns="layer", values="score"
    )
    close(true.loc["whole"], [GAP, GAP / 2])
    # The two cues differ in dimensions that nothing reads too, but a mean difference has them all.
    close(true.loc["mean_difference", 0], GAP)
    assert (true.loc["das"] > 0.9 * true.loc["whole"]).all() and (
        true.loc["random"].abs() < 1
    ).all()
    assert (true.loc["probe"] > 0.8 * true.loc["whole"]).all()
    close(found.frame.query("task == 'control'")["score"], 0)
    overall = found.overall.set_index("direction")
    close(overall.loc["whole", ["score", "control", "selectivity"]], [GAP / 2, 0, GAP / 2])


def test_erasing_the_cue_leaves_chance_and_a_random_direction_does_not(model, suite):
    found = probe.erase(model, suite, target="gender", layers=0, region="prefix", held_out=0.5)
    rows = found.frame.set_index("erased")
    assert list(rows["accuracy"][["nothing", "random"]]) == [1, 1] and rows["rank"]["target"] == 1
    target = rows.loc["target"]
    assert target["accuracy"] < 0.7 and target["excess_high"] < 0 and target["pairs"] == 36
    assert rows["change_low"]["random"] < 0 < rows["change_high"]["random"]
    assert rows["margin"]["nothing"] == pytest.approx(paper_model.GAP / 2 / 6**0.5, abs=1e-4)
    assert [target["margin"], target["remaining"]] == pytest.approx([0, 0], abs=1e-4)


def test_an_eraser_that_does_not_carry_over_says_so(model):
    """Each pair and its mirror have two words of their own, which is all that shows the value."""
    words = zip("那这我你小老", "也很不会都常", strict=True)
    rows = [
        {"good": f"{cue}说{right}。", "bad": f"{cue}说{wrong}。", "features": {"gender": right}}
        for both in words
        for cue, (right, wrong) in zip(both, ("他她", "她他"), strict=True)
    ]
    options = {"target": "gender", "layers": 0, "region": "prefix", "held_out": 0.5}
    found = probe.erase(model, probe.load_suite(rows), **options).frame
    assert found.set_index("erased")["remaining"]["target"] > 0.5


def test_a_run_folder_keeps_resumes_and_reports_them(model, suite, tmp_path, monkeypatch):
    both = probe.Suite([*suite[:12], *paper_model.mirrors("other")[:12]])

    def analyses():
        return {
            "faithfulness": probe.faithfulness(model, both, out=tmp_path),
            "interchange": probe.interchange(model, both, layers=1, steps=2, out=tmp_path),
            "erasure": probe.erase(model, both, layers=[0, 1], out=tmp_path),
        }

    first = analyses()
    honest = model.network.log_probs

    def widths_alone(rows, *args, **options):
        assert not rows.ids.any()
        return honest(rows, *args, **options)

    monkeypatch.setattr(model.network, "log_probs", widths_alone)
    for name, again in analyses().items():
        for result in (again, getattr(probe.open_run(tmp_path), name)):
            pd.testing.assert_frame_equal(result.frame, first[name].frame, check_dtype=False)
        assert "other" in repr(again) and again.plot().axes[0].has_data()
    page = probe.open_run(tmp_path).write_report(progress=False).read_text(encoding="utf-8")
    assert all(f'id="{name}"' in page for name in first)
    assert first["faithfulness"].ranking.overlap(k=2).plot().axes[0].has_data()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("patch", {"design": "mirror"}, "Unknown design"),
        ("patch", {"intervention": "mean", "direction": "denoising"}, "form of noising"),
        ("patch", {"intervention": "resample", "patch_sample": 1}, "draws on other pairs"),
        ("patch", {"estimator": "relp"}, "only to attribution"),
        ("patch", {"regions": "cues"}, "did you mean cue"),
        ("patch", {"sites": "neuron"}, "give both"),
        ("patch", {"neurons": [3, 4]}, "neurons by layer"),
        ("patch", {"neurons": {0: 48}}, "0 to 47"),
        ("patch", {"neurons": {2: 0}}, "Layer 2 is not"),
        ("patch", {"metric": "kl"}, "a function"),
        ("patch", {"metric": lambda p: p.log_probs.sum()}, "for each position"),
        ("patch", {"metric": lambda p: p.good.sum(-1), "method": "attribution"}, "no gradient"),
        ("faithfulness", {"sites": "resid"}, "not a component"),
        ("faithfulness", {"k": 5}, "4 components"),
        ("faithfulness", {"heads": "1.2"}, "no head 1.2 .* from 0.0 to 1.1"),
        ("faithfulness", {"heads": "1.0", "k": 1}, "nothing is ranked"),
        ("faithfulness", {"heads": "1.0", "sites": "mlp"}, "nothing is ranked"),
        ("faithfulness", {"held_out": 20}, "between 0 and 1"),
        ("interchange", {"directions": "pca"}, "Unknown fit"),
        ("interchange", {"regions": "all"}, "last token"),
        ("erase", {"target": "gendre"}, "did you mean gender"),
        ("erase", {"region": "verb"}, "the region 'verb'"),
    ],
)
def test_bad_options(model, suite, function, options, message):
    with pytest.raises(PairprobeError, match=message):
        getattr(probe, function)(model, suite[:12], **options)


@pytest.mark.parametrize("function", ["faithfulness", "interchange", "erase"])
def test_too_few_pairs_to_hold_out(model, suite, function):
    with pytest.raises(PairprobeError, match="3 usable pairs, counting mirrors as one"):
        getattr(probe, function)(model, suite[:6])
