"""Does a grammaticality probe carry over to paradigms that it has never seen?

    python experiments/held_out_paradigms.py zhoblimp ba runs/ba > experiments/results/ba.csv

Prints pair accuracy by layer, for the model and for each baseline.
"""

import argparse
from pathlib import Path

import probe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("phenomenon")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="google-bert/bert-base-chinese")
    parser.add_argument("--sample", type=int, default=50)
    arguments = parser.parse_args()

    suite = probe.load_suite(
        arguments.data, phenomena=arguments.phenomenon, sample=arguments.sample
    )
    cache = arguments.out / "activations"
    # Only the activations are needed, and a masked model costs ten times as much to score.
    probe.score(probe.load_model(arguments.model), suite, cache=cache, score_sample=1)
    probes = probe.sweep(probe.open_activations(cache), split="paradigm")
    table = probes.frame.pivot(index="layer", columns="features", values="pair_accuracy")
    print(table.round(3).to_csv(), end="")


if __name__ == "__main__":
    main()
