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
    runs, blocks = [run for row in rows for run in designs[row].runs], measurer.model.layers
    live = [
        n for n, cell in enumerate(cells) if any(r.effective(cell, blocks=blocks) for r in runs)
    ]
    chosen: list[int] = []
    for site in dict.fromkeys(cell.point.site for cell in cells):
        own = [column for column in live if cells[column].point.site == site]
        own = own or [column for column, cell in enumerate(cells) if cell.point.site == site]
        # Every layer of resid has the same `all`, which would crowd out the other cells.
        parts = [column for column in own if site != "resid" or cells[column].region != ALL]
        ranked = sorted(parts if len(parts) > 2 else own, key=lambda column: -strength[column])
        top, rest = ranked[:_CELLS], ranked[_CELLS:]
        chosen += top + rng.sample(rest, min(_CELLS, len(rest)))
        if site in ("attn", "mlp"):  # A gradient can miss all that the first layer does.
            chosen += [column for column in own if cells[column].region == ALL][:1]
    exact = np.full_like(changes, np.nan)
    chosen = list(dict.fromkeys(chosen))
    exactly = replace(measurer, estimator=None, steps=0)
    found = exactly.measure([designs[n] for n in rows], [(cells[column],) for column in chosen])
    exact[np.ix_(rows, chosen)] = [np.array(own.patched) - own.base for own in found]
    return exact
