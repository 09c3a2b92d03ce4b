"""The whole study: score, cache, probe, patch, report."""

import os
from collections.abc import Iterable

import pandas as pd

from activations.models.model import Model
from activations.sites import Site
from activations.store.reader import open_activations
from activations.tokens.queries import Pll, Procedure
from paradigms.loading import load_suite
from paradigms.regions import ALL
from paradigms.suite import Suite
from paradigms.words import Segmenter
from probe.patching.design import DesignName
from probe.patching.job import PatchingJob
from probe.patching.options import Method, Options
from probe.patching.summary import PREVIEW_BELOW
from probe.probing.job import ProbingJob
from probe.progress import announce
from probe.reporting.page import write_report
from probe.runs.folder import RunFolder
from probe.runs.forecast import forecast
from probe.runs.result import Study, gather, open_run
from probe.runs.saving import opened_for_model, save_effects, save_probes, save_scores
from probe.scoring.job import ScoringJob
from probe.scoring.linking import ALPHA, Link, Linking, OwnLink
from probe.scoring.unigrams import UnigramSource


def study(
    model: Model,
    suite: Suite,
    *,
    out: str | os.PathLike[str],
    link: Link | OwnLink = "slln_lp",
    alpha: float = ALPHA,
    beta: float | None = None,
    gamma: float | None = None,
    unigrams: UnigramSource | None = None,
    region: str = ALL,
    pll: Pll = "original",
    segmenter: Segmenter | None = None,
    eos: bool = False,
    score_sample: int | None = None,
    patch_sample: int | None = PREVIEW_BELOW,
    method: Method = "exact",
    design: DesignName | None = None,
    sites: Site | Iterable[Site] = "resid",
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> Study:
    """Score, cache, probe and patch `suite`, and write the tables and a report to the folder `out`.

    Every pair is cached, at `sites` and pooled by mean, and probed under every split.
    `score_sample` and `patch_sample` are pairs per paradigm, or None for all. Calling again goes on
    where an earlier call stopped. A folder that holds other results is refused unless `overwrite`
    is set. The options from `link` to `eos` are those of `score`, and do not affect patching.
    """
    folder, model, suite = RunFolder(out), Model.current(model), load_suite(suite)
    sites = [sites] if isinstance(sites, str) else list(sites)
    scoring = ScoringJob(
        model,
        suite,
        linking=Linking(link, alpha, beta, gamma),
        procedure=Procedure(pll, segmenter, eos),
        unigrams=unigrams,
        region=region,
        cache=folder.activations,
        sites=sites,
        score_sample=score_sample,
        seed=seed,
    )
    options = Options(method=method, design=design, seed=seed)
    patching = PatchingJob(model, suite, options, sites=sites, sample=patch_sample)
    with opened_for_model(folder, model, suite, scoring=scoring, overwrite=overwrite) as journal:
        if progress:
            announce(forecast(model, {"scoring": scoring.work, "patching": patching.work(journal)}))
        scores = scoring.run(progress=progress)
        save_scores(folder, scores)
        store = open_activations(folder.activations)
        probing = ProbingJob(store, seed=seed, device=str(model.device))
        probes = probing.run(journal, progress=progress)
        save_probes(folder, probes)
        effects = patching.run(journal, progress=progress)
        save_effects(folder, effects)
        write_report(open_run(folder.path), progress=progress)
    skipped = pd.concat([probes.skipped, effects.skipped], ignore_index=True)
    return gather(folder, scores, probes, effects, skipped)
