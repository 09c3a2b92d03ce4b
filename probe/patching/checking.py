"""Attribution's check of itself: some of its cells, patched exactly on a few pairs."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from paradigms.regions import ALL
from probe.patching.design import Cell, Design
from probe.patching.measuring import Measurer

# On this many pairs: at each site its top cells, and as many at random.
_PAIRS, _CELLS = 4, 6


def check_exactly(
    measurer: Measurer,
    designs: Sequence[Design],
    cells: Sequence[Cell],
    changes: NDArray[np.float64],
    seed: int,
) -> NDArray[np.float64]:
    """The exact change for each of the estimated `changes` (pair, cell) that is checked, else NaN.

    Cells that are zero by construction would flatter the check, and are passed over.
    """
    rng = random.Random(seed)
    rows = sorted(rng.sample(range(len(designs)), min(_PAIRS, len(designs))))
    strength = np.abs(np.nansum(changes, axis=0))
    live = np.flatnonzero(np.nan_to_num(changes[rows]).any(axis=0)).tolist()
    chosen: list[int] = []
    for site in dict.fromkeys(cell.point.site for cell in cells):
        own = [column for column in live if cells[column].point.site == site]
        # Every layer of resid has the same `all`, which would crowd out the other cells.
        parts = [column for column in own if site != "resid" or cells[column].region != ALL]
        ranked = sorted(parts if len(parts) > 2 else own, key=lambda column: -strength[column])
        top, rest = ranked[:_CELLS], ranked[_CELLS:]
        chosen += top + rng.sample(rest, min(_CELLS, len(rest)))
    exact = np.full_like(changes, np.nan)
    if chosen:
        patches = [(cells[column],) for column in chosen]
        found = replace(measurer, estimator=None, steps=0).measure(
            [designs[n] for n in rows], patches
        )
        exact[np.ix_(rows, chosen)] = [np.array(own.patched) - own.base for own in found]
    return exact
