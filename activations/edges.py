"""The graph of a transformer: which node can feed which input. It needs no model and no torch.

A *node* writes to the residual stream. The nodes are the embeddings, the heads and the MLPs. An
*input* reads from that stream: a head's query, key or value, an MLP's input, or the logits. An
*edge* runs from a node to any later input. Under grouped-query attention, a key or a value belongs
to a group of heads, and is numbered by its group.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from activations.sites import Point
from paradigms.errors import ModelError, OptionError

# A set of edges, with axes (input, node).
EdgeMask = NDArray[np.bool_]
# Ranking edges takes time and memory in proportion to their number. Llama 2 7B has 1.6 million.
MOST_EDGES = 3_000_000

_END = r"\s*([a-z]+)\s*(?:(\d+)(?:\.(\d+))?)?\s*"
_EDGE = re.compile(rf"{_END}(?:->|→){_END}")
# How many numbers each kind of node and of input has.
_NODES = {"embeddings": 0, "head": 2, "mlp": 1}
_INPUTS = {"query": 2, "key": 2, "value": 2, "mlp": 1, "logits": 0}


class End(NamedTuple):
    """A node or an input, such as "head 3.4", "value 5.1", "mlp 2", "embeddings" or "logits"."""

    kind: str
    layer: int | None = None
    unit: int | None = None

    def __str__(self) -> str:
        numbers = ".".join(str(own) for own in (self.layer, self.unit) if own is not None)
        return f"{self.kind} {numbers}".strip()


EMBEDDINGS, LOGITS = End("embeddings"), End("logits")


class Edge(NamedTuple):
    """The path from the output of the node `sender` to the input `receiver`."""

    sender: End
    receiver: End

    def __str__(self) -> str:
        return f"{self.sender} -> {self.receiver}"

    @classmethod
    def read(cls, text: object) -> "Edge":
        """Read an edge that is written as in "head 3.4 -> value 5.1"."""
        if found := _EDGE.fullmatch(str(text).lower()):
            ends = [
                (found[n], [*map(int, filter(None, found.group(n + 1, n + 2)))]) for n in (1, 4)
            ]
            if [_NODES.get(ends[0][0]), _INPUTS.get(ends[1][0])] == [len(own) for _, own in ends]:
                return cls(*(End(kind, *numbers) for kind, numbers in ends))
        raise OptionError(
            f"Cannot read the edge {text!r}. Write it as in 'head 3.4 -> value 5.1'. It starts at "
            "the embeddings, a head or an mlp, and ends at a query, key, value, mlp or the logits."
        )


@dataclass(frozen=True)
class Graph:
    """All the edges of a model. Nodes and inputs are numbered in the order of computation.

    Attributes:
        blocks: The number of blocks.
        heads: The number of heads in a block.
        groups: The number of keys in a block, and of values.
        parallel: Whether a block's MLP works beside its attention, and so does not read it.
    """

    blocks: int
    heads: int
    groups: int
    parallel: bool = False

    def __len__(self) -> int:
        return int(self.reach.sum())

    def require_small(self, name: str) -> None:
        """Refuse the graph of the model `name` if it has too many edges to work with."""
        if len(self) > MOST_EDGES:
            raise ModelError(
                f"{name} has {len(self):,} edges, from {self.blocks} layers of {self.heads} heads, "
                f"and an edge graph may have at most {MOST_EDGES:,}: patch its heads instead, or "
                "use a smaller model."
            )

    @cached_property
    def nodes(self) -> list[End]:
        found = [EMBEDDINGS]
        for layer in range(self.blocks):
            found += [*(End("head", layer, n) for n in range(self.heads)), End("mlp", layer)]
        return found

    @cached_property
    def inputs(self) -> list[End]:
        counts = {"query": self.heads, "key": self.groups, "value": self.groups}
        found = []
        for layer in range(self.blocks):
            found += [End(kind, layer, n) for kind, count in counts.items() for n in range(count)]
            found.append(End("mlp", layer))
        return [*found, LOGITS]

    @cached_property
    def reach(self) -> NDArray[np.intp]:
        """For each input, how many nodes can feed it. They are always the first nodes."""
        before = 1 + (self.heads + 1) * np.arange(self.blocks + 1)
        per_block = np.repeat(before[:-1, None], self.heads + 2 * self.groups + 1, axis=1)
        per_block[:, -1] += 0 if self.parallel else self.heads
        return np.append(per_block, before[-1])

    @cached_property
    def every(self) -> EdgeMask:
        return np.arange(len(self.nodes)) < self.reach[:, None]

    @cached_property
    def points(self) -> dict[Point, slice]:
        """The sites at which the model reads the inputs, each with the numbers of its inputs."""
        found: dict[Point, slice] = {}
        for number, end in enumerate(self.inputs):
            point = self.point_of(end)
            found[point] = slice(found[point].start if point in found else number, number + 1)
        return found

    def point_of(self, receiver: End) -> Point:
        if receiver.layer is None:
            return Point("resid", self.blocks)
        return Point("mlp_input" if receiver.kind == "mlp" else receiver.kind, receiver.layer)

    def fed_by(self, receiver: End) -> list[End]:
        """List the nodes that compute from an input. A group's key or value serves several."""
        if receiver.unit is None:
            return [receiver]
        size = 1 if receiver.kind == "query" else self.heads // self.groups
        return [End("head", receiver.layer, receiver.unit * size + n) for n in range(size)]

    def edge(self, receiver: int, sender: int) -> Edge:
        return Edge(self.nodes[sender], self.inputs[receiver])

    def place(self, edge: Edge) -> tuple[int, int]:
        """Give the numbers of an edge's input and node, or refuse an edge that does not exist."""
        nodes, inputs = self._numbers
        for end, known in ((edge.sender, nodes), (edge.receiver, inputs)):
            if end not in known:
                count = self.groups if end.kind in ("key", "value") else self.heads
                units = f", each with {end.kind} 0 to {count - 1}" * (end.unit is not None)
                raise OptionError(
                    f"The model has no {end}: it has layers 0 to {self.blocks - 1}{units}."
                )
        if nodes[edge.sender] >= self.reach[inputs[edge.receiver]]:
            raise OptionError(
                f"There is no edge {edge}, since {edge.receiver} does not come after "
                f"{edge.sender}: choose a later input."
            )
        return inputs[edge.receiver], nodes[edge.sender]

    def mask(self, edges: Iterable[Edge]) -> EdgeMask:
        found = np.zeros_like(self.every)
        for edge in edges:
            found[self.place(edge)] = True
        return found

    def live(self, mask: EdgeMask) -> EdgeMask:
        """Keep those edges of `mask` to which a path in it leads from the embeddings."""
        reached = np.arange(len(self.nodes)) == 0
        for number, fed in enumerate(self.fed):
            reached[fed] |= (mask[number] & reached).any()
        return np.asarray(mask & reached)

    @cached_property
    def fed(self) -> list[list[int]]:
        """For each input, the numbers of the nodes that compute from it. The logits have none."""
        nodes = self._numbers[0]
        return [*([nodes[own] for own in self.fed_by(end)] for end in self.inputs[:-1]), []]

    @cached_property
    def _numbers(self) -> list[dict[End, int]]:
        return [{end: n for n, end in enumerate(own)} for own in (self.nodes, self.inputs)]
