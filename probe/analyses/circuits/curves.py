"""Test sets of edges on one paradigm's held-out pairs, beside as many random edges."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from activations.edges import EdgeMask, Graph
from probe.analyses.circuits.measuring import Measurer, Metrics, work_of_keeping
from probe.analyses.patching.design import Design
from probe.analyses.patching.summary import effect_table
from probe.core.statistics.arrays import Indices
from probe.core.statistics.units import Units, units_of

# The shares of all edges at which every curve is measured.
_SHARES = 0, 0.001, 0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5, 1
# Random edges are drawn afresh for so many parts of the pairs, so that no one draw decides.
_DRAWS = 4
_HOW = pd.Series({"direction": "denoising", "metric": "built in"})


def sizes_of(graph: Graph, more: Iterable[int], most: int, *, usual: bool) -> list[int]:
    """List the sizes of a curve, up to the `most` that are ranked, with the `usual` ones or not."""
    shares = (int(share * len(graph)) for share in _SHARES if usual)
    return sorted({most, *(size for size in (*shares, *more) if size <= most)})


def mask_of(graph: Graph, edges: Indices) -> EdgeMask:
    """Mark the edges with these indices, which are those of `Ranking`."""
    mask = np.zeros(graph.every.size, bool)
    mask[edges] = True
    return mask.reshape(graph.every.shape)


@dataclass(frozen=True)
class Testing:
    """The pairs of one paradigm that are held out. `seed` decides which random edges they get."""

    designs: Sequence[Design]
    seed: int

    @cached_property
    def units(self) -> Units:
        return units_of([design.pair for design in self.designs])

    def work(self, sets: int) -> float:
        """Estimate the cost in tokens of one call of `of` or `at_random`, for so many sets."""
        return work_of_keeping(self.designs, sets)

    def of(self, measurer: Measurer, masks: Sequence[EdgeMask]) -> pd.DataFrame:
        """Give a row for each mask, with the share of the gap that its edges alone restore."""
        return self._effects(measurer.keeping(self.designs, masks))

    def at_random(self, measurer: Measurer, sizes: Sequence[int]) -> pd.DataFrame:
        """Give the same for so many random edges."""
        graph, parts = measurer.wiring.graph, self.units.clusters % _DRAWS
        count = len(parts)
        found = Metrics(np.empty(count), np.empty(count), np.empty((count, len(sizes))))
        for part in np.unique(parts).tolist():
            order = np.random.default_rng([self.seed, part]).permutation(
                np.flatnonzero(graph.every)
            )
            rows = np.flatnonzero(parts == part)
            masks = [mask_of(graph, order[:size]) for size in sizes]
            own = measurer.keeping([self.designs[row] for row in rows.tolist()], masks)
            for whole, piece in zip(found, own, strict=True):
                whole[rows] = piece
        return self._effects(found)

    def _effects(self, found: Metrics) -> pd.DataFrame:
        table = effect_table(found.base, found.source, found.patched, self.units, how=_HOW)
        misses = abs(found.patched - found.source[:, None]).mean(0)
        table["error"] = misses / max(abs(found.source - found.base).mean(), 1e-30)
        return table.assign(shifted_pairs=sum(design.shifted for design in self.designs))
