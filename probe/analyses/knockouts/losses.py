"""Measure what paradigms lose in a knock-out, and draw the conclusion. This needs no model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from paradigms.pairs import KEY_COLUMNS
from probe.analyses.patching.summary import PREVIEW_BELOW
from probe.analyses.scoring.tables import units_of_table
from probe.core.statistics.arrays import Floats
from probe.core.statistics.intervals import clustered_change, clustered_mean, clustered_ratios
from probe.core.statistics.units import Units

NEEDED = "needed"
# A smaller margin may be rounding error, and a smaller share of it is not worth a claim.
_SMALLEST_MARGIN, _SMALLEST_LOSS = 1e-3, 0.1


def loss_table(per_pair: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Give a row for each group of pairs that agree in `keys`. These must tell knock-outs apart."""
    rows = []
    for names, own in per_pair.groupby(keys, sort=False, dropna=False):
        pairs = own[own["run"] == "intact"]
        margins = own.assign(margin=own["score_good"] - own["score_bad"])
        margins = margins.pivot(index=KEY_COLUMNS, columns="run", values="margin")
        runs = dict.fromkeys(["intact", "chosen", *margins])
        values = margins.loc[pd.MultiIndex.from_frame(pairs[KEY_COLUMNS]), list(runs)].to_numpy()
        found = losses(values, units_of_table(pairs), controlled=bool(pairs["controlled"].all()))
        rows.append(dict(zip(keys, names, strict=True)) | found)
    return pd.DataFrame(rows)


def losses(margins: Floats, units: Units, *, controlled: bool) -> dict[str, Any]:
    """Give a row of `Knockouts.frame`, from margins with axes (pair, run).

    A margin is the good sentence's score minus the bad one's. The runs are those of the intact
    model, of the chosen knock-out, and of each random one. Unless the knock-out is `controlled`,
    the random parts include chosen ones.
    """
    intact, chosen, random = margins[:, 0], margins[:, 1], margins[:, 2:]
    right = (margins > 0).astype(float)
    row: dict[str, Any] = {"pairs": len(margins), "intact": right[:, 0].mean()}
    row |= {"accuracy": right[:, 1].mean(), "random": right[:, 2:].mean()}
    row |= _bounded("change", clustered_change(right[:, 1] - right[:, 0], units))
    row |= {"intact_margin": intact.mean(), "margin": chosen.mean(), "random_margin": random.mean()}
    drops = np.column_stack([intact - chosen, intact - random.mean(1), random.mean(1) - chosen])
    preferred = clustered_mean(intact, units).low > _SMALLEST_MARGIN
    shares = (
        np.transpose(clustered_ratios(drops, intact, units))
        if preferred
        else np.full((3, 3), np.nan)
    )
    if preferred:  # The comparison must hold for other random draws too.
        draws = random.shape[1]
        spread = stats.t.ppf(0.975, draws - 1) * stats.sem(random.mean(0)) / intact.mean()
        for own in shares[1:]:
            own[1:] = own[0] + np.array([-1, 1]) * np.hypot(own[1:] - own[0], spread)
    for name, own in zip(("lost", "random_lost", "beyond_random"), shares, strict=True):
        row |= _bounded(name, own)
    return row | {"conclusion": _conclusion(row, preferred, controlled)}


def _bounded(name: str, estimate: Any) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), map(float, estimate), strict=True))


def _conclusion(row: dict[str, Any], preferred: bool, controlled: bool) -> str:
    if row["pairs"] < PREVIEW_BELOW:
        return "too few pairs"
    if not preferred:
        return "no preference to lose"
    if row["lost_high"] < _SMALLEST_LOSS:
        return "hardly any loss"
    if row["lost_low"] <= 0 or row["lost"] < _SMALLEST_LOSS:
        return "no clear loss"
    if row["beyond_random_low"] > 0:
        return NEEDED
    return "no more than random" if controlled else "no random control"
