"""An analysis's record is all that the run folder, export, grids, report and commands need."""

import inspect
import shutil
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import probe
from probe.core.analysis import ANALYSES, loaded
from tests.probe import toy_analysis

DATA = {"source": "zh", "paradigms": ["anaphor_gender", "anaphor_number"], "sample": 20}
PAIRS = ["--data", "zh", "--paradigm", "anaphor_gender", "--paradigm", "anaphor_number"]
PAIRS += ["--sample", 20]
# For each analysis beyond a study: its options in a grid, and the same on the command line.
FURTHER = {
    "transfer": ({"layers": 1}, ["--layer", 1]),
    "direction": ({"layer": 2}, ["--layer", 2]),
    "faithfulness": (
        {"k": [1, 2], "method": "exact", "layers": 1},
        ["--k", 1, "--k", 2, "--method", "exact", "--layer", 1],
    ),
    "interchange": (
        {"fits": "mean_difference", "layers": 1, "control": False},
        ["--fit", "mean_difference", "--layer", 1, "--no-control"],
    ),
    "erase": ({"layers": 1}, ["--layer", 1]),
    "lens": ({"alpha": 1}, ["--alpha", 1]),
    "attention": ({"layers": 1, "to_regions": "subject"}, ["--layer", 1, "--to", "subject"]),
    "knockout": ({"heads": "1.2", "draws": 2}, ["--head", "1.2", "--draws", 2]),
    "circuit": (
        {"exact": 4, "steps": 1, "prune": False},
        ["--exact", 4, "--steps", 1, "--no-prune"],
    ),
    "path": ({"edges": "mlp 0 -> key 1.2"}, ["--edge", "mlp 0 -> key 1.2"]),
}


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(ANALYSES, "count", toy_analysis.RECORD)


def test_a_new_analysis_appears_everywhere(toy, command, model_folder, tmp_path):
    model, run = ["--model", model_folder("gpt2"), *PAIRS], tmp_path / "run"
    assert command("score", *model, "--out", run)[0] == 0
    tokens = probe.open_run(run).scores.frame["tokens_good"]
    for extra in (0, 100):
        status, printed, _ = command("count", *model, "--extra", extra, "--out", run)
        assert status == 0 and str(tokens.max() + extra) in printed
    assert "Add so many to each count." in command("count", "--help")[1]
    expected = [*tokens, *(tokens + 100)]
    assert probe.open_run(run).results["count"].frame["length"].tolist() == expected

    assert command("export", run)[0] == command("export", run, "--format", "svg")[0] == 0
    assert pd.read_csv(run / "export/lengths.csv")["length"].tolist() == expected
    assert pd.read_csv(run / "export/lengths_summary.csv")["extra"].tolist() == [0, 0, 100, 100]
    assert (run / "export/lengths.svg").read_text().count("<path") > 10

    page = probe.open_run(run).write_report(progress=False).read_text(encoding="utf-8")
    assert page.count('alt="Sentence lengths"') == 2 and "Tokens were counted." in page
    assert f"<td>{tokens.max() + 100}</td>" in page

    study = {"models": [{"name": model_folder("gpt2")}], "data": [DATA], "analyses": "count"}
    grid = probe.grid(study | {"count": {"extra": 100}}, out=tmp_path / "grid", progress=False)
    assert probe.open_grid(grid.path).tables["lengths"]["length"].tolist() == list(tokens + 100)
    assert f"<td>{tokens.max() + 100}</td>" in grid.report.read_text(encoding="utf-8")
    again = probe.grid(study, out=grid.path, progress=False)
    assert again.tables["lengths"]["length"].tolist() == list(tokens)

    assert command("count", *model, "--out", run, "--overwrite")[0] == 0
    after = probe.open_run(run)
    assert after.results["count"].frame["length"].tolist() == list(tokens) and after.scores


def test_results_of_an_unknown_analysis_are_left_alone(tiny_model, small_suite, tmp_path):
    with pytest.MonkeyPatch.context() as patched:
        patched.setitem(ANALYSES, "count", toy_analysis.RECORD)
        probe.score(tiny_model("gpt2"), small_suite, out=tmp_path)
        toy_analysis.count(tiny_model("gpt2"), small_suite, out=tmp_path)
    with pytest.warns(probe.PairprobeWarning, match="results of count"):
        assert list(probe.open_run(tmp_path).results) == ["score"]
    with pytest.raises(probe.PairprobeError, match="count, that this version"):
        probe.score(tiny_model("llama"), small_suite, out=tmp_path, overwrite=True)
    assert (tmp_path / "lengths.parquet").exists()


def literals(kind):
    return [kind] if isinstance(kind, str) else [x for own in get_args(kind) for x in literals(own)]


@pytest.mark.parametrize("name", list(ANALYSES))
def test_a_records_options_are_those_of_its_function(name):
    analysis = ANALYSES[name]
    taken = dict(inspect.signature(loaded(analysis.function)).parameters)
    if name == "direction":
        taken |= inspect.signature(probe.fit_direction).parameters
    assert {"out", "overwrite", "progress"} <= taken.keys()
    for option in analysis.options:
        default = taken[option.name].default
        if option.default is not None and option.default is not False:
            assert option.default == (... if default is inspect.Parameter.empty else default)
        if option.choices:
            assert set(option.choices) == set(literals(taken[option.name].annotation))


@pytest.fixture(scope="module")
def gridded(model_folder, tmp_path_factory):
    study = {"models": [{"name": model_folder("gpt2"), "label": "m"}], "data": [DATA]}
    study |= {"analyses": [*FURTHER, "report"], "score": {"untrained": False}}
    study |= {name: options for name, (options, _) in FURTHER.items()}
    grid = probe.grid(study, out=tmp_path_factory.mktemp("grid"), progress=False)
    assert not grid.failed
    return grid


@pytest.mark.parametrize("name", FURTHER)
def test_a_command_and_a_grid_give_the_same(name, gridded, command, model_folder, tmp_path):
    analysis, unit, out = ANALYSES[name], gridded.path / "runs/m/zh", tmp_path / "run"
    inputs = ["--model", model_folder("gpt2"), *PAIRS] if analysis.reads == "model" else [unit]
    status, printed, _ = command(name, *inputs, *FURTHER[name][1], "--out", out)
    table = analysis.tables["frame"].name
    assert status == 0 and f"{table}.parquet" in printed
    own = probe.open_run(out).results[name].frame
    pd.testing.assert_frame_equal(own, probe.open_run(unit).results[name].frame)
    pd.testing.assert_frame_equal(own, probe.open_grid(gridded.path).tables[table][list(own)])
    assert f'id="{table}_summary"' in gridded.report.read_text(encoding="utf-8")
    assert f'id="{table}"' in (unit / "report.html").read_text(encoding="utf-8")
    for kind in ("csv", "markdown", "png"):
        assert command("export", out, "--format", kind)[0] == 0
    assert len(pd.read_csv(out / f"export/{table}.csv")) == len(own)
    assert {f"{table}_summary.md", f"{table}.png"} < {p.name for p in (out / "export").iterdir()}


def test_a_direction_goes_from_its_command_to_patching(gridded, command, model_folder, tmp_path):
    run, file = shutil.copytree(gridded.path / "runs/m/zh", tmp_path / "run"), tmp_path / "d.json"
    (run / "report.html").unlink()
    assert command("direction", run, "--layer", 1, "--save", file)[0] == 0
    assert "exists" in command("direction", run, "--layer", 3, "--save", file)[2]
    assert "no folder" in command("direction", run, "--layer", 3, "--save", run / "no/d.json")[2]
    saved, kept = probe.load_direction(file), probe.open_run(run).directions
    assert kept.frame["layer"].tolist() == [2, 1]
    np.testing.assert_array_equal(kept.get().weights, saved.weights)
    assert kept.get().save(tmp_path / "again.json") and kept.get().bias == saved.bias
    assert kept.get(kept.frame["direction"][0]).layer == 2
    patching = ["--model", model_folder("gpt2"), *PAIRS, "--patch-sample", 2, "--along", file]
    assert command("patch", *patching, "--out", run)[0] == 0
    assert set(probe.open_run(run).effects.frame["along"].dropna()) == {saved.fingerprint}


def test_a_grid_passes_on_the_options_of_sweeping_and_patching(model_folder, tmp_path):
    study = {"models": [{"name": model_folder("gpt2")}], "data": [DATA]}
    study |= {"analyses": ["probe", "patch"], "score": {"layers": [1, 2]}}
    study |= {"sweep": {"split": "pair", "probe": "mean_difference"}}
    study |= {"patch": {"sample": 2, "mode": "noising", "sites": "mlp", "layers": 0}}
    tables = probe.grid(study, out=tmp_path, progress=False).tables
    probed = tables["probes"].query("features == 'model'")[["split", "probe", "layer"]]
    assert set(map(tuple, probed.to_numpy())) == {("pair", "mean_difference", n) for n in (1, 2)}
    patched = tables["effects"][["direction", "site", "layer"]].to_numpy()
    assert set(map(tuple, patched)) == {("noising", "mlp", 0)}


def test_summaries_tell_apart_the_runs_that_a_folder_gathers(
    gridded, tiny_model, small_suite, command, tmp_path
):
    model, shared = tiny_model("gpt2"), {"out": tmp_path / "run", "progress": False}
    for layers in ([1], [1, 2]):
        probe.erase(model, small_suite, how="at_once", layers=layers, **shared)
    probe.interchange(model, small_suite, fits=["whole", "random"], layers=1, **shared)
    probe.interchange(model, small_suite, fits="whole", layers=2, control=False, **shared)
    assert command("export", tmp_path / "run")[0] == 0
    erased = pd.read_csv(tmp_path / "run/export/erasure_summary.csv")
    assert len(erased) == 4 and not erased.duplicated(["paradigm", "layers"]).any()
    assert "sample" not in erased
    fits = pd.read_csv(tmp_path / "run/export/interchange_summary.csv").groupby("direction").first()
    assert fits["layers"].to_dict() == {"random": "1", "whole": "1 2"}
    assert fits["control"].isna().to_dict() == {"random": False, "whole": True}
    assert gridded.tables["faithfulness_summary"][["design", "restored"]].notna().all(axis=None)

    for kind in ("logistic", "mean_difference"):
        probe.transfer(gridded.path / "runs/m/zh", probe=kind, layers=1, out=tmp_path / "two")
    assert command("export", tmp_path / "two", "--format", "svg")[0] == 0
    assert len(list(tmp_path.glob("two/export/transfer*.svg"))) == 2
    page = probe.open_run(tmp_path / "two").write_report().read_text(encoding="utf-8")
    assert "</strong> probe logistic." in page and "</strong> probe mean_difference." in page


def test_a_grids_page_tells_its_rows_apart(model_folder, tmp_path):
    study = {"models": [{"name": model_folder("gpt2")}], "data": [DATA | {"unit": "phenomenon"}]}
    study |= {"analyses": ["sweep", "direction"], "direction": {"layer": 1}}
    study |= {"score": {"layers": 1, "pooling": ["mean", "last"]}, "sweep": {"split": "paradigm"}}
    page = probe.grid(study, out=tmp_path, progress=False).report.read_text(encoding="utf-8")
    assert "<td>resid</td><td>mean</td>" in page and "<td>resid</td><td>last</td>" in page
    assert "<td>zh</td><td>anaphor</td>" in page.partition('id="fitted_directions_summary"')[2]
