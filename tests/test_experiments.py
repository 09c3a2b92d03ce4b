"""The experiment scripts and the tutorial, on tiny models, against values found another way."""

import io
import json
import re
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import probe
from activations.network import rounding
from experiments import (
    attribution,
    causalgym,
    few_updates,
    length_bias,
    published_figures,
    small_models,
    verdicts,
    verified,
)
from experiments.benchmarks import arithmetic, growth, large_store, measures, weights
from tests import tiny
from tests.probe import paper_model

ROOT = Path(__file__).parents[1]


@pytest.fixture
def script(monkeypatch, capsys):
    """Run a module's `main`, or a script by name, with these arguments. Gives what it printed."""

    def run(which, *arguments):
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        if isinstance(which, str):
            runpy.run_path(ROOT / f"experiments/{which}.py", run_name="__main__")
        else:
            which.main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def on_paper(monkeypatch):
    """Whatever a script loads, it gets the model that is solved on paper, and its pairs."""
    model, pairs = paper_model.build(), enumerate(paper_model.mirrors())
    suite = probe.Suite(replace(pair, mirror=str(number ^ 1)) for number, pair in pairs)
    monkeypatch.setattr(probe, "load_model", lambda _: model)
    monkeypatch.setattr(probe, "load_suite", lambda *_, sample=72, **__: suite[:sample])


def plain_wins(parts, pairs, alpha):
    """Whether plain transformers gives each good sentence the higher score."""

    def score(sentence):
        values = tiny.plain_log_probs(*parts, sentence)
        return sum(values) / len(values) ** alpha

    return np.array([score(pair.sentence_good) > score(pair.sentence_bad) for pair in pairs])


def test_scoring_ones_own_pairs(script, model_folder, fresh, tmp_path):
    first, second = "他把书卖了。", "他把书卖。"
    rows = f"good,bad\n{first},{second}\n{second},{first}"
    (pairs := tmp_path / "mine.csv").write_text(rows, encoding="utf-8")
    script("score_my_pairs", pairs, tmp_path / "out", model_folder("bert"))
    sheets = pd.read_excel(tmp_path / "out/scores.xlsx", sheet_name=None)
    [first_wins, _] = plain_wins(fresh("bert"), probe.load_suite(pairs), alpha=0.5)
    assert list(sheets["mistakes"]["sentence_good"]) == [second if first_wins else first]
    assert sheets["accuracy"][["accuracy", "pairs"]].to_numpy().tolist() == [[0.5, 2]]
    expected = -np.array(tiny.plain_log_probs(*fresh("bert"), first))
    np.testing.assert_allclose(sheets["surprisal"]["surprisal"][:6], expected, atol=1e-3)
    assert (tmp_path / "out/accuracy.pdf").read_bytes().startswith(b"%PDF")


def test_probing_by_layer_finds_no_grammar_in_random_weights(
    script, model_folder, tmp_path, monkeypatch
):
    names = ["anaphor_gender", "anaphor_number", "anaphor_person"]
    suite = probe.load_suite("zh", paradigms=names, sample=20)
    monkeypatch.setattr(probe, "load_suite", lambda *_, **__: suite)
    printed = script("probe_layers", tmp_path, model_folder("bert"))
    found = dict(re.findall(r"^(\w+): ([^.]+)\.", printed, re.M))
    assert set(found) == {*names, "anaphor"} and not {"encoded", "reversed"} & {*found.values()}
    run = probe.open_run(tmp_path)
    assert dict(run.probes.verdicts[["scope_name", "verdict"]].to_numpy()) == found
    assert (len(probe.open_activations(tmp_path).suite), len(run.scores.frame)) == (60, 12)
    assert (tmp_path / "verdicts.pdf").read_bytes().startswith(b"%PDF")


def test_patching_one_paradigm_finds_the_planted_route(script, on_paper, tmp_path, monkeypatch):
    whole = probe.faithfulness  # The script asks for up to 8 heads, and this model has 4.
    monkeypatch.setattr(probe, "faithfulness", lambda *two, k, out: whole(*two, k=k[:3], out=out))
    printed = script("patch_paradigm", tmp_path)
    run = probe.open_run(tmp_path)
    cue = run.effects.frame.query("site == 'resid' and region == 'cue'")
    assert list(cue["effect"]) == pytest.approx([1, 0.5, 0], abs=1e-4) and not cue["preview"].any()
    top = run.faithfulness.frame.query("chosen == 'top'")
    assert list(top["effect"]) == pytest.approx([4 / 8, 7 / 8, 1], abs=1e-4)
    assert re.search(r"1 +head 1\.0 +0\.5", printed)
    assert (tmp_path / "heads.pdf").read_bytes().startswith(b"%PDF")


def test_the_tutorial(model_folder, fresh, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "experiments/tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    names = {}
    exec(code.replace("google-bert/bert-base-chinese", model_folder("bert").as_posix()), names)
    scored = names["study"].scores.frame.itertuples()
    accuracy = plain_wins(fresh("bert"), scored, alpha=0.5).mean()
    assert f"Its accuracy on 20 pairs is {accuracy:.0%}" in capsys.readouterr().out
    # The text tells the reader that n-grams solve ba_negation, and are at chance on the other.
    surface = names["probes"].verdicts.set_index("scope_name")["surface"]
    assert surface["ba_negation"] > 0.95 and surface["anaphor_gender"] < 0.6
    assert (tmp_path / "tutorial/patching.pdf").is_file()


@pytest.mark.parametrize("language", ["zh", "en"])
def test_the_later_placebos_share_no_sentence_with_the_built_in_ones(language):
    later = verdicts.suite_of("placebos", language)
    built_in = {text for pair in probe.load_suite(f"placebo_{language}") for text in pair.sentences}
    assert len(later.paradigms) == 40 and built_in.isdisjoint(p.sentence_good for p in later)


def test_a_swapped_paradigm_aligns_the_opposite_way(script, model_folder, tmp_path, monkeypatch):
    few = probe.load_suite("zh", paradigms="ba_negation", sample=10)
    monkeypatch.setattr(probe, "load_suite", lambda *_, **__: few)
    sets = ["--set", "swapped", "--set", "real"]
    script(verdicts, model_folder("bert"), "zh", tmp_path, tmp_path, *sets)
    [swapped], [real] = (
        pd.read_csv(next(tmp_path.glob(f"*-{name}.csv"))).itertuples() for name in sets[1::2]
    )
    assert swapped.scope_name == "ba_negation" and abs(real.alignment) > 0.05
    assert (swapped.alignment, swapped.ranked) == pytest.approx((-real.alignment, 1 - real.ranked))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Its MLPs have no effects to correlate.
def test_every_estimator_is_exact_on_a_linear_model(script, on_paper, tmp_path, monkeypatch):
    monkeypatch.setattr(attribution, "CASES", {"test": [("linear", "custom", "gender", 4)]})
    monkeypatch.setattr(attribution, "load", probe.load_model)
    monkeypatch.setattr(attribution, "SEEDS", 2)
    table = pd.read_csv(io.StringIO(script(attribution, tmp_path))).query("site == 'head'")
    assert list(table["estimator"]) == ["plain", "relp", "odds", "blended", "integrated"]
    found = table[["cells", "r", "error", "pass_rate"]].drop_duplicates()
    assert found.to_numpy().tolist() == [[3, 1, 0, 1]]  # The fourth head has a gain of 0.


def test_estimators_differ_on_a_model_that_is_not_linear(
    script, model_folder, tmp_path, monkeypatch
):
    case = str(model_folder("bert")), "zh", "anaphor_gender", 2
    monkeypatch.setattr(attribution, "CASES", {"test": [case]})
    monkeypatch.setattr(attribution, "SEEDS", 1)
    table = pd.read_csv(io.StringIO(script(attribution, tmp_path)))
    assert set(table["site"]) == {"resid", "attn", "mlp", "head"}
    resid = table.query("site == 'resid'").set_index("estimator")
    assert resid["r"]["blended"] > 0.9 and resid["error"]["blended"] < resid["error"]["plain"]


def test_the_suite_of_small_models(script, tmp_path, monkeypatch):
    suite = probe.load_suite("zh", phenomena="npi", paradigms="ba_negation", sample=12)
    (tmp_path / "corpus.txt").write_text(
        "\n".join(p.sentence_good for p in suite), encoding="utf-8"
    )
    probe.export(suite.frame.assign(suite="few"), tmp_path / "few.csv")
    neural = {"tokens": 500, "checkpoints": 2}
    settings = {"MODELS": {small_models.HOOKED: neural, "5-gram": {"arch": "ngram"}}}
    settings |= {"DATA": ["few"], "PHENOMENON": "npi", "DRAWN": ["npi_renhe"], "SAMPLE": 12}
    for name, value in settings.items():
        monkeypatch.setattr(small_models, name, value)
    monkeypatch.chdir(tmp_path)
    Path("few.csv").rename("few")
    script(small_models, "corpus.txt", "runs", ".", ".")
    table = pd.read_csv("small_models.csv", index_col="model")
    # The 5-gram model has memorised the good sentences, and 500 tokens teach the other little.
    assert table["few"]["5-gram"] > 0.8 > table["few"][small_models.HOOKED]
    bias = pd.read_csv("small_models_length_bias.csv", index_col="model").query("alpha == 0.5")
    assert bias["accuracy"].to_dict() == table["few"].to_dict()
    curve = pd.read_csv("small_models_curves.csv").query("scope == 'suite'")
    assert curve["last"].item() == table["few"][small_models.HOOKED]
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_causalgym_replication(script, tmp_path, monkeypatch):
    model, suite = paper_model.build(), paper_model.mirrors("gender")
    monkeypatch.setattr(probe, "load_model", lambda _: model)
    monkeypatch.setattr(probe, "generate", lambda *_, **__: suite)
    monkeypatch.setattr(probe, "interchange", partial(probe.interchange, steps=2))
    monkeypatch.setattr(causalgym, "PHENOMENA", suite.phenomena)
    table = pd.read_csv(io.StringIO(script(causalgym, "templates", tmp_path)), index_col="task")
    # The best region holds half of the gap after the first block, and all of it after the second.
    assert table["whole"]["mean"] == pytest.approx(paper_model.GAP * (0.5 + 1) / 2, abs=0.01)
    assert abs(table["random"]["gender"]) < 1 < table["mean_difference"]["gender"]
    assert table.loc["published"].to_dict() == causalgym.PUBLISHED


def test_the_large_store_benchmark_compares_two_sizes(monkeypatch):
    swept, times, sweep = [], iter([2, 1, 30, 8]), probe.sweep

    def counted(folder, **options):
        swept.append(len({pair.sentences for pair in probe.open_activations(folder).suite}))
        if len(swept) == 2:  # The smaller store has one pair of each paradigm.
            sweep(folder, paradigms="anaphor_gender", split="pair", **options)

    monkeypatch.setattr(probe, "sweep", counted)
    monkeypatch.setattr(large_store, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(large_store, "seconds", lambda action: (action(), next(times))[1])
    monkeypatch.setattr(large_store, "peak_bytes", lambda: 1.5e9)
    assert dict(large_store.compare(pairs=600, device="cpu")) == {
        "scoring and caching 600 pairs": "1.50 GB; 15.0x the time of a tenth (30 s)",
        "sweeping 600 pairs": "1.50 GB; 8.0x the time of a tenth (8 s)",
    }
    assert swept == [60, 600]


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_peak_memory_is_in_bytes():
    import resource

    assert psutil.Process().memory_info().rss * 0.9 < measures.peak_bytes()
    assert measures.peak_bytes() < resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 * 1.1


def test_the_operations_that_scoring_needs_are_counted_once_for_each_prefix(model_folder, fresh):
    ids = {"good": [5, 6, 7], "bad": [5, 6, 8, 9]}
    rows = [(side, token) for side, own in ids.items() for token in own]
    tokens = pd.DataFrame(rows, columns=["side", "token_id"])
    tokens = tokens.assign(suite="s", paradigm="p", pair_id="0")
    weights = 3 * 12 * 32**2 + 32 * len(fresh("gpt2")[1])  # Three blocks, and the output layer.
    prefixes = 4  # The empty one, (5), (5, 6) and (5, 6, 8).
    found = arithmetic.needed_operations(str(model_folder("gpt2")), "causal", tokens)
    assert found == 2 * prefixes * weights


@pytest.mark.filterwarnings("ignore:Verified precision scored")  # Its pairs are too few.
def test_the_offline_benchmark(tmp_path, monkeypatch, capsys):
    sizes = ["--width", 64, "--layers", 1, "--sample", 1, "--repeats", 1]
    arguments = ["--only", "random", "--minicons", tmp_path / "absent", *sizes]
    monkeypatch.setattr(sys, "argv", ["benchmarks", *map(str, arguments)])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(arithmetic, "_rates", lambda *_: (4e9, 8e9))
    monkeypatch.setattr(measures, "needed_operations", lambda *_: 6e9)
    monkeypatch.setattr(measures, "seconds", lambda action: (action(), 3)[1])
    runpy.run_module("experiments.benchmarks", run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search("sustained matrix rate +50% of 4 .*peak matrix rate +25% of 8 ", printed, re.S)
    assert float(re.search(r"plain transformers.* scores within (\S+) nats", printed)[1]) < 0.002


def test_the_replications(script, model_folder, fresh, tmp_path, monkeypatch):
    figure = published_figures.Figure("zh", str(model_folder("gpt2")), 1, 0.5, ties_correct=True)
    monkeypatch.setattr(published_figures, "FIGURES", [figure])
    monkeypatch.setattr(length_bias, "SWEEPS", [figure[:3]])
    suite = probe.load_suite("zh", sample=1)
    expected = [plain_wins(fresh("gpt2"), suite, alpha).mean() for alpha in (0, 0.5, 1)]
    assert len(set(expected)) == 3
    published = pd.read_csv(io.StringIO(script(published_figures, tmp_path)))
    assert list(published.loc[0, ["accuracy", "slln_lp"]]) == pytest.approx(expected[:2], abs=1e-4)
    swept = pd.read_csv(io.StringIO(script(length_bias, tmp_path, tmp_path / "a.png")))
    assert list(swept["accuracy"][[0, 5, 10]]) == pytest.approx(expected, abs=1e-4)
    assert (tmp_path / "a.png").is_file()


def test_the_benchmark_of_weights_leaves_out_the_idle_size(monkeypatch):
    sizes = iter([5e8, 5e8 + 1.5 * 4 * 321_728, 5e8, 5e8])
    monkeypatch.setenv("PAIRPROBE_CACHE", "restored afterwards")
    monkeypatch.setattr(weights, "_alone", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(weights, "peak_bytes", lambda: next(sizes))
    llama, _ = weights.peaks(width=64, layers=1, device="cpu", dtype="float32")
    assert llama[1].startswith("1.50x") and llama[1].endswith("over 0.50 GB when idle")


def test_the_check_of_verified_precision_counts_flips(model_folder, tmp_path, monkeypatch):
    """A margin that rounding turns is counted, and is mended only while the bound is in force."""
    monkeypatch.setattr(verified, "WORK", {"tiny": (model_folder("llama"), "zh", 4)})
    monkeypatch.setattr(rounding, "fast_format", lambda _: "bfloat16")
    monkeypatch.setattr(probe, "load_model", partial(probe.load_model, device="cpu"))
    close = partial(probe.score, link=lambda lp, text: lp % 0.5)  # Its margins are all small.
    monkeypatch.setattr(probe, "score", close)
    with pytest.warns(match="too noisy"):
        for _ in range(2):
            verified.main(tmp_path, tmp_path / "table.csv", ["tiny"])
    [row] = pd.read_csv(tmp_path / "table.csv").itertuples()
    assert row.flipped == 0 < row.flipped_unverified < row.in_float32 == row.pairs == 172


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory from /proc")
def test_the_benchmark_of_growth_gives_a_command_ten_times_the_pairs(monkeypatch):
    def counted(folder, command):
        honest(folder, command)
        return len(probe.load_suite(folder / "generated")), 0

    honest = growth._run
    monkeypatch.setattr(growth, "_run", counted)
    monkeypatch.setattr(growth, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    commands = [own for own in growth.COMMANDS if own.startswith("generate")]
    [(_, figure)] = growth.compare(pairs=10, commands=commands)
    assert figure.startswith("10.0x the time (100.0 s)")


def test_a_larger_batch_gives_fewer_updates_on_the_same_text(tmp_path, monkeypatch):
    suite = probe.load_suite("zh", paradigms="ba_negation")
    (corpus := tmp_path / "corpus.txt").write_text(
        "\n".join(pair.sentence_good for pair in suite), encoding="utf-8"
    )
    monkeypatch.setattr(few_updates, "MODELS", {"tiny": {"batch_size": 1, "context": 32}})
    monkeypatch.setattr(few_updates, "NAMES", ["tiny"])
    monkeypatch.setattr(probe, "load_suite", lambda _: suite[:20])
    [row] = few_updates.main(corpus, tmp_path).itertuples()
    assert row.tokens_seen / 3200 <= row.step <= 3 and row.low < row.accuracy <= row.high
