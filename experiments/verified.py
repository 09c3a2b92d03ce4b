"""Compare verified precision's outcomes with float32's, for docs/precision.md.

    python -m experiments.verified experiments/results/verified.csv

Each piece of work adds a row to the table, and a rerun does only the missing ones. On a processor
without bfloat16 instructions, the same rounding is done around products in float32. That gives the
same errors, but says nothing of speed.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch

import probe
from activations.network import rounding
from probe.analyses.scoring import precision

# Each model and benchmark, with the pairs to take of each paradigm, or None for all of them.
WORK = {
    "gpt2-blimp": ("openai-community/gpt2", "blimp", None),
    "gpt2-zhoblimp": ("openai-community/gpt2", "zhoblimp", None),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", "blimp", 75),
    "bert": ("google-bert/bert-base-chinese", "zhoblimp", 43),
    "pythia": ("EleutherAI/pythia-70m", "blimp", 75),
}


def emulated_product(inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.linear(inputs.bfloat16().float(), weight.float()).bfloat16().float()


def compared(model: probe.Model, suite: probe.Suite, folder: Path) -> dict[str, Any]:
    """Score in the fast format alone, with verification, and in float32, and count differences.

    `closest` is the largest margin of a pair that the fast format alone gets wrong, as a share of
    the smallest margin that verification took on trust. From 1 on, an outcome would be wrong.
    """
    with patch.object(precision, "_bound", lambda _: 0.0):
        alone = probe.score(model, suite, precision="verified", out=folder, progress=False).frame
    verified = probe.score(model, suite, precision="verified", out=folder, progress=False).frame
    exact = probe.score(model, suite, out=folder, progress=False).frame
    flipped, trusted = alone["outcome"] != exact["outcome"], verified["precision"] != "float32"
    margins = (alone["score_good"] - alone["score_bad"]).abs()
    return {
        "pairs": len(suite),
        "in_float32": (~trusted).sum(),
        "flipped_unverified": flipped.sum(),
        "flipped": (verified["outcome"] != exact["outcome"]).sum(),
        "closest": round(max(margins[flipped], default=0) / margins[trusted].min(), 3),
    }


def pieces(name: str, done: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the missing rows of one model and benchmark, a part of the scoring at a time."""
    source, data, sample = WORK[name]
    model, suite = probe.load_model(source, progress=False), probe.load_suite(data, sample=sample)
    size, real = model.objective.part_pairs, rounding.fast_format(model.device)
    with ExitStack() as stack:
        if not real:
            stack.enter_context(patch.object(rounding, "fast_format", lambda _: "bfloat16"))
            stack.enter_context(patch.object(rounding, "halved_product", emulated_product))
        for start in sorted({*range(0, len(suite), size)} - {*done["start"][done["work"] == name]}):
            with tempfile.TemporaryDirectory() as folder:
                found = compared(model, suite[start : start + size], Path(folder))
            yield {"work": name, "start": start, "format": real or "emulated bfloat16"} | found


def main(table: Path, only: list[str]) -> None:
    for name in only:
        done = pd.read_csv(table) if table.exists() else pd.DataFrame(columns=["work", "start"])
        for row in pieces(name, done):
            pd.DataFrame([row]).to_csv(table, mode="a", header=not table.exists(), index=False)
    sums = dict.fromkeys(["pairs", "in_float32", "flipped_unverified", "flipped"], "sum")
    print(pd.read_csv(table).groupby("work").agg(sums | {"closest": "max"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--only", nargs="*", choices=WORK, default=list(WORK))
    main(**vars(parser.parse_args()))
