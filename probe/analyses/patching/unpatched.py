"""Run the model on a batch of inputs without any patch, and keep what patching starts from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from activations.backends.base import Hook
from activations.network.batching import chunks
from activations.network.branches import Branch, Branches, Memory
from activations.network.kernels import full_precision
from activations.network.network import Gradients, Network
from activations.network.rows import Rows
from activations.network.shortcuts import can_branch
from activations.sites import Point, unit_of
from probe.analyses.patching.design import Cell, Run, rows_of_runs
from probe.analyses.patching.metrics import OwnMetric, own_sums, weighted_sums

EMBEDDINGS = Point("resid", 0)


class _Side(NamedTuple):
    """What unpatched passes gave for one kind of input: the sources, the bases or the donors.

    `terms` has, for each run, the value of each position and token that the built-in metric reads.
    """

    metrics: Tensor
    terms: list[dict[tuple[int, int], float]]
    activations: dict[Point, Tensor]
    gradients: dict[Point, Tensor]


class Unpatched:
    """The metrics and activations of a batch of runs before any patch is applied.

    Each run has a *base*, the input to be patched, and a *source*, the input to compare it with.
    Activations have axes (run, token, width), are padded on the right, and are kept for the sites
    and layers in `points`. With `branching`, a causal model's keys and values are kept too, so that
    the tokens before a patch need not be run again.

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
        branching: bool = False,
    ) -> None:
        self.network, self.runs, self.metric = network, runs, metric
        self.blocks = network.architecture.blocks
        self._good: dict[int, Tensor] = {}
        wanted = set(points)
        starts = {Point("resid", self.network.architecture.start_of(point)) for point in wanted}
        branching &= runs[0].causal and all(point.site != "pattern" for point in wanted)
        branching &= max(len(run.base) for run in runs) <= network.packable
        self._memory = Memory() if branching and can_branch(network) else None
        self._bases = {run.base for run in runs}
        sources = {_input(run, "source"): number for number, run in enumerate(runs)}
        twins = [sources.get(_input(run, "base")) for run in runs]
        if {*twins} != {None} and not (metric or differentiate or runs[0].ablated):
            found = self._observe_once(twins, wanted | starts)
        else:
            sides = {"source": set() if runs[0].ablated else wanted, "base": wanted | starts}
            # The grammatical input goes first, since a user's metric is given its predictions.
            order = ("base", "source") if runs[0].noising else ("source", "base")
            found = {
                side: self._observe(side, sides[side], differentiate if side == "base" else ())
                for side in order
            }
        self.source_metrics, _, self.donor, _ = found["source"]
        self.base_metrics, self._terms, self.base, self.gradients = found["base"]
        if means is not None:
            self.donor = {p: means[p].to(self.base[p]).expand(len(runs), -1, -1) for p in wanted}
        elif runs[0].donor is not None:
            self.donor = self._observe("donor", wanted).activations

    @property
    def size(self) -> int:
        """The number of runs that fit into one pass through the model."""
        tokens = max(len(ids or ()) for r in self.runs for ids in (r.source, r.base, r.donor))
        return self.fitting(tokens)

    @property
    def branching(self) -> bool:
        """Whether `branches` can be used."""
        return self._memory is not None

    def fitting(self, tokens: int) -> int:
        """Count the runs that fit into one pass, if so many tokens of each are computed."""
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
        tokens = list(indices), slice(rows.ids.shape[1])
        values = self._resumed(rows, tokens, hooks, gradients)
        with torch.set_grad_enabled(bool(gradients)):
            return self._sums(values, rows, indices, "base")

    def branches(self, indices: Sequence[int], firsts: Sequence[int]) -> Branches:
        """Lay out the chosen bases, each from the position in `firsts` on, for `rerun_branches`."""
        assert self._memory is not None
        runs, found = [self.runs[index] for index in indices], []
        for run, first in zip(runs, firsts, strict=True):
            # Only the built-in metric is a sum, whose earlier terms can be taken over.
            start = min(first, *(read.base for read in run.reads)) if self.metric else first
            reads = [(read.base, read.token) for read in run.reads if read.base >= start]
            found.append(Branch(run.base, start, reads))
        return self._memory.rows(found, relative=all(run.balanced for run in runs))

    def rerun_branches(
        self, indices: Sequence[int], rows: Branches, hooks: Mapping[Point, Hook]
    ) -> Tensor:
        """Do as `rerun`, on the `rows` that `branches` made of these bases."""
        values = self._resumed(rows, (torch.tensor(indices)[rows.owners], rows.depths), hooks)
        if self.metric:
            return self._sums(values, rows, indices, "base")
        fresh, terms = iter(values.tolist()), []
        for index, branch in zip(indices, rows.branches, strict=True):
            own = self._terms[index] | {read: next(fresh) for read in branch.reads}
            terms.append(own)
        return _weighted(terms, [self.runs[index] for index in indices])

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

    def _resumed(
        self, rows: Rows, tokens: Any, hooks: Mapping[Point, Hook], gradients: Gradients = False
    ) -> Tensor:
        """Run `rows` from their first hook on. `tokens` picks them from the bases' activations."""
        start = Point("resid", min(self.network.architecture.start_of(point) for point in hooks))
        resid, then = self.base[start][tokens], hooks.get(start, lambda activation: activation)
        return self.network.log_probs(
            rows,
            {**self._widened(hooks), start: lambda _: then(resid)},
            start=start.layer,
            gradients=gradients,
            whole=self.metric is not None,
        )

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
        return _joined([self._pass(batch, side, points, differentiate) for batch in batches])

    def _observe_once(self, twins: Sequence[int | None], points: set[Point]) -> dict[str, _Side]:
        """Run the sources, and only those bases that are not also a source, as a mirror's is.

        `twins` has, for each run, the number of the run whose source is its base, or None.
        """
        count, lone = len(self.runs), [n for n, twin in enumerate(twins) if twin is None]
        chosen = {"source": range(count), "base": lone}
        batches = ((side, own) for side in chosen for own in chunks(chosen[side], self.size))
        both = _joined([self._pass(own, side, points, ()) for side, own in batches])
        later = iter(range(count, count + len(lone)))
        rows = [next(later) if twin is None else twin for twin in twins]
        terms, longest = [both.terms[n] for n in rows], max(len(run.base) for run in self.runs)
        sources = {point: own[:count] for point, own in both.activations.items()}
        bases = {point: own[rows, :longest] for point, own in both.activations.items()}
        return {
            "source": _Side(both.metrics[:count], [], sources, {}),
            "base": _Side(_weighted(terms, self.runs), terms, bases, {}),
        }

    def _pass(
        self, indices: Sequence[int], side: str, points: set[Point], differentiate: Sequence[Point]
    ) -> _Side:
        """Run one batch of sources, bases or donors, and keep its activations at `points`."""
        rows, seen, terms = self._rows(indices, side), {}, []
        inputs = [getattr(self.runs[index], side) for index in indices]
        if self._memory is not None and side != "donor" and not self._bases.isdisjoint(inputs):
            rows = self._memory.recording(rows, inputs)

        def keep(point: Point, activation: Tensor) -> Tensor:
            seen[point] = activation.detach().clone()
            return activation

        def run(hooks: Mapping[Point, Hook]) -> Tensor:
            whole = self.metric is not None
            own, sloped = self._widened(hooks), bool(differentiate)
            values = self.network.log_probs(rows, own, gradients=sloped, whole=whole)
            if side == "donor":
                return values
            found = iter([] if whole else values.tolist())
            for reads in () if whole else (self.runs[index].reads for index in indices):
                terms.append({(getattr(read, side), read.token): next(found) for read in reads})
            return self._sums(values, rows, indices, side)

        hooks = {point: partial(keep, point) for point in points}
        if not differentiate:
            return _Side(run(hooks).detach(), terms, seen, {})
        metrics, gradients = self.differentiated(run, hooks, differentiate)
        return _Side(metrics, terms, seen, gradients)


def _input(run: Run, side: str) -> object:
    """Describe a run's source or base, with the tokens that are read from it."""
    reads = frozenset((getattr(read, side), read.token) for read in run.reads)
    return getattr(run, side), reads, run.balanced


def _weighted(terms: Sequence[Mapping[tuple[int, int], float]], runs: Sequence[Run]) -> Tensor:
    """Compute the built-in metric of each run's base from its terms."""
    pairs = zip(terms, runs, strict=True)
    values = [own[read.base, read.token] for own, run in pairs for read in run.reads]
    return weighted_sums(torch.tensor(values, dtype=torch.float64), runs)


def _joined(batches: Sequence[_Side]) -> _Side:
    """Join the results of several batches, padding their activations on the right."""

    def joined(kept: Sequence[dict[Point, Tensor]], point: Point) -> Tensor:
        most = max(own[point].shape[1] for own in kept)
        return torch.cat([pad(own[point], (0, 0, 0, most - own[point].shape[1])) for own in kept])

    metrics, terms, *both = zip(*batches, strict=True)
    activations, gradients = ({point: joined(own, point) for point in own[0]} for own in both)
    return _Side(
        torch.cat(metrics), [own for some in terms for own in some], activations, gradients
    )
