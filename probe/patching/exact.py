"""Exact patching: one run for each cell, batched, and started at the patched layer."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from einops import rearrange, reduce
from torch import Tensor

from activations.passes.batching import chunks
from activations.sites import Point
from probe.patching.design import Cell, Moves
from probe.patching.unpatched import Unpatched

# Layers share a pass until it has this many tokens: smaller products are bound by memory.
_FEWEST_TOKENS = 256


def patch_exactly(
    runs: Unpatched, cells: Sequence[Cell], moves: Mapping[str, Moves], along: Tensor | None = None
) -> dict[Cell, float]:
    """The trial's metric with each cell patched on its own, whole or `along` a unit vector."""
    metrics: dict[Cell, float] = {}
    for batch in _batches(runs, cells):
        hooks = {
            cell.point: partial(_patch, runs, batch, moves, along, cell.point) for cell in batch
        }
        reads = runs.rerun(hooks, copies=len(batch)).cpu().double()
        sums = reduce(reads, "(copy read) -> copy", "sum", copy=len(batch))
        metrics.update(zip(batch, sums.tolist(), strict=True))
    return metrics


def _batches(runs: Unpatched, cells: Sequence[Cell]) -> Iterator[Sequence[Cell]]:
    tokens = runs.rows.ids.numel()
    size = runs.network.budget.count(tokens=tokens, slots=len(runs.rows.slots))
    waiting: list[Cell] = []
    ordered = sorted(cells, key=lambda cell: cell.point.layer)
    for _, layer in groupby(ordered, key=lambda cell: runs.start_of(cell.point)):
        waiting += layer
        if len(waiting) * tokens >= _FEWEST_TOKENS:
            yield from chunks(waiting, size)
            waiting = []
    yield from chunks(waiting, size)


def _patch(
    runs: Unpatched,
    batch: Sequence[Cell],
    moves: Mapping[str, Moves],
    along: Tensor | None,
    point: Point,
    value: Tensor,
) -> Tensor:
    copies = rearrange(value.clone(), "(copy row) ... -> copy row ...", copy=len(batch))
    for copy, cell in zip(copies, batch, strict=True):
        if cell.point == point:
            move, columns = moves[cell.region], runs.columns(cell)
            source = runs.source[point][:, list(move.values()), columns]
            if along is not None:
                base, unit = copy[:, list(move), columns], along.to(source.dtype).to(source.device)
                source = base + ((source - base) @ unit)[..., None] * unit
            copy[:, list(move), columns] = source
    return rearrange(copies, "copy row ... -> (copy row) ...")
