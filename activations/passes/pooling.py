"""Pool activations on the device as a pass goes by. Every pooling is a mean over some tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch
from einops import rearrange
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from activations.backends.base import Hook
from activations.passes.rows import Ids
from activations.sites import Point
from activations.store.layout import Bag, Pooling
from activations.tokens.alignment import Alignment


def bags(alignments: Sequence[Alignment], poolings: Sequence[Pooling]) -> list[Bag]:
    """The rows to store, one pooling after another."""
    return [
        Bag(pooling, index, side, label, tuple(positions))
        for pooling in poolings
        for index, alignment in enumerate(alignments)
        for side, label, positions in _groups(alignment, pooling)
    ]


def _groups(alignment: Alignment, pooling: Pooling) -> Iterator[tuple[int, str, list[int]]]:
    if pooling == "region":
        for name in alignment.names:
            good, bad = alignment.positions(name)
            if good and bad:  # Being empty on one side would give the label away.
                yield from ((0, name, good), (1, name, bad))
        return
    for side, sentence in enumerate(alignment.sentences):
        if pooling == "token":
            yield from ((side, str(index), [index]) for index in range(len(sentence.ids)))
        else:
            yield side, pooling, sentence.scored if pooling == "mean" else sentence.scored[-1:]


class Recorder:
    """Fills `arrays`, one of axes (bag, width) for each point, as batches pass."""

    def __init__(
        self, alignments: Sequence[Alignment], rows: Sequence[Bag], points: Sequence[Point]
    ) -> None:
        self.arrays: dict[Point, NDArray[np.float32]] = {}
        self._rows, self._points = rows, points
        self._by_sequence: dict[Ids, list[int]] = defaultdict(list)
        for index, bag in enumerate(rows):
            self._by_sequence[alignments[bag.pair].sentences[bag.side].ids].append(index)

    @property
    def sequences(self) -> list[Ids]:
        return list(self._by_sequence)

    def hooks(self, batch: Sequence[Ids]) -> dict[Point, Hook]:
        destinations, members = [], []
        for row, ids in enumerate(batch):
            for index in self._by_sequence.get(ids, ()):
                destinations.append(index)
                members.append([row * len(ids) + token for token in self._rows[index].positions])
        if not members:
            return {}
        tokens = torch.tensor([token for bag in members for token in bag])
        offsets = torch.tensor([0, *accumulate(map(len, members[:-1]))])
        return {p: partial(self._pool, p, destinations, tokens, offsets) for p in self._points}

    def _pool(
        self, point: Point, destinations: list[int], tokens: Tensor, offsets: Tensor, value: Tensor
    ) -> Tensor:
        flat = rearrange(value, "row token width -> (row token) width").float()
        pooled = embedding_bag(tokens.to(flat.device), flat, offsets.to(flat.device), mode="mean")
        if point not in self.arrays:
            self.arrays[point] = np.full((len(self._rows), flat.shape[1]), np.nan, np.float32)
        self.arrays[point][destinations] = pooled.cpu().numpy()
        return value
