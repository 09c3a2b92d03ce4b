"""Distributed alignment search of rank 1 (Geiger et al. 2024), trained by TransformerLens."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from activations.models.head import at_least_float32
from activations.models.kernels import full_precision
from probe.patching.design import Cell
from probe.patching.unpatched import Unpatched

# CausalGym's.
_RATE, _BATCH = 5e-3, 4


def fit_das(
    runs: Unpatched, items: Sequence[Sequence[int]], cell: Cell, *, steps: int, seed: int
) -> Tensor:
    """The unit vector whose interchange makes the metric's tokens most likely.

    An item is the indices of one pair's runs, each of which moves one token of the cell's region.
    """
    from transformer_lens.tools.analysis import interchange

    stand_in, rng = _StandIn(runs, items, cell), random.Random(seed)
    rounds = range(-(-steps * _BATCH // len(items)))
    drawn = [n for _ in rounds for n in rng.sample(range(len(items)), len(items))]
    order = torch.tensor(drawn[: steps * _BATCH])
    places = [torch.arange(len(item)) for item in items]
    positions = pad_sequence(places, True, interchange.PAD_POSITION)[order]
    with torch.enable_grad(), full_precision(runs.network.device):
        fitted = interchange.fit_das(
            stand_in,
            "cell",
            order,
            -1 - order,
            torch.zeros_like(order),
            stand_in,
            rank=1,
            base_positions=positions,
            source_positions=positions,
            epochs=1,
            batch_size=_BATCH,
            lr=_RATE,
            seed=seed,
            device=stand_in.base.device,
        )
    vector: Tensor = fitted.subspace.basis.detach()[:, 0]
    return vector


class _StandIn(nn.Module):
    """The model as TransformerLens's trainer sees it, whichever back end runs it.

    Its input n is the base of item n, and -1 - n the source. Its one hook has the cell's activation
    in each of the item's runs. Its two logits are those of the wanted tokens, and of anything else.
    """

    def __init__(self, runs: Unpatched, items: Sequence[Sequence[int]], cell: Cell) -> None:
        super().__init__()
        self._runs, self._items, self._point = runs, items, cell.point
        moves = {n: [*runs.runs[n].moves[cell.region].items()][-1] for own in items for n in own}
        self._places = {index: place for index, (place, _) in moves.items()}

        def gathered(values: Tensor, side: int) -> Tensor:
            rows = [values[list(own), [moves[n][side] for n in own]] for own in items]
            return at_least_float32(pad_sequence(rows, batch_first=True))

        self.base, self.source = (
            gathered(runs.base[cell.point], 0),
            gathered(runs.donor[cell.point], 1),
        )
        self.eval()

    @contextmanager
    def hooks(self, fwd_hooks: Sequence[tuple[str, Any]]) -> Iterator[None]:
        [(_, self._hook)] = fwd_hooks
        yield

    def forward(self, inputs: Tensor) -> Tensor | None:
        if inputs[0] < 0:
            return self._hook(self.source[-1 - inputs], hook=None)  # type: ignore[no-any-return]
        items = [self._items[number] for number in inputs.tolist()]
        changed = self._hook(self.base[inputs], hook=None)
        given = torch.cat([own[: len(item)] for own, item in zip(changed, items, strict=True)])
        indices = [index for item in items for index in item]
        places = [*range(len(indices))], [self._places[index] for index in indices]

        def put(value: Tensor) -> Tensor:
            value = value.clone()
            value[places] = given.to(value.dtype)
            return value

        metrics = self._runs.rerun(indices, {self._point: put}, gradients=True)
        wanted = torch.stack([own.sum() for own in metrics.split([*map(len, items)])])
        return torch.stack([wanted, (-wanted.clamp(max=-1e-9).expm1()).log()], dim=1)
