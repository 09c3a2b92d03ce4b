"""Compute a model's inputs edge by edge, so that each edge can carry a value of its own.

The model runs as usual. Hooks note what each node writes, and compute again any input that has an
altered edge. In a post-norm model an input is a chain of norms over the earlier nodes' outputs.
That chain is computed afresh for each input, with no denominator held, so nothing reaches an input
except along its edges.
"""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from activations.architectures import Architecture
from activations.backends.base import Hook
from activations.edges import EdgeMask, Graph
from activations.layouts import PROJECTED
from activations.network.head import at_least_float32
from activations.network.kernels import full_precision
from activations.network.network import Network
from activations.network.rows import Rows
from activations.network.shortcuts import probe_ids
from activations.sites import Point
from paradigms.errors import ModelError

EMBEDDINGS = Point("resid", 0)
# Changes to the nodes' outputs: for all nodes, or in one piece for each total so far.
Changes = Tensor | list[Tensor]
# A linear layer's matrix is read off its outputs for these multiples of the unit vectors. They are
# large, so that subtracting the bias loses nothing even in half precision.
_PROBE = 256
# The largest relative error with which the edges may add up to an input.
_TOLERANCE, _TOLERANCE_IN_HALF = 5e-3, 0.15


def graph_of(architecture: Architecture, name: str) -> Graph:
    """Give a model's graph as far as its configuration tells it. Refuses one too large."""
    graph = Graph(architecture.blocks, architecture.heads, architecture.heads_at("key"))
    graph.require_small(name)
    return graph


class Wiring:
    """The edges of one network. Making one checks that they account for every input.

    Tensors of *outputs* have axes (node, row, token, width). *Totals* are what the embeddings, and
    then each attention and MLP in turn, add to the residual stream, with axes (row, token, width).

    Attributes:
        graph: The network's nodes, inputs and edges.
        writers: The points from which the totals are read.
        recorded: The points whose activations `outputs` needs.
    """

    def __init__(self, network: Network, name: str) -> None:
        architecture = network.architecture
        self.network, self.graph = network, graph_of(architecture, name)
        layers = range(architecture.blocks)
        self.writers = [EMBEDDINGS, *(Point(s, k) for k in layers for s in ("attn", "mlp"))]
        self.recorded = [*self.writers, *(Point("head", layer) for layer in layers)]
        for point in (*self.recorded, *self.graph.points):
            try:
                network.tap(point)
            except ModelError:
                raise ModelError(
                    f"{name} has no edge graph, since it lacks the site {point}: patch its layers "
                    "or heads instead, or choose a model that docs/supported-models.md lists with "
                    "circuits."
                ) from None
        assert network.insides.layout is not None
        self._layout = network.insides.layout
        with torch.inference_mode(False), torch.no_grad(), full_precision(network.device):
            self._out = [self._head_matrices(layer) for layer in layers]
            self._in = {p: self._projection(p) for p in self.graph.points if p.site in PROJECTED}
            self._choose_graph(name)

    def outputs(self, seen: Mapping[Point, Tensor]) -> Tensor:
        """Give what each node writes, from the activations at the points `recorded`."""
        return torch.cat([self._written(point, seen) for point in self.writers])

    def read(
        self, point: Point, units: Tensor, weights: Tensor, totals: list[Tensor], changes: Changes
    ) -> Tensor:
        """Compute some of the inputs at `point`, with axes (input, row, token, size).

        `units` are the heads or groups to which they belong. Each reads the usual `totals`, and
        besides them `changes` to the nodes' outputs times its `weights`, with axes (input, node).
        """
        inverse = None
        if not weights.requires_grad:  # In a small circuit most inputs have the same edges.
            weights, inverse = weights.cpu().unique(dim=0, return_inverse=True)
        stream = self._stream(point, weights, totals, changes)
        if not self._layout.post_norm and point.site != "resid":
            stream = self._norm(self._layout.norms[point.site == "mlp_input"], point.layer, stream)
        stream = stream if inverse is None else stream[inverse.to(stream.device)]
        if point.site not in PROJECTED:
            return stream
        matrix, bias = (own[units.to(own.device)] for own in self._in[point])
        flat = torch.baddbmm(bias[:, None], stream.flatten(1, 2).to(matrix), matrix)
        return flat.view(len(flat), *stream.shape[1:3], -1)

    def cutting(
        self, cut: EdgeMask, donor: Tensor, dial: Tensor | None = None
    ) -> dict[Point, Hook]:
        """Make hooks under which the edges `cut` carry the outputs `donor`, in every pass.

        The other edges carry what their nodes compute in that pass. The axes of rows and tokens in
        `donor` may have length 1. `dial` is a tensor of zeros with axes (input, node). The gradient
        with respect to it is that of cutting each edge that is not cut.
        """
        seen: dict[Point, Tensor] = {}
        totals: list[Tensor] = []
        changes: list[Tensor] = []
        dialled: Any = (self.graph.every & ~cut).any(1) & (dial is not None)

        def note(point: Point, activation: Tensor) -> Tensor:
            seen[point] = activation
            if point == EMBEDDINGS:
                del totals[:], changes[:]
            if point.site != "head":
                changes.append(donor[self._nodes(len(totals))] - self._written(point, seen))
                totals.append(activation)
                seen.clear()
            return activation

        def alter(point: Point, activation: Tensor) -> Tensor:
            own = self.graph.points[point]
            altered = torch.unflatten(activation, -1, (own.stop - own.start, -1)).clone()
            for sloped, chosen in enumerate((cut[own].any(1) & ~dialled[own], dialled[own])):
                if len(units := torch.tensor(np.flatnonzero(chosen))):
                    with torch.set_grad_enabled(bool(sloped)):
                        weights = torch.tensor(cut[own])[units]
                        weights = (
                            weights + dial[own][units] if sloped and dial is not None else weights
                        )
                        new = self.read(point, units, weights, totals, changes)
                    altered[:, :, units.to(altered.device)] = new.permute(1, 2, 0, 3).to(altered)
            return altered.flatten(-2)

        altered = [p for p, own in self.graph.points.items() if cut[own].any() or dial is not None]
        hooks: dict[Point, Hook] = {point: partial(note, point) for point in self.recorded}
        return hooks | {point: partial(alter, point) for point in altered}

    def _stream(
        self, point: Point, weights: Tensor, totals: list[Tensor], changes: Changes
    ) -> Tensor:
        """Give the residual stream as each of some inputs sees it: (input, row, token, width)."""
        reach = self.graph.reach[self.graph.points[point].start]
        stages = [n for n in range(len(self.writers)) if self._nodes(n).stop <= reach]
        shape, weights = totals[0].shape, weights.to(changes[0])
        stream = weights.new_zeros(len(weights), shape.numel())
        for own in ([n] for n in stages) if self._layout.post_norm else [stages]:
            nodes = slice(self._nodes(own[0]).start, self._nodes(own[-1]).stop)
            if isinstance(changes, Tensor):
                changed = changes[nodes]
            else:
                changed = torch.cat(changes[: len(own)]) if own[1:] else changes[own[0]]
            stream.add_(reduce(torch.add, (totals[n].to(stream) for n in own)).flatten())
            stream.addmm_(weights[:, nodes], changed.flatten(1))
            if self._layout.post_norm and own[0]:
                layer, part = divmod(own[0] - 1, 2)
                stream = self._norm(self._layout.norms[part], layer, stream.view(-1, *shape))
                stream = stream.flatten(1)
        return stream.view(-1, *shape)

    def _nodes(self, stage: int) -> slice:
        """Give the numbers of the nodes whose outputs make up one of the totals."""
        layer, part = divmod(stage - 1, 2)
        start = 1 + layer * (self.graph.heads + 1) + part * self.graph.heads
        return slice(start, start + (1 if part else self.graph.heads))

    def _written(self, point: Point, seen: Mapping[Point, Tensor]) -> Tensor:
        """Give the outputs of the nodes that make up the total at `point`."""
        total = at_least_float32(seen[point]).to(self.network.device)
        if point.site != "attn":
            return total[None]
        matrices = self._out[point.layer]
        heads = seen[Point("head", point.layer)].to(matrices)
        flat = rearrange(
            heads, "row token (head size) -> head (row token) size", head=len(matrices)
        )
        shares = torch.bmm(flat, matrices).view(-1, *total.shape).to(total)
        if self._layout.output_norm:  # Each head gets its share under this pass's denominator.
            shares = shares * self._norm(
                self._layout.output_norm, point.layer, torch.ones_like(total)
            )
            summed = shares.sum(0)
            size = summed.square().sum(-1, keepdim=True).clamp(min=1e-30)
            shares = shares * ((total * summed).sum(-1, keepdim=True) / size)
        return shares

    def _norm(self, path: str, layer: int, stream: Tensor) -> Tensor:
        module = self.network.insides.original(path, layer)
        return _apply(module, stream.to(next(module.parameters(), stream))).to(stream)

    def _head_matrices(self, layer: int) -> Tensor:
        """Give the matrix through which each head writes, with axes (head, size, width)."""
        point = Point("head", layer)
        module = self.network.insides.original(self.network.tap(point).path)
        matrix, _ = self._linear(module, self.network.survey.width(self.network.tap(point)))
        scale = self.network.tap(Point("attn", layer)).scale
        return torch.unflatten(matrix * scale, 0, (self.graph.heads, -1))

    def _projection(self, point: Point) -> tuple[Tensor, Tensor]:
        """Give each head's matrix and bias, with axes (head, width, size) and (head, size)."""
        insides = self.network.insides
        module = insides.original(insides.tap(point).path)
        matrix, bias = self._linear(module, self.network.architecture.width)
        by_head = insides.part(point.site, matrix).transpose(0, 1).contiguous()
        return by_head, insides.part(point.site, bias).clone()

    def _linear(self, module: Any, width: int) -> tuple[Tensor, Tensor]:
        """Read a linear layer's matrix and bias off its outputs, however it keeps its weights."""
        device = next(module.parameters()).device
        probes = torch.eye(width + 1, width, dtype=self.network.dtype, device=device) * _PROBE
        outputs = _apply(module, probes)
        return (outputs[:-1] - outputs[-1]) / _PROBE, outputs[-1]

    def _choose_graph(self, name: str) -> None:
        """Find whether the MLPs read their own block's heads, and refuse a model that fits neither.

        If every edge carries another sentence's outputs, every input must be that sentence's.
        """
        network, errors = self.network, {}
        ids = [probe_ids(network.architecture, 5, offset=n) for n in (0, 1)]
        _, other = network.observe(Rows.padded(ids[:1]), [*self.recorded, *self.graph.points])
        for parallel in (False, True):
            self.graph = graph = Graph(
                self.graph.blocks, self.graph.heads, self.graph.groups, parallel
            )
            hooks, gaps = self.cutting(graph.every, self.outputs(other)), [0.0]

            def compare(hook: Hook, expected: Tensor, gaps: list[float], given: Tensor) -> Tensor:
                found = hook(given)
                error = (found.float() - expected.float()).norm() / (
                    expected.float().norm() + 1e-12
                )
                gaps.append(float(error.nan_to_num(torch.inf)))
                return found

            hooks |= {p: partial(compare, hooks[p], other[p], gaps) for p in graph.points}
            network.log_probs(Rows.padded(ids[1:]), hooks)
            errors[graph] = max(gaps)
        self.graph = min(errors, key=errors.__getitem__)
        if errors[self.graph] > (_TOLERANCE if network.dtype.itemsize >= 4 else _TOLERANCE_IN_HALF):
            raise ModelError(
                f"In {name}, the outputs of the embeddings, heads and MLPs do not add up to what "
                "later layers read, so it has no edge graph: patch its heads instead."
            )


def _apply(module: Any, value: Tensor) -> Tensor:
    """Run a module outside the pass, where neither its hooks nor a back end may notice."""
    result: Tensor = type(module).forward(module, value)
    return result
