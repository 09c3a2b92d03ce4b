"""Run a model on pairs, and read its activations at one place."""

from collections.abc import Iterator, Sequence
from typing import Any

from activations.models.model import Model
from activations.network.batching import chunks
from activations.network.pooling import Recorder
from activations.objectives.sentences import record
from activations.sites import Point
from activations.tokens.alignment import align
from activations.tokens.bags import bags, pooling_of
from paradigms.pairs import Pair

_PAIRS_AT_ONCE = 256


def read_at(
    model: Model, pairs: Sequence[Pair], point: Point, position: str
) -> Iterator[tuple[tuple[list[int], list[int]], Any]]:
    """Give activations with axes (sentence, width), in batches, each with its pairs and sides.

    A sentence that lacks the region `position` is left out.
    """
    for indices in chunks(range(len(pairs)), _PAIRS_AT_ONCE):
        alignments = [align(pairs[at], model.tokenizer.encode(pairs[at])) for at in indices]
        if rows := [
            bag for bag in bags(alignments, [pooling_of(position)]) if bag.label == position
        ]:
            recorder = Recorder(alignments, rows, [point])
            record(model.network, recorder)
            places = [indices[bag.pair] for bag in rows], [bag.side for bag in rows]
            yield places, recorder.arrays()[point]
