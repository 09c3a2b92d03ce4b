"""The commands. Each imports what it needs when it runs, so `--help` and `pairs` load no torch."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import probe
from paradigms.fingerprints import fingerprint
from probe.cli import options as o

if TYPE_CHECKING:
    from probe.runs.folder import RunFolder

app = typer.Typer(
    help="Score minimal pairs with a language model, and find where it encodes the contrast.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def study(
    model: o.ModelName = o.DEFAULT_MODEL,
    data: Annotated[list[str] | None, typer.Option(help=o.DATA_HELP)] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder; under runs/ if unset.")] = None,
    paradigms: o.Paradigms = None,
    phenomena: o.Phenomena = None,
    sample: o.Sample = None,
    score_sample: o.ScoreSample = None,
    patch_sample: o.PatchSample = None,
    seed: o.Seed = 0,
    link: o.Link = "slln_lp",
    alpha: o.Alpha = 0.5,
    method: o.Method = "exact",
    sites: o.Sites = None,
    revision: o.Revision = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    backend: o.Backend = "transformer-lens",
    overwrite: o.Overwrite = False,
    progress: o.Progress = True,
) -> None:
    """Score, cache, probe, patch and report.

    Without --data this is a first look at the built-in anaphor and ba paradigms: of each it caches 100 pairs, scores 20 and patches 4. With --data it patches 20 a paradigm, and with --data or --sample it scores all that it caches.
    """  # noqa: E501 (a line break would show in the help)
    if not data:
        phenomena = phenomena if paradigms or phenomena else ["anaphor", "ba"]
        if sample is None:
            sample, score_sample = 100, _or(score_sample, 20)
    patch_sample = _or(patch_sample, 20 if data else 4)
    suite = probe.load_suite(
        data or "zh", paradigms=paradigms, phenomena=phenomena, sample=sample, seed=seed
    )
    loaded = _load(model, revision, device, dtype, backend, progress)
    settings: dict[str, Any] = {
        "sites": sites or ["resid"],
        "score_sample": score_sample,
        "seed": seed,
    }
    if out is None:
        stamp = fingerprint(loaded.identity, suite.fingerprint, settings)[:8]
        out = Path("runs", re.sub(r"[^\w.-]", "_", f"{Path(model).name}-{suite[0].suite}-{stamp}"))
    settings |= {"link": link, "alpha": alpha, "method": method, "patch_sample": patch_sample}
    result = probe.study(loaded, suite, out=out, overwrite=overwrite, progress=progress, **settings)

    from probe.cli.output import show_study

    show_study(result)


@app.command()
def pairs(
    data: Annotated[list[str], typer.Argument(help=o.DATA_HELP)],
    paradigms: o.Paradigms = None,
    phenomena: o.Phenomena = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
) -> None:
    """Print the pairs as read, with their regions, as JSON Lines."""
    suite = probe.load_suite(
        data, paradigms=paradigms, phenomena=phenomena, sample=sample, seed=seed
    )
    for pair in suite:  # Bytes, since JSON Lines is UTF-8 whatever the terminal's encoding.
        sys.stdout.buffer.write(json.dumps(pair.to_record(), ensure_ascii=False).encode() + b"\n")
    sys.stdout.flush()


@app.command()
def score(
    data: o.Data,
    out: o.Out,
    model: o.ModelName = o.DEFAULT_MODEL,
    cache: Annotated[bool, typer.Option("--cache", help="Cache activations too.")] = False,
    sites: o.Sites = None,
    layers: o.Layers = None,
    pooling: Annotated[
        list[str] | None, typer.Option(help="mean, last, region or token. Repeatable.")
    ] = None,
    untrained: Annotated[bool, typer.Option(help="Cache a random-weight twin too.")] = True,
    paradigms: o.Paradigms = None,
    phenomena: o.Phenomena = None,
    sample: o.Sample = None,
    score_sample: o.ScoreSample = None,
    seed: o.Seed = 0,
    link: o.Link = "slln_lp",
    alpha: o.Alpha = 0.5,
    revision: o.Revision = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    backend: o.Backend = "transformer-lens",
    overwrite: o.Overwrite = False,
    progress: o.Progress = True,
) -> None:
    """Score pairs, and with --cache store their activations for sweep."""
    if not cache and (sites or layers or pooling):
        raise typer.BadParameter("--site, --layer and --pooling say what to cache: add --cache.")
    suite = probe.load_suite(
        data, paradigms=paradigms, phenomena=phenomena, sample=sample, seed=seed
    )
    loaded = _load(model, revision, device, dtype, backend, progress)

    from probe.cli.output import show_scores
    from probe.runs.folder import RunFolder
    from probe.runs.saving import opened_for_model, save_scores
    from probe.scoring.job import ScoringJob

    folder = RunFolder(out)
    settings: dict[str, Any] = {
        "link": link,
        "sites": sites or "resid",
        "pooling": pooling or "mean",
    }
    job = ScoringJob(
        loaded,
        suite,
        alpha=alpha,
        cache=folder.activations if cache else None,
        layers=layers or None,
        untrained=untrained,
        score_sample=score_sample,
        seed=seed,
        **settings,
    )
    with opened_for_model(folder, loaded, job.suite, scoring=job, overwrite=overwrite):
        scores = job.run(progress=progress)
        save_scores(folder, scores)
        _refresh_report(folder, progress)
    show_scores(scores, folder.path)


@app.command()
def sweep(
    run: Annotated[Path, typer.Argument(help="A run folder with cached activations.")],
    split: Annotated[str, typer.Option(help="Hold out: pair, paradigm or phenomenon.")] = "pair",
    sites: o.Sites = None,
    layers: o.Layers = None,
    positions: Annotated[
        list[str] | None, typer.Option("--position", help="mean, last or a region. Repeatable.")
    ] = None,
    folds: Annotated[int, typer.Option(help="Folds of the split by pair.")] = 5,
    seed: o.Seed = 0,
    progress: o.Progress = True,
) -> None:
    """Probe each cached layer, beside the baselines. Needs no model."""
    from probe.cli.output import show_probes
    from probe.probing.job import ProbingJob
    from probe.runs.folder import RunFolder
    from probe.runs.saving import opened_for_store, save_probes

    store = probe.open_activations(run)
    folder = RunFolder(store.path.parent if store.path.name == "activations" else run)
    settings: dict[str, Any] = {"splits": [split], "sites": sites or None, "layers": layers or None}
    job = ProbingJob(store, positions=positions, folds=folds, seed=seed, **settings)
    job.require_work()
    with opened_for_store(folder, store) as journal:
        probes = job.run(journal, progress=progress)
        save_probes(folder, probes)
        _refresh_report(folder, progress)
    show_probes(probes, folder.path)


@app.command()
def patch(
    data: o.Data,
    out: o.Out,
    model: o.ModelName = o.DEFAULT_MODEL,
    method: o.Method = "exact",
    estimator: Annotated[
        str, typer.Option(help="For attribution: integrated or plain.")
    ] = "integrated",
    sites: o.Sites = None,
    layers: o.Layers = None,
    paradigms: o.Paradigms = None,
    phenomena: o.Phenomena = None,
    sample: o.Sample = None,
    patch_sample: o.PatchSample = None,
    seed: o.Seed = 0,
    revision: o.Revision = None,
    device: o.Device = None,
    dtype: o.Dtype = "float32",
    backend: o.Backend = "transformer-lens",
    overwrite: o.Overwrite = False,
    progress: o.Progress = True,
) -> None:
    """Patch the good sentence's activations into the bad one, by layer and region."""
    suite = probe.load_suite(
        data, paradigms=paradigms, phenomena=phenomena, sample=sample, seed=seed
    )
    suite = suite.sample(patch_sample, seed=seed)
    loaded = _load(model, revision, device, dtype, backend, progress)

    from probe.cli.output import show_effects
    from probe.patching.job import PatchingJob
    from probe.runs.folder import RunFolder
    from probe.runs.saving import opened_for_model, save_effects

    folder = RunFolder(out)
    settings: dict[str, Any] = {"method": method, "estimator": estimator, "sites": sites or "resid"}
    job = PatchingJob(loaded, suite, layers=layers or None, seed=seed, **settings)
    job.require_work()
    with opened_for_model(folder, loaded, suite, overwrite=overwrite) as journal:
        effects = job.run(journal, progress=progress)
        save_effects(folder, effects)
        _refresh_report(folder, progress)
    show_effects(effects, folder.path)


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders.")], progress: o.Progress = True
) -> None:
    """Write report.html in each run folder, from the tables that it holds."""
    from probe.reporting.page import write_report

    for run in [probe.open_run(path) for path in runs]:
        print(f"Report: {write_report(run, progress=progress)}")


def _refresh_report(folder: "RunFolder", progress: bool) -> None:
    """An earlier report must not stay beside tables that it no longer shows."""
    if folder.report.exists():
        from probe.reporting.page import write_report

        write_report(probe.open_run(folder.path), progress=progress)


def _or(value: int | None, default: int) -> int:
    return default if value is None else value


def _load(
    name: str, revision: str | None, device: str | None, dtype: str, backend: Any, progress: bool
) -> "probe.Model":
    return probe.load_model(
        name, revision=revision, device=device, dtype=dtype, backend=backend, progress=progress
    )
