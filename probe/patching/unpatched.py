"""Some runs as they are without a patch, from which patched runs start."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from activations.backends.base import Hook
from activations.models.network import Gradients, Network
from activations.passes.batching import chunks
from activations.passes.rows import Rows
from activations.sites import Point
from probe.patching.design import Cell, Run
from probe.patching.metrics import OwnMetric, own_sums, weighted_sums

EMBEDDINGS = Point("resid", 0)


class _Side(NamedTuple):
    metrics: Tensor
    activations: dict[Point, Tensor]


class Unpatched:
    """`base` and `donor` hold activations of axes (run, token, width), padded on the right.

    The donor is the source, unless the runs name another or `means` has a row for each region.
    """

    def __init__(
        self,
        network: Network,
        runs: Sequence[Run],
        points: Iterable[Point],
        *,
        metric: OwnMetric | None = None,
        means: Mapping[Point, Tensor] | None = None,
    ) -> None:
        self.network, self.runs, self.metric = network, runs, metric
        self.blocks = network.architecture.blocks
        self._good: dict[int, Tensor] = {}
        wanted = set(points)
        starts = {Point("resid", self.network.architecture.start_of(point)) for point in wanted}
        sides = {"source": set() if runs[0].ablated else wanted, "base": wanted | starts}
        order = ("base", "source") if runs[0].noising else ("source", "base")  # The good one first.
        found = {side: self._observe(side, sides[side]) for side in order}
        self.source_metrics, self.donor = found["source"]
        self.base_metrics, self.base = found["base"]
        if means is not None:
            self.donor = {p: means[p].to(self.base[p]).expand(len(runs), -1, -1) for p in wanted}
        elif runs[0].donor is not None:
            self.donor = self._observe("donor", wanted).activations

    @property
    def size(self) -> int:
        """How many of the runs go into one pass."""
        tokens = max(len(ids or ()) for r in self.runs for ids in (r.source, r.base, r.donor))
        slots = max(len(run.reads) for run in self.runs)
        kept = 4 * self.network.vocabulary if self.metric else 0
        return self.network.budget.count(tokens=tokens, slots=slots, kept=kept)

    def by_unit(self, cell: Cell, value: Tensor) -> Tensor:
        """A view with the last axis split in two: heads or neurons or one whole, and their size."""
        units = self.network.architecture.heads if cell.point.site == "head" else value.shape[-1]
        return torch.unflatten(value, -1, (1 if cell.unit is None else units, -1))

    def rerun(
        self, indices: Sequence[int], hooks: Mapping[Point, Hook], *, gradients: Gradients = False
    ) -> Tensor:
        """The metrics of these runs' bases, run again from the earliest hook on."""
        rows = self._rows(indices, "base")
        start = Point("resid", min(self.network.architecture.start_of(point) for point in hooks))
        resid = self.base[start][list(indices), : rows.ids.shape[1]]
        then = hooks.get(start, lambda activation: activation)
        values = self.network.log_probs(
            rows,
            {**hooks, start: lambda _: then(resid)},
            start=start.layer,
            gradients=gradients,
            whole=self.metric is not None,
        )
        with torch.set_grad_enabled(bool(gradients)):
            return self._sums(values, rows, indices, "base")

    def _rows(self, indices: Sequence[int], side: str) -> Rows:
        runs = [self.runs[index] for index in indices]
        read = [] if side == "donor" else runs
        reads = [[(getattr(own, side), own.token) for own in run.reads] for run in read]
        return Rows.padded([getattr(run, side) for run in runs], reads)

    def _sums(self, values: Tensor, rows: Rows, indices: Sequence[int], side: str) -> Tensor:
        runs = [self.runs[index] for index in indices]
        if self.metric is None:
            return weighted_sums(values, runs)
        if any(index not in self._good for index in indices):
            counts = [len({getattr(read, side) for read in run.reads}) for run in runs]
            self._good.update(zip(indices, values.split(counts), strict=True))
        good = torch.cat([self._good[index] for index in indices])
        return own_sums(self.metric, values, rows, runs, good)

    def _observe(self, side: str, points: set[Point]) -> _Side:
        metrics, kept = [torch.zeros(0, dtype=torch.float64)], defaultdict(list)
        longest = max(len(getattr(run, side)) for run in self.runs)
        for indices in chunks(range(len(self.runs)), self.size):
            rows = self._rows(indices, side)
            values, seen = self.network.observe(rows, points, whole=self.metric is not None)
            if side != "donor":
                metrics.append(self._sums(values, rows, indices, side).detach())
            for point, value in seen.items():
                kept[point].append(pad(value, (0, 0, 0, longest - value.shape[1])))
        return _Side(torch.cat(metrics), {point: torch.cat(own) for point, own in kept.items()})
