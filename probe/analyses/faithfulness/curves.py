"""Put one paradigm's components in order, and patch the first few of them together."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from activations.sites import Point
from paradigms.fingerprints import fingerprint
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.analyses.faithfulness.columns import GIVEN, PANEL
from probe.analyses.patching.design import Cell, Design
from probe.analyses.patching.holding_out import HeldOut, Row
from probe.analyses.patching.job import PatchingJob
from probe.analyses.patching.summary import component_names, effect_table
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal


class Order(NamedTuple):
    """All the components in the order in which they join, and the names of those that can join.

    `panel` has the columns that tell this curve from others in a run folder.
    """

    cells: list[Cell]
    names: list[str]
    panel: pd.Series


def ranked(effects: pd.DataFrame, paradigm: Sequence[Design]) -> Order:
    """Order the components by their single `effects` on a paradigm's training pairs."""
    own = effects.groupby(["suite", "paradigm"]).get_group(paradigm[0].pair.key[:2])
    rows = own.sort_values("restored", ascending=False, kind="stable")
    units = rows["head"].fillna(rows["neuron"])
    cells = [
        Cell(Point(site, int(layer)), None if pd.isna(unit) else int(unit), ALL)
        for site, layer, unit in zip(rows["site"], rows["layer"], units, strict=True)
    ]
    panel = {**rows.filter(PANEL).iloc[0], "among": fingerprint(sorted(cells))}
    return Order(cells, component_names(rows), pd.Series(panel))


def named(job: PatchingJob, heads: list[Cell], paradigm: Sequence[Design]) -> Order:
    """Put the `heads` that the user named before all the others."""
    cells = list(dict.fromkeys([*heads, *job.places.cells(paradigm)]))
    first, sample = paradigm[0], Suite(design.pair for design in paradigm).fingerprint
    panel = job.settings(first) | {"suite": first.pair.suite, "paradigm": first.pair.paradigm}
    panel |= {"method": GIVEN, "sample": sample, "among": fingerprint(heads, sorted(cells))}
    names = [f"head {cell.point.layer}.{cell.unit}" for cell in heads]
    return Order(cells, names, pd.Series(panel).filter(PANEL))


def curve(
    job: PatchingJob,
    order: Order,
    paradigm: Sequence[Design],
    split: HeldOut,
    sizes: list[int],
    journal: Journal,
) -> list[Row]:
    """Patch the first components together on a paradigm's held-out pairs, and random ones likewise.

    `sizes` has the numbers of components to patch. Each gives a row for "top" and one for "random".
    """
    designs, cells = job.prepared([paradigm[index] for index in split.test]), order.cells
    measurer, rng = job.measurer(designs, journal), random.Random(job.options.seed)
    values = np.empty((len(designs), 2 + 2 * len(sizes)))
    for unit in np.unique(split.units):
        rows, drawn = np.flatnonzero(split.units == unit), rng.sample(cells, len(cells))
        patches = [tuple(own[:size]) for own in (cells, drawn) for size in sizes]
        found = measurer.measure([designs[row] for row in rows.tolist()], patches)
        values[rows] = [[own.base, own.source, *own.patched] for own in found]
    tested = units_of([design.pair for design in designs])
    table = effect_table(values[:, 0], values[:, 1], values[:, 2:], tested, how=order.panel)
    added = [", ".join(order.names[a:b]) for a, b in zip([0, *sizes], sizes, strict=False)]
    table = table.assign(
        **order.panel,
        chosen=["top"] * len(sizes) + ["random"] * len(sizes),
        k=sizes * 2,
        added=added + [None] * len(sizes),
        components=len(cells),
        shifted_pairs=sum(design.shifted for design in designs),
    )
    return [dict(row) for _, row in table.iterrows()]
