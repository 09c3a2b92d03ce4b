"""Erase a feature from one paradigm, at one layer or at many at once, and tabulate the outcome."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from activations.sites import Point
from activations.tokens.alignment import Alignment
from paradigms.errors import DataError
from paradigms.regions import ALL
from probe.analyses.erasure.columns import AT_ONCE
from probe.analyses.erasure.concepts import concept_of
from probe.analyses.erasure.conclusions import (
    CUE_UNREAD,
    NO_CUE,
    Measured,
    accuracies,
    conclude,
    summarise,
)
from probe.analyses.erasure.erasers import (
    Scored,
    fit_eraser,
    log_probs_without,
    random_like,
    scored,
    share_remaining,
)
from probe.analyses.erasure.readings import cue_is_read, inputs_of, reading_for
from probe.analyses.erasure.scrubbing import Scrubbing
from probe.analyses.patching.holding_out import Row, SplitParadigm, in_folds
from probe.analyses.probing.targets import GRAMMATICALITY
from probe.analyses.scoring.linking import Linking
from probe.analyses.scoring.tables import check_finite
from probe.core.phrases import span_text
from probe.core.statistics.arrays import Floats, Mask
from probe.storage.journal import Journal


@dataclass(frozen=True)
class ErasureJob:
    """The erasure of one feature from one paradigm.

    Attributes:
        paradigm: The model, the usable pairs, and which of those are held out.
        alignments: For each pair, its tokens and the region of each.
        target: The feature to erase, or "grammaticality".
        region: The region whose tokens are changed, or "all".
        linking: How a sentence's log-probability becomes its score.
    """

    paradigm: SplitParadigm
    alignments: Sequence[Alignment]
    target: str
    region: str
    linking: Linking

    def require_two_values(self, *, in_training: bool) -> None:
        """Refuse a feature that never varies: in the training pairs, or else in all the pairs."""
        pairs, split = self.paradigm.pairs, self.paradigm.split
        if len(set(self._labels(split.train if in_training else range(len(pairs))))) < 2:
            raise DataError(
                f"{self.target} has one value in {'the training' if in_training else 'all the'} "
                f"pairs of {pairs[0].paradigm}, so there is nothing to erase: give more pairs, or "
                "leave that paradigm out."
            )

    def one_layer(self, point: Point, journal: Journal) -> Iterator[Row]:
        """Erase at one layer, and score the held-out pairs.

        There are three rows: with nothing erased, with the target erased, and with a random
        subspace of the same rank erased.
        """
        paradigm, test = self.paradigm, self.paradigm.split.test
        how = self.target, self.region, point, test, paradigm.seed
        measure = self._within_memory(partial(self._measure_one_layer, point))
        rank, remaining, log_probs = paradigm.resumed(journal, "erase", how, compute=measure)
        tokens = [side.tokens for index in test for side in self._sentences[index]]
        margins = {name: self._margins(own, tokens) for name, own in log_probs.items()}
        differ = self._differ[test]
        correct = {name: np.where(differ, own > 0, 0.0) for name, own in margins.items()}
        baselines = {"nothing": [], "target": ["nothing", "random"], "random": ["nothing"]}
        for name, others in baselines.items():
            row = paradigm.row(len(test)) | {"layer": point.layer, "erased": name}
            row |= {"rank": 0 if name == "nothing" else rank, "margin": margins[name].mean()}
            row["remaining"] = remaining if name == "target" else None
            yield row | accuracies(correct, name, others, paradigm.units.take(test))

    def at_once(self, points: Sequence[Point], journal: Journal) -> list[Row]:
        """Erase at all of `points` in the same pass, and give one row with the conclusion.

        Every pair is scored once, with erasers that were fitted on the pairs of other folds.
        """
        paradigm, objective = self.paradigm, self.paradigm.model.objective
        layers = span_text([point.layer for point in points])
        row = paradigm.row(len(paradigm.pairs)) | {"erased": AT_ONCE, "layers": layers}
        if (concept := concept_of(paradigm.pairs, self.target, self.region)) is None:
            return [row | {"conclusion": "inconclusive", "reason": NO_CUE}]
        reading = reading_for(self.alignments, concept, objective)
        inputs = list(inputs_of(self.alignments, concept, reading, objective))
        regions = "all regions" if ALL in concept.regions else " and ".join(concept.regions)
        row |= {"feature": concept.name, "regions": regions, "read": reading}
        if self.target == GRAMMATICALITY and not cue_is_read(self.alignments, inputs, objective):
            return [row | {"conclusion": "inconclusive", "reason": CUE_UNREAD.format(regions)}]
        units, seed = paradigm.units, paradigm.seed
        folds = in_folds(units, paradigm.held_out, seed)

        def measure() -> Measured:
            network, split = paradigm.model.network, {"units": units.clusters, "folds": folds}
            found = Scrubbing(network, inputs, points, **split, seed=seed).measure()
            self._require_finite(found["log_probs"].values())
            return found

        how = concept, points, folds.tolist(), seed
        compute = self._within_memory(measure)
        measured = paradigm.resumed(journal, "erase at once", how, compute=compute)
        tokens = np.bincount([2 * own.pair + side for own in inputs for *_, side in own.reads])
        margins = {
            name: np.where(self._differ, self._margins(own, tokens), 0.0)
            for name, own in measured["log_probs"].items()
        }
        row |= summarise(margins, measured, units)
        row["conclusion"], row["reason"] = conclude(row)
        return [row]

    def _within_memory(self, measure: Callable[[], Any]) -> Callable[[], Any]:
        """Make `measure` start again with smaller batches whenever memory runs out."""
        longest = max(len(side.ids) for own in self.alignments for side in own.sentences)
        return partial(self.paradigm.model.network.budget.retry, measure, smallest=longest)

    def _measure_one_layer(self, point: Point) -> tuple[int, float, dict[str, list[float]]]:
        """Fit an eraser on the training pairs, and run the held-out pairs through it.

        Returns the eraser's rank, the share of the feature that it leaves in the held-out tokens,
        and the held-out sentences' log-probabilities by what was erased.
        """
        split, network, seed = self.paradigm.split, self.paradigm.model.network, self.paradigm.seed
        train, test = ([side for n in own for side in self._sentences[n]] for own in split[:2])
        eraser, rank = fit_eraser(network, train, self._labels(split.train), point)
        remaining = share_remaining(eraser, network, test, self._labels(split.test), point)
        # A new subspace is drawn for each pair and its mirror, so the interval covers that choice.
        drawn = {unit: random_like(eraser, rank, seed + int(unit)) for unit in split.units}
        random = [drawn[unit] for unit in split.units.repeat(2)]
        erasers = {"target": [eraser] * len(test), "random": random}
        found = log_probs_without(network, test, point, erasers)
        self._require_finite(found.values())
        return rank, remaining, found

    @cached_property
    def _sentences(self) -> list[tuple[Scored, Scored]]:
        return [scored(own, self.region, self.paradigm.model.objective) for own in self.alignments]

    @cached_property
    def _differ(self) -> Mask:
        """For each pair, whether its sentences have different tokens. If not, it is a tie."""
        return np.array([own.sentences[0].ids != own.sentences[1].ids for own in self.alignments])

    def _labels(self, indices: Iterable[int]) -> list[str]:
        """Return the target's value in the good and then the bad sentence of each pair given."""
        if self.target == GRAMMATICALITY:
            return [label for _ in indices for label in ("good", "bad")]
        return [value for n in indices for value in self.paradigm.pairs[n].features[self.target]]

    def _margins(self, log_probs: ArrayLike, tokens: ArrayLike) -> Floats:
        """Return each pair's margin: the score of its good sentence minus that of its bad one.

        Both arguments have an entry for each sentence, with each pair's good one first.
        """
        frame = pd.DataFrame(np.reshape(log_probs, (-1, 2)), columns=["lp_good", "lp_bad"])
        frame[["tokens_good", "tokens_bad"]] = np.reshape(tokens, (-1, 2))
        judged = self.linking.judge(frame)
        return np.asarray(judged["score_good"] - judged["score_bad"])

    def _require_finite(self, log_probs: Iterable[list[float]]) -> None:
        check_finite(self.paradigm.pairs[0].label, (value for own in log_probs for value in own))
