"""What commands print when they finish."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from probe.patching.maps import maps
from probe.patching.result import Effects
from probe.probing.result import Probes, measure_columns, peaks
from probe.reporting.findings import HEADINGS, LEGEND, as_text
from probe.runs.result import Study
from probe.scoring.result import Scores

_MOST_ROWS = 24


def show_study(study: Study) -> None:
    _table(HEADINGS, as_text(study.frame))
    _lines([LEGEND, *study.cautions])
    _skipped(study.skipped)
    print(f"Report: {study.report}")


def show_scores(scores: Scores, out: Path) -> None:
    rows = [
        [f"{r.suite}/{r.phenomenon}", f"{r.accuracy:.3f} [{r.low:.3f}, {r.high:.3f}]"]
        + [str(count) for count in (r.paradigms, r.pairs, r.ties)]
        for r in scores.accuracy("phenomenon").itertuples()
    ]
    _table(["Phenomenon", "Accuracy over paradigms [95%]", "Paradigms", "Pairs", "Ties"], rows)
    _lines(scores.cautions)
    print(f"Scores: {out / 'scores.parquet'}")


def show_probes(probes: Probes, out: Path) -> None:
    rows = [
        [r.scope_name, f"{r.site}, {r.position}", f"{r.model:.2f} ({r.peak_layer})"]
        + ["–" if pd.isna(v) else f"{v:.2f}" for v in (r.untrained, r.surface, r.permuted)]
        for r in peaks(probes.frame).itertuples()
    ]
    split = probes.frame["split"].iloc[0]
    print(f"Best {measure_columns(split)[0].replace('_', ' ')} at any layer, split by {split}:")
    _table(["Scope", "Of", "Model (layer)", "Untrained", "Surface", "Permuted"], rows)
    _skipped(probes.skipped)
    print(f"Probes: {out / 'probes.parquet'}")


def show_effects(effects: Effects, out: Path) -> None:
    rows = [[m.paradigm, m.site, str(m.pairs), m.finding] for m in maps(effects.frame)]
    _table(["Paradigm", "Site", "Pairs", "Restores most, by layer"], rows)
    _skipped(effects.skipped)
    print(f"Effects: {out / 'effects.parquet'}")


def _table(headings: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*map(Text, row))  # Text, since a name may look like rich's markup.
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)
    if len(rows) > _MOST_ROWS:
        print(f"And {len(rows) - _MOST_ROWS} more rows.")


def _lines(lines: list[str]) -> None:
    for line in lines:
        Console().print(Text(line))


def _skipped(skipped: pd.DataFrame) -> None:
    for (analysis, reason), count in skipped.groupby(["analysis", "reason"]).size().items():
        what = "pair(s) not patched" if analysis == "patch" else "probe curve(s) left out"
        print(f"{count} {what}: {reason}.")
