"""Measure cells of one pair, or find them in the journal, and say what that will cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import torch

from activations.models.model import Model
from activations.passes.sentences import token_log_probs
from activations.tokens.queries import Procedure
from probe.journal import Journal
from probe.patching.attribution import EMBEDDINGS, Estimator, attribute
from probe.patching.design import Cell, Design
from probe.patching.exact import patch_exactly
from probe.patching.unpatched import Unpatched
from probe.probing.directions import Direction
from probe.scoring.tables import check_finite

Method = Literal["exact", "attribution"]


class Measurement(NamedTuple):
    """In nats. `rest` is the part of LP(good) - LP(bad) that lies outside the metric."""

    source: float
    base: float
    rest: float
    patched: list[float]  # NaN for a cell that is not defined.


@dataclass(frozen=True)
class Measurer:
    """With `estimator` None it patches exactly."""

    model: Model
    journal: Journal
    estimator: Estimator | None = None
    steps: int = 0
    along: Direction | None = None

    def measure(self, design: Design, cells: Sequence[Cell]) -> Measurement:
        key = self._key(design, cells)
        if (found := self.journal.get(key)) is None:
            with torch.inference_mode(False):
                compute = partial(self._compute, design, cells)
                found = self.model.network.budget.retry(compute, smallest=max(design.lengths))
            self.journal.put({key: found})
        return Measurement(*found)

    def work(self, design: Design, cells: Sequence[Cell]) -> float:
        """About how many tokens' worth of whole forward passes `measure` will take."""
        if self.journal.get(self._key(design, cells)) is not None:
            return 0.0
        blocks = self.model.layers
        share = {c.point: 1 - min(c.point.layer, blocks - 1) / blocks for c in cells}
        if self.estimator is None:
            passes = sum(share[cell.point] for cell in cells if design.moves[cell.region])
        elif self.estimator == "plain":
            passes = 2
        else:
            passes = 2 * self.steps * (1 if design.token_for_token else sum(share.values()))
        rows = len(design.metric) if self.model.kind == "masked" else 1
        return (passes + 4) * rows * design.lengths[1]

    def _key(self, design: Design, cells: Sequence[Cell]) -> str:
        pair = design.alignment.pair.to_record()
        method = self.estimator, self.steps, self.along and self.along.fingerprint
        return self.journal.key("patch", self.model.identity, pair, method, cells)

    def _compute(self, design: Design, cells: Sequence[Cell]) -> Measurement:
        totals = {cell: 0.0 for cell in cells if design.moves[cell.region]}
        defined = list(totals)
        source = base = 0.0
        for trial in design.trials(self.model):
            runs = Unpatched(self.model.network, trial, {EMBEDDINGS, *(c.point for c in cells)})
            source, base = source + runs.source_metric, base + runs.base_metric
            if self.estimator is None:
                along = None if self.along is None else torch.tensor(self.along.vector)
                found = patch_exactly(runs, defined, design.moves, along)
            else:
                found = attribute(runs, defined, design, estimator=self.estimator, steps=self.steps)
            for cell, value in found.items():
                totals[cell] += value
        pair, sentences = design.alignment.pair, design.alignment.sentences
        queries = Procedure().queries(self.model.tokenizer, pair, sentences)
        log_probs = token_log_probs(self.model, queries)
        good, bad = (math.fsum(log_probs[query]) for query in queries)
        check_finite(pair.label, [good, bad, *totals.values()])
        patched = [totals.get(cell, math.nan) for cell in cells]
        return Measurement(source, base, good - bad - (source - base), patched)
