"""Run the study of ba and anaphors on the models that a TOML file lists.

    python -m experiments.study experiments/study/cpu.toml runs/study experiments/results/study \\
        --corpus CORPUS

Each finished piece of work is added to the tables at once, and a rerun does only the missing ones.
So after a change to the sizes, give new folders. The figures are drawn into RUNS/figures.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import probe
from experiments.study.config import Config
from experiments.study.report import report
from experiments.study.steps import STEPS, Steps
from experiments.study.tables import Tables


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.study", description=__doc__)
    for name in ("config", "runs", "tables"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--corpus", type=Path, help="the text for the models that are trained")
    parser.add_argument("--model", action="append", help="run only the model with this label")
    parser.add_argument("--step", action="append", choices=STEPS, help="run only this step")
    arguments = parser.parse_args()
    config = Config.read(arguments.config)
    models = config.models
    for label in set(arguments.model or ()) - set(models):
        parser.error(f"The file has no model {label}: choose from {', '.join(models)}.")
    chosen = {label: models[label] for label in arguments.model or models}
    trained = [label for label, source in chosen.items() if not isinstance(source, str)]
    if trained and not arguments.corpus:
        parser.error(f"Give --corpus, a folder of Chinese text to train {', '.join(trained)} on.")
    for label, source in chosen.items():
        tables, runs = Tables(arguments.tables / label), arguments.runs / label
        load = partial(_load, source, arguments.corpus, runs)
        steps = Steps(load, config.sizes_for(label), tables, runs)
        ngrams = isinstance(source, dict) and source.get("arch") == "ngram"
        for step in STEPS[:1] if ngrams else STEPS:  # N-grams have no activations.
            for piece, work in getattr(steps, step)() if step in (arguments.step or STEPS) else ():
                tables.fill(piece, work)
    report(config, arguments.tables, arguments.runs / "figures")


def _load(source: str | dict[str, Any], corpus: Path, runs: Path) -> probe.Model:
    """Load a model by its name or folder, or first train it with the options in `source`."""
    if isinstance(source, str):
        return probe.load_model(source)
    return probe.load_model(probe.train(corpus, out=runs / "model", **source).path)


if __name__ == "__main__":
    main()
