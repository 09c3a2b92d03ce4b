"""How well does each estimator of attribution agree with exact patching?

    python -m experiments.attribution runs > experiments/results/attribution.csv

It correlates the cells' means, without those that are fixed by construction. Heads are patched over
all tokens, as their map shows them, and the other sites by region.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import probe

BERT, GPT2 = "google-bert/bert-base-chinese", "openai-community/gpt2"
EVERY = ["plain", "relp", "integrated", "odds", "blended"]
# Where BERT's tokens do not line up, `integrated` costs more than exact patching.
CHEAP = ["plain", "odds", "blended"]
# Model, suite, paradigm, pairs, whether their regions have equal numbers of tokens, and estimators.
CASES = [
    (GPT2, "en", "agreement_preposition", 20, True, EVERY),
    (GPT2, "blimp", "irregular_plural_subject_verb_agreement_2", 10, True, EVERY),
    (BERT, "zh", "anaphor_gender", 10, True, EVERY),
    (BERT, "zh", "ba_bei_roles", 10, True, EVERY),
    (BERT, "zhoblimp", "anaphor_gender_agreement", 4, True, EVERY),
    (BERT, "climp", "ba_construction", 4, True, EVERY),
    (BERT, "zhoblimp", "BA_negation", 3, True, CHEAP),
    (BERT, "zhoblimp", "BA_deletion", 3, False, CHEAP),
    ("EleutherAI/pythia-70m", "zhoblimp", "anaphor_gender_agreement", 10, False, EVERY),
]
PLACES: list[dict[str, Any]] = [
    {"sites": ["resid", "attn", "mlp"]},
    {"sites": "head", "regions": "all"},
]

load = lru_cache(maxsize=1)(probe.load_model)


def chosen(model: probe.Model, suite: probe.Suite, count: int, equal: bool) -> probe.Suite:
    """The first of a seeded sample that are of that kind. Patching the last layer is cheap."""
    some = suite.sample(8 * count)
    cells = probe.patch(model, some, layers=model.layers, regions="all", progress=False).per_pair
    kept = set(cells.loc[cells["unequal"] != equal, "pair_id"])
    return probe.Suite(pair for pair in some if pair.pair_id in kept).sample(count)


def compare(
    model: probe.Model, suite: probe.Suite, estimators: list[str], out: Path
) -> Iterator[dict[str, Any]]:
    def patched(**options: Any) -> pd.DataFrame:
        found = (probe.patch(model, suite, out=out, **own, **options).frame for own in PLACES)
        return pd.concat(found).set_index(["site", "layer", "head", "region"], drop=False)

    exact = patched()
    ends = exact["layer"].isin([0, model.layers]) | (exact["region"] == "all")
    free = (exact["restored"].abs() > 0) & ~(ends & (exact["site"] == "resid"))
    for estimator in estimators:
        estimated = patched(method="attribution", estimator=estimator)
        for site in exact["site"].unique():
            ours, true = (own[free & (own["site"] == site)] for own in (estimated, exact))
            error = ours["restored"] - true["restored"]
            yield {
                "design": true["design"].iloc[0],
                "site": site,
                "estimator": estimator,
                "cells": len(true),
                "r": ours["restored"].corr(true["restored"]),
                "error": np.linalg.norm(error) / np.linalg.norm(true["restored"]),
                "check_passed": ours["check_passed"].all(),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    warnings.filterwarnings("ignore", message="Attribution for")
    for number, (source, name, paradigm, count, equal, estimators) in enumerate(CASES):
        model, short = load(source), Path(source).name
        suite = chosen(model, probe.load_suite(name, paradigms=paradigm), count, equal)
        case = {"model": short, "suite": name, "paradigm": paradigm, "pairs": len(suite)}
        rows = compare(model, suite, estimators, runs / f"attribution-{short}")
        table = pd.DataFrame(case | {"equal_lengths": equal} | row for row in rows)
        print(table.round(3).to_csv(index=False, header=not number), end="", flush=True)


if __name__ == "__main__":
    main()
