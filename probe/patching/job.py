"""Patch every paradigm of a suite."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_args

import pandas as pd

from activations.models.model import Model
from activations.sites import SITES, Site, choose_points
from activations.tokens.alignment import align
from paradigms.errors import DataError, OptionError, one_of, some_of, warn, whole_number
from paradigms.loading import load_suite
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.journal import Journal
from probe.patching.attribution import Estimator
from probe.patching.design import Cell, Design, NoMetric, design_pair
from probe.patching.maps import maps
from probe.patching.measuring import Measurement, Measurer, Method
from probe.patching.result import Effects
from probe.patching.summary import KEY, summarise, typed
from probe.probing.directions import Direction
from probe.progress import progress_bar
from probe.results import provenance, require_same_model, skipped_frame

# Attribution is checked on this many pairs: at each site its top cells, and as many at random.
_CHECKED_PAIRS, _CHECKED_CELLS = 4, 6
_PAIR_COLUMNS = ["pair_id", "base", "source", "patched", "exact", "rest", "unequal"]
_PAIR_COLUMNS += ["punctuation_only", "region_order"]


def patch(
    model: Model,
    suite: Suite,
    *,
    method: Method = "exact",
    sites: Site | Iterable[Site] | None = None,
    layers: int | Iterable[int] | None = None,
    along: Direction | None = None,
    estimator: Estimator = "integrated",
    steps: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Effects:
    """Find where the model registers each paradigm's violation, by layer and region.

    Each bad sentence is run with some of the good one's activations put in. A cell's effect is the
    share restored of the gap in log-probability on the tokens that both sentences share. It shows
    that the cell is sufficient, not that it is necessary.

    `exact` runs the model once for each cell, and a masked model once more for each shared token.
    `attribution` estimates all cells from gradients, `plain` or `integrated` in `steps` steps. It
    then patches a few cells exactly, chosen with `seed`, and warns if the two disagree.

    `sites` is resid by default. `along` a fitted direction, only that component is put in, exactly,
    at the direction's own site and layer.
    """
    job = PatchingJob(
        Model.current(model),
        suite,
        method=method,
        sites=sites,
        layers=layers,
        along=along,
        estimator=estimator,
        steps=steps,
        seed=seed,
    )
    job.require_work()
    return job.run(Journal(), progress=progress)


class PatchingJob:
    """Making one checks every option and sentence, and touches no file."""

    def __init__(
        self,
        model: Model,
        suite: Suite,
        *,
        method: Method,
        sites: Site | Iterable[Site] | None,
        layers: int | Iterable[int] | None = None,
        along: Direction | None = None,
        estimator: Estimator = "integrated",
        steps: int = 5,
        seed: int,
    ) -> None:
        self._model, self.suite = model, load_suite(suite)
        self._method = one_of("method", method, get_args(Method))
        one_of("estimator", estimator, get_args(Estimator))
        self._estimator = estimator if method == "attribution" else None
        steps = whole_number("The number of steps", steps, minimum=1)
        self._steps = steps if self._estimator == "integrated" else 0
        self._seed = whole_number("The seed", seed, minimum=0)
        self._along = along
        if along is not None:
            _check_direction(along, model, plain=(method, sites, layers) == ("exact", None, None))
            sites, layers = along.site, along.layer
        self._sites = some_of("site", "resid" if sites is None else sites, SITES)
        if "neuron" in self._sites and along is None:
            raise OptionError(
                "Patching all of a layer's neurons is patching its MLP: use site mlp."
            )
        self._points = choose_points(self._sites, layers, blocks=model.layers)
        model.network.widths(self._points)  # Refuses a site that this model lacks.
        self._designs: dict[tuple[str, str], list[Design]] = defaultdict(list)
        self._skipped: list[tuple[str, str, str, str, str]] = []
        for pair in self.suite:
            try:
                design = design_pair(align(pair, model.tokenizer.encode(pair)), model.kind)
                self._designs[pair.suite, pair.paradigm].append(design)
            except NoMetric as reason:
                self._skipped.append(("patch", *pair.key, str(reason)))

    def require_work(self) -> None:
        if not self._designs:
            raise DataError(
                f"No pair can be patched (the first because {self._skipped[0][-1]}): use pairs "
                "that go on after their edit, even by a full stop."
            )

    def work(self, journal: Journal) -> float:
        """About how many tokens have yet to go through the model, attribution's check aside."""
        measurer = self._measurer(journal)
        designs = (design for group in self._designs.values() for design in group)
        return sum(measurer.work(design, self._cells(design)) for design in designs)

    def run(self, journal: Journal, *, progress: bool) -> Effects:
        with progress_bar("Patching", self.work(journal), show=progress) as advance:
            frames = [self._paradigm(group, journal, advance) for group in self._designs.values()]
        per_pair = pd.concat(frames, ignore_index=True) if frames else _frame([])
        frame = summarise(per_pair)
        for poor in (found for found in maps(frame) if found.failed_check):
            warn(
                f"Attribution for {poor.paradigm} at {poor.site} agrees poorly with exact patching "
                f"({poor.agreement}): use the exact method."
            )
        settings = {"method": self._method, "sites": list(self._sites), "seed": self._seed}
        return Effects(
            frame=frame,
            per_pair=per_pair,
            skipped=skipped_frame(self._skipped),
            provenance=provenance(self._model.provenance, self.suite, **settings),
        )

    def _measurer(self, journal: Journal) -> Measurer:
        return Measurer(self._model, journal, self._estimator, self._steps, self._along)

    def _cells(self, design: Design) -> list[Cell]:
        cells = design.cells(self._points, heads=self._model.network.architecture.heads)
        return [cell for cell in cells if self._along is None or cell.head == self._along.head]

    def _paradigm(
        self, designs: Sequence[Design], journal: Journal, advance: Callable[[float], object]
    ) -> pd.DataFrame:
        measurer, measured = self._measurer(journal), []
        for design in designs:
            work = measurer.work(design, self._cells(design))
            measured.append(measurer.measure(design, self._cells(design)))
            advance(work)
        checks = self._check(designs, measured, journal) if self._estimator else {}
        sample = Suite(design.alignment.pair for design in designs).fingerprint
        return _frame(
            row
            for index, (design, found) in enumerate(zip(designs, measured, strict=True))
            for row in self._rows(design, found, checks.get(index, {}), sample)
        )

    def _check(
        self, designs: Sequence[Design], measured: Sequence[Measurement], journal: Journal
    ) -> dict[int, dict[Cell, float]]:
        """Exact values of some cells, by the index of the pair."""
        rng = random.Random(self._seed)
        indices = rng.sample(range(len(designs)), min(_CHECKED_PAIRS, len(designs)))
        restored: dict[Cell, float] = defaultdict(float)
        for design, found in zip(designs, measured, strict=True):
            for cell, patched in zip(self._cells(design), found.patched, strict=True):
                # Every layer of resid has the same `all`, which would crowd out the other cells.
                if (cell.region != ALL or cell.point.site != "resid") and not math.isnan(patched):
                    restored[cell] += patched - found.base
        present = {region for i in indices for region, move in designs[i].moves.items() if move}
        chosen: set[Cell] = set()
        for site in self._sites:
            cells = [c for c in restored if c.point.site == site and c.region in present]
            cells.sort(key=lambda cell: -abs(restored[cell]))
            top, rest = cells[:_CHECKED_CELLS], cells[_CHECKED_CELLS:]
            chosen.update(top, rng.sample(rest, min(_CHECKED_CELLS, len(rest))))
        checks = {}
        for index in indices:
            cells = [cell for cell in self._cells(designs[index]) if cell in chosen]
            exact = Measurer(self._model, journal).measure(designs[index], cells)
            checks[index] = dict(zip(cells, exact.patched, strict=True))
        return checks

    def _rows(
        self, design: Design, found: Measurement, exact: dict[Cell, float], sample: str
    ) -> Iterable[dict[str, Any]]:
        pair, regions = design.alignment.pair, list(design.moves)
        shared = {
            **dict(zip(("suite", "paradigm", "pair_id"), pair.key, strict=True)),
            "design": "pair",
            "direction": "denoising",
            "intervention": "interchange",
            "metric": "shared_lp",
            "method": self._method,
            "estimator": self._estimator,
            "steps": self._steps or None,
            "along": self._along and self._along.fingerprint,
            "sample": sample,
            "base": found.base,
            "source": found.source,
            "rest": found.rest,
            "unequal": design.unequal,
            "punctuation_only": design.punctuation_only,
        }
        for cell, patched in zip(self._cells(design), found.patched, strict=True):
            yield shared | {
                "site": cell.point.site,
                "layer": cell.point.layer,
                "head": cell.head,
                "region": cell.region,
                "region_order": regions.index(cell.region) / (len(regions) - 1),
                "patched": patched,
                "exact": exact.get(cell, math.nan),
            }


def _check_direction(along: object, model: Model, *, plain: bool) -> None:
    if not isinstance(along, Direction):
        raise OptionError(f"Expected a direction from fit_direction, not a {type(along).__name__}.")
    require_same_model(along.provenance["model"], model.provenance, "direction and the model")
    if not plain:
        raise OptionError(
            "A direction is patched exactly, where it was fitted: give no other place."
        )


def _frame(rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    return typed(pd.DataFrame(list(rows), columns=[*KEY, *_PAIR_COLUMNS]))
