"""The public way to score."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from activations.models.model import Model
from activations.sites import Site
from activations.store.layout import Pooling
from activations.store.writer import claim
from activations.tokens.queries import Pll, Procedure
from activations.writing import exclusive
from paradigms.errors import OptionError, as_path
from paradigms.regions import ALL
from paradigms.suite import Suite
from paradigms.words import Segmenter
from probe.journal import Journal
from probe.runs.folder import RunFolder
from probe.runs.saving import opened_for_model, refresh_report, save_scores
from probe.scoring.job import ScoringJob
from probe.scoring.linking import ALPHA, Link, Linking, OwnLink
from probe.scoring.result import Scores
from probe.scoring.unigrams import UnigramSource


def score(
    model: Model,
    suite: Suite,
    *,
    link: Link | OwnLink = "slln_lp",
    alpha: float = ALPHA,
    beta: float | None = None,
    gamma: float | None = None,
    unigrams: UnigramSource | None = None,
    region: str = ALL,
    pll: Pll = "original",
    segmenter: Segmenter | None = None,
    eos: bool = False,
    out: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | bool | None = None,
    sites: Site | Iterable[Site] = "resid",
    layers: int | Iterable[int] | None = None,
    pooling: Pooling | Iterable[Pooling] = "mean",
    untrained: bool = True,
    score_sample: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> Scores:
    """Score each pair by SLLN-LP, LP / tokens ** alpha (Liu et al. 2026), or another `link`.

    LP is the sum of token log-probabilities: after one BOS for a causal model, and with each token
    masked in turn for a masked one, which costs one pass per token. pll="word-l2r" also masks the
    rest of the token's word, which for Chinese jieba or your `segmenter` finds. `eos` scores a
    causal model's EOS too. `Scores.rescore` explains the options from `link` to `region`, and
    applies others with no model.

    With `out`, the scores are also kept in that run folder, and a call that was interrupted goes on
    where it stopped. cache=True then caches there too.

    With `cache`, that folder receives the activations of `sites` at `layers`, pooled as `pooling`
    says, and unless `untrained` is off the same for a random-weight twin drawn from `seed`. Calling
    again goes on where an earlier call stopped. A folder that holds other activations is refused
    unless `overwrite` is set. `score_sample` scores only that many pairs of each paradigm, while
    all are cached.
    """
    folder = None if out is None else RunFolder(out)
    store = _store(cache, folder) if cache else None
    if store is None and (sites, layers, pooling) != ("resid", None, "mean"):
        raise OptionError("sites, layers and pooling say what to cache: give cache= a folder.")
    job = ScoringJob(
        model := Model.current(model),
        suite,
        linking=Linking(link, alpha, beta, gamma),
        procedure=Procedure(pll, segmenter, eos),
        unigrams=unigrams,
        region=region,
        cache=store,
        sites=sites,
        layers=layers,
        pooling=pooling,
        untrained=untrained,
        score_sample=score_sample,
        seed=seed,
    )
    if folder:
        with opened_for_model(folder, model, job.suite, scoring=job, overwrite=overwrite):
            save_scores(folder, scores := job.run(progress=progress))
            refresh_report(folder, progress=progress)
        return scores
    with exclusive(job.cache.folder) if job.cache else nullcontext():
        if job.cache:
            claim(job.cache.folder, job.cache.settings, overwrite=overwrite)
        job.resume(Journal())
        return job.run(progress=progress)


def _store(cache: object, folder: RunFolder | None) -> Path:
    if folder is None:
        if cache is True:
            raise OptionError("cache=True caches in a run folder: give out, or cache= a folder.")
        return as_path("A cache", cache)
    if cache is not True and as_path("A cache", cache).resolve() != folder.activations.resolve():
        raise OptionError("A run folder holds its own store: with out, say cache=True.")
    return folder.activations
