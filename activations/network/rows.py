"""The input of one forward pass: rows of token ids, and the log-probabilities to read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

Ids = tuple[int, ...]
# What to read from one sequence: positions, each with the token whose probability is wanted there.
_Reads = Sequence[tuple[int, int]]


def shared_start(first: Ids, second: Ids) -> int:
    """Count the tokens at the start of two sequences that are the same in both."""
    differing = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Move a tensor to a device. On CUDA, where that is safe, do not wait for queued work."""
    return tensor.to(device, non_blocking=device.type == "cuda")


@dataclass(frozen=True)
class Rows:
    """A batch of rows of token ids, with the log-probabilities to read from it.

    A slot is the index of a token when all rows are laid end to end. The output layer is applied
    only at `slots`. Read i is the log-probability of the token `targets[i]`, as predicted at the
    slot `slots[sources[i]]`.

    Either each row is one sequence, and `mask` is 0 at its padding, or each row packs several
    sequences, and `depths` and `ends` are those of `packing.PackedRow`.

    With `relative`, only the differences between the reads of one slot are wanted. They may then
    all be off by the same number, which saves computing the rest of the vocabulary.
    """

    ids: Tensor  # (row, token)
    slots: Tensor  # (slot,)
    sources: Tensor  # (read,)
    targets: Tensor  # (read,)
    depths: Tensor | None = None  # (row, token)
    ends: Tensor | None = None  # (row, token)
    mask: Tensor | None = None  # (row, token)
    relative: bool = field(default=False, kw_only=True)

    @classmethod
    def causal(cls, sequences: Sequence[Ids]) -> "Rows":
        """Make rows that read each token but the first from the token before it."""
        return cls.padded(sequences, [[*enumerate(ids[1:])] for ids in sequences])

    @classmethod
    def padded(cls, sequences: Sequence[Ids], reads: Sequence[_Reads] = ()) -> "Rows":
        """Make a row of each sequence, padded on the right. Without `reads`, nothing is read."""
        width = max(map(len, sequences))
        ids = np.array([(*own, *own[-1:] * (width - len(own))) for own in sequences])
        flat = [(row * width + at, token) for row, own in enumerate(reads) for at, token in own]
        places, targets = np.array(flat, np.int64).reshape(-1, 2).T.copy()
        slots, sources = np.unique(places, return_inverse=True)
        mask = torch.tensor(np.arange(width) < [[len(own)] for own in sequences]).long()
        return replace(cls(*map(torch.tensor, (ids, slots, sources, targets))), mask=mask)

    def to(self, device: torch.device) -> Self:
        tensors = {name: own for name, own in vars(self).items() if isinstance(own, Tensor)}
        sent: dict[str, Any] = {name: send(own, device) for name, own in tensors.items()}
        return replace(self, **sent)

    def inputs(self, dtype: torch.dtype, encoder_input: Ids = ()) -> dict[str, Any]:
        """Make a transformers model's arguments. A packed token sees itself and its ancestors.

        With an `encoder_input`, the rows go to the decoder, and are never packed.
        """
        if encoder_input:
            given = self.ids.new_tensor([encoder_input] * len(self.ids))
            encoder = {"input_ids": given, "attention_mask": torch.ones_like(given)}
            return encoder | {"decoder_input_ids": self.ids, "decoder_attention_mask": self.mask}
        if self.depths is None or self.ends is None:
            return {"input_ids": self.ids, "attention_mask": self.mask}
        keys = torch.arange(self.ids.shape[1], device=self.ids.device)
        queries = rearrange(keys, "query -> query 1")
        unseen = (keys > queries) | (queries >= rearrange(self.ends, "row key -> row 1 1 key"))
        # The mask is additive, because eager attention would add a boolean mask as zeros and ones.
        mask = torch.zeros_like(unseen, dtype=dtype).masked_fill_(unseen, torch.finfo(dtype).min)
        return {"input_ids": self.ids, "attention_mask": mask, "position_ids": self.depths}
