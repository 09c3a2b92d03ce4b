"""Run the model on a batch of inputs without any patch, and keep what patching starts from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from activations.backends.base import Hook
from activations.network.batching import chunks
from activations.network.kernels import full_precision
from activations.network.network import Gradients, Network
from activations.network.rows import Rows
from activations.sites import Point, unit_of
from probe.analyses.patching.design import Cell, Run, rows_of_runs
from probe.analyses.patching.metrics import OwnMetric, own_sums, weighted_sums

EMBEDDINGS = Point("resid", 0)


class _Side(NamedTuple):
    """What unpatched passes gave for one kind of input: the sources, the bases or the donors."""

    metrics: Tensor
    activations: dict[Point, Tensor]
    gradients: dict[Point, Tensor]


class Unpatched:
    """The metrics and activations of a batch of runs before any patch is applied.

    Each run has a *base*, the input to be patched, and a *source*, the input to compare it with.
    Activations have axes (run, token, width), are padded on the right, and are kept for the sites
    and layers in `points`.

    Attributes:
        base: The activations of the bases.
        donor: The activations that patches copy in. They are those of the sources, except under
            ablation, where they come from another pair or from the regions' `means`.
        base_metrics: The metric of each base.
        source_metrics: The metric of each source.
        gradients: The gradient of each base's metric, at the points listed in `differentiate`.
    """

    def __init__(
        self,
        network: Network,
        runs: Sequence[Run],
        points: Iterable[Point],
        *,
        metric: OwnMetric | None = None,
        means: Mapping[Point, Tensor] | None = None,
        differentiate: Sequence[Point] = (),
    ) -> None:
        self.network, self.runs, self.metric = network, runs, metric
        self.blocks = network.architecture.blocks
        self._good: dict[int, Tensor] = {}
        wanted = set(points)
        starts = {Point("resid", self.network.architecture.start_of(point)) for point in wanted}
        sides = {"source": set() if runs[0].ablated else wanted, "base": wanted | starts}
        # The grammatical input goes first, since a user's metric is given its predictions.
        order = ("base", "source") if runs[0].noising else ("source", "base")
        found = {
            side: self._observe(side, sides[side], differentiate if side == "base" else ())
            for side in order
        }
        self.source_metrics, self.donor, _ = found["source"]
        self.base_metrics, self.base, self.gradients = found["base"]
        if means is not None:
            self.donor = {p: means[p].to(self.base[p]).expand(len(runs), -1, -1) for p in wanted}
        elif runs[0].donor is not None:
            self.donor = self._observe("donor", wanted).activations

    @property
    def size(self) -> int:
        """The number of runs that fit into one pass through the model."""
        tokens = max(len(ids or ()) for r in self.runs for ids in (r.source, r.base, r.donor))
        slots = max(len(run.reads) for run in self.runs)
        kept = 4 * self.network.vocabulary if self.metric else 0
        return self.network.budget.count(tokens=tokens, slots=slots, kept=kept)

    def by_unit(self, cell: Cell, value: Tensor) -> Tensor:
        """Split an activation's last axis into (unit, size), to index single heads or neurons.

        The units are the heads or the neurons if the cell names one. Otherwise the whole vector is
        a single unit. The result is a view, not a copy.
        """
        by_head = unit_of(cell.point.site) == "head"
        units = self.network.architecture.heads_at(cell.point.site) if by_head else value.shape[-1]
        return torch.unflatten(value, -1, (1 if cell.unit is None else units, -1))

    def rerun(
        self, indices: Sequence[int], hooks: Mapping[Point, Hook], *, gradients: Gradients = False
    ) -> Tensor:
        """Run the chosen bases again while `hooks` alter their activations. Return the metrics.

        The layers before the first hook are skipped, since their stored output can be reused.
        """
        rows = self._rows(indices, "base")
        start = Point("resid", min(self.network.architecture.start_of(point) for point in hooks))
        resid = self.base[start][list(indices), : rows.ids.shape[1]]
        then = hooks.get(start, lambda activation: activation)
        values = self.network.log_probs(
            rows,
            {**self._widened(hooks), start: lambda _: then(resid)},
            start=start.layer,
            gradients=gradients,
            whole=self.metric is not None,
        )
        with torch.set_grad_enabled(bool(gradients)):
            return self._sums(values, rows, indices, "base")

    def differentiated(
        self,
        run: Callable[[Mapping[Point, Hook]], Tensor],
        hooks: Mapping[Point, Hook],
        points: Sequence[Point],
    ) -> tuple[Tensor, dict[Point, Tensor]]:
        """Call `run` with `hooks`, and return its metrics with their gradients at each of `points`.

        The gradient at a point is obtained by adding a tensor of zeros to the activation there,
        after any hook at that point, and differentiating with respect to those zeros.
        """
        zeros: dict[Point, Tensor] = {}

        def add(point: Point, activation: Tensor) -> Tensor:
            zeros[point] = torch.zeros_like(activation, requires_grad=True)
            return (hooks[point](activation) if point in hooks else activation) + zeros[point]

        # Without full_precision, a caller's autocast would lower the backward pass's precision.
        with torch.enable_grad(), full_precision(self.network.device):
            metrics = run({**hooks, **{point: partial(add, point) for point in points}})
            found = torch.autograd.grad(metrics.sum(), [zeros[point] for point in points])
        return metrics.detach(), dict(zip(points, found, strict=True))

    def _widened(self, hooks: Mapping[Point, Hook]) -> dict[Point, Hook]:
        """Show the hooks at attention patterns as many keys in every batch, padded with zeros."""
        heads = self.network.architecture.heads

        def widened(hook: Hook, pattern: Tensor) -> Tensor:
            keys, most = pattern.shape[1], max(len(run.base) for run in self.runs)
            wide = pad(pattern.unflatten(-1, (heads, keys)), (0, most - keys))
            after = torch.unflatten(hook(wide.flatten(-2)), -1, (heads, most))
            return after[..., :keys].flatten(-2)

        return {
            p: partial(widened, own) if p.site == "pattern" else own for p, own in hooks.items()
        }

    def _rows(self, indices: Sequence[int], side: str) -> Rows:
        return rows_of_runs([self.runs[index] for index in indices], side)

    def _sums(self, values: Tensor, rows: Rows, indices: Sequence[int], side: str) -> Tensor:
        """Turn a batch's log-probabilities into one metric for each run.

        A user's metric also needs the predictions for the grammatical input. That input is always
        run first, so its predictions are kept on the first call.
        """
        runs = [self.runs[index] for index in indices]
        if self.metric is None:
            return weighted_sums(values, runs)
        if any(index not in self._good for index in indices):
            counts = [len({getattr(read, side) for read in run.reads}) for run in runs]
            self._good.update(zip(indices, values.detach().split(counts), strict=True))
        good = torch.cat([self._good[index] for index in indices])
        return own_sums(self.metric, values, rows, runs, good)

    def _observe(self, side: str, points: set[Point], differentiate: Sequence[Point] = ()) -> _Side:
        """Run all the sources, bases or donors in batches, keeping the activations at `points`."""
        batches = chunks(range(len(self.runs)), self.size)
        passes = [self._pass(batch, side, points, differentiate) for batch in batches]
        metrics, *kept = zip(*passes, strict=True)
        longest = max(len(getattr(run, side)) for run in self.runs)
        return _Side(torch.cat(metrics), *(_joined(own, longest) for own in kept))

    def _pass(
        self, indices: Sequence[int], side: str, points: set[Point], differentiate: Sequence[Point]
    ) -> _Side:
        """Run one batch of sources, bases or donors, and keep its activations at `points`."""
        rows, seen = self._rows(indices, side), {}

        def keep(point: Point, activation: Tensor) -> Tensor:
            seen[point] = activation.detach().clone()
            return activation

        def run(hooks: Mapping[Point, Hook]) -> Tensor:
            whole = self.metric is not None
            own, sloped = self._widened(hooks), bool(differentiate)
            values = self.network.log_probs(rows, own, gradients=sloped, whole=whole)
            return values if side == "donor" else self._sums(values, rows, indices, side)

        hooks = {point: partial(keep, point) for point in points}
        if not differentiate:
            return _Side(run(hooks).detach(), seen, {})
        metrics, gradients = self.differentiated(run, hooks, differentiate)
        return _Side(metrics, seen, gradients)


def _joined(batches: Sequence[dict[Point, Tensor]], tokens: int) -> dict[Point, Tensor]:
    """Concatenate the activations of several batches, padding each on the right to `tokens`."""

    def padded(value: Tensor) -> Tensor:
        return pad(value, (0, 0, 0, tokens - value.shape[1]))

    return {point: torch.cat([padded(own[point]) for own in batches]) for point in batches[0]}
