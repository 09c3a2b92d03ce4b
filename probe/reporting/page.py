"""Assemble a run's report from what the presenters of its analyses give."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from probe.core.analysis import skipper
from probe.core.phrases import for_readers
from probe.core.presenting import Picture, Section
from probe.core.progress import progress_bar
from probe.reporting.answers import QUESTIONS
from probe.reporting.findings import findings, for_report, legend
from probe.reporting.glance import glances
from probe.reporting.html import write_page
from probe.reporting.methods import limits, methods
from probe.storage.folder import RunFolder
from probe.storage.run import Run

_MOST_ITEMS = 8


def write_report(run: Run, *, progress: bool) -> Path:
    """Write report.html in the run's folder, and give its path."""
    presenters = run.presenters().values()
    sections = [section for own in presenters for section in own.sections()]
    panels = defaultdict(list)
    for paradigm, panel in (found for own in presenters for found in own.panels()):
        panels[paradigm].append(panel)
    pictures = sum(len(section.pictures) for section in sections)
    pictures += sum(isinstance(panel, Picture) for own in panels.values() for panel in own)
    paradigms = dict.fromkeys(zip(run.phenomena["suite"], run.phenomena["paradigm"], strict=True))
    text = for_report(found := findings(run), run)
    with progress_bar("Report", pictures, show=progress) as advance:
        return write_page(
            "report.html.j2",
            RunFolder(run.path).report,
            advance=advance,
            title=run.manifest["model"]["name"],
            run=run.manifest,
            suites=run.phenomena["suite"].unique(),
            cautions=run.cautions,
            questions=QUESTIONS | {"more": "What else was found?"},
            glances=glances(run),
            limits=list(limits(run)),
            headings=list(text),
            legend=legend(text),
            findings=list(zip(found.to_dict("records"), text.to_numpy(), strict=True)),
            sections=sections,
            legends=[own.legend for own in presenters if own.legend],
            numbers={paradigm: number for number, paradigm in enumerate(paradigms, 1)},
            panels=panels,
            left_out=_left_out(run.skipped) if len(run.skipped) else None,
            methods=methods(run),
        )


def _left_out(skipped: pd.DataFrame) -> Section:
    """List what the analyses left out, with one row for each paradigm and reason."""
    groups = skipped.groupby(["analysis", "suite", "scope_name", "reason"], sort=False)["item"]
    rows = []
    for (label, suite, name, reason), items in groups:
        some = "; ".join([*items[:_MOST_ITEMS], *["…"] * (len(items) > _MOST_ITEMS)])
        analysis = skipper(label)
        what = f"{len(items)} {analysis.skips}: {some}"
        rows.append([analysis.name, f"{suite} / {name}", what, for_readers(reason)])
    table = pd.DataFrame(rows, columns=["Analysis", "Of", "What", "Because"])
    return Section(
        "Left out", "Each row counts in no result of that analysis.", table=table, anchor="skipped"
    )
