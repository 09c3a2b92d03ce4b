"""From effects per pair to effects per cell. This takes frames, and knows nothing of models."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probe.intervals import resampled_means

# What the cells of one map have in common.
MAP = ["suite", "paradigm", "design", "direction", "intervention", "metric", "method"]
MAP += ["estimator", "steps", "site", "along", "sample"]
CELL = ["layer", "head", "neuron", "region"]
KEY = [*MAP, *CELL]
PAIR_COLUMNS = [*KEY, "pair_id", "couple", "base", "source", "patched", "exact", "rest", "unequal"]
PAIR_COLUMNS += ["punctuation_only", "split_target", "complete", "region_order"]
EFFECT_COLUMNS = ["base", "source", "patched", "effect", "low", "high", "pairs"]
EFFECT_COLUMNS += ["restored", "restored_low", "restored_high", "gap_low", "gap_high"]
EFFECT_COLUMNS += ["status", "preview"]

PREVIEW_BELOW = 20
# A gap that is smaller may be rounding: in nats, or as a share of a metric of the user's own.
_SMALLEST_GAP, _SMALLEST_SHARE = 1e-3, 1e-4
_GOOD_CORRELATION, _GOOD_ERROR = 0.9, 0.3

_COUNTS = {
    "unequal_pairs": "unequal",
    "punctuation_pairs": "punctuation_only",
    "split_target_pairs": "split_target",
}
_VALUES = [*EFFECT_COLUMNS, "rest", *_COUNTS, "complete"]
_VALUES += ["check_r", "check_error", "check_passed"]
_TYPES = {"layer": "int64", "head": "Int64", "neuron": "Int64", "steps": "Int64"}

Floats = NDArray[np.float64]


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(_TYPES | {"estimator": "string", "along": "string"})


def summarise(per_pair: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for names, group in per_pair.groupby(MAP, sort=False, dropna=False):
        shared = dict(zip(MAP, names, strict=True)) | _agreement(group)
        regions = sorted(
            group.groupby("region", sort=False), key=lambda r: r[1]["region_order"].mean()
        )
        cells = pd.concat(_region(rows) for _, rows in regions)
        tables.append(
            cells.sort_values(["layer", "head", "neuron"], kind="stable").assign(**shared)
        )
    frame = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return typed(frame.reindex(columns=[*KEY, *_VALUES])).astype({"check_passed": "boolean"})


def effect_table(
    base: Floats, source: Floats, patched: Floats, couples: ArrayLike, *, how: pd.Series
) -> pd.DataFrame:
    """A row for each column of `patched` (pair, patch). Intervals resample whole `couples`.

    effect = (mean patched - mean base) / (mean source - mean base). It is given only where the good
    side's lead has an interval above zero. `restored` is the numerator, toward the source's side.
    `how` has the direction and the metric.
    """
    sign = -1 if how["direction"] == "noising" else 1
    floor = smallest_gap(how["metric"], base, source)
    gap, gain = sign * (source - base), sign * (patched - base[:, None])
    resampled = resampled_means(np.column_stack([gap, gain]), couples)
    gaps, gains = resampled[:, :1], resampled[:, 1:]
    table = pd.DataFrame({"patched": patched.mean(0), "restored": gain.mean(0)})
    table[["restored_low", "restored_high"]] = np.quantile(gains, [0.025, 0.975], axis=0).T
    table[["gap_low", "gap_high"]] = bounds = np.quantile(gaps, [0.025, 0.975])
    if clear := bounds[0] > floor:
        shares = gains / np.maximum(gaps, floor)
        table["effect"] = table["restored"] / gap.mean()
        table[["low", "high"]] = np.quantile(shares, [0.025, 0.975], axis=0).T
    if len(np.unique(couples)) == 1:  # One unit has no spread, which is not the same as certainty.
        table[["low", "high", "restored_low", "restored_high", "gap_low", "gap_high"]] = math.nan
    table = table.assign(base=base.mean(), source=source.mean(), pairs=len(base))
    table = table.assign(
        status="share" if clear else "nats only", preview=len(base) < PREVIEW_BELOW
    )
    return table.reindex(columns=EFFECT_COLUMNS)


def smallest_gap(metric: str, base: ArrayLike, source: ArrayLike) -> float:
    size = float(np.abs(base).mean() + np.abs(source).mean()) / 2
    return max(_SMALLEST_SHARE * size, 1e-30) if metric.startswith("custom:") else _SMALLEST_GAP


def _region(rows: pd.DataFrame) -> pd.DataFrame:
    """A pair that defines a region does so in all of its cells."""
    cells = rows.drop_duplicates(CELL)[[*CELL, "complete"]].reset_index(drop=True)
    rows = rows.dropna(subset="patched")
    pairs = rows.drop_duplicates("pair_id")
    counts = {name: pairs[column].sum() for name, column in _COUNTS.items()}
    if rows.empty:
        return cells.assign(pairs=0, preview=True, status="not defined", **counts)
    patched = rows["patched"].to_numpy(float).reshape(len(pairs), len(cells))
    base, source = (pairs[side].to_numpy(float) for side in ("base", "source"))
    table = effect_table(base, source, patched, pairs["couple"].to_numpy(str), how=rows.iloc[0])
    return cells.join(table).assign(rest=pairs["rest"].mean(), **counts)


def _agreement(group: pd.DataFrame) -> dict[str, Any]:
    """How the estimates compare with exact patching, over the cells that were checked."""
    checked = group.dropna(subset="exact")
    if checked.empty:
        return {}
    nats = checked[["patched", "exact"]].sub(checked["base"], axis=0)
    estimated, exact = nats.groupby([checked[c] for c in CELL], dropna=False).mean().to_numpy().T
    floor = smallest_gap(group["metric"].iloc[0], checked["base"], checked["source"])
    # Equal cells have no correlation, and those of a site that does nothing no relative error.
    size = max(float(np.linalg.norm(exact)), floor)
    varies = estimated.std() > 0 and exact.std() > size / 100
    r = float(np.corrcoef(estimated, exact)[0, 1]) if varies else math.nan
    error = float(np.linalg.norm(estimated - exact)) / size
    passed = not r < _GOOD_CORRELATION and error <= _GOOD_ERROR
    return {"check_r": r, "check_error": error, "check_passed": passed}
