"""Run only the ends of sequences whose beginnings a causal model has already read.

A `Memory` keeps the keys and values of whole sequences. A *branch* is one of them from some token
on, and attends to the kept keys of the tokens before that. Many branches share a row.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from activations.network.rows import Ids, Rows

# The tokens in a row, roughly. Wider rows cost more attention, and narrower ones more padding.
_WIDTH = 64
# Takes a block's keys or values, its number, and 0 for keys or 1 for values. Returns those to use.
_Exchange = Callable[[Tensor, int, int], Tensor]


class Branch(NamedTuple):
    """The tokens of `ids` from `start` to its last read. A read is a position with a token."""

    ids: Ids
    start: int
    reads: Sequence[tuple[int, int]]

    @property
    def positions(self) -> range:
        return range(self.start, max(at for at, _ in self.reads) + 1)


@dataclass(frozen=True, kw_only=True)
class _Exchanging(Rows):
    """Rows whose keys and values go through `exchange` before attention uses them."""

    exchange: _Exchange

    def inputs(self, dtype: torch.dtype, encoder_input: Ids = ()) -> dict[str, Any]:
        return super().inputs(dtype) | {"past_key_values": _Cache(self.exchange)}


@dataclass(frozen=True, kw_only=True)
class Branches(_Exchanging):
    """Rows of branches. Their slots and reads are in the order of the branches.

    Attributes:
        branches: What the rows hold.
        owners: The number of each token's branch, with axes (row, token).
        sees: Which of its row's kept keys each token attends to, with axes (row, token, key).
        places: For each branch, its row, and what to add to a position to get its column.
    """

    branches: Sequence[Branch]
    owners: Tensor
    sees: Tensor
    places: list[tuple[int, int]]

    def inputs(self, dtype: torch.dtype, encoder_input: Ids = ()) -> dict[str, Any]:
        given, sees = super().inputs(dtype), self.sees[:, None]
        before = torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)
        return given | {"attention_mask": torch.cat([before, given["attention_mask"]], -1)}


class Memory:
    """The keys and values of some sequences, in every block."""

    def __init__(self) -> None:
        self._starts: dict[Ids, int] = {}
        self._tokens = 0
        # By block and by 0 or 1: pieces with axes (token, head, size).
        self._kept: dict[tuple[int, int], list[Tensor]] = defaultdict(list)

    def recording(self, rows: Rows, sequences: Sequence[Ids]) -> Rows:
        """Have one pass over `rows`, which hold a sequence each, leave its keys and values here."""

        def keep(states: Tensor, layer: int, kind: int) -> Tensor:
            self._kept[layer, kind].append(states.transpose(1, 2).flatten(0, 1).clone())
            return states

        width = rows.ids.shape[1]
        self._starts |= {ids: self._tokens + row * width for row, ids in enumerate(sequences)}
        self._tokens += rows.ids.numel()
        return _Exchanging(**vars(rows), exchange=keep)

    def rows(self, branches: Sequence[Branch], *, relative: bool = False) -> Branches:
        """Lay out branches of the recorded sequences. `relative` is as for `Rows`."""
        filled = _filled(branches)
        width = max(len(row.tokens) for row in filled)
        found = {n: (row, own.shifts[n]) for row, own in enumerate(filled) for n in own.shifts}
        places = [found[number] for number in range(len(branches))]
        slots: dict[int, int] = {}
        sources, targets = [], []
        for branch, (row, shift) in zip(branches, places, strict=True):
            for at in sorted({at for at, _ in branch.reads}):
                slots[row * width + shift + at] = len(slots)
            sources += [slots[row * width + shift + at] for at, _ in branch.reads]
            targets += [token for _, token in branch.reads]
        # Nothing sees the padding, so it may belong to any branch.
        tokens = [
            row.tokens + [(0, 0, column + 1, 0) for column in range(len(row.tokens), width)]
            for row in filled
        ]
        ids, depths, ends, owners = torch.tensor(tokens).permute(2, 0, 1).contiguous()
        spans = [self._span(branch) for branch in branches]
        wanted = [sorted({at for n in row.shifts for at in range(*spans[n])}) for row in filled]
        most = max(map(len, wanted))
        keys = torch.tensor([own + [-1] * (most - len(own)) for own in wanted], dtype=torch.long)
        first, stop = torch.tensor(spans)[owners][:, :, None].unbind(-1)

        def recall(states: Tensor, layer: int, kind: int) -> Tensor:
            if len(pieces := self._kept[layer, kind]) > 1:
                pieces[:] = [torch.cat(pieces)]
            assert len(pieces[0]) == self._tokens, "A recorded pass left out this block."
            return torch.cat([pieces[0][keys.to(states.device)].transpose(1, 2), states], -2)

        return Branches(
            ids,
            torch.tensor([*slots]),
            torch.tensor(sources),
            torch.tensor(targets),
            depths=depths,
            ends=ends,
            relative=relative,
            exchange=recall,
            branches=branches,
            owners=owners,
            sees=(first <= keys[:, None]) & (keys[:, None] < stop),
            places=places,
        )

    def _span(self, branch: Branch) -> tuple[int, int]:
        """Give where the keys of the tokens before a branch start and stop."""
        return self._starts[branch.ids], self._starts[branch.ids] + branch.start


@dataclass
class _Row:
    """A row that is being filled.

    Attributes:
        tokens: Each token's id and position, the column after its branch, and its branch's number.
        shifts: For the number of each branch in it, what to add to a position to get its column.
    """

    tokens: list[tuple[int, int, int, int]] = field(default_factory=list)
    shifts: dict[int, int] = field(default_factory=dict)

    def add(self, number: int, branch: Branch) -> None:
        self.shifts[number] = len(self.tokens) - branch.start
        end = len(self.tokens) + len(branch.positions)
        self.tokens += [(branch.ids[at], at, end, number) for at in branch.positions]


def _filled(branches: Sequence[Branch]) -> list[_Row]:
    """Put each branch, from the longest on, into the shortest row, so that few rows are padded."""
    lengths = [len(branch.positions) for branch in branches]
    rows = [_Row() for _ in range(max(1, sum(lengths) // max(_WIDTH, 2 * max(lengths))))]
    shortest = [(0, row) for row in range(len(rows))]
    for number in sorted(range(len(branches)), key=lambda number: -lengths[number]):
        used, row = shortest[0]
        rows[row].add(number, branches[number])
        heapq.heapreplace(shortest, (used + lengths[number], row))
    return rows


class _Cache(DynamicCache):  # type: ignore[misc]
    """What transformers takes for its cache of keys and values. It holds nothing itself."""

    def __init__(self, exchange: _Exchange) -> None:
        super().__init__()
        self._exchange = exchange

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        return self._exchange(key_states, layer_idx, 0), self._exchange(value_states, layer_idx, 1)
