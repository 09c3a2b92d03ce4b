"""Accuracy from judged pairs, with the interval that belongs to the kind of average."""

from typing import Literal, get_args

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


def accuracy_table(judged: pd.DataFrame, *, by: By, average: Average) -> pd.DataFrame:
    keys = _KEYS[one_of("grouping", by, get_args(By))]
    one_of("average", average, get_args(Average))
    rows = []
    for names, group in judged.groupby(keys, sort=False) if keys else [((), judged)]:
        correct = group["outcome"] == "correct"
        paradigms = correct.groupby([group["suite"], group["paradigm"]])
        if average == "paradigms":
            estimate = mean_of_shares(paradigms.mean(), paradigms.size())
        else:
            estimate = wilson(correct.mean(), len(correct))
        counts = len(group), correct.sum(), (group["outcome"] == "tie").sum(), paradigms.ngroups
        rows.append((*names, *estimate, *counts, average, *group[["link", "alpha"]].iloc[0]))
    columns = ["accuracy", "low", "high", "pairs", "correct", "ties", "paradigms", "average"]
    table = pd.DataFrame(rows, columns=[*keys, *columns, "link", "alpha"])
    if by == "paradigm":
        phenomena = judged.groupby(keys, sort=False)["phenomenon"].unique()
        table.insert(1, "phenomenon", [", ".join(names) for names in phenomena])
    return table
