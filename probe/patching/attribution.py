"""Attribution patching: estimate every cell from gradients, as (donor - base) . gradient.

`plain` takes the gradient at the base (Nanda 2023), and `relp` takes it there under RelP's rules.
`integrated` averages it along the way to the source (Hanna et al. 2024): over the embeddings where
the two sides align token for token, and otherwise over the aligned activations of each patched
layer in turn, which costs far more.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from activations.models.kernels import full_precision
from activations.models.network import Gradients
from activations.sites import Point
from paradigms.regions import ALL
from probe.patching.design import Cell, Moves
from probe.patching.unpatched import EMBEDDINGS, Unpatched

Estimator = Literal["integrated", "plain", "relp"]


def attribute(
    runs: Unpatched, cells: Sequence[Cell], *, estimator: Estimator, steps: int
) -> Tensor:
    """The estimated change in each run's metric, with axes (run, cell).

    To integrate, `runs` must hold `EMBEDDINGS`.
    """
    columns = defaultdict(list)
    for column, cell in enumerate(cells):
        columns[cell.point, cell.region].append(column)
    points = list(dict.fromkeys(cell.point for cell in cells))
    changes = torch.zeros(len(runs.runs), len(cells), dtype=torch.float64)
    for indices, gradients in _gradients(runs, points, estimator, steps):
        for (point, _), own in columns.items():
            if point in gradients:
                products = _products(runs, indices, cells[own[0]], gradients[point])
                units = [cells[column].unit or 0 for column in own]
                changes[torch.tensor(indices)[:, None], own] = products[:, units]
    return changes


def _gradients(
    runs: Unpatched, points: list[Point], estimator: Estimator, steps: int
) -> Iterator[tuple[list[int], dict[Point, Tensor]]]:
    """Some of the runs, and their gradients at some of the points."""
    every = list(range(len(runs.runs)))
    if estimator != "integrated":
        yield every, _at(runs, every, points, {}, "relevance" if estimator == "relp" else True)
        return
    if aligned := [index for index in every if runs.runs[index].token_for_token]:
        yield aligned, _integrated(runs, aligned, EMBEDDINGS, points, steps)
    if others := [index for index in every if not runs.runs[index].token_for_token]:
        yield from ((others, _integrated(runs, others, p, [p], steps)) for p in points)


def _integrated(
    runs: Unpatched, indices: list[int], path: Point, points: list[Point], steps: int
) -> dict[Point, Tensor]:
    moves = [runs.runs[index].moves[ALL] for index in indices]
    rows, places, differences = _differences(runs, indices, path, moves)
    whole = torch.zeros_like(runs.base[path][indices]).index_put((rows, places), differences)
    totals: dict[Point, Tensor] = {}
    for step in range(steps):
        shift = {path: whole * ((step + 0.5) / steps)}
        for point, gradient in _at(runs, indices, points, shift, True).items():
            totals[point] = totals.get(point, 0) + gradient / steps
    return totals


def _at(
    runs: Unpatched,
    indices: list[int],
    points: list[Point],
    shifts: dict[Point, Tensor],
    gradients: Gradients,
) -> dict[Point, Tensor]:
    """A point's gradient is that of a term which is added there: its shift, or zero."""
    terms: dict[Point, Tensor] = {}

    def add(point: Point, activation: Tensor) -> Tensor:
        term = shifts[point][:, : activation.shape[1]] if point in shifts else None
        terms[point] = torch.zeros_like(activation) if term is None else term.clone()
        return activation + terms[point].requires_grad_(point in points)

    # A caller's autocast would otherwise reach the backward pass.
    with torch.enable_grad(), full_precision(runs.network.device):
        hooks = {point: partial(add, point) for point in (*shifts, *points)}
        metric = runs.rerun(indices, hooks, gradients=gradients).sum()
        found = torch.autograd.grad(metric, [terms[point] for point in points])
    return dict(zip(points, found, strict=True))


def _differences(
    runs: Unpatched, indices: list[int], point: Point, moves: list[Moves]
) -> tuple[Tensor, Tensor, Tensor]:
    """For each move: its row among `indices`, its position, and donor minus base."""
    places = [(row, indices[row], *move) for row, own in enumerate(moves) for move in own.items()]
    base = runs.base[point]
    rows, run, to, origin = torch.tensor(places, dtype=torch.long).view(-1, 4).to(base.device).T
    return rows, to, runs.donor[point][run, origin] - base[run, to]


def _products(runs: Unpatched, indices: list[int], cell: Cell, gradient: Tensor) -> Tensor:
    """For the cell's point and region, with axes (run, unit)."""
    moves = [runs.runs[index].effective(cell, blocks=runs.blocks) for index in indices]
    rows, places, differences = _differences(runs, indices, cell.point, moves)
    terms = (differences * gradient[rows, places]).cpu().double()
    by_unit = runs.by_unit(cell, terms).sum(-1)
    return by_unit.new_zeros(len(indices), by_unit.shape[1]).index_add(0, rows.cpu(), by_unit)
