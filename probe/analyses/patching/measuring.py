"""Measure the effect of patches on a paradigm's pairs, reusing what the journal already holds."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from activations.models.model import Model
from activations.objectives.sentences import Advance
from activations.sites import Point
from probe.analyses.components.direction import Direction
from probe.analyses.patching.attribution import Estimator, at_the_base, attribute, combine, paths
from probe.analyses.patching.design import Design, Patch
from probe.analyses.patching.exact import patch_exactly
from probe.analyses.patching.metrics import OwnMetric
from probe.analyses.patching.unpatched import Unpatched
from probe.analyses.scoring.tables import check_finite
from probe.storage.journal import Journal


class Measurement(NamedTuple):
    """The patching metric of one pair, before and after patching.

    Attributes:
        source: Its value on the input that supplies the activations.
        base: Its value on the input that receives them, with nothing patched.
        patched: Its value on that input under each patch, or NaN if the pair has no token to patch
            in that region.
    """

    source: float
    base: float
    patched: list[float]


class Means(NamedTuple):
    """The mean activations that mean ablation puts in, computed only when they are needed.

    Attributes:
        sample: A fingerprint of the pairs that are averaged, for the journal's keys.
        compute: Takes sites and layers, and returns each one's means with axes (region, width).
    """

    sample: str
    compute: Callable[[frozenset[Point]], Mapping[Point, Tensor]]


@dataclass(frozen=True)
class Measurer:
    """Measures how patches change the metric of each pair, exactly or by attribution.

    Attributes:
        model: The model to patch.
        journal: Where finished measurements are kept, so that a rerun can skip them.
        estimator: The estimator for attribution, or None to patch exactly. Attribution can only
            take patches of one cell each.
        steps: The number of gradients that the estimators "integrated" and "blended" average.
        along: A direction, if only the component along it is to be patched.
        metric: The user's own metric, if there is one.
        means: The means to put in, under mean ablation.
    """

    model: Model
    journal: Journal
    estimator: Estimator | None = None
    steps: int = 0
    along: Direction | None = None
    metric: OwnMetric | None = None
    means: Means | None = None

    def measure(
        self,
        designs: Sequence[Design],
        patches: Sequence[Patch],
        advance: Advance = lambda _: None,
        *,
        only: Sequence[Sequence[int]] | None = None,
    ) -> list[Measurement]:
        """Apply each patch to each pair, and return one measurement for each pair.

        `advance` is told of the work done, for a progress bar. `only` restricts exact patching: it
        lists, for each pair, the indices of the patches to apply.
        """
        found: list[Measurement] = []
        for group, keys, known in self._groups(designs, patches, only):
            if None in known:
                own_only = only and only[len(found) : len(found) + len(group)]
                with torch.inference_mode(False):
                    longest = max(len(run.base) for design in group for run in design.runs)
                    compute = partial(self._compute, group, patches, own_only)
                    known = self.model.network.budget.retry(compute, smallest=longest)
                if self.metric is None:  # A user's function cannot be fingerprinted for a key.
                    self.journal.put(dict(zip(keys, known, strict=True)))
                advance(self._cost(group, patches))
            found += [Measurement(*own) for own in known]
        return found

    def work(self, designs: Sequence[Design], patches: Sequence[Patch]) -> float:
        """Estimate the cost of `measure`, counted in tokens that pass through the whole model."""
        groups = self._groups(designs, patches)
        return sum(self._cost(group, patches) for group, _, known in groups if None in known)

    @property
    def _tokens(self) -> int:
        """The most tokens to put in one batch.

        It is at most a quarter of a batch for scoring, since patching also keeps activations and
        gradients in memory.
        """
        copies = self.steps if self.estimator == "blended" else 1
        return self.model.network.budget.tokens // max(4, 2 * copies)

    def _groups(
        self,
        designs: Sequence[Design],
        patches: Sequence[Patch],
        only: Sequence[Sequence[int]] | None = None,
    ) -> Iterator[tuple[list[Design], list[str], list[Any]]]:
        """Divide the pairs into groups that fit in one batch, and look each pair up in the journal.

        Yields a group's pairs, their journal keys, and their stored measurements or None. If any is
        missing, `measure` recomputes the whole group, so that a resumed run has the same batches
        and the same rounding as an uninterrupted one.
        """
        groups: list[list[Design]] = []
        for design in designs:
            if not groups or sum(d.tokens for d in (*groups[-1], design)) > self._tokens:
                groups.append([])
            groups[-1].append(design)
        along, means = self.along and self.along.fingerprint, self.means and self.means.sample
        settings = self.model.identity, self.estimator, self.steps, along, means, patches
        how, some = self.journal.key(*settings), iter(only or ())
        for group in groups:
            inputs = (
                [(r.source, r.base, r.donor, r.reads, r.moves) for r in d.runs] for d in group
            )
            keys = [self.journal.key("patch", how, own) for own in inputs]
            keys = [self.journal.key(key, next(some)) for key in keys] if only else keys
            yield group, keys, [None if self.metric else self.journal.get(key) for key in keys]

    def _cost(self, designs: Sequence[Design], patches: Sequence[Patch]) -> float:
        """Estimate the cost of patching these pairs, in tokens that pass through the whole model.

        An exact patch at a late layer counts for less, since only the layers after it are run. So
        does one at a late token of a causal model.
        """
        blocks, total, branching = self.model.layers, 0.0, bool(self.model.network.packable)
        first = (min(patch, key=lambda cell: cell.point.layer) for patch in patches)
        counts = Counter(cell._replace(unit=None) for cell in first)
        start_of = self.model.network.architecture.start_of
        share = {cell.point: 1 - start_of(cell.point) / blocks for cell in counts}
        for run in (run for design in designs for run in design.runs):
            if self.estimator is None:
                live = {cell: own for cell in counts if (own := run.effective(cell, blocks=blocks))}
                skipped = {cell: min(own) * branching / len(run.base) for cell, own in live.items()}
                passes = sum(share[c.point] * counts[c] * (1 - skipped[c]) for c in live)
            elif self.estimator == "integrated":
                passes = 2 * self.steps * (1 if run.token_for_token else sum(share.values()))
            else:
                passes = 1 + (self.estimator == "relp") + 2 * self.steps
            total += (passes + 2) * len(run.base)
        return total

    def _compute(
        self,
        designs: Sequence[Design],
        patches: Sequence[Patch],
        only: Sequence[Sequence[int]] | None,
    ) -> list[Measurement]:
        """Run the model on a group of pairs, and sum each pair's runs into its measurement."""
        runs = [run for design in designs for run in design.runs]
        by_run = only and [own for d, own in zip(designs, only, strict=True) for _ in d.runs]
        points = {cell.point for patch in patches for cell in patch}
        points |= {*paths(self.estimator, self.model.layers)}
        means = None if self.means is None else self.means.compute(frozenset(points))
        size = max(1, self._tokens // max(len(run.base) for run in runs))
        batches = max(1, round(len(runs) / size))  # Rounded, so that no small batch is left over.
        sloped = at_the_base(self.estimator, (patch[0] for patch in patches))
        network, parts, found = self.model.network, [], []
        step = math.ceil(len(runs) / batches)
        for batch in (slice(start, start + step) for start in range(0, len(runs), step)):
            ready = Unpatched(
                network,
                runs[batch],
                points,
                metric=self.metric,
                means=means,
                differentiate=sloped,
                branching=self.estimator is None,
            )
            if self.estimator is None:
                along = None if self.along is None else torch.tensor(self.along.vector)
                changes = patch_exactly(ready, patches, along, by_run and by_run[batch])
            else:
                cells = [cell for [cell] in patches]
                changes = attribute(ready, cells, self.estimator, self.steps).flatten(1)
            parts.append(torch.column_stack([ready.source_metrics, ready.base_metrics, changes]))
        by_pair = torch.cat(parts).split([len(design.runs) for design in designs])
        for design, rows in zip(designs, by_pair, strict=True):
            sums = rows.sum(0)
            source, base = sums[:2].tolist()
            totals = combine(sums[2:].view(-1, len(patches)), source - base).tolist()
            check_finite(design.pair.label, [source, base, *totals])
            defined = {region for region in design.regions if design.defines(region)}
            patched = [
                base + total if any(cell.region in defined for cell in patch) else math.nan
                for patch, total in zip(patches, totals, strict=True)
            ]
            found.append(Measurement(source, base, patched))
        return found
