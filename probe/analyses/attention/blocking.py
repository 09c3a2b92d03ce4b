"""Attention knock-out: forbid one region to attend to another, and measure the preference left.

The preference is patching's *gap*: how much higher the metric is for the grammatical input. The
same attention is blocked in both inputs, so they need not line up.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from activations.backends.base import instead
from activations.models.model import Model
from activations.network.batching import chunks
from activations.objectives.sentences import Advance
from activations.sites import Point
from paradigms.errors import OptionError, as_list, suggest
from paradigms.regions import ALL
from probe.analyses.attention.record import PREDICTION, REGIONS
from probe.analyses.patching.design import Design, Run, rows_of_runs
from probe.analyses.patching.metrics import weighted_sums
from probe.analyses.patching.summary import effect_table
from probe.analyses.scoring.tables import check_finite
from probe.core.phrases import span_text
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal

_PAIRS_AT_ONCE = 40
_SIDES = "source", "base"
_NAMES = {"base": "gap", "patched": "gap_blocked", "effect": "lost"}


class Block(NamedTuple):
    """One knock-out: the region that may not attend, the region that it may not see, and where."""

    from_region: str
    to_region: str
    layers: tuple[int, ...]


class Blocking:
    """The knock-outs of some paradigms, checked and ready to run. The options are `attention`'s.

    Attributes:
        work: Roughly how many tokens go through the whole model.
    """

    def __init__(
        self,
        model: Model,
        paradigms: Sequence[Sequence[Design]],
        layers: Sequence[int],
        from_regions: str | Iterable[str] | None,
        to_regions: str | Iterable[str] | None,
        window: int,
    ) -> None:
        self._model, self._paradigms = model, {own[0].pair.key[:2]: own for own in paradigms}
        known = [
            *dict.fromkeys(name for own in paradigms for d in own for name in d.regions),
            PREDICTION,
        ]
        for name in (*as_list(from_regions), *as_list(to_regions)):
            if name not in known and paradigms:
                raise OptionError(
                    f"No pair has a region {name!r} to block: {suggest(str(name), known)}"
                )
        slid = [tuple(layers[n : n + window]) for n in range(len(layers) - window + 1)]
        self._blocks: dict[tuple[str, ...], list[Block]] = {}
        for key, designs in self._paradigms.items():
            runs = [run for design in designs for run in design.runs]
            regions = dict.fromkeys(name for design in designs for name in design.regions[:-1])
            self._blocks[key] = [
                Block(first, second, own)
                for first in dict.fromkeys(as_list(from_regions) or [PREDICTION])
                for second in dict.fromkeys(as_list(to_regions) or regions)
                if any(_cells(run, side, first, second) for run in runs for side in _SIDES)
                for own in dict.fromkeys([*slid, tuple(layers)])
            ]
        if paradigms and not any(self._blocks.values()):
            raise OptionError(
                "No token of those regions can attend to the others, so there is nothing to block. "
                "A causal model attends only to earlier tokens: check the order of --from and --to."
            )
        self.work = sum(self._cost(key, own) for key, own in self._paradigms.items())

    def table(self, key: tuple[str, str], journal: Journal, advance: Advance) -> pd.DataFrame:
        """Give a row for each knock-out of the paradigm `key`, or none if it cannot have any."""
        if not (blocks := self._blocks.get(key)):
            return pd.DataFrame()
        designs, gaps = self._paradigms[key], []
        for group in chunks(designs, _PAIRS_AT_ONCE):
            inputs = [[(r.source, r.base, r.reads, r.groups) for r in d.runs] for d in group]
            name = journal.key("block", self._model.identity, blocks, inputs)
            gaps += journal.kept(name, partial(self._gaps, group, blocks))
            advance(self._cost(key, group))
        values, units = np.array(gaps), units_of([design.pair for design in designs])
        how = pd.Series({"direction": "noising", "metric": "gap"})
        effects = effect_table(values[:, 0], 0 * values[:, 0], values[:, 1:], units, how=how)
        table = pd.DataFrame([own[:2] for own in blocks], columns=REGIONS).assign(
            layers=[span_text(own.layers) for own in blocks],
            first_layer=[own.layers[0] for own in blocks],
            last_layer=[own.layers[-1] for own in blocks],
        )
        kept = [
            "lost",
            "low",
            "high",
            "gap",
            "gap_low",
            "gap_high",
            "gap_blocked",
            "pairs",
            "preview",
        ]
        return table.join(effects.rename(columns=_NAMES)[kept])

    def _cost(self, key: tuple[str, ...], designs: Sequence[Design]) -> float:
        passes = 1 + sum(1 - own.layers[0] / self._model.layers for own in self._blocks[key])
        return 2 * passes * sum(design.tokens for design in designs)

    def _gaps(self, designs: Sequence[Design], blocks: Sequence[Block]) -> list[list[float]]:
        """Give each pair's gap with nothing blocked, and then under each of `blocks`."""
        runs, parts = [run for design in designs for run in design.runs], []

        def measure(batch: Sequence[Run]) -> None:
            source, base = (self._metrics(batch, side, blocks) for side in _SIDES)
            parts.append(source - base)

        longest = max(len(ids) for run in runs for ids in (run.source, run.base))
        slots = max(len(run.reads) for run in runs)
        self._model.network.budget.run(runs, measure, tokens=longest, slots=slots)
        by_pair = torch.cat(parts).split([len(design.runs) for design in designs])
        gaps = [own.sum(0).tolist() for own in by_pair]
        for design, own in zip(designs, gaps, strict=True):
            check_finite(design.pair.label, own)
        return gaps

    def _metrics(self, runs: Sequence[Run], side: str, blocks: Sequence[Block]) -> Tensor:
        network, rows = self._model.network, rows_of_runs(runs, side)
        values, seen = network.observe(rows, {Point("resid", own.layers[0]) for own in blocks})
        metrics = [weighted_sums(values, runs)]
        for block in blocks:
            mask = torch.zeros(*rows.ids.shape, rows.ids.shape[1], dtype=torch.bool)
            cells = [
                (n, *own) for n, run in enumerate(runs) for own in _cells(run, side, *block[:2])
            ]
            mask[tuple(torch.tensor(cells, dtype=torch.long).view(-1, 3).T)] = True
            start, blocked = Point("resid", block.layers[0]), dict.fromkeys(block.layers, mask)
            hooks = {start: instead(seen[start])}
            values = network.log_probs(rows, hooks, start=start.layer, blocked=blocked)
            metrics.append(weighted_sums(values, runs))
        return torch.column_stack(metrics)


def _cells(run: Run, side: str, *regions: str) -> list[tuple[int, int]]:
    """List each position of the first region with each other one of the second that it can see."""

    def positions(region: str) -> Iterable[int]:
        if region == ALL:
            return range(len(getattr(run, side)))
        if region == PREDICTION and region not in run.groups:
            return {getattr(read, side) for read in run.reads}
        return run.groups.get(region, ([], []))[_SIDES.index(side)]

    queries, keys = map(positions, regions)
    return [(q, k) for q in queries for k in keys if k < q or (k > q and not run.causal)]
