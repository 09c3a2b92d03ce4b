import json
import shutil
import weakref

import numpy as np
import pandas as pd
import pytest

import probe
from activations.objectives.causal import Causal
from probe.analyses.probing.plots import measure_of
from probe.core.statistics.units import Units
from probe.workflows.curves import curves as running
from probe.workflows.curves.series import find_checkpoints
from probe.workflows.curves.tables import learning_tables, with_onsets
from tests import hub, toy_grammar

TOKENS = np.array([0, *np.geomspace(1e3, 1e8, 11).round()])
RISE = 0.5 + 0.4 * TOKENS / (TOKENS + 1e5)
DIP = RISE - 0.25 * (np.arange(12) == 8)


def summary_of(*truths, pairs=300, seed=0, repeats=1, tied=False):
    """A paradigm for each curve, whose pairs are right at random with those probabilities."""
    rng = np.random.default_rng(seed)
    drawn = [rng.random((12, pairs)) < truth[:, None] for truth in truths]
    rows = [
        ("s", f"p{n}", "all", f"{i}.{r}", f"good {i}", "bad")
        for n in range(len(truths))
        for i in range(pairs)
        for r in range(repeats)
    ]
    columns = ["suite", "paradigm", "phenomenon", "pair_id", "sentence_good", "sentence_bad"]
    frame, when = pd.DataFrame(rows, columns=columns), [("", t) for t in TOKENS]
    units = Units.from_text(
        [f'["{own}",{{}}]' for own in frame["sentence_good"]], frame["paradigm"]
    )
    correct = np.hstack(drawn).repeat(repeats, axis=1).astype(float)
    return learning_tables(frame.assign(tied=tied), units, correct, when, threshold=0.75)[1].query(
        "scope == 'paradigm'"
    )


def curves_in(figure):
    return [list(line.get_ydata()) for axes in figure.axes for line in axes.lines]


def test_a_planted_dip_is_found_and_none_in_a_rise_or_a_fall():
    found = summary_of(DIP, RISE, RISE[::-1], 1.4 - DIP)
    assert found["dip_tokens"].iloc[0] == TOKENS[8] and found["dip_tokens"][1:3].isna().all()
    assert found["dip_depth"].iloc[0] == pytest.approx(0.25, abs=0.08)
    assert found["dip_from"].iloc[0] < TOKENS[8] < found["dip_until"].iloc[0]


@pytest.mark.parametrize("repeats", [1, 8])
def test_noise_has_no_dip_and_no_fit(repeats):
    flat = [np.full(12, level) for level in (0.5, 0.6, 0.9)] * 4
    found = pd.concat(summary_of(*flat, pairs=40, seed=n, repeats=repeats) for n in range(20))
    assert found["dip_tokens"].isna().all() and found["ceiling"].notna().sum() <= 2


def test_the_fit_recovers_its_curve_and_knows_when_it_has_not_levelled_off():
    rising = 0.5 + 0.45 * TOKENS / (TOKENS + 1e8)
    level, unfinished = summary_of(RISE, rising, pairs=4000).itertuples()
    assert (level.start, level.ceiling) == pytest.approx((0.5, 0.9), abs=0.015)
    assert level.half_tokens == pytest.approx(1e5, rel=0.2) and level.fit_error < 0.01
    assert level.saturated and not unfinished.saturated


def test_ties_are_no_reversal_and_noise_is_no_acquisition():
    assert summary_of(np.zeros(12), tied=True)["difficulty"].item() == "unlearned"
    found = summary_of(*[np.full(12, 0.78)] * 20, pairs=60)
    assert (found["acquired_at"] > 0).any() and not found["difficulty"].isin(
        ["early", "late"]
    ).any()


def test_measured_checkpoints_are_not_dropped_unasked(trained, tmp_path):
    path, suite = trained("lstm").path, toy_grammar.pairs()
    first, second = sorted(own.name for own in (path / "checkpoints").iterdir())[:2]
    probe.curves(path, suite, out=tmp_path, revisions=[first, second])
    with pytest.raises(probe.PairprobeError, match=f"holds 1 checkpoint.*{first}"):
        probe.curves(path, suite, out=tmp_path, revisions=second)
    assert len(probe.open_curves(tmp_path).frame) == 2
    assert len(probe.curves(path, suite, out=tmp_path, revisions=second, overwrite=True).frame) == 1


def test_a_curve_of_another_shape_has_no_fit():
    [row] = summary_of(0.3 + 0.5 * (np.arange(12) % 3 == 0)).itertuples()
    assert row.changed and np.isnan(row.ceiling) and not row.saturated


@pytest.mark.parametrize(
    ("restored", "expected"),
    [
        ([0, 0.5, 1, 2], 10),
        ([-0.6, 0.5, 1, 2], 20),
        ([0, 2, 0, 2], 30),
        ([0, 0, 0.05, 0.1], np.nan),
    ],
)
def test_a_contrast_is_used_once_it_outgrows_what_random_weights_do(restored, expected):
    effects = pd.DataFrame({"tokens_seen": [0, 10, 20, 30], "restored": restored})
    effects = effects.assign(suite="s", paradigm="p", status="share", preview=False)
    summary = pd.DataFrame({"suite": ["s"], "scope": "paradigm", "scope_name": "p"})
    effects = effects.assign(restored_low=effects["restored"] - 0.01, fixed=False, free_low=0.1)
    found = with_onsets(summary, None, effects)
    assert found["used_from"].item() == pytest.approx(expected, nan_ok=True)
    for no_finding in ({"fixed": True}, {"free_low": np.nan}):
        assert with_onsets(summary, None, effects.assign(**no_finding))["used_from"].isna().all()


def test_the_point_of_acquisition_and_the_classes():
    late = np.where(TOKENS > 2e7, 0.95, 0.5)
    flat = [np.full(12, level) for level in (0.95, 0.65, 0.5, 0.2)]
    found = summary_of(RISE, DIP, late, *flat, pairs=2000)
    classes = ["early", "early", "late", "from the start", "partial", "unlearned", "reversed"]
    assert found["difficulty"].tolist() == classes
    assert found["acquired_at"].iloc[:4].tolist() == [TOKENS[6], TOKENS[9], TOKENS[10], 0]


def test_curves_follow_a_training_one_model_at_a_time(trained, tmp_path, monkeypatch):
    training, suite, loaded, load = trained("neox"), toy_grammar.pairs(), [], running.load_model

    def watched(*arguments, **options):
        assert not any(earlier() for earlier in loaded)
        model = load(*arguments, **options)
        loaded.append(weakref.ref(model._module))
        return model

    monkeypatch.setattr(running, "load_model", watched)
    found = probe.curves(training.path, suite, out=tmp_path, probes=True, patching=True)
    assert found.frame["tokens_seen"].tolist() == training.frame["tokens_seen"].tolist()
    third = probe.load_model(training.path / "checkpoints" / found.frame["checkpoint"][2])
    assert found.frame["accuracy"][2] == probe.score(third, suite).accuracy()["accuracy"].item()
    [row] = found.summary.query("scope == 'paradigm'").itertuples()
    assert row.acquired_at > 0 and row.last > 0.95 and len(loaded) == 6
    assert set(found.probes["layer"]) == set(found.effects["layer"]) == set(range(5))
    assert set(found.probes["tokens_seen"]) == set(found.frame["tokens_seen"])
    assert pd.read_parquet(tmp_path / "curves.parquet").equals(probe.open_curves(tmp_path).frame)
    for kind in ("accuracy", "paradigms"):
        assert list(found.frame["accuracy"]) in curves_in(found.plot(kind))
    last = found.probes.query("features == 'model' and layer == 4 and split == 'pair'")
    assert list(last[measure_of(last)[0]]) in curves_in(found.plot("probes"))
    panel = found.plot("patching").axes[0]
    cells = found.effects[found.effects["region"] == panel.get_title()]
    cells = cells.sort_values(["layer", "tokens_seen"])["restored"]
    np.testing.assert_allclose(panel.images[0].get_array().ravel(), cells)
    assert list(training.frame["held_out_loss"]) in curves_in(training.plot())
    assert "When it is used" in found.report.read_text(encoding="utf-8")


def test_damaged_checkpoints_are_named_and_the_others_kept(trained, tmp_path, command, monkeypatch):
    good, folder = trained("lstm").path, tmp_path / "model"
    shutil.copytree(good, folder)
    _, flipped, cut, unrecorded, *_ = sorted((folder / "checkpoints").iterdir())
    content = bytearray((flipped / "model.safetensors").read_bytes())
    content[-8] ^= 1
    (flipped / "model.safetensors").write_bytes(content)
    (cut / "model.safetensors").write_bytes(content[:100])
    (unrecorded / "training.json").write_text("{")
    probe.export(toy_grammar.pairs().frame, data := tmp_path / "pairs.csv")
    arguments = "curves", folder, "--data", data, "--out", tmp_path / "out", "--link", "slor"
    status, _, error = command(*arguments)
    assert status == 1 and error.count("is damaged") == 3 and "Traceback" not in error
    found = probe.open_curves(tmp_path / "out")
    assert set(found.failed) == {flipped.name, cut.name, unrecorded.name} and len(found.frame) == 3
    shutil.copytree(good, folder, dirs_exist_ok=True)
    scored, score = [], Causal.log_probs

    def counted(model, queries, **options):
        scored.extend(queries)
        return score(model, queries, **options)

    monkeypatch.setattr(Causal, "log_probs", counted)
    assert command(*arguments)[0] == 0 and len(scored) == 3 * 120
    assert len(probe.open_curves(tmp_path / "out").frame) == 6
    status, _, error = command("curves", good, *arguments[2:])
    assert status == 1 and "holds the curves of" in error


def test_tokens_seen_are_read_or_asked_for(tmp_path):
    def seen(*arguments):
        return [(one.name, one.tokens_seen) for one in find_checkpoints(*arguments)]

    pythia = seen("EleutherAI/pythia-70m", ["step1000", "step0", "step2"], None)
    assert pythia == [("step0", 0), ("step2", 4_194_304), ("step1000", 2_097_152_000)]
    assert seen("lab/model", {"checkpoint-10": None, "main": 900}, 8)[0] == ("checkpoint-10", 80)
    for name, count in (("checkpoint-1000", 0), ("checkpoint-200", 77)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
        state = json.dumps({"num_input_tokens_seen": count})
        (tmp_path / name / "trainer_state.json").write_text(state)
    assert seen(tmp_path, "checkpoint-200", None) == [("checkpoint-200", 77)]
    assert seen(tmp_path, None, 2) == [("checkpoint-200", 400), ("checkpoint-1000", 2000)]
    for arguments, message in [
        ((tmp_path, None, None), "how many tokens checkpoint-1000 has seen"),
        (("EleutherAI/pythia-70m", "main", None), "main=1000000"),
        (("lab/model", ["step5", "step-5"], 1), "have both seen 5 tokens"),
        (("lab/model", None, None), "name its revisions"),
        ((tmp_path / "checkpoint-200", None, None), "holds no checkpoints"),
    ]:
        with pytest.raises(probe.PairprobeError, match=message):
            seen(*arguments)


@pytest.mark.pretrained
def test_a_hub_revision(tmp_path, small_suite):
    hub.require(name := "EleutherAI/pythia-70m")
    found = probe.curves(name, small_suite, revisions={"main": 299_892_736_000}, out=tmp_path)
    assert found.frame["checkpoint"].tolist() == ["main"] * 2
    assert len(found.provenance["checkpoints"]["main"]["revision"]) == 40


def test_models_in_memory_give_a_curve(fresh, tiny_model, small_suite, tmp_path):
    module, tokenizer = fresh("gpt2", seed=1)
    models = {5000: module, 0: tiny_model("gpt2")}
    found = probe.curves(models, small_suite, tokenizer=tokenizer, out=tmp_path, progress=False)
    each = [
        probe.score(own, small_suite)
        for own in (models[0], probe.load_model(module, tokenizer=tokenizer))
    ]
    assert list(found.frame["tokens_seen"].unique()) == [0, 5000]
    assert list(found.frame["accuracy"]) == [a for own in each for a in own.accuracy()["accuracy"]]
    for wrong in (list(models.values()), module, {}):
        with pytest.raises(probe.PairprobeError, match="models by the number of tokens"):
            probe.curves(wrong, small_suite, out=tmp_path)
