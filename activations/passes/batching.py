"""Group sequences into batches of one length, within a budget of tokens."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from activations.models.network import Network

Item = TypeVar("Item")

_TOKENS = {"cpu": 2048}
_TOKENS_ON_ACCELERATOR = 8192
_LOGITS = 1 << 25  # 128 MB in float32, and as much again for their log-softmax.


def rows_per_batch(network: Network, *, tokens: int, reads: int) -> int:
    """How many rows, or groups of rows, of `tokens` tokens and `reads` reads fit in one pass."""
    by_tokens = _TOKENS.get(network.device.type, _TOKENS_ON_ACCELERATOR) // tokens
    return max(1, min(by_tokens, _LOGITS // (max(reads, 1) * network.vocabulary_size)))


def chunks(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def batches(
    network: Network, items: Iterable[Item], *, length: Callable[[Item], int], read_all: bool
) -> Iterator[Sequence[Item]]:
    """Each item is one row, with a read at every token or at most one."""
    by_length = defaultdict(list)
    for item in items:
        by_length[length(item)].append(item)
    for tokens, group in sorted(by_length.items(), reverse=True):  # Run out of memory early.
        size = rows_per_batch(network, tokens=tokens, reads=tokens if read_all else 1)
        yield from chunks(group, size)
