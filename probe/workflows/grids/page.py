"""The report that compares the models of a grid."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from probe.analyses.probing.wording import verdict_text
from probe.analyses.scoring.linking import link_text
from probe.core.analysis import ANALYSES, loaded
from probe.core.phrases import share_text
from probe.core.presenting import Section, picture
from probe.reporting.findings import as_text, legend
from probe.reporting.html import write_page
from probe.workflows.grids.plots import draw_models
from probe.workflows.grids.result import Grid
from probe.workflows.grids.tables import model_names, scope_names, summary_tables
from probe.workflows.grids.units import RUNS

_MOST_MODELS_TO_DRAW, _MOST_FINDINGS = 16, 5000


def write_grid_report(grid: Grid) -> Path:
    units, study = grid.frame, grid.provenance["study"]
    count = model_names(units).nunique()
    return write_page(
        "overview.html.j2",
        grid.report,
        title=f"A grid of {count} model{'s' * (count > 1)}",
        lead=f"On {', '.join(units['data'].unique())}, judged by {link_text(study['score'])}.",
        cautions=cautions(units),
        sections=list(_sections(grid)),
        libraries=grid.provenance["libraries"],
    )


def cautions(units: pd.DataFrame) -> list[str]:
    """Say which units are not done, and which model's weights changed while the grid ran."""
    found = []
    if missing := (units["status"] != "done").sum():
        found.append(
            f"{missing} of {len(units)} units are not done. Averages that would lack them are left "
            "out: run the grid again."
        )
    weights = units["weights"].groupby(model_names(units), sort=False).nunique()
    return found + [
        f"The weights of {name} changed between its units: name a commit, and use a new folder."
        for name in weights.index[weights > 1]
    ]


def comparison_text(accuracy: pd.DataFrame, scope: str) -> pd.DataFrame:
    """Make a table of text with a column for each model, giving accuracy with its interval."""
    rows = accuracy[accuracy["scope"] == scope]
    cells = pd.DataFrame({"Of": scope_names(rows), "model": model_names(rows)})
    cells["text"] = list(map(share_text, rows["accuracy"], rows["low"], rows["high"]))
    table = cells.pivot(index="Of", columns="model", values="text")
    table = table.reindex(index=cells["Of"].unique(), columns=cells["model"].unique())
    return table.fillna("–").reset_index()


def _sections(grid: Grid) -> Iterator[Section]:
    units, tables = grid.frame, grid.tables
    if (accuracy := tables.get("accuracy")) is not None and len(accuracy):
        few = model_names(accuracy).nunique() <= _MOST_MODELS_TO_DRAW
        yield Section(
            "Accuracy by phenomenon",
            "The mean over paradigms, with its 95% interval. The models saw the same pairs, so "
            "intervals that overlap can hide a real difference: pairprobe compare tests two runs.",
            [picture(draw_models, accuracy)] if few else [],
            pd.concat([comparison_text(accuracy, s) for s in ("suite", "phenomenon")]).fillna("–"),
        )
        yield Section("Accuracy by paradigm", "", table=comparison_text(accuracy, "paradigm"))
    if "verdicts" in tables and len(own := tables["verdicts"].query("split == 'paradigm'")):
        columns = {"Model": model_names(own), "Of": scope_names(own), "Site": own["site"]}
        columns |= {"Position": own["position"], "Target": own["target"]}
        verdicts = own.reindex(columns=["verdict", "onset_layer", "rule"]).itertuples(index=False)
        columns["Verdict"] = [verdict_text(*row) for row in verdicts]
        text = "The verdict on each phenomenon, across its paradigms."
        if "rule" not in own or own["rule"].isna().any():
            text += " Under the earlier rule, “encoded” shows only that a contrast is decodable."
        table = pd.DataFrame(columns | {"Why": own["reason"]})
        yield Section("Where it is encoded", text, table=table)
    if tables.keys() & {"verdicts", "effects"} and len(own := tables["findings"]) <= _MOST_FINDINGS:
        table = pd.DataFrame({"Model": model_names(own), "Data": own["data"]}).join(as_text(own))
        yield Section("Probes and patching by paradigm", legend(table), table=table)
    for name, summary in summary_tables().items():
        if summary in tables:
            shown, own = loaded(ANALYSES[name].presenter), tables[summary]
            unused = ["revision"] if (own["part"] != "").any() else ["revision", "part"]
            table = own.assign(model=model_names(own)).drop(columns=unused)
            text = f"{ANALYSES[name].summary} For plots, run pairprobe report on a unit's folder."
            if len(own) > _MOST_FINDINGS:
                text += f" The table has the first rows of {summary}.parquet."
            yield Section(shown.heading, text, table=table[:_MOST_FINDINGS], anchor=summary)
    notes = units["cause"].fillna(units["cautions"])
    columns = {"Unit": units["unit"], "Pairs": units["pairs"], "Status": units["status"]}
    reports = {name: f"{RUNS}/{name}/report.html" for name in units["unit"]}
    yield Section(
        "Units",
        f"Each has a run folder of that name, under {RUNS}.",
        table=pd.DataFrame(columns | {"Notes": notes}),
        links={name: quote(path) for name, path in reports.items() if (grid.path / path).exists()},
    )
