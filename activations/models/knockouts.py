"""Make a model that lacks some of its heads, neurons, directions or edges.

Such a model has another name and another fingerprint of its weights. So nothing that was saved or
cached for the intact model is ever served for it, or the reverse.
"""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from activations.architectures import Architecture
from activations.backends.base import Hook
from activations.edges import Edge
from activations.models.model import Model, NeuralModel
from activations.network.batching import by_length
from activations.network.kernels import full_precision
from activations.network.rows import Rows
from activations.network.wiring import EMBEDDINGS, Wiring
from activations.sites import Point
from activations.tokens.tokenizer import Sentence
from paradigms.errors import OptionError
from paradigms.fingerprints import fingerprint

Ablation = Literal["zero", "mean"]
# A head or a neuron, as its layer and its number.
Unit = tuple[int, int]
_MOST_NAMED = 12


class Line(NamedTuple):
    """A direction: a vector of length 1 in the activations at `point`, or in those of one head."""

    point: Point
    head: int | None
    vector: tuple[float, ...]
    name: str


@dataclass(frozen=True)
class Parts:
    """What to take out of a model. Edges cannot be combined with anything else."""

    heads: tuple[Unit, ...] = ()
    neurons: tuple[Unit, ...] = ()
    lines: tuple[Line, ...] = ()
    edges: tuple[Edge, ...] = ()

    def __bool__(self) -> bool:
        return any((self.heads, self.neurons, self.lines, self.edges))

    def __str__(self) -> str:
        """Name the parts. What is too long to write out is named by a short fingerprint."""
        names = []
        for noun, units in (("head", self.heads), ("neuron", self.neurons)):
            if len(units) > _MOST_NAMED:
                names.append(f"{len(units)} {noun}s [{fingerprint(units)[:6]}]")
            elif units:
                listed = ", ".join(f"{layer}.{number}" for layer, number in units)
                names.append(f"{noun}{'s' * (len(units) > 1)} {listed}")
        names += [f"a direction in {own.point} [{own.name[:6]}]" for own in self.lines]
        if self.edges:
            name = fingerprint([*map(str, self.edges)])
            names.append(f"a circuit of {len(self.edges)} edges [{name[:6]}]")
        return " and ".join(names)

    def overlaps(self, other: "Parts") -> bool:
        """Tell whether any head, neuron or edge is among the `other` parts too."""
        kinds = (self.heads, other.heads), (self.neurons, other.neurons), (self.edges, other.edges)
        return any({*ours} & {*theirs} for ours, theirs in kinds)

    def require_in(self, architecture: Architecture) -> None:
        """Refuse a head, or a neuron's layer, that a model's configuration rules out."""
        layers = f"it has layers 0 to {architecture.blocks - 1}"
        for layer, head in self.heads:
            if layer >= architecture.blocks or head >= architecture.heads:
                heads = f"heads 0 to {architecture.heads - 1}" if architecture.heads else "no heads"
                raise OptionError(
                    f"The model has no head {layer}.{head}: {layers}, each with {heads}."
                )
        for layer, neuron in self.neurons:
            if layer >= architecture.blocks:
                raise OptionError(f"The model has no neuron {layer}.{neuron}: {layers}.")


class Ablator:
    """Takes `parts` out of `model`, or random parts like them. Making one checks the parts.

    Each is set to zero, or to its mean over the scored tokens of `sentences`, at every position.
    """

    def __init__(
        self, model: Model, parts: Parts, ablation: Ablation, sentences: Sequence[Sentence]
    ) -> None:
        self._network = network = model.network
        assert isinstance(model, NeuralModel)
        parts.require_in(network.architecture)
        self._model, self.parts, self._ablation = model, parts, ablation
        self._sentences = list(dict.fromkeys(sentences)) if ablation == "mean" else []
        self._wiring = Wiring(network, model.name) if parts.edges else None
        if self._wiring:
            self._wiring.graph.mask(parts.edges)
        self._widths = network.widths([*_by_point(parts), *(own.point for own in parts.lines)])
        for layer, neuron in parts.neurons:
            if neuron >= (count := self._widths[Point("neuron", layer)]):
                raise OptionError(f"Layer {layer} has neurons 0 to {count - 1}, not {neuron}.")
        for point, chosen in _by_point(parts).items():
            if 2 * len(chosen) > self._count(point):  # Random ones will come from other layers too.
                self._widths |= network.widths(network.points([point.site], None))

    def without(self, parts: Parts) -> Model:
        """Make the model that lacks `parts`, which are this ablator's own or come from `drawn`."""
        if self._wiring:
            cut = self._wiring.graph.mask(parts.edges)
            hooks = self._wiring.cutting(cut, self._values[EMBEDDINGS][:, None, None])
            network = self._network.altered(hooks, heavier=4)
        else:
            network = self._network.altered(self._hooks(parts))
        sentences = [own.ids for own in self._sentences]
        key = fingerprint(parts.heads, parts.neurons, parts.lines, parts.edges, sentences)
        return self._model.altered(network, f"{parts} ({self._ablation} ablation)", key)

    def drawn(self, rng: random.Random) -> Parts:
        """Draw as many other parts at random. Chosen ones are drawn only if there are no others.

        Heads and neurons come from the same layers as the chosen ones, or else from the nearest.
        """
        units: dict[str, list[Unit]] = {"head": [], "neuron": []}
        chosen, free = _by_point(self.parts), {}
        for point in (point for point in self._widths if point.site in units):
            numbers = rng.sample(range(self._count(point)), self._count(point))
            free[point] = [number for number in numbers if number not in chosen.get(point, ())]
        for near in (False, True):
            for point, own in chosen.items():
                pools = [other for other in free if other.site == point.site] if near else [point]
                wanted = max(0, len(own) - (self._count(point) - len(own))) if near else len(own)
                for other in sorted(pools, key=lambda other: abs(other.layer - point.layer)):
                    taken, free[other] = free[other][:wanted], free[other][wanted:]
                    units[point.site] += [(other.layer, number) for number in taken]
                    wanted -= len(taken)
                units[point.site] += [(point.layer, n) for n in rng.sample(own, wanted * near)]
        lines = []
        for line in self.parts.lines:
            normal = np.array([rng.gauss() for _ in line.vector])
            vector = tuple((normal / np.linalg.norm(normal)).tolist())
            lines.append(line._replace(vector=vector, name=fingerprint(vector)))
        heads, neurons = (tuple(sorted(own)) for own in units.values())
        return Parts(heads, neurons, tuple(lines), self._drawn_edges(rng))

    def _drawn_edges(self, rng: random.Random) -> tuple[Edge, ...]:
        if not self._wiring:
            return ()
        graph, count = self._wiring.graph, len(self.parts.edges)
        others = np.argwhere(graph.every & ~graph.mask(self.parts.edges))
        picked = others[sorted(rng.sample(range(len(others)), min(count, len(others))))]
        found = [graph.edge(*own) for own in picked.tolist()]
        return *found, *rng.sample(self.parts.edges, count - len(found))

    def _count(self, point: Point) -> int:
        """Count the heads or the neurons at a point."""
        if point.site == "neuron":
            return self._widths[point]
        return self._network.architecture.heads_at(point.site)

    def _hooks(self, parts: Parts) -> dict[Point, Hook]:
        units = _by_point(parts)
        hooks: dict[Point, Hook] = {}
        for point, width in self._widths.items():
            gone = torch.zeros(width, dtype=torch.bool)
            if point in units:
                gone.view(self._count(point), -1)[units[point]] = True
            vectors = [_padded(own, width) for own in parts.lines if own.point == point]
            basis = torch.stack(vectors) * ~gone if vectors else torch.empty(0, width)
            hooks[point] = partial(_ablate, gone, _orthonormal(basis), self._values[point])
        return hooks

    @cached_property
    def _values(self) -> dict[Point, Tensor]:
        """What stands in for the activations at each point. For edges, all nodes' outputs do."""
        network, wiring = self._network, self._wiring
        sums = {point: torch.zeros(width).double() for point, width in self._widths.items()}
        if wiring:
            shape = len(wiring.graph.nodes), network.architecture.width
            sums = {EMBEDDINGS: torch.zeros(shape).double()}

        def add(batch: Sequence[Sentence]) -> None:
            rows = Rows.padded([own.ids for own in batch])
            seen = network.observe(rows, wiring.recorded if wiring else sums)[1]
            scored = torch.tensor([[n in own.scored for n in range(len(own.ids))] for own in batch])
            with full_precision(network.device):
                found: Mapping[Point, Tensor] = (
                    {EMBEDDINGS: wiring.outputs(seen)} if wiring else seen
                )
            chosen = {point: own[..., scored.to(own.device), :] for point, own in found.items()}
            totals = {point: own.float().sum(-2).cpu() for point, own in chosen.items()}
            for point, total in totals.items():
                sums[point] += total

        for length, group in by_length(self._sentences, lambda own: len(own.ids)):
            network.budget.run(group, add, tokens=length * (4 if wiring else 1), slots=0)
        count = max(1, sum(len(own.scored) for own in self._sentences))
        kind = torch.promote_types(network.dtype, torch.float32)
        return {point: (own / count).to(network.device, kind) for point, own in sums.items()}


def _by_point(parts: Parts) -> dict[Point, list[int]]:
    found = defaultdict(list)
    for site, units in (("head", parts.heads), ("neuron", parts.neurons)):
        for layer, number in units:
            found[Point(site, layer)].append(number)
    return dict(found)


def _padded(line: Line, width: int) -> Tensor:
    """Give a direction as a vector over the whole activation, with zeros for the other heads."""
    vector, start = torch.zeros(width), (line.head or 0) * len(line.vector)
    vector[start : start + len(line.vector)] = torch.tensor(line.vector)
    return vector


def _orthonormal(vectors: Tensor) -> Tensor:
    """Give rows that span the same space as these, at right angles and each of length 1."""
    if not len(vectors):
        return vectors
    _, sizes, rows = torch.linalg.svd(vectors, full_matrices=False)
    spanning: Tensor = rows[sizes > 1e-5]
    return spanning


def _ablate(gone: Tensor, basis: Tensor, value: Tensor, activation: Tensor) -> Tensor:
    """Give the activation `value` in the dimensions that are `gone`, and along `basis`."""
    value, basis = value.to(activation), basis.to(activation)
    ablated = torch.where(gone.to(activation.device), value, activation)
    return ablated + (value - ablated) @ basis.T @ basis if len(basis) else ablated
