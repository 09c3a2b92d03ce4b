"""Score a suite, and cache its activations, in one sweep over the data."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from activations.files import BackgroundWriter, exclusive
from activations.models.model import Model
from activations.passes.batching import chunks
from activations.passes.sentences import Advance, token_log_probs
from activations.sites import Site
from activations.store.layout import Pooling, part_path
from activations.store.reader import stored_log_probs
from activations.store.writer import claim
from activations.tokens.alignment import align
from paradigms.errors import OptionError, as_path
from paradigms.loading import load_suite
from paradigms.suite import Suite
from probe.journal import Journal
from probe.progress import progress_bar
from probe.results import provenance
from probe.scoring.caching import PART_PAIRS, Cache
from probe.scoring.linking import Link, check_link
from probe.scoring.result import Scores
from probe.scoring.tables import PairLogProbs, check_finite, score_tables


def score(
    model: Model,
    suite: Suite,
    *,
    link: Link = "slln_lp",
    alpha: float = 0.5,
    cache: str | os.PathLike[str] | None = None,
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
    masked in turn for a masked one, which costs one pass per token.

    With `cache`, that folder receives the activations of `sites` at `layers`, pooled as `pooling`
    says, and unless `untrained` is off the same for a random-weight twin drawn from `seed`. Calling
    again goes on where an earlier call stopped. A folder that holds other activations is refused
    unless `overwrite` is set. `score_sample` scores only that many pairs of each paradigm, while
    all are cached.
    """
    if cache is None and (sites, layers, pooling) != ("resid", None, "mean"):
        raise OptionError("sites, layers and pooling say what to cache: give cache= a folder.")
    job = ScoringJob(
        Model.current(model),
        suite,
        link=link,
        alpha=alpha,
        cache=None if cache is None else as_path("A cache", cache),
        sites=sites,
        layers=layers,
        pooling=pooling,
        untrained=untrained,
        score_sample=score_sample,
        seed=seed,
    )
    with exclusive(job.cache.folder) if job.cache else nullcontext():
        if job.cache:
            claim(job.cache.folder, job.cache.settings, overwrite=overwrite)
        job.resume(Journal())
        return job.run(progress=progress)


class ScoringJob:
    """Making one checks every option and sentence, and touches no file."""

    def __init__(
        self,
        model: Model,
        suite: Suite,
        *,
        link: Link,
        alpha: float,
        cache: Path | None,
        sites: Site | Iterable[Site],
        layers: int | Iterable[int] | None = None,
        pooling: Pooling | Iterable[Pooling] = "mean",
        untrained: bool = True,
        score_sample: int | None,
        seed: int,
    ) -> None:
        self._model, suite = model, load_suite(suite)
        self._link, self._alpha, self._seed = check_link(link, alpha), float(alpha), int(seed)
        self.scored = suite.sample(score_sample, seed=seed)
        self.suite = suite if cache else self.scored
        self._sentences = [model.tokenizer.encode(pair) for pair in self.suite]
        keys = {pair.key for pair in self.scored}
        self._to_score = {index for index, pair in enumerate(self.suite) if pair.key in keys}
        self.cache: Cache | None = None
        if cache:
            twin = self._seed if untrained else None
            self.cache = Cache(
                cache,
                model,
                suite,
                sites=sites,
                layers=layers,
                pooling=pooling,
                untrained_seed=twin,
            )
        size = self.cache.part_size if self.cache else PART_PAIRS[model.kind]
        self._parts = list(chunks(range(len(self.suite)), size))
        self._known: dict[int, PairLogProbs] = {}
        self._cached: set[int] = set()
        self._journal = Journal()

    def resume(self, journal: Journal) -> None:
        """Take up what the journal and the cache's folder, once claimed, already hold."""
        self._journal = journal
        if self.cache:
            for part, indices in enumerate(self._parts):
                if (path := part_path(self.cache.folder, part)).exists():
                    self._cached.add(part)
                    stored = [values.tolist() for values in stored_log_probs(path)]
                    in_twos = zip(indices, chunks(stored, 2), strict=True)
                    self._known |= {index: both for index, both in in_twos if all(both)}
        for index in self._to_score - self._known.keys():
            if (found := journal.get(self._key(index))) is not None:
                self._known[index] = found

    @property
    def work(self) -> int:
        """About how many tokens have yet to go through the model."""
        masked, total = self._model.kind == "masked", 0
        for part, indices in enumerate(self._parts):
            passes = self.cache.passes if self.cache and part not in self._cached else 0
            for index in indices:
                unscored = index in self._to_score and index not in self._known
                for sentence in self._sentences[index]:
                    copies = unscored * len(sentence.scored) if masked else unscored and not passes
                    total += (passes + copies) * len(sentence.ids)
        return total

    def run(self, *, progress: bool) -> Scores:
        with (
            progress_bar("Scoring", self.work, show=progress) as advance,
            BackgroundWriter() as writer,
        ):
            for part, indices in enumerate(self._parts):
                self._run_part(part, indices, advance, writer)
        measured = (
            (align(self.suite[index], self._sentences[index]), self._known[index])
            for index in sorted(self._to_score)
        )
        frame, tokens = score_tables(measured, link=self._link, alpha=self._alpha)
        settings = {"link": self._link, "alpha": self._alpha, "seed": self._seed}
        source = provenance(self._model.provenance, self.scored, **settings)
        return Scores(frame=frame, tokens=tokens, provenance=source)

    def _run_part(
        self, part: int, indices: Sequence[int], advance: Advance, writer: BackgroundWriter
    ) -> None:
        unscored = [i for i in indices if i in self._to_score and i not in self._known]
        sentences = [sentence for index in unscored for sentence in self._sentences[index]]
        if self.cache and part not in self._cached:
            alignments = [align(self.suite[index], self._sentences[index]) for index in indices]
            found = self.cache.fill(part, alignments, sentences, advance, writer)
        else:
            found = token_log_probs(self._model, sentences, advance=advance)
        for index in unscored:
            self._known[index] = [found[s.ids].tolist() for s in self._sentences[index]]
        for index in self._to_score.intersection(indices):
            good, bad = self._known[index]
            check_finite(self.suite[index].label, [*good, *bad])
        self._journal.put({self._key(index): self._known[index] for index in unscored})

    def _key(self, index: int) -> str:
        return self._journal.key("score", self._model.identity, self.suite[index].sentences)
