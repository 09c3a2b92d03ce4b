"""Find circuits in gpt2 and bert-base-chinese, for docs/replications.md and docs/circuits.md.

    python -m experiments.circuits runs --tasks FOLDER > experiments/results/circuits.csv

FOLDER holds gender-bias.csv and ioi.csv of Hanna et al. (2024). Without it, only the Chinese
paradigms are run. Each is ranked in several ways, and an interrupted run goes on where it stopped.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from transformers import AutoTokenizer

import probe

GPT2, BERT = "openai-community/gpt2", "google-bert/bert-base-chinese"
PROMPTS = {"ioi": 120, "gender-bias": 200}
FRESH = 160
PARADIGMS = ["ba_transitivity", "anaphor_gender", "ba_stative_verb"]
PAIRS = 40
RANKINGS: list[dict[str, Any]] = [{"exact": 0, "prune": False}, {"prune": False}, {}]
WIDER: list[dict[str, Any]] = [{"exact": 2000, "prune": False}]
SIZES = [100, 400, 1000]
# The heads of Wang et al. (2022).
IOI_HEADS = (
    "9.9 10.0 9.6 10.10 10.6 10.2 10.1 11.2 9.7 9.0 11.9 10.7 11.10 7.3 7.9 8.6 8.10 5.5 5.8 5.9 "
    "6.9 0.1 0.10 3.0 2.2 4.11"
)


def prompts(path: Path, count: int | None) -> probe.Suite:
    """Read a task whose answers are given as gpt2's token ids, and draw some of its prompts."""
    table, tokenizer = (
        pd.read_csv(path).drop_duplicates("clean"),
        AutoTokenizer.from_pretrained(GPT2),
    )
    right, wrong = (
        table[name].map(tokenizer.decode).str.strip() for name in table.filter(like="idx")
    )
    rows = table[["clean", "corrupted"]].assign(right=right, wrong=wrong, paradigm=path.stem)
    return probe.load_suite(rows.to_dict("records"), sample=count)


def curves(model: probe.Model, suite: probe.Suite, runs: Path) -> Iterator[pd.DataFrame]:
    """Yield the curve under each ranking, with how many of the IOI heads each size holds."""
    for ranking in RANKINGS + WIDER * (suite.paradigms == ["ioi"]):
        found = probe.circuit(model, suite, sizes=SIZES, out=runs / suite.paradigms[0], **ranking)
        curve = found.frame.assign(model=model.name)
        if suite.paradigms == ["ioi"]:
            held = {n: len({*found.circuit(edges=n).heads} & {*IOI_HEADS.split()}) for n in SIZES}
            curve["published_heads"] = curve["edges"].map(held).where(curve["chosen"] == "top")
        yield curve


def on_fresh_prompts(model: probe.Model, path: Path, runs: Path) -> pd.DataFrame:
    """Test the default circuit of 1,000 edges on prompts that had no part in the run above."""
    used = prompts(path, PROMPTS[path.stem])
    found = probe.circuit(model, used, sizes=SIZES, out=runs / path.stem)
    seen = {pair.pair_id for pair in used}
    fresh = probe.Suite(own for own in prompts(path, None) if own.pair_id not in seen)
    given = found.circuit(edges=1000)
    tested = probe.circuit(model, fresh.sample(FRESH), given=given, sizes=SIZES, out=runs / "fresh")
    return tested.frame.assign(model=model.name, ranking="default, on fresh prompts")


def main(runs: Path, tasks: Path | None, paradigms: list[str]) -> pd.DataFrame:
    tables: list[pd.DataFrame] = []
    for name, count in PROMPTS.items():
        if tasks:
            tables += curves(probe.load_model(GPT2), prompts(tasks / f"{name}.csv", count), runs)
    if tasks:
        tables.append(on_fresh_prompts(probe.load_model(GPT2), tasks / "ioi.csv", runs))
    for name in paradigms:
        tables += curves(
            probe.load_model(BERT), probe.load_suite("zh", paradigms=name, sample=PAIRS), runs
        )
    columns = ["model", "paradigm", "ranking", "chosen", "edges", "effect", "low", "high", "error"]
    return pd.concat(tables).filter([*columns, "pairs", "published_heads"]).round(3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--tasks", type=Path)
    parser.add_argument("--paradigms", nargs="*", default=PARADIGMS)
    main(**vars(parser.parse_args())).to_csv(sys.stdout, index=False)
