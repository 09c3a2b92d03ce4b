"""A command changes only what it wrote, fails without a trace, and leaves no stale result."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import probe
from activations.objectives.causal import Causal
from activations.store.writing import exclusive
from probe import PairprobeError
from probe.analyses.patching.job import PatchingJob
from probe.analyses.scoring import caching
from probe.reporting import html, page
from probe.reporting.export import WRITERS
from probe.storage.folder import RunFolder
from tests.files import as_if_killed, snapshot

RELEASED = Path(__file__).parents[1] / "released/v1"
OLD = [(f"the cat {n} sleeps .", f"the cat {n} sleep .") for n in range(6)]
NEW = [
    {"paradigm": "new", "good": f"a dog {n} barks .", "bad": f"a dog {n} bark ."} for n in range(6)
]
STUDY = {"patch_sample": 1, "progress": False}


@pytest.fixture(scope="module", autouse=True)
def small_parts_and_no_plots():
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(Causal, "part_pairs", 3)
        patched.setattr(html, "image", lambda *_: "")
        yield


@pytest.fixture(scope="module")
def model(tiny_model):
    return tiny_model("gpt2")


@pytest.fixture(scope="module")
def studied(model, tmp_path_factory):
    return probe.study(model, OLD, out=tmp_path_factory.mktemp("studied"), **STUDY).path


@pytest.fixture
def run(studied, tmp_path):
    return shutil.copytree(studied, tmp_path / "run")


def refused(folder, message, call, *arguments, journal=True, **options):
    before = snapshot(folder, journal=journal)
    with pytest.raises(PairprobeError, match=message) as caught:
        call(*arguments, **options)
    assert snapshot(folder, journal=journal) == before
    return str(caught.value)


def fail(*_, **__):
    raise probe.PairprobeError("it failed")


def put_a_stranger(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if path.suffix == ".parquet":
        pd.DataFrame(NEW).to_parquet(path)
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE pieces (title TEXT)")
    else:
        path.write_text('{"mine": true}')


def test_the_input_is_not_deleted_and_overwriting_is_not_advised(model_folder, tmp_path, command):
    put_a_stranger(tmp_path / "pairs.parquet")
    before = snapshot(tmp_path)
    line = "score", "--model", model_folder("gpt2"), "--data", tmp_path / "pairs.parquet"
    for flag in ([], ["--overwrite"]):
        status, _, error = command(*line, "--out", tmp_path, *flag)
        assert status == 1 and "did not write it" in error and "overwrite option" not in error
        assert snapshot(tmp_path) == before


NAMES = ["run.json", "report.html", "scores.parquet", "erasure.parquet", "journal.sqlite"]
NAMES += ["activations/part-00000.h5", "activations/part-7.h5"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("started", [False, True])
def test_a_stranger_under_one_of_our_names_is_left(model, run, tmp_path, name, started):
    folder = run if started else tmp_path / "project"
    put_a_stranger(folder / name)
    for cache in (False, True):
        options = {"out": folder, "cache": cache, "overwrite": True}
        refused(folder, Path(name).name, probe.score, model, NEW, **options)
    refused(folder, Path(name).name, probe.patch, model, OLD, out=folder)


@pytest.mark.parametrize("name", ["run.json", "report.html", "pairs.parquet", NAMES[-2]])
def test_a_link_and_its_target_are_left(model, run, tmp_path, name):
    (run / name).symlink_to((run / name).rename(tmp_path / "kept"))
    refused(tmp_path, Path(name).name, probe.score, model, NEW, out=run, overwrite=True)
    assert len(probe.open_run(run).scores.frame) == len(OLD)


def test_a_linked_store_is_used_and_never_emptied(model, run, tmp_path):
    (run / "activations").symlink_to((run / "activations").rename(tmp_path / "store"))
    probe.score(model, OLD, out=run, cache=True, overwrite=True)
    for cache in (False, True):
        refused(
            tmp_path, "is a link", probe.score, model, NEW, out=run, cache=cache, overwrite=True
        )


def test_other_files_stay_through_an_overwrite(model, run):
    names = [".lock", ".scores.parquet.draft", "activations/.lock", "activations/notes.txt"]
    for name in names:
        (run / name).write_text("mine")
    (run / ".run.json.draft").symlink_to(run / names[-1])
    probe.score(model, NEW, out=run, cache=True, overwrite=True)
    assert [(run / name).read_text() for name in [*names, ".run.json.draft"]] == ["mine"] * 5


def test_a_stranger_that_comes_during_the_work_is_left(model, run, monkeypatch):
    honest, before = PatchingJob.run, snapshot(run, journal=False)

    def meanwhile(*arguments, **options):
        (run / "scores.parquet").write_text("mine")
        return honest(*arguments, **options)

    monkeypatch.setattr(PatchingJob, "run", meanwhile)
    with pytest.raises(PairprobeError, match=r"scores\.parquet"):
        probe.study(model, NEW, out=run, overwrite=True, **STUDY)
    assert snapshot(run, journal=False) == before | {"scores.parquet": b"mine"}


def test_a_strangers_table_is_never_read_as_a_result(run):
    put_a_stranger(run / "neurons.parquet")
    assert probe.open_run(run).probes.neurons.empty
    pd.read_parquet(run / "scores.parquet")[:2].to_parquet(run / "scores.parquet")
    with pytest.raises(PairprobeError, match="changed since pairprobe wrote it"):
        probe.open_run(run)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"seed": 10**30}, "seed is too large"), ({"design": "crossed"}, "No pair can be patched")],
)
def test_an_option_that_yields_nothing_deletes_nothing(model, run, options, message):
    refused(run, message, probe.study, model, NEW, out=run, overwrite=True, **STUDY, **options)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("step", [(PatchingJob, "run"), (page, "write_page")], ids=lambda s: s[1])
def test_a_late_failure_changes_no_result(model, run, monkeypatch, step, overwrite):
    monkeypatch.setattr(*step, fail)
    options = {"out": run, "overwrite": overwrite, "alpha": 1.0, "journal": False, **STUDY}
    refused(run, "it failed", probe.study, model, NEW if overwrite else OLD, **options)


def test_a_failure_leaves_no_new_folder(model, tmp_path, monkeypatch):
    monkeypatch.setattr(Causal, "log_probs", fail)
    refused(tmp_path, "it failed", probe.score, model, OLD, out=tmp_path / "a/b", cache=True)
    refused(tmp_path, "it failed", probe.score, model, OLD, cache=tmp_path / "a/b")


@pytest.mark.parametrize("bare", [False, True])
def test_an_interrupted_overwrite_keeps_the_old_and_goes_on(model, run, monkeypatch, bare):
    store = shutil.copytree(run / "activations", run.parent / "bare") if bare else run
    options = {"cache": store} if bare else {"out": run, "cache": True}
    honest, begun, before = caching.Cache.fill, [], snapshot(store, journal=False)

    def stop_at_the_second(self, part, *arguments):
        begun.append(part)
        if len(begun) == 2:
            raise KeyboardInterrupt
        return honest(self, part, *arguments)

    monkeypatch.setattr(caching.Cache, "fill", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        probe.score(model, NEW, overwrite=True, **options)
    assert snapshot(store).items() > before.items()
    assert probe.prune_stores(store)["reason"].tolist() == ["left by a writer"]
    probe.score(model, NEW, overwrite=True, **options)
    assert begun == [0, 1, 1] and probe.open_activations(store).suite.paradigms == ["new"]
    assert not list(store.rglob(".pairprobe*"))


def test_a_kill_at_any_step_of_an_overwrite_leaves_all_old_or_all_new(model, run, tmp_path):
    def results(folder):
        found, store = probe.open_run(folder), probe.open_activations(folder)
        report = found.report.read_bytes() if found.report.exists() else None
        tables = found.scores.frame.to_json(), found.probes is None, found.effects is None
        return tables, store.read(layer=1).tobytes(), report

    old = results(run)
    with as_if_killed(run, tmp_path / "killed") as states:
        probe.score(model, NEW[:3], out=run, cache=True, overwrite=True)
    ends = [[old, results(run)].index(results(state)) for state in states]
    assert ends == sorted(ends) and ends.count(0) > 1 and ends.count(1) > 8
    for state in states[ends.index(1) - 1 :][:2]:
        probe.score(model, NEW[:3], out=state, cache=True, overwrite=True)
        assert snapshot(state).keys() == snapshot(run).keys()


def test_a_file_that_comes_after_a_kill_is_left(model, run, tmp_path):
    with as_if_killed(run, tmp_path / "killed") as states:
        probe.score(model, NEW, out=run, overwrite=True)
    state = next(own for own in states if (own / ".pairprobe-pending.json").exists())
    for name in ("scores.parquet", "probes.parquet"):
        (state / name).write_text("mine")
    refused(state, r"scores\.parquet", probe.open_run, state)
    (state / "scores.parquet").unlink()
    assert probe.open_run(state).probes is None
    assert (state / "probes.parquet").read_text() == "mine"


def test_a_reader_never_mixes_two_runs(model, run, monkeypatch):
    honest, overwritten = RunFolder.read, []

    def overwrite_between_reads(self, table):
        if table == "probes" and not overwritten:
            overwritten.append(True)
            probe.score(model, NEW, out=run, overwrite=True)
        return honest(self, table)

    monkeypatch.setattr(RunFolder, "read", overwrite_between_reads)
    assert set(probe.open_run(run).scores.frame["paradigm"]) == {"new"}


@pytest.mark.parametrize(("pairs", "stays"), [(NEW, False), (OLD[:5], False), (OLD, True)])
def test_a_store_stays_only_with_its_own_pairs(model, run, command, pairs, stays):
    probe.score(model, pairs, out=run, overwrite=True, score_sample=5)
    status, _, error = command("sweep", run)
    assert (status == 0) == stays and ("no cached activations" in error) != stays
    assert (probe.open_run(run).probes is not None) == stays


def test_a_store_of_other_pairs_is_not_swept_into_a_run(model, run, tmp_path):
    refused(
        run, "store of the run", probe.score, model, NEW, cache=run / "activations", overwrite=True
    )
    probe.score(model, NEW, out=(mixed := tmp_path / "mixed"))
    shutil.copytree(run / "activations", mixed / "activations")
    refused(mixed, "activations of other pairs", probe.sweep, mixed, out=mixed)


def test_a_store_that_was_opened_before_an_overwrite_is_not_swept(model, run):
    store = probe.open_activations(run)
    store.read(layer=0)
    probe.score(model, NEW, out=run, overwrite=True)
    refused(run, "changed since it was opened", probe.sweep, store, out=run)


def test_a_report_is_written_under_the_lock_from_what_the_folder_holds(
    model, run, command, monkeypatch
):
    with exclusive(run):
        refused(run, "Another run is writing", probe.open_run(run).write_report)
        assert "Another run is writing" in command("report", run)[2]
    earlier, honest = probe.open_run(run), page.write_page
    probe.score(model, NEW, out=run, overwrite=True)

    def meanwhile(*arguments, **values):
        refused(run, "Another run is writing", probe.score, model, OLD, out=run, overwrite=True)
        return honest(*arguments, **values)

    monkeypatch.setattr(page, "write_page", meanwhile)
    assert ">new<" in earlier.write_report(progress=False).read_text(encoding="utf-8")


def test_an_edited_report_is_not_replaced(run):
    report = run / "report.html"
    report.write_bytes(report.read_bytes().replace(b"<body>", b"<body>My notes"))
    refused(run, "changed or damaged since", probe.open_run(run).write_report)


@pytest.fixture
def released(run):
    """The run with the manifest and the report as the first release wrote them."""
    manifest = json.loads((run / "run.json").read_text(encoding="utf-8"))
    manifest.pop("checksums", None)
    for name in ("reference_direction", "patched_examples"):
        (run / f"{name}.parquet").unlink()
    (run / "run.json").write_text(json.dumps(manifest))
    lines = (run / "report.html").read_bytes().splitlines(keepends=True)
    (run / "report.html").write_bytes(
        b"".join(own for own in lines if b"probe checksum" not in own)
    )
    return run


def test_a_released_run_is_extended_and_overwritten(model, released, tmp_path):
    before = len(probe.open_run(released).effects.frame)
    probe.patch(model, OLD, out=released, patch_sample=2, layers=1)
    assert len(probe.open_run(released).effects.frame) > before
    kept = shutil.copytree(RELEASED / "run", tmp_path / "v1")
    probe.score(model, NEW, out=kept, overwrite=True)
    left = {path.stem for path in (*kept.glob("*.parquet"), *kept.rglob("*.h5"))}
    assert left == {"pairs", "scores", "tokens"}


@pytest.mark.parametrize("name", ["pairs.parquet", "neurons.parquet", "report.html", None])
def test_a_released_manifest_proves_only_its_own_tables(model, released, name):
    if name:
        put_a_stranger(released / name)
    else:  # A table of ours, from an analysis that this run never had.
        shutil.copy(RELEASED / "run" / (name := "erasure.parquet"), released)
    refused(released, name, probe.score, model, NEW, out=released, overwrite=True)


@pytest.mark.parametrize("out", ["new/folder", "."])
def test_an_export_writes_all_its_files_or_none(run, tmp_path, command, monkeypatch, out):
    honest = WRITERS["csv"]
    monkeypatch.setitem(
        WRITERS, "csv", lambda t, path: (fail if "scores" in t else honest)(t, path)
    )
    (tmp_path / "accuracy_overall.csv").write_text("earlier")
    before = snapshot(tmp_path)
    assert "it failed" in command("export", run, "--out", tmp_path / out, "--overwrite")[2]
    assert snapshot(tmp_path) == before
