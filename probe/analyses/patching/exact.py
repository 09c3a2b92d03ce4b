"""Exact patching: run the model once for each patch, from the patched layer on.

A causal model also starts at the patched token, and stops at the last token that is read.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, groupby
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from activations.backends.base import Hook
from activations.network.batching import chunks
from activations.sites import Point
from probe.analyses.patching.design import Cell, Moves, Patch, Run
from probe.analyses.patching.unpatched import EMBEDDINGS, Unpatched

# Patches at several layers share a batch until it has this many tokens. A smaller batch is no
# faster, because its time goes into loading the weights.
_FEWEST_TOKENS = 192


class _Job(NamedTuple):
    """One patch to apply to one run.

    Attributes:
        start: The first layer that has to be computed again.
        run: The index of the run.
        patches: The indices of the patches that make this change to it.
        moves: For each cell of the patch, the positions to change and where to copy them from.
    """

    start: int
    run: int
    patches: list[int]
    moves: dict[Cell, Moves]

    @property
    def first(self) -> int:
        """The first position that is changed."""
        return min(min(own) for own in self.moves.values())


def patch_exactly(
    runs: Unpatched,
    patches: Sequence[Patch],
    along: Tensor | None = None,
    only: Sequence[Sequence[int]] | None = None,
) -> Tensor:
    """Return the change that each patch makes to each run's metric, with axes (run, patch).

    The model is not run where the answer is known: for a patch that cannot affect the metric, and
    for one that turns the patched input entirely into the other input.

    Args:
        runs: The runs, with their unpatched activations.
        patches: The patches, each a tuple of cells that are patched together.
        along: A unit vector. If given, only the activation's component along it is replaced.
        only: For each run, the indices of the patches to apply. The others get a change of 0.
    """
    changes = torch.zeros(len(runs.runs), len(patches), dtype=torch.float64)
    jobs, gaps = [], runs.source_metrics - runs.base_metrics
    for job in _jobs(runs, patches, only):
        if along is None and _becomes_the_source(runs.runs[job.run], job.moves):
            changes[job.run, job.patches] = gaps[job.run]
        else:
            jobs.append(job)
    for batch in _batches(runs, jobs):
        indices = [job.run for job in batch]
        if runs.branching:
            rows = runs.branches(indices, [job.first for job in batch])
            patched = runs.rerun_branches(indices, rows, _hooks(runs, batch, rows.places, along))
        else:
            places = [(row, 0) for row in range(len(batch))]
            patched = runs.rerun(indices, _hooks(runs, batch, places, along))
        cells = [(n, job.run, patch) for n, job in enumerate(batch) for patch in job.patches]
        row, run, patch = torch.tensor(cells).T
        changes[run, patch] = patched[row] - runs.base_metrics[run]
    return changes


def _hooks(
    runs: Unpatched, batch: Sequence[_Job], places: Sequence[tuple[int, int]], along: Tensor | None
) -> dict[Point, Hook]:
    """Make a batch's hooks. `places` is as in `Branches`, with an entry for each job."""
    tokens: dict[Point, list[tuple[int, ...]]] = defaultdict(list)
    cell_at: dict[Point, Cell] = {}
    for (row, shift), job in zip(places, batch, strict=True):
        for cell, moves in job.moves.items():
            cell_at[cell.point], unit = cell, cell.unit or 0
            tokens[cell.point] += [(row, to + shift, job.run, at, unit) for to, at in moves.items()]
    return {
        point: partial(_patch, runs, cell_at[point], torch.tensor(own), along)
        for point, own in tokens.items()
    }


def _jobs(
    runs: Unpatched, patches: Sequence[Patch], only: Sequence[Sequence[int]] | None
) -> Iterator[_Job]:
    """Yield, for each run, each distinct change that a patch makes and that could matter."""
    for index in range(len(runs.runs)):
        found: dict[object, _Job] = {}
        for number in range(len(patches)) if only is None else only[index]:
            moves = {cell: own for cell in patches[number] if (own := _moves(runs, index, cell))}
            if moves:
                start = min(runs.network.architecture.start_of(cell.point) for cell in moves)
                key = tuple((c.point, c.unit, *sorted(own.items())) for c, own in moves.items())
                found.setdefault(key, _Job(start, index, [], moves)).patches.append(number)
        yield from found.values()


def _becomes_the_source(run: Run, moves: dict[Cell, Moves]) -> bool:
    """Tell whether a patch replaces the entire residual stream of a layer with the source's.

    The metric is then that of the source input, and the model need not be run. At layer 0 it is run
    nevertheless, so that an effect of exactly 1 there remains a real test of the hooks.
    """
    cell, *others = moves
    if others or cell.point.site != "resid" or cell.point == EMBEDDINGS:
        return False
    plain = not run.ablated and run.donor is None and len(run.source) == len(run.base)
    in_place = all(read.source == read.base for read in run.reads)
    return plain and in_place and moves[cell] == {place: place for place in range(len(run.base))}


def _moves(runs: Unpatched, index: int, cell: Cell) -> Moves:
    """Give a cell's moves that can matter, without any that bring an identical input embedding."""
    moves = runs.runs[index].effective(cell, blocks=runs.blocks)
    if cell.point != EMBEDDINGS or not moves:
        return moves
    base, donor = runs.base[EMBEDDINGS][index], runs.donor[EMBEDDINGS][index]
    differs = (base[list(moves)] != donor[list(moves.values())]).any(-1).tolist()
    return dict(compress(moves.items(), differs))


def _batches(runs: Unpatched, jobs: Sequence[_Job]) -> Iterator[Sequence[_Job]]:
    """Group patches into batches that start at about the same layer and have similar lengths."""

    def length(job: _Job) -> int:
        return len(runs.runs[job.run].base) - job.first * runs.branching

    def divided(some: list[_Job]) -> Iterator[Sequence[_Job]]:
        some.sort(key=length)
        if not runs.branching:
            return chunks(some, math.ceil(len(some) / math.ceil(len(some) / runs.size)))
        # Branches need no padding, so each batch gets some of every length.
        passes = math.ceil(len(some) / runs.fitting(math.ceil(fmean(map(length, some)))))
        return (some[start::passes] for start in range(passes))

    waiting: list[_Job] = []
    for _, layer in groupby(sorted(jobs, key=lambda job: job.start), key=lambda job: job.start):
        waiting += layer
        if sum(map(length, waiting)) >= _FEWEST_TOKENS:
            yield from divided(waiting)
            waiting = []
    if waiting:
        yield from divided(waiting)


def _patch(
    runs: Unpatched, like: Cell, places: Tensor, along: Tensor | None, value: Tensor
) -> Tensor:
    """Return a copy of a batch's activation `value` at one site and layer, with patches applied.

    `places` has a row for each token to patch: its row and position in the batch, the run and
    position to copy from, and the head or neuron. `like` is any cell at this site and layer. With a
    unit vector `along`, only the component along it is replaced.
    """
    row, to, run, origin, unit = places.to(value.device).T
    patched = runs.by_unit(like, value.clone(memory_format=torch.contiguous_format))
    given = runs.by_unit(like, runs.donor[like.point])[run, origin, unit]
    if along is not None:
        base, vector = patched[row, to, unit], along.to(given.dtype).to(given.device)
        given = base + ((given - base) @ vector)[:, None] * vector
    patched[row, to, unit] = given
    return patched.flatten(-2)
