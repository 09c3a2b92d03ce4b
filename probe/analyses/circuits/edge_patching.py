"""Run a batch of inputs while chosen edges carry the values of another input.

The model always runs on the *source*. An edge that is *cut* carries what its node wrote for the
*base* instead. Each token of the source takes that from the base's token at the same place in the
same region, so the two inputs may differ in length.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from activations.backends.base import Hook, instead
from activations.edges import EdgeMask
from activations.network.batching import chunks
from activations.network.branches import Branch, Memory
from activations.network.kernels import full_precision
from activations.network.rows import Rows, shared_start
from activations.network.shortcuts import can_branch
from activations.network.wiring import EMBEDDINGS, Wiring
from activations.sites import Point
from paradigms.regions import ALL
from probe.analyses.patching.design import Run, rows_of_runs
from probe.analyses.patching.metrics import weighted_sums

# An edge, as the numbers of its input and of its node in the model's graph.
Place = tuple[int, int]
# The most bytes that the nodes' outputs may take in one batch. Up to four copies exist at once.
_OUTPUT_BYTES = 1 << 28


def counterparts(run: Run) -> list[int]:
    """Give, for each position of the source, the position of the base that stands for it.

    Regions are matched from their last tokens. If the base's region is shorter, its first token
    stands for the rest, and if it is empty, the token before it does.
    """
    found: dict[int, int] = {}
    for source, base in run.groups.values():
        shift = len(base) - len(source)
        found |= {at: base[max(0, n + shift)] for n, at in enumerate(source) if base}
    found |= {read.source: read.base for read in run.reads}
    grouped = {at for source, _ in run.groups.values() for at in source}
    places: list[int] = []
    for at in range(len(run.source)):
        before = places[-1] if places else -1
        places.append(found.get(at, min(max(0, before + (at not in grouped)), len(run.base) - 1)))
    return places


def _unchanged(run: Run) -> int:
    """Count a causal run's opening tokens that stand for themselves, and are before every read."""
    in_place = shared_start(tuple(counterparts(run)), tuple(range(len(run.source))))
    return min(in_place, shared_start(run.source, run.base), *(own.source for own in run.reads))


def batches(wiring: Wiring, runs: Sequence[Run], *, heavier: int = 1) -> Iterator["EdgeBatch"]:
    """Divide runs, in their order, into batches whose nodes' outputs fit in memory.

    They are smaller by the factor `heavier`, for work that keeps more than those.
    """
    per_token = 4 * len(wiring.graph.nodes) * wiring.network.architecture.width
    tokens = min(wiring.network.budget.tokens // 2, _OUTPUT_BYTES // per_token) // heavier
    longest = max(len(ids) for run in runs for ids in (run.source, run.base))
    count = -(-len(runs) // max(1, tokens // longest))
    return (EdgeBatch(wiring, own) for own in chunks(runs, -(-len(runs) // count)))


class EdgeBatch:
    """Some runs, with what each node writes for their bases. Metrics have one value for each run.

    Attributes:
        source: The metrics with no edge cut.
        base: The metrics of the bases, which are those with every edge cut.
    """

    def __init__(self, wiring: Wiring, runs: Sequence[Run]) -> None:
        self._wiring, self._network, self._runs = wiring, wiring.network, runs
        self._rows = rows_of_runs(runs, "source")
        values, seen = self._network.observe(rows_of_runs(runs, "base"), wiring.recorded)
        self.base, width = weighted_sums(values, runs), self._rows.ids.shape[1]
        places = [[*own, *own[-1:] * (width - len(own))] for own in map(counterparts, runs)]
        index = torch.arange(len(runs))[:, None], torch.tensor(places)
        with full_precision(self._network.device):
            moved = {p: own[tuple(i.to(own.device) for i in index)] for p, own in seen.items()}
            self._base_outputs = wiring.outputs(moved)
        starts = (Point("resid", layer) for layer in range(wiring.graph.blocks + 1))
        rows, self._memory = self._rows, None
        if runs[0].causal and width <= self._network.packable and can_branch(self._network):
            self._memory = Memory()
            rows = self._memory.recording(rows, [run.source for run in runs])
        values, self._seen = self._network.observe(rows, {*wiring.recorded, *starts})
        self.source = weighted_sums(values, runs)

    def cutting(self, cut: EdgeMask) -> Tensor:
        """Give the metrics when all the edges `cut` are cut together."""
        hooks = self._wiring.cutting(cut, self._base_outputs)
        return weighted_sums(self._network.log_probs(self._rows, hooks), self._runs)

    def keeping(self, kept: EdgeMask) -> Tensor:
        """Give the metrics when every edge is cut but those `kept`.

        An edge that no kept path joins to the embeddings is cut too. It could carry nothing of the
        source but its length.
        """
        graph = self._wiring.graph
        return self.cutting(graph.every & ~graph.live(kept))

    def within(self, kept: EdgeMask) -> np.ndarray:
        """Estimate what each edge adds to the summed metric, while only those `kept` are kept.

        The estimate is a gradient, and has axes (input, node).
        """
        graph = self._wiring.graph
        dial = torch.zeros(graph.every.shape, requires_grad=True)
        hooks = self._wiring.cutting(graph.every & ~graph.live(kept), self._base_outputs, dial)
        with torch.enable_grad(), full_precision(self._network.device):
            metrics = weighted_sums(
                self._network.log_probs(self._rows, hooks, gradients=True), self._runs
            )
            if not metrics.requires_grad:  # No kept path leads to the logits.
                return np.zeros(kept.shape)
            [slopes] = torch.autograd.grad(metrics.sum(), dial)
        return np.where(graph.live(kept), -slopes.double().numpy(), 0)

    def estimates(self, steps: int) -> np.ndarray:
        """Estimate by EAP-IG how much each edge adds to the summed metric: (input, node).

        The estimate is the change in the edge's value, from base to source, times the metric's
        gradient. That is averaged over `steps` points between the two inputs' embeddings.
        """
        graph, changes = self._wiring.graph, self._changes
        found = torch.zeros(graph.every.shape, dtype=torch.float64)
        with torch.enable_grad(), full_precision(self._network.device):
            for step in range(steps):
                start = self._seen[EMBEDDINGS]
                start = start + (changes[0] * ((step + 0.5) / steps)).to(start)
                totals, gradients = self._gradients(start)
                for point, inputs in graph.points.items():
                    units = torch.arange(inputs.stop - inputs.start)
                    weights = changes.new_zeros(len(units), len(graph.nodes), requires_grad=True)
                    values = self._wiring.read(point, units, weights, totals, changes)
                    slope = gradients[point].unflatten(-1, (len(units), -1)).permute(2, 0, 1, 3)
                    [own] = torch.autograd.grad(values, weights, slope.to(values))
                    found[inputs] -= own.cpu().double() / steps
        return found.numpy()

    def singly(self, edges: Sequence[Place], region: str = ALL) -> Tensor:
        """Give the metrics when one edge at a time is cut, with axes (run, edge).

        Everything after the edge is computed afresh. Only the tokens of `region` are changed.
        """
        graph, (count, tokens) = self._wiring.graph, self._rows.ids.shape
        chosen = torch.full((count, tokens), region == ALL)
        for row, run in enumerate(self._runs):
            chosen[row, run.groups.get(region, ([], []))[0]] = True
        slots = count * max(len(run.reads) for run in self._runs)
        skipped = sum(map(_unchanged, self._runs)) if self._memory else 0
        size = self._network.budget.count(tokens=count * tokens - skipped, slots=slots)
        found = torch.empty(count, len(edges), dtype=torch.float64)
        order = sorted(range(len(edges)), key=edges.__getitem__)
        for point, own in groupby(order, lambda n: graph.point_of(graph.inputs[edges[n][0]])):
            for some in chunks(list(own), size):
                found[:, some] = self._cut_one_each(point, [edges[n] for n in some], chosen).T
        return found

    def _cut_one_each(self, point: Point, edges: list[Place], chosen: Tensor) -> Tensor:
        """Run a copy of the batch for each of some edges that end at `point`: (edge, run)."""
        graph, runs = self._wiring.graph, [*self._runs] * len(edges)
        receivers, senders = torch.tensor(edges).T
        inputs = graph.points[point]
        units, weights = receivers - inputs.start, torch.eye(len(graph.nodes))[senders]
        totals = [self._seen[own] for own in self._wiring.writers]
        rows, copies, positions = self._copies(runs)
        edge, run = copies // len(self._runs), copies % len(self._runs)
        row, column = chosen[run, positions].nonzero(as_tuple=True)
        origins = edge[row, column], run[row, column], positions[row, column]

        def cut(activation: Tensor) -> Tensor:
            new = self._wiring.read(point, units, weights, totals, self._changes).to(activation)
            altered = torch.unflatten(activation, -1, (inputs.stop - inputs.start, -1)).clone()
            altered[row, column, units[origins[0]]] = new[origins]
            return altered.flatten(-2)

        start = Point("resid", self._network.architecture.start_of(point))
        hooks = {start: instead(self._seen[start][run, positions]), point: cut}
        values = self._network.log_probs(rows, hooks, start=start.layer)
        return weighted_sums(values, runs).view(len(edges), -1)

    def _copies(self, runs: Sequence[Run]) -> tuple[Rows, Tensor, Tensor]:
        """Lay out the sources of `runs`. Also gives each token's run, and its position there.

        A causal model leaves out the opening tokens, which no cut can change.
        """
        rows = rows_of_runs(runs, "source")
        if self._memory is None:
            copies, positions = torch.meshgrid(*map(torch.arange, rows.ids.shape), indexing="ij")
            return rows, copies, positions
        branches = [
            Branch(run.source, _unchanged(run), [(read.source, read.token) for read in run.reads])
            for run in runs
        ]
        laid = self._memory.rows(branches, relative=rows.relative)
        assert laid.depths is not None
        return laid, laid.owners, laid.depths

    @cached_property
    def _changes(self) -> Tensor:
        """What cutting adds to an edge: its node's output for the base, less the source's."""
        with full_precision(self._network.device):
            return self._base_outputs - self._wiring.outputs(self._seen)

    def _gradients(self, embeddings: Tensor) -> tuple[list[Tensor], dict[Point, Tensor]]:
        """Run from `embeddings`. Returns the totals, and the metric's gradient at every input."""
        wiring, totals, zeros = self._wiring, {EMBEDDINGS: embeddings}, {}

        def note(point: Point, activation: Tensor) -> Tensor:
            totals[point] = activation.detach().clone()
            return activation

        def add(point: Point, activation: Tensor) -> Tensor:
            zeros[point] = torch.zeros_like(activation, requires_grad=True)
            return activation + zeros[point]

        hooks: dict[Point, Hook] = {point: partial(note, point) for point in wiring.writers}
        hooks |= {point: partial(add, point) for point in wiring.graph.points}
        hooks[EMBEDDINGS] = instead(embeddings)
        values = self._network.log_probs(self._rows, hooks, gradients=True)
        found = torch.autograd.grad(weighted_sums(values, self._runs).sum(), [*zeros.values()])
        return [totals[point] for point in wiring.writers], dict(zip(zeros, found, strict=True))
