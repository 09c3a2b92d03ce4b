"""From effects per pair to effects per cell. This takes frames, and knows nothing of models."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probe.intervals import percentiles, resampled_means

# What the cells of one map have in common.
MAP = ["suite", "paradigm", "design", "direction", "intervention", "metric", "method"]
MAP += ["estimator", "steps", "site", "along", "sample"]
CELL = ["layer", "head", "neuron", "region"]
KEY = [*MAP, *CELL]

PREVIEW_BELOW = 20
# In nats. A gap between source and base that is smaller may be rounding.
_SMALLEST_GAP = 1e-3
_GOOD_CORRELATION, _GOOD_ERROR = 0.9, 0.3

_VALUES = ["base", "source", "patched", "effect", "low", "high", "pairs"]
_VALUES += ["restored", "restored_low", "restored_high", "rest", "status", "preview"]
_VALUES += ["unequal_pairs", "punctuation_pairs", "check_r", "check_error", "check_passed"]
_TYPES = {"layer": "int64", "head": "Int64", "neuron": "Int64", "steps": "Int64"}


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(_TYPES | {"estimator": "string", "along": "string"})


def summarise(per_pair: pd.DataFrame) -> pd.DataFrame:
    """effect = (mean patched - mean base) / (mean source - mean base), over the cell's pairs.

    It is given only where the denominator's bootstrap interval lies above zero.
    """
    rows = []
    for names, group in per_pair.groupby(MAP, sort=False, dropna=False):
        shared = dict(zip(MAP, names, strict=True)) | _agreement(group)
        order = group.groupby("region", sort=False)["region_order"].transform("mean")
        group = group.assign(region_order=order).sort_values(["layer", "head", "region_order"])
        values = group[["base", "source", "patched", "rest", "unequal", "punctuation_only"]]
        matrix, places = values.to_numpy(float), group[CELL].to_numpy(object)
        cells = group.groupby(CELL, sort=False, dropna=False).ngroup().to_numpy()
        for members in pd.Series(cells).groupby(cells).indices.values():
            place = dict(zip(CELL, places[members[0]], strict=True))
            rows.append(shared | place | _cell(matrix[members]))
    frame = typed(pd.DataFrame(rows, columns=[*KEY, *_VALUES]))
    return frame.astype({"check_passed": "boolean"})


def _cell(matrix: NDArray[np.float64]) -> dict[str, Any]:
    base, source, patched, rest, unequal, punctuation = matrix[~np.isnan(matrix[:, 2])].T
    count = len(base)
    row: dict[str, Any] = {"pairs": count, "preview": count < PREVIEW_BELOW}
    row |= {"unequal_pairs": int(unequal.sum()), "punctuation_pairs": int(punctuation.sum())}
    if not count:
        return row | {"status": "not defined"}
    row |= {"base": base.mean(), "source": source.mean(), "patched": patched.mean()}
    row |= {"rest": rest.mean(), "status": "nats only"}
    gap, restored = source - base, patched - base
    gaps, gains = resampled_means(gap), resampled_means(restored)
    nats = percentiles(restored.mean(), gains)
    row |= dict(zip(("restored", "restored_low", "restored_high"), nats, strict=True))
    if np.quantile(gaps, 0.025) > _SMALLEST_GAP:
        share = percentiles(nats.value / gap.mean(), gains / np.maximum(gaps, _SMALLEST_GAP))
        row |= dict(zip(("effect", "low", "high"), share, strict=True), status="share")
    if count == 1:  # One pair has no spread, which is not the same as being certain.
        row |= dict.fromkeys(("low", "high", "restored_low", "restored_high"), math.nan)
    return row


def _agreement(group: pd.DataFrame) -> dict[str, Any]:
    """How the estimates compare with exact patching, over the cells that were checked."""
    checked = group.dropna(subset="exact")
    if checked.empty:
        return {}
    nats = checked[["patched", "exact"]].sub(checked["base"], axis=0)
    estimated, exact = nats.groupby([checked[c] for c in CELL], dropna=False).mean().to_numpy().T
    varies = estimated.std() > 0 and exact.std() > 0
    r = float(np.corrcoef(estimated, exact)[0, 1]) if varies else math.nan
    error = float(np.linalg.norm(estimated - exact)) / max(float(np.linalg.norm(exact)), 1e-6)
    passed = r >= _GOOD_CORRELATION and error <= _GOOD_ERROR
    return {"check_r": r, "check_error": error, "check_passed": passed}
