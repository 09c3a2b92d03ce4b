"""List the tables and figures that can be exported from a run."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal
from urllib.parse import quote

import pandas as pd

from paradigms.errors import StorageError, suggest
from paradigms.fingerprints import fingerprint
from probe.analyses.scoring.linking import link_text
from probe.core.analysis import ANALYSES
from probe.core.phrases import model_text
from probe.core.presenting import Export, Picture
from probe.reporting.answers import answers
from probe.reporting.findings import findings
from probe.storage.run import Run

_ACCURACY = ("accuracy_overall", "accuracy_phenomenon", "accuracy_paradigm")
_MOST_BYTES = 240


def named_tables(
    run: Run, names: Sequence[str], kind: Literal["page", "sheet"]
) -> dict[str, pd.DataFrame]:
    """Give the tables with these `names`, or without any, those usual in this `kind` of export."""
    exports = dict(_exports(run))
    chosen = [one for name in names for one in (_ACCURACY if name == "accuracy" else [name])]
    for name in (name for name in chosen if name not in exports):
        raise StorageError(f"{run.path} has no table {name!r}: {suggest(name, exports)}")
    usual = [name for name, export in exports.items() if kind in export.usual_in]
    tables = {name: exports[name].make() for name in chosen or usual}
    for name, table in tables.items():
        table.attrs.setdefault("caption", _caption(run, name))
    return tables


def named_figures(run: Run) -> Iterator[tuple[str, Picture]]:
    """Give each figure of the run, with a name that is safe for its file."""
    for presenter in run.presenters().values():
        for name, picture in presenter.figures():
            yield _file_name(name), picture


def _file_name(name: str) -> str:
    """Make a name safe for a file. A long one is cut, and a hash keeps it apart from others."""
    safe = "".join(c if c.isalnum() else quote(c, safe="") for c in name)
    if len(safe.encode()) <= _MOST_BYTES:
        return safe
    return f"{safe.encode()[: _MOST_BYTES - 9].decode(errors='ignore')}-{fingerprint(name)[:8]}"


def _caption(run: Run, name: str) -> str:
    model, scores = model_text(run.manifest["model"]), run.results.get("score")
    if scores and name in ("findings", "answers", "usage"):
        return f"{model}, judged by {link_text(scores.provenance['settings'])}."
    return f"{model}."


def _exports(run: Run) -> Iterator[tuple[str, Export]]:
    """Give each analysis's derived tables and then its stored ones, and last the run's findings."""
    for name, presenter in run.presenters().items():
        yield from (derived := presenter.exports()).items()
        for field, table in ANALYSES[name].tables.items():
            if table.name not in derived and len(frame := getattr(presenter.result, field)):
                yield table.name, Export(frame.copy, [] if table.detail else ["sheet"])
    if run.results.keys() & {"sweep", "patch"}:
        yield "findings", Export(partial(findings, run), ["page"])
    yield "answers", Export(partial(answers, run))
