"""Measure pairs under cut edges, reusing what the journal already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from activations.edges import EdgeMask
from activations.models.model import Model
from activations.network.batching import chunks
from activations.network.wiring import Wiring
from activations.objectives.sentences import Advance, ignore
from paradigms.fingerprints import fingerprint
from paradigms.regions import ALL
from probe.analyses.circuits.edge_patching import EdgeBatch, Place, batches
from probe.analyses.patching.design import Design
from probe.analyses.scoring.tables import check_finite
from probe.core.statistics.arrays import Floats
from probe.storage.journal import Journal

# So many edges are patched one by one between two saves.
_EDGES_AT_ONCE = 250
# In plain passes: recording the nodes of both inputs, and one run with edges cut.
_RECORDING_COST, _CUTTING_COST = 4, 4


class Metrics(NamedTuple):
    """Each pair's metric on its source, on its base, and `patched`, with axes (pair, patch)."""

    source: Floats
    base: Floats
    patched: Floats


@dataclass(frozen=True)
class Measurer:
    """Measures pairs in the model `model`, whose edges `wiring` describes.

    `advance` is told of the work done, in tokens that pass through the whole model.
    """

    model: Model
    wiring: Wiring
    journal: Journal
    advance: Advance = ignore

    def singly(
        self, designs: Sequence[Design], edges: Sequence[Place], region: str = ALL
    ) -> Metrics:
        """Cut each edge alone, at the tokens of `region`."""
        order = sorted(range(len(edges)), key=edges.__getitem__)
        parts = []
        for own in chunks([edges[n] for n in order], _EDGES_AT_ONCE):
            measure = partial(EdgeBatch.singly, edges=own, region=region)
            parts.append(self._measured(designs, ["singly", own, region], measure))
            self.advance(len(own) * tokens_of(designs) / 2)
        patched = np.hstack([own.patched for own in parts])[:, np.argsort(order)]
        return parts[0]._replace(patched=patched)

    def keeping(self, designs: Sequence[Design], masks: Sequence[EdgeMask]) -> Metrics:
        """Keep the edges of each mask in turn, and cut all the others."""

        def measure(batch: EdgeBatch) -> Tensor:
            return torch.column_stack([batch.keeping(mask) for mask in masks])

        names = [fingerprint(np.packbits(mask).tobytes().hex()) for mask in masks]
        found = self._measured(designs, ["keeping", names], measure)
        self.advance(work_of_keeping(designs, len(masks)))
        return found

    def key(self, designs: Sequence[Design], *how: object) -> str:
        """Make the journal's key for a measurement of these pairs."""
        inputs = [[(r.source, r.base, r.reads, r.groups) for r in own.runs] for own in designs]
        return self.journal.key("edges", self.model.identity, inputs, *how)

    def within_memory(self, designs: Sequence[Design], compute: Callable[[], object]) -> object:
        """Call `compute`, which starts again with smaller batches whenever memory runs out."""
        longest = max(len(run.source) for design in designs for run in design.runs)
        with torch.inference_mode(False):
            return self.wiring.network.budget.retry(compute, smallest=longest)

    def _measured(
        self, designs: Sequence[Design], how: object, measure: Callable[[EdgeBatch], Tensor]
    ) -> Metrics:
        def compute() -> list[list[float]]:
            runs = [run for design in designs for run in design.runs]
            parts = [
                torch.column_stack([b.source, b.base, measure(b)])
                for b in batches(self.wiring, runs)
            ]
            by_pair = torch.cat(parts).split([len(design.runs) for design in designs])
            sums = [own.sum(0).tolist() for own in by_pair]
            for design, own in zip(designs, sums, strict=True):
                check_finite(design.pair.label, own)
            return sums

        found = np.array(
            self.journal.kept(self.key(designs, how), partial(self.within_memory, designs, compute))
        )
        return Metrics(found[:, 0], found[:, 1], found[:, 2:])


def tokens_of(designs: Sequence[Design]) -> int:
    return sum(design.tokens for design in designs)


def work_of_keeping(designs: Sequence[Design], masks: int) -> float:
    """Estimate the cost of `Measurer.keeping`, in tokens that pass through the whole model."""
    return (_RECORDING_COST + _CUTTING_COST * masks) * tokens_of(designs)
