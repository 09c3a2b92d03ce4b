"""Draw the study's figures, and print its counts, from the stored tables.

python -m experiments.study.report experiments/study/cpu.toml experiments/results/study docs/figures
"""

import argparse
from pathlib import Path

from experiments.study import figures, findings
from experiments.study.config import Config
from experiments.study.tables import Stored


def report(config: Config, tables: Path, folder: Path) -> None:
    """Report on whatever steps are done. Figures go into `folder`."""
    stored = Stored(tables, list(config.models))
    folder.mkdir(parents=True, exist_ok=True)
    for draw, needed in figures.FIGURES.items():
        if all(len(stored(name)) for name in needed.split()):
            draw(stored).savefig(folder / f"study_{draw.__name__}.png", dpi=150)
    if len(stored("heads")) and len(stored("verdicts")):
        for table in (
            findings.replication(stored),
            findings.chosen_heads(stored, config),
        ):
            print(table.to_csv(index=False))
    if len(stored("lens_onsets")):
        print(findings.lens_onsets(stored).to_csv(index=False))


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.study.report", description=__doc__)
    for name in ("config", "tables", "figures"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    report(Config.read(arguments.config), arguments.tables, arguments.figures)


if __name__ == "__main__":
    main()
