"""Patch every paradigm of a suite, and collect the results in tables."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from activations.models.model import Model
from activations.objectives.sentences import Advance
from activations.sites import unit_of
from paradigms.errors import warn
from paradigms.fingerprints import fingerprint
from paradigms.loading import load_suite
from paradigms.pairs import KEY_COLUMNS
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.analyses.components.direction import as_direction
from probe.analyses.patching.ablation import region_means, resampled, toward_means
from probe.analyses.patching.checking import Estimated, exactly, work_of_checking
from probe.analyses.patching.columns import CHECK_COLUMNS, EXAMPLE, PAIR_COLUMNS
from probe.analyses.patching.design import Cell, Design
from probe.analyses.patching.examples import example
from probe.analyses.patching.measuring import Means, Measurement, Measurer
from probe.analyses.patching.metrics import metric_name, whole_gaps
from probe.analyses.patching.options import Options, Places
from probe.analyses.patching.planning import plan
from probe.analyses.patching.result import Effects
from probe.analyses.patching.summary import smallest_gap, summarise, typed
from probe.core.progress import progress_bar
from probe.core.results import provenance, skipped_frame
from probe.core.statistics.units import unit_texts
from probe.storage.journal import Journal

# The attributes of a design that become columns of the same names.
_FLAGS = "couple", "split_target", "unequal", "shifted", "punctuation_only"


class PatchingJob:
    """One call of `probe.patch`, checked and ready to run.

    Making a job checks every option and prepares every pair, but runs nothing and writes no file.

    Attributes:
        options: The user's options.
        suite: The pairs to patch, after `patch_sample` of each paradigm have been drawn.
        places: Where to patch.
        plan: The usable pairs of each paradigm, and the skipped ones.
    """

    def __init__(self, model: Model, suite: Suite, options: Options) -> None:
        self._model, self.options = model, options
        self._along = None if options.along is None else as_direction(options.along)
        whole = load_suite(suite)
        self.suite = whole.sample(options.patch_sample, seed=options.seed)
        self.places = Places.of(model, options, self._along)
        self.plan = plan(self.suite, model.objective, design=options.design, among=whole)
        if "pattern" in self.places.sites:
            self.plan = self.plan.lined_up()
        self.places.require_regions(self.plan.paradigms)
        self._paradigms = [self.prepared(designs) for designs in self.plan.paradigms]

    def of(self, paradigms: Sequence[Sequence[Design]]) -> "PatchingJob":
        """Return a copy of this job that patches only the given pairs, listed by paradigm."""
        job = copy.copy(self)
        job._paradigms = [self.prepared(designs) for designs in paradigms]
        return job

    def prepared(self, designs: Sequence[Design]) -> list[Design]:
        """Set up one paradigm's pairs for the chosen mode (denoising or noising) and ablation."""
        options = self.options
        turned = [design.reversed() if options.mode == "noising" else design for design in designs]
        if options.intervention == "resample":
            return resampled(turned, seed=options.seed)
        return toward_means(turned) if options.intervention == "mean" else turned

    def measurer(self, designs: Sequence[Design], journal: Journal) -> Measurer:
        """Make the object that patches these pairs exactly. They must come from `prepared`."""
        means = None
        if self.options.intervention == "mean":
            compute = partial(region_means, self._model.network, designs)
            means = Means(_sample(designs), cache(compute))
        return Measurer(
            self._model, journal, along=self._along, metric=self.options.metric, means=means
        )

    def settings(self, design: Design) -> dict[str, str | None]:
        """Give the columns that say how the paradigm of this pair is patched."""
        return {
            "design": design.name,
            "direction": self.options.mode,
            "intervention": self.options.intervention,
            "metric": metric_name(self.options.metric, design),
            "method": self.options.method,
            "along": self._along.fingerprint if self._along else None,
        }

    def work(self, journal: Journal) -> float:
        """Estimate how many tokens must go through the model, for work not in the journal."""
        return sum(
            measurer.work(designs, [(cell,) for cell in cells])
            + work_of_checking(measurer, designs, cells)
            for designs in self._paradigms
            for measurer, cells in self._parts(designs, journal)
        )

    def run(self, journal: Journal, *, progress: bool) -> Effects:
        """Patch all the pairs, reusing the measurements in `journal` and adding new ones to it."""
        with progress_bar("Patching", self.work(journal), show=progress) as advance:
            frames = [f for own in self._paradigms for f in self._paradigm(own, journal, advance)]
        per_pair = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
        per_pair = typed(per_pair.reindex(columns=[*PAIR_COLUMNS, *CHECK_COLUMNS]))
        _warn_of_failed_checks(frame := summarise(per_pair))
        settings = self.options.settings | {"sites": self.places.sites}
        return Effects(
            frame=frame,
            per_pair=per_pair[PAIR_COLUMNS],
            _examples=pd.DataFrame([*map(self._example, self._paradigms)]),
            skipped=skipped_frame(self.plan.skipped),
            provenance=provenance(self._model.provenance, self.suite, **settings),
        )

    def _example(self, designs: Sequence[Design]) -> dict[str, str]:
        first = designs[0]
        key = *first.pair.key[:2], first.name, metric_name(self.options.metric, first)
        return dict(zip(EXAMPLE, key, strict=True)) | example(designs, self._model.tokenizer)

    def _parts(
        self, designs: Sequence[Design], journal: Journal
    ) -> Iterator[tuple[Measurer, list[Cell]]]:
        """Group the cells by the estimator that their site uses, each group with its measurer."""
        exact, parts = self.measurer(designs, journal), defaultdict(list)
        for cell in self.places.cells(designs):
            parts[self.options.estimator_at(cell.point.site)].append(cell)
        for estimator, cells in parts.items():
            steps = self.options.steps if estimator in ("blended", "integrated") else 0
            yield replace(exact, estimator=estimator, steps=steps), cells

    def _paradigm(
        self, designs: Sequence[Design], journal: Journal, advance: Advance
    ) -> Iterator[pd.DataFrame]:
        """Patch one paradigm, and yield its rows of `Effects.per_pair`, one per pair and cell."""
        options, shared = self.options, self.settings(designs[0])
        in_parts = designs[0].name == "pair" and options.metric is None
        pairs = [design.pair for design in designs]
        gaps = whole_gaps(self._model, pairs, journal) if in_parts else [np.nan] * len(pairs)
        sign = -1 if options.mode == "noising" else 1
        described = pd.DataFrame([pair.key for pair in pairs], columns=KEY_COLUMNS).assign(
            units=unit_texts(pairs),
            **{name: [getattr(d, name) for d in designs] for name in _FLAGS},
        )
        for measurer, cells in self._parts(designs, journal):
            checking = work_of_checking(measurer, designs, cells)
            found = measurer.measure(designs, [(cell,) for cell in cells], advance)
            table, exact = self._checked(measurer, designs, cells, found)
            advance(checking)
            how = shared | {"estimator": measurer.estimator, "steps": measurer.steps or None}
            # Runs on the same pairs must not replace each other in a run folder if they used
            # different metrics of the same name, or resampled with different seeds.
            values = [f"{own.source - own.base:.2g}" for own in found] if options.metric else []
            drawn = [options.seed] * (options.intervention == "resample")
            how["sample"] = _sample(designs, *values, *drawn)
            table["complete"] = table["site"].map(self.places.complete)
            source, base, patched = (np.array(own, float) for own in zip(*found, strict=True))
            exact = base[:, None] + exact
            replaced = table["patched_exactly"].to_numpy() & bool(measurer.estimator)
            by_pair = described.assign(base=base, source=source, rest=gaps - sign * (source - base))
            by_cell = {
                "patched": np.where(replaced, exact, patched),
                "estimate": patched if measurer.estimator else np.full_like(patched, np.nan),
                "exact": exact,
                "fixed": [self._fixed(design, cells) for design in designs],
                "region_order": [_order(design, cells) for design in designs],
            }
            rows = by_pair.merge(table, how="cross").assign(**how)
            rows = rows.assign(**{name: np.ravel(own) for name, own in by_cell.items()})
            yield rows.dropna(subset="region_order")

    def _checked(
        self,
        measurer: Measurer,
        designs: Sequence[Design],
        cells: Sequence[Cell],
        found: Sequence[Measurement],
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Check a paradigm's estimated effects against exact patches, if attribution was used.

        Returns a table with a row for each cell and the outcome of its check. Also returns the
        exact changes in the metric that the check measured, with axes (pair, cell) and NaN
        elsewhere.
        """
        changes = np.array([np.array(own.patched) - own.base for own in found])
        if measurer.estimator is None:
            return _cells_table(cells).assign(patched_exactly=True), np.full_like(changes, np.nan)
        sides = np.transpose([(own.base, own.source) for own in found])
        rounding = smallest_gap(metric_name(measurer.metric, designs[0]), *sides)
        estimated = Estimated(designs, cells, changes, self._model.layers, rounding)
        checked = estimated.check(partial(exactly, measurer, designs, cells), self.options.seed)
        return _cells_table(cells).join(checked.cells), checked.exact

    def _fixed(self, design: Design, cells: Sequence[Cell]) -> list[bool]:
        """Tell for each cell whether its effect on this pair is known in advance, in any model.

        When patching along a direction, that holds only for cells that cannot affect the metric.
        """
        blocks = self._model.layers
        if self._along:
            return [not design.reaches(cell, blocks) for cell in cells]
        fixes = cache(lambda point, region: design.fixes(Cell(point, None, region), blocks))
        return [fixes(cell.point, cell.region) for cell in cells]


def _warn_of_failed_checks(frame: pd.DataFrame) -> None:
    """Warn once for each paradigm and site at which attribution failed its check."""
    failed = frame[~frame["check_passed"].fillna(True)]
    for (_, paradigm, site), cells in failed.groupby(["suite", "paradigm", "site"], sort=False):
        where = site if (cells["region"] == ALL).any() else f"{site}, by region,"
        warn(
            f"Attribution for {paradigm} at {where} agrees poorly with exact patching, or could "
            f"not be shown to agree. Its {cells['patched_exactly'].sum()} strongest cells were "
            "patched exactly instead: trust only those, or use the exact method."
        )


def _order(design: Design, cells: Sequence[Cell]) -> list[float]:
    """Place each cell's region in the sentence, from 0 to 1, or give NaN if the pair lacks it."""
    places = dict(zip(design.regions, np.linspace(0, 1, len(design.regions)), strict=True))
    return [places.get(cell.region, np.nan) for cell in cells]


def _cells_table(cells: Sequence[Cell]) -> pd.DataFrame:
    """List the cells in a table with the columns site, layer, region, head and neuron."""
    table = pd.DataFrame(
        [(*cell.point, cell.unit, cell.region) for cell in cells],
        columns=["site", "layer", "unit", "region"],
    )
    unit = table.pop("unit").astype("Int64")
    kinds = table["site"].map({site: unit_of(site) for site in table["site"].unique()})
    return table.assign(**{kind: unit.where(kinds == kind) for kind in ("head", "neuron")})


def _sample(designs: Sequence[Design], *more: object) -> str:
    """Fingerprint the pairs, with anything `more` that tells two runs on the same pairs apart."""
    pairs = Suite(design.pair for design in designs).fingerprint
    return fingerprint(pairs, *more) if more else pairs
