"""The command of each analysis, which is made from its record, and the command `study`."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import probe
from paradigms.fingerprints import fingerprint
from paradigms.items import as_scored
from probe.analyses.patching import record as patching
from probe.analyses.scoring import record as scoring
from probe.cli import options as o
from probe.core.analysis import Analysis, loaded, source_of
from probe.core.options import SEED, SITES

# These are crossed, with targets of one character, which are the cheapest to patch.
_FIRST_LOOK = ["anaphor_gender", "anaphor_person", "anaphor_c_command"]
_FIRST_LOOK += ["ba_bei_animacy", "ba_transitivity"]
_STUDY = (scoring.SCORE_SAMPLE, patching.PATCH_SAMPLE, patching.METHOD, patching.DESIGN, SITES)
_JUDGING = (*scoring.LINKING, scoring.REGION, scoring.PLL, scoring.EOS, scoring.PRECISION)
_SCORING = (*_JUDGING, *scoring.FOR_VERDICTS)
_Folder = Annotated[Path, typer.Argument(help="A run folder with cached activations.")]
_Folders = Annotated[
    list[Path], typer.Argument(help="Run folders of one model. The first gets the result.")
]
_ELSEWHERE = o.OUT._replace(default=None, help="Another run folder, to receive the results.")


def command_of(analysis: Analysis) -> o.Command:
    """Make the command that runs an analysis into a run folder, and prints its summary."""

    def run(inputs: list[Any], out: Path, given: o.Given) -> None:
        from probe.cli.output import show_result

        options = o.values(given, (*analysis.options, o.OVERWRITE, o.PROGRESS))
        result = loaded(analysis.function)(*inputs, out=out, **options)
        show_result(source_of(result, analysis.name), result, out)

    def on_model(**given: Any) -> None:
        suite = o.suite(given["data"], given)
        if analysis.screen:
            options = o.values(given, analysis.options)
            loaded(analysis.screen)(partial(o.architecture, given), given["model"], options)
        run([o.model(given), suite], given["out"], given)

    def on_store(folder: _Folder, **given: Any) -> None:
        store = probe.open_activations(folder)
        run([store], given["out"] or _run_of(store, folder), given)

    def on_stores(folders: _Folders, **given: Any) -> None:
        first = probe.open_activations(folders[0])
        run([[first, *folders[1:]]], given["out"] or _run_of(first, folders[0]), given)

    if analysis.reads == "model":
        options = (o.DATA, o.OUT, o.MODEL, *o.SAMPLING, *analysis.options, *o.READING, *o.LOADING)
        return o.taking(*options, o.OVERWRITE)(on_model)
    command = on_store if analysis.reads == "store" else on_stores
    return o.taking(_ELSEWHERE, *analysis.options, o.OVERWRITE, o.PROGRESS)(command)


@o.taking(
    o.MODEL,
    o.DATA._replace(default=None),
    o.OUT._replace(default=None, help="The run folder. By default it is a new one under runs/."),
    *(*o.SAMPLING, *_STUDY, *_SCORING, *o.READING, *o.LOADING, o.OVERWRITE),
)
def study(*, data: list[str] | None, **given: Any) -> None:
    """Score, cache, probe and patch, and write the report.

    Without --data this is a first look at five built-in anaphor and ba paradigms: of each it caches 100 pairs, and scores and patches 20. With --data or --sample it scores all that it caches.
    """  # noqa: E501 (a line break would show in the help)
    from probe.cli.output import show_study

    if not data and not (given["paradigms"] or given["phenomena"]):
        given["paradigms"] = _FIRST_LOOK
    if not data and given["sample"] is None:
        given["sample"] = 100
        given["score_sample"] = 20 if given["score_sample"] is None else given["score_sample"]
    suite, model = o.suite(data or "zh", given), o.model(given)
    options = o.values(given, (*_STUDY, *_SCORING, SEED, o.OVERWRITE, o.PROGRESS))
    if (out := given["out"]) is None:
        settings = {"sites": given["sites"] or ["resid"], "score_sample": given["score_sample"]}
        settings |= o.values(given, (SEED, *scoring.FOR_VERDICTS))
        how = given["pll"], given["eos"], given["region"]
        stamp = fingerprint(model.identity, suite.fingerprint, settings, *how)[:8]
        name = f"{Path(given['model']).name}-{as_scored(suite)[0].suite}-{stamp}"
        out = Path("runs", re.sub(r"[^\w.-]", "_", name))
    show_study(probe.study(model, suite, out=out, **options))


def _run_of(store: "probe.ActivationStore", named: Path) -> Path:
    """Give the run folder around a store, which the user may have named by either folder."""
    return store.path.parent if store.path.name == "activations" else named
