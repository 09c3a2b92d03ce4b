"""Three probes that all score near 100%, of which one has only found a word.

python -m experiments.probe_controls runs > experiments/results/probe_controls.csv
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import probe

MODEL = "google-bert/bert-base-chinese"
# Suite, split, selection, and pairs of each paradigm.
SWEEPS: list[tuple[str, Any, dict[str, Any], int | None]] = [
    ("zhoblimp", "pair", {"paradigms": ["anaphor_gender_agreement", "BA_negation"]}, None),
    ("zhoblimp", "paradigm", {"phenomena": "ba"}, 50),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs, model, tables = parser.parse_args().runs, probe.load_model(MODEL), []
    for name, split, selection, sample in SWEEPS:
        suite, cache = probe.load_suite(name, sample=sample, **selection), runs / f"by-{split}"
        # Only the activations are needed, and a masked model costs ten times as much to score.
        probe.score(model, suite, cache=cache, score_sample=1)
        probes = probe.sweep(cache, split=split)
        measure = probes.verdicts["measure"].iloc[0]
        curves = probes.frame.pivot(
            index=["scope_name", "features"], columns="layer", values=measure
        )
        verdicts = probes.verdicts[["scope_name", "split", "measure", "verdict", "onset_layer"]]
        tables.append(verdicts.merge(curves.round(3).reset_index()))
    print(pd.concat(tables).to_csv(index=False), end="")


if __name__ == "__main__":
    main()
