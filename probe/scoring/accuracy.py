"""Accuracy from judged pairs, with the interval that belongs to the kind of average."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

import pandas as pd

from paradigms.errors import one_of
from probe.intervals import mean_of_shares, wilson

By = Literal["paradigm", "phenomenon", "suite", "overall"]
Average = Literal["paradigms", "pairs"]

_KEYS = {
    "paradigm": ["suite", "paradigm"],
    "phenomenon": ["suite", "phenomenon"],
    "suite": ["suite"],
    "overall": [],
}
_COLUMNS = ["accuracy", "low", "high", "human", "pairs", "correct", "ties", "paradigms", "average"]
_SETTINGS = ["link", "alpha", "beta", "gamma", "region"]


def grouped(
    frame: pd.DataFrame, by: By
) -> tuple[list[str], Iterable[tuple[tuple[str, ...], pd.DataFrame]]]:
    keys = _KEYS[one_of("grouping", by, get_args(By))]
    return keys, frame.groupby(keys, sort=False) if keys else [((), frame)]


def accuracy_table(
    judged: pd.DataFrame, *, by: By, average: Average, benchmarks: Mapping[str, Any]
) -> pd.DataFrame:
    keys, groups = grouped(judged, by)
    one_of("average", average, get_args(Average))
    settings = judged.iloc[:1].reindex(columns=_SETTINGS).iloc[0]
    rows = []
    for names, group in groups:
        correct = group["outcome"] == "correct"
        paradigms = correct.groupby([group["suite"], group["paradigm"]])
        if average == "paradigms":
            estimate = mean_of_shares(paradigms.mean(), paradigms.size())
        else:
            estimate = wilson(correct.mean(), len(correct))
        human = _human(paradigms.size(), average, benchmarks)
        counts = len(group), correct.sum(), (group["outcome"] == "tie").sum(), paradigms.ngroups
        rows.append((*names, *estimate, human, *counts, average, *settings))
    table = pd.DataFrame(rows, columns=[*keys, *_COLUMNS, *_SETTINGS])
    if by == "paradigm":
        phenomena = judged.groupby(keys, sort=False)["phenomenon"].unique()
        table.insert(1, "phenomenon", [", ".join(names) for names in phenomena])
    return table


def _human(sizes: pd.Series, average: Average, benchmarks: Mapping[str, Any]) -> float:
    """The published figure for a whole benchmark, and else the like mean over these paradigms."""
    suites = sizes.index.unique(0)
    if len(suites) == 1 and len(sizes) == benchmarks.get(suites[0], {}).get("paradigms"):
        return float(benchmarks[suites[0]]["human_accuracy"])
    values = [
        benchmarks.get(suite, {}).get("human_by_paradigm", {}).get(paradigm, math.nan)
        for suite, paradigm in sizes.index
    ]
    weights = sizes.to_numpy() ** (average == "pairs")
    return float(weights @ values / weights.sum())
