"""Read the results of a run folder, whichever analyses wrote them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from activations.store.writing import settle
from paradigms.errors import StorageError, warn
from probe.core.analysis import ANALYSES, Analysis, loaded
from probe.core.results import skipped_frame
from probe.storage.folder import RunFolder

if TYPE_CHECKING:
    from probe.core.presenting import Presenter


@dataclass(frozen=True)
class Run:
    """Everything that a run folder holds, apart from its activations.

    Attributes:
        path: The folder.
        manifest: The model, and how each analysis was last run.
        phenomena: The suite, name and phenomenon of each paradigm, in the order of the input.
        skipped: What the analyses left out, and why.
        results: The result of each analysis that yielded any rows, by the analysis's name.
    """

    path: Path
    manifest: Mapping[str, Any]
    phenomena: pd.DataFrame
    skipped: pd.DataFrame
    results: Mapping[str, Any]

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the results."""
        texts = (text for own in self.presenters().values() for text in own.cautions())
        return list(dict.fromkeys(texts))

    def presenters(self) -> dict[str, "Presenter[Any]"]:
        """Give the presenter of each result, by analysis, in the order of the report."""
        done = (analysis for name, analysis in ANALYSES.items() if name in self.results)
        return {own.name: own.present(self.results[own.name], self.results) for own in done}


def read_run(path: str | os.PathLike[str]) -> Run:
    """Read a run folder. If another command commits to it meanwhile, it is read again."""
    while True:
        folder = RunFolder(path)
        version = folder.version_on_disk
        settle(folder.path)
        try:
            run = held_by(folder)
        except StorageError:
            if not _has_changed(folder, version):
                raise
        else:
            if not _has_changed(folder, version):
                return run


def held_by(folder: RunFolder) -> Run:
    """Read a folder's results, including those that its writer has yet to commit."""
    manifest = folder.manifest()
    if not manifest["analyses"]:
        raise StorageError(f"{folder.path} holds no finished result: rerun the command to resume.")
    for name in manifest["analyses"].keys() - ANALYSES.keys():
        warn(f"{folder.path} holds results of {name}, which this version of pairprobe cannot read.")
    skipped = folder.read("skipped")
    skipped = skipped_frame([]) if skipped is None else skipped
    skipped = skipped[skipped["analysis"].isin([own.skipped_as for own in ANALYSES.values()])]
    done = (analysis for name, analysis in ANALYSES.items() if name in manifest["analyses"])
    results = {own.name: found for own in done if (found := _result(folder, own, skipped))}
    return Run(folder.path, manifest, folder.phenomena(), skipped, results)


def _result(folder: RunFolder, analysis: Analysis, skipped: pd.DataFrame) -> Any:
    """Read the result of one analysis, or give None if it yielded no rows."""
    fields = {field: folder.read(table.name) for field, table in analysis.tables.items()}
    if fields["frame"] is None:
        return None
    for field, table in analysis.tables.items():
        if fields[field] is None and not table.optional:
            raise StorageError(f"{folder.path} has lost {table.name}.parquet: rerun what wrote it.")
    if analysis.skipped_as:
        own = skipped["analysis"] == analysis.skipped_as
        fields["skipped"] = skipped[own].reset_index(drop=True)
    manifest = folder.manifest()
    provenance = {"model": manifest["model"], **manifest["analyses"][analysis.name]}
    stored = {field: table for field, table in fields.items() if table is not None}
    return loaded(analysis.result)(**stored, provenance=provenance)


def _has_changed(folder: RunFolder, version: object) -> bool:
    settle(folder.path)
    return folder.version_on_disk != version
