"""Find a direction of each kind, at one layer, from the last token of a region."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from activations.models.model import Model
from activations.sites import Point
from probe.interventions.classes import Classes
from probe.interventions.das import fit_das
from probe.patching.design import Cell, Design, Run
from probe.patching.unpatched import Unpatched
from probe.probing.learners import linear
from probe.probing.targets import Problem

Kind = Literal["whole", "mean_difference", "probe", "das", "random"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# The kinds that are a linear probe of two classes, and which.
BY_CLASS = {"mean_difference": "mean_difference", "probe": "logistic"}


class LastTokens:
    """Some pairs' runs, in which a region is its last token. `items` has each pair's indices."""

    def __init__(self, model: Model, designs: Sequence[Design], point: Point) -> None:
        self.model, self.designs, self._point = model, designs, point
        bounds = pairwise([0, *accumulate(len(design.runs) for design in designs)])
        self.items = [list(range(*own)) for own in bounds]

    @cached_property
    def runs(self) -> Unpatched:
        runs = [_at_last_tokens(run) for design in self.designs for run in design.runs]
        return Unpatched(self.model.network, runs, [self._point])


class Fitting(LastTokens):
    """It reads only the tokens that should be likely, which is what DAS is trained toward."""

    def __init__(self, model: Model, designs: Sequence[Design], point: Point) -> None:
        super().__init__(model, [_wanted_only(design) for design in designs], point)

    def direction(
        self, kind: Kind, cell: Cell, classes: Classes, *, steps: int, seed: int
    ) -> Tensor | None:
        """A unit vector; None for the whole; zero where source and base give nothing to fit."""
        if kind == "whole":
            return None
        if kind == "random":
            width = self.model.network.widths([cell.point])[cell.point]
            return normalize(
                torch.randn(width, generator=torch.Generator().manual_seed(seed)), dim=0
            )
        runs = self.runs
        live = [
            [n for n in item if runs.runs[n].effective(cell, blocks=runs.blocks)]
            for item in self.items
        ]
        rows = [index for item in live for index in item]
        moves = [move for n in rows for move in runs.runs[n].moves[cell.region].items()]
        base = runs.base[cell.point][rows, [place for place, _ in moves]]
        source = runs.donor[cell.point][rows, [origin for _, origin in moves]]
        if torch.equal(source, base):
            return torch.zeros(base.shape[-1])
        if kind == "das":
            return fit_das(runs, [item for item in live if item], cell, steps=steps, seed=seed)
        names = [
            both[side]
            for side in (0, 1)
            for both, item in zip(classes, live, strict=True)
            for _ in item
        ]
        labels, every = np.unique(names, return_inverse=True)[1], np.arange(len(names))
        learner = linear(BY_CLASS[kind], sparsity=None, device=str(self.model.device))
        features = torch.cat([source, base]).float().cpu().numpy()
        [fitted] = learner.fit(features, [Problem(labels, every, every)], 2)
        return normalize(torch.tensor(fitted.weights[1]), dim=0)


def _at_last_tokens(run: Run) -> Run:
    return replace(run, moves={name: dict([*own.items()][-1:]) for name, own in run.moves.items()})


def _wanted_only(design: Design) -> Design:
    runs = (replace(run, reads=tuple(r for r in run.reads if r.weight > 0)) for run in design.runs)
    return replace(design, runs=tuple(run for run in runs if run.reads))
