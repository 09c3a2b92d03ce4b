"""Attribution patching: estimate every cell from gradients, as (source - base) . gradient.

`plain` takes the gradient at the base (Nanda 2023), and can be worthless for the residual stream.
`integrated` averages it along the way to the source (Hanna et al. 2024): over the embeddings where
the sentences align token for token, and otherwise over the aligned activations of each patched
layer in turn, which costs far more.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import torch
from einops import reduce
from torch import Tensor

from activations.models.kernels import full_precision
from activations.sites import Point
from paradigms.regions import ALL
from probe.patching.design import Cell, Design, Moves
from probe.patching.unpatched import Unpatched

Estimator = Literal["integrated", "plain"]
EMBEDDINGS = Point("resid", 0)


def attribute(
    runs: Unpatched, cells: Sequence[Cell], design: Design, *, estimator: Estimator, steps: int
) -> dict[Cell, float]:
    """An estimate of the trial's metric with each cell patched. `runs` must hold `EMBEDDINGS`."""
    points = list(dict.fromkeys(cell.point for cell in cells))
    fractions = [0.0] if estimator == "plain" else [(step + 0.5) / steps for step in range(steps)]
    along = partial(_mean_gradients, runs, design.moves[ALL], fractions)
    if estimator == "plain" or design.token_for_token:
        gradients = along(EMBEDDINGS, points)
    else:
        gradients = {point: along(point, [point])[point] for point in points}
    products = {
        (point, region): _product(runs, point, move, gradients[point])
        for point in points
        for region, move in design.moves.items()
        if move
    }
    return {
        cell: runs.base_metric + products[cell.point, cell.region][runs.columns(cell)].sum().item()
        for cell in cells
    }


def _difference(runs: Unpatched, point: Point, move: Moves) -> Tensor:
    return runs.source[point][:, list(move.values())] - runs.base[point][:, list(move)]


def _product(runs: Unpatched, point: Point, move: Moves, gradient: Tensor) -> Tensor:
    terms = (_difference(runs, point, move) * gradient[:, list(move)]).cpu().double()
    return reduce(terms, "row token width -> width", "sum")


def _mean_gradients(
    runs: Unpatched, move: Moves, fractions: Sequence[float], path: Point, points: Sequence[Point]
) -> dict[Point, Tensor]:
    """The metric's gradients at `points`, as `path` goes these fractions of the way to source."""
    totals = {point: torch.zeros_like(runs.base[point]) for point in points}
    for fraction in fractions:
        start = runs.base[path].clone()
        start[:, list(move)] += fraction * _difference(runs, path, move)
        for point, gradient in _gradients(runs, path, start, points).items():
            totals[point] += gradient / len(fractions)
    return totals


def _gradients(
    runs: Unpatched, path: Point, start: Tensor, points: Sequence[Point]
) -> Mapping[Point, Tensor]:
    seen: dict[Point, Tensor] = {}

    def keep(point: Point, activation: Tensor) -> Tensor:
        seen[point] = start.requires_grad_() if point == path else activation
        return seen[point]

    # A caller's autocast would otherwise reach the backward pass.
    with torch.enable_grad(), full_precision(start.device):
        hooks = {point: partial(keep, point) for point in (path, *points)}
        metric = runs.rerun(hooks, gradients=True).sum()
        found = torch.autograd.grad(metric, [seen[point] for point in points])
    return dict(zip(points, found, strict=True))
