"""The function `score`, which runs a model on pairs and can cache its activations."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, overload

from activations.models.knockouts import Ablation
from activations.models.model import Model
from activations.network.turns import in_turn
from activations.sites import Site
from activations.store.changes import changing
from activations.store.claims import claimed
from activations.tokens.bags import Pooling
from activations.tokens.queries import Pll, Procedure
from paradigms.errors import OptionError, StorageError, as_path
from paradigms.items import Items
from paradigms.loading import load_suite
from paradigms.regions import ALL
from paradigms.suite import Suite
from paradigms.words import Segmenter
from probe.analyses.components.removal import CircuitSource, Directions, ablator
from probe.analyses.components.units import Named
from probe.analyses.scoring.items.result import Surprisals
from probe.analyses.scoring.job import ScoringJob
from probe.analyses.scoring.linking import ALPHA, Link, Linking, OwnLink
from probe.analyses.scoring.precision import Precision
from probe.analyses.scoring.result import Scores
from probe.analyses.scoring.saving import opened_for_scoring
from probe.analyses.scoring.unigrams import UnigramSource
from probe.storage.folder import RunFolder
from probe.storage.journal import Journal


@overload
def score(model: Model, suite: Items, **options: Any) -> Surprisals: ...
@overload
def score(model: Model, suite: Suite, **options: Any) -> Scores: ...
@in_turn  # type: ignore[misc]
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
    precision: Precision = "plain",
    bos: str | None = None,
    prefix: str | None = None,
    chat: bool | None = None,
    without_heads: Named | None = None,
    without_neurons: Named | None = None,
    without_directions: Directions | None = None,
    without_circuit: CircuitSource | None = None,
    ablation: Ablation | None = None,
    out: str | os.PathLike[str] | None = None,
    cache: str | os.PathLike[str] | bool | None = None,
    sites: Site | Iterable[Site] = "resid",
    layers: int | Iterable[int] | None = None,
    pooling: Pooling | Iterable[Pooling] = "mean",
    untrained: bool = True,
    reference: Any = None,
    placebos: Any = None,
    score_sample: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
) -> Scores | Surprisals:
    """Score both sentences of each pair with a model, and see whether it prefers the good one.

    A sentence's log-probability (LP) is the sum over its tokens. A causal model predicts each token
    from those before it, starting from one beginning-of-sentence token. A masked model predicts
    each token with that token masked, which costs one pass for each token. A linking function then
    turns LP into a score. The default is SLLN-LP, LP / tokens ** alpha (Liu et al. 2026).
    `Scores.rescore` defines the other functions, and can apply them later without the model.

    Args:
        model: A model from `load_model`.
        suite: The pairs or items, or anything that `load_suite` takes.
        link: The linking function: "slln_lp", "lp", "mean_lp", "pen_lp", "slor", "morcela", or a
            function of your own.
        alpha: The exponent of "slln_lp", from 0 (summed LP) to 1 (mean LP).
        beta: The weight of unigram log-probability in "morcela", as fitted for this model.
        gamma: The constant in "morcela", as fitted for this model.
        unigrams: The unigram table that "slor" and "morcela" need, or its file.
        region: Score only the tokens of the "critical" region, or of the region with this name.
            Pairs that lack it are left out, with a warning.
        pll: How a masked model computes its pseudo-log-likelihood. "original" masks one token at a
            time. "word-l2r" also masks the later tokens of the same word.
        segmenter: For "word-l2r", a function that cuts a sentence into a list of its words. By
            default, jieba segments Chinese.
        eos: Also score a causal model's end-of-sentence token.
        precision: "verified" scores in bfloat16 or TF32 where the device is faster in those, and
            scores the close pairs again in float32. The outcomes are then float32's, and the column
            `precision` says how each pair was scored. "plain" uses the model's own dtype.
        bos: For this call alone, the token that starts the input: "auto", "none" or a token. By
            default it is what `load_model` was given. To probe and patch under the same context,
            give this option and the next two to `load_model` or `Model.with_context` instead.
        prefix: For this call alone, a text to put before every sentence.
        chat: For this call alone, whether each sentence is a reply in the model's chat template.
        without_heads: Heads to knock out, by layer as in `{3: [4, 7]}`, or as texts such as "3.4".
            The scores then have a column `without`, and never share a run folder or a cache with
            those of the intact model. `knockout` adds the controls that a claim needs.
        without_neurons: Neurons to knock out, given in the same way.
        without_directions: Directions to knock out, from `fit_direction` or as saved files.
        without_circuit: A circuit whose edges are knocked out, or its saved file.
        ablation: What stands in for those parts: "zero", or by default their "mean" over the tokens
            of these sentences.
        out: A run folder in which to keep the scores. An interrupted call goes on where it stopped,
            and a call that fails leaves the folder's results as they were.
        cache: A folder in which to store the activations for `sweep`, or True to store them in
            `out`.
        sites: The places in each layer whose activations are cached: "resid" (the residual stream),
            "attn", "mlp", "head", "neuron", "query", "key", "value" or "mlp_input".
        layers: The layers to cache. By default, all of them.
        pooling: Which vectors are cached for a sentence: the "mean" over its tokens, that of its
            "last" token, the mean over each "region", that of each region's last token
            ("region_last"), or that of every "token".
        untrained: Also cache the untrained twin, which is the same architecture with random
            weights. It is a baseline for probes.
        reference: Pairs with other violations, on which `sweep` fits the direction behind the
            verdict "encoded", as anything that `load_suite` takes. The default is the built-in
            suite of the data's language, or if there is none the data's other phenomena. "run"
            always takes the other phenomena, and "none" caches no reference. A model computes a
            reference once, and later calls reuse it.
        placebos: Paradigms in which both sentences are acceptable, to use beside the built-in ones.
            A language other than Chinese or English needs at least 12.
        score_sample: Score only this many pairs of each paradigm. All pairs are still cached.
        seed: The seed of that sample, and of the twin's weights.
        overwrite: Once the new scores are ready, replace those in `out` and other activations in
            `cache`, and delete the results that rested on what is replaced.
        progress: Show a progress bar.

    Returns:
        The scores of each pair, and the log-probability of each token. For items with conditions,
        their `Surprisals` by region instead.

    Example:
        >>> scores = probe.score(model, suite, out="runs/first", cache=True)
        >>> scores.accuracy("paradigm")
    """
    folder = None if out is None else RunFolder(out)
    store = _store(cache, folder) if cache else None
    usual = (sites, layers, pooling) == ("resid", None, "mean")
    if store is None and not (usual and reference is None and placebos is None):
        raise OptionError(
            "Sites, layers, pooling, a reference and placebos say what to cache: add --cache, or "
            "in Python give cache= a folder."
        )
    model = Model.current(model).with_context(bos=bos, prefix=prefix, chat=chat)
    without = without_heads, without_neurons, without_directions, without_circuit
    if removal := ablator(model, suite := load_suite(suite), ablation, *without):
        model = removal.without(removal.parts)
    elif ablation is not None:
        raise OptionError(
            "An ablation needs parts to knock out, such as --without-head 3.4: name some."
        )
    job = ScoringJob(
        model,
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
        reference=reference,
        placebos=placebos,
        score_sample=score_sample,
        precision=precision,
        seed=seed,
    )
    if folder:
        with opened_for_scoring(folder, model, job.suite, job, ["score"] * overwrite) as writer:
            job.resume(writer.journal)
            writer.save("score", scores := job.run(progress=progress))
            writer.commit(progress=progress)
        return scores
    if job.cache is None:
        return job.run(progress=progress)
    home = job.cache.folder
    others = job.cache.referencing.misfits
    with (
        claimed(home, job.cache.settings, overwrite=overwrite, other_misfits=others) as claim,
        changing(home) as change,
    ):
        if claim.folder != home and (run := _run_around(home)):
            raise StorageError(
                f"{home} is the store of the run in {run}, whose results would outlive it: to "
                "replace both, give that folder as out, with cache=True."
            )
        job.cache.write_to(claim.folder)
        job.resume(Journal())
        scores = job.run(progress=progress)
        claim.hand_over(change)
        change.commit()
    return scores


def _run_around(store: Path) -> Path | None:
    """Return the run folder whose activation store this is, or None if the store stands alone."""
    for place in (store.absolute(), store.resolve()):
        if (run := RunFolder(place.parent)).started and run.activations == place:
            return run.path
    return None


def _store(cache: object, folder: RunFolder | None) -> Path:
    """Return the folder in which activations are cached, given the options `cache` and `out`."""
    if folder is None:
        if cache is True:
            raise OptionError("cache=True caches in a run folder: give out, or cache= a folder.")
        return as_path("A cache", cache)
    if cache is not True and as_path("A cache", cache).resolve() != folder.activations.resolve():
        raise OptionError("A run folder holds its own store: with out, say cache=True.")
    return folder.activations
