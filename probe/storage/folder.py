"""A run folder: its manifest `run.json`, its tables, and the rules that keep them consistent.

All the results in a folder come from one model, and from one version of each pair.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd

from activations.store.changes import Change, changing
from activations.store.writing import exclusive
from paradigms.errors import StorageError, as_path
from paradigms.fingerprints import fingerprint
from paradigms.pairs import KEY_COLUMNS
from paradigms.suite import Suite
from probe.core.analysis import ANALYSES, table_records
from probe.core.phrases import model_text
from probe.storage.first_release import run_tables
from probe.storage.parquet import read_table, write_table
from probe.storage.table_sets import TableSet

FORMAT = "pairprobe.run"
VERSION = 1
WAY_OUT = "choose another folder, or use the overwrite option to replace its results"

# In the manifest: for each analysis, the suite and name of every paradigm that it has been given.
# An analysis that the first release stored has no entry, and may rest on any of the folder's pairs.
_GIVEN = "paradigms"
_PARADIGM = ["suite", "paradigm"]


class RunFolder:
    """A run folder as it was when its manifest was first read, with what has been written since.

    Writing is possible within `writing`, and reaches the folder only at `commit`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = path = as_path("A run", folder)
        self.activations = path / "activations"
        self.journal = path / "journal.sqlite"
        names = ["pairs", "skipped", *table_records()]
        self._files = TableSet(path / "run.json", FORMAT, VERSION, names, run_tables)
        self.report, self.change = self._files.report, Change(path)
        self._manifest: dict[str, Any] = {}
        self._dropped: set[str] = set()

    @property
    def started(self) -> bool:
        """Whether the folder on disk has a manifest."""
        return os.path.lexists(self._files.manifest)

    @property
    def version_on_disk(self) -> tuple[int, int] | None:
        """A value that changes at each commit, so that a reader can tell that one has happened."""
        if not self._files.manifest.exists():
            return None
        found = self._files.manifest.stat()
        return found.st_ino, found.st_mtime_ns

    def manifest(self) -> dict[str, Any]:
        """Give the content of `run.json`: the model, and how each analysis was last run."""
        self._manifest = self._manifest or self._files.load()
        if not self._manifest:
            raise StorageError(
                f"{self.path} holds no finished result: rerun the command to resume."
                if self.journal.exists()
                else f"{self.path} is not a run folder, having no run.json: check the path."
            )
        return self._manifest

    def read(self, table: str) -> pd.DataFrame | None:
        """Read a table, or give None if the run has none. Another program's file is never read."""
        self.manifest()
        path, record = self._files.path(table), table_records().get(table)
        categorical = record.repetitive if record else None
        if path in self.change.drafts:
            return read_table(self.change.drafts[path], categorical=categorical)
        if table in self._dropped or not (self._files.lists(table) and path.exists()):
            return None
        return self._files.table(table, categorical)

    def phenomena(self) -> pd.DataFrame:
        """Give the suite, name and phenomenon of each paradigm, in the order of the input."""
        if (pairs := self.read("pairs")) is None:
            raise StorageError(f"{self.path} has lost pairs.parquet: rerun what wrote it.")
        return pairs[[*_PARADIGM, "phenomenon"]].drop_duplicates(ignore_index=True)

    def write(self, table: str, frame: pd.DataFrame) -> None:
        """Replace a whole table."""
        with self.change.drafting():
            write_table(self._files.path(table), frame)

    def add(self, table: str, frame: pd.DataFrame, *, key: Sequence[str]) -> None:
        """Append rows to a table. An older row is replaced only by one with the same `key`."""
        if frame.empty:
            return
        if (old := self.read(table)) is not None:
            frame = pd.concat([old, frame], ignore_index=True).drop_duplicates(key, keep="last")
        self.write(table, frame)

    def remove(self, table: str, chosen: Callable[[pd.DataFrame], Any]) -> None:
        """Delete the rows of a table that `chosen` marks, and the table itself if none is left."""
        if (rows := self.read(table)) is None or not (marked := chosen(rows)).any():
            return
        if not marked.all():
            self.write(table, rows[~marked])
            return
        self._dropped.add(table)
        if draft := self.change.drafts.pop(self._files.path(table), None):
            draft.unlink()

    def record(self, analysis: str, provenance: Mapping[str, Any], suite: Suite) -> None:
        """Note in the manifest how an analysis was last run, and that it was given `suite`.

        The top of the manifest repeats the data and seed of the first analysis that the run has.
        """
        manifest = self.manifest()
        done, given = manifest["analyses"], manifest.setdefault(_GIVEN, {})
        if analysis in given or analysis not in done:
            paradigms = [*map(tuple, given.get(analysis, [])), *suite.groups("paradigm")]
            given[analysis] = list(map(list, dict.fromkeys(paradigms)))
        done[analysis] = {key: value for key, value in provenance.items() if key != "model"}
        lead = next(done[name] for name in ANALYSES if name in done)
        manifest |= {"data": lead["data"], "seed": lead["settings"].get("seed")}
        manifest["libraries"] = provenance["libraries"]

    @contextmanager
    def writing(self, model: Mapping[str, Any]) -> Iterator[None]:
        """Be the folder's only writer, after checking that it would replace no file of the user's.

        `model` is the provenance of the model, which a new folder's manifest records.
        """
        with exclusive(self.path), changing(self.path) as self.change:
            new: Any = {"format": FORMAT, "version": VERSION, "model": dict(model), "analyses": {}}
            self._manifest = self._files.check() or new
            for name in self._manifest["analyses"].keys() - ANALYSES.keys():
                raise StorageError(
                    f"{self.path} holds results of an analysis, {name}, that this version of "
                    "pairprobe does not know: upgrade pairprobe, or choose another folder."
                )
            yield

    def drop(self, analyses: Iterable[str]) -> None:
        """Delete all the results of these analyses, and the pairs that only they were given."""
        manifest = self.manifest()
        done, given = manifest["analyses"], manifest.setdefault(_GIVEN, {})
        gone = [ANALYSES[name] for name in analyses if name in done]
        for analysis in gone:
            del done[analysis.name]
            given.pop(analysis.name, None)
            self._dropped |= {table.name for table in analysis.tables.values()}
        self.remove("skipped", lambda rows: rows["analysis"].isin([a.skipped_as for a in gone]))
        if given.keys() >= done.keys():
            used = [tuple(paradigm) for own in given.values() for paradigm in own]
            self.remove("pairs", lambda rows: ~rows.set_index(_PARADIGM).index.isin(used))

    def resting_on_other(self, pairs: pd.DataFrame) -> list[str]:
        """Name the analyses that may have used another version of one of these `pairs`."""
        manifest = self.manifest()
        if self.read("pairs") is None:
            return list(manifest["analyses"])
        changed = self._changed(pairs)[_PARADIGM].drop_duplicates().to_numpy().tolist()
        given = manifest.get(_GIVEN, {})
        return [
            name
            for name in manifest["analyses"]
            if any(paradigm in changed for paradigm in given.get(name, changed))
        ]

    def differences(self, identity: Mapping[str, object]) -> list[str]:
        """Name the respects, such as its weights, in which a model differs from the folder's."""
        return [name for name in identity if self.manifest()["model"].get(name) != identity[name]]

    def require_fit(self, identity: Mapping[str, object], pairs: pd.DataFrame) -> None:
        """Refuse another model than the folder's, and other versions of the pairs that it holds."""
        if differing := self.differences(identity):
            # The tokenizer's fingerprint covers the context that it puts before a sentence.
            what = " and ".join(differing).replace("tokenizer", "tokenizer, bos, prefix or chat")
            what = what.replace(
                "weights", "weights, or what is knocked out and the data of its mean"
            )
            raise StorageError(
                f"{self.path} holds results of {model_text(self.manifest()['model'])}, and this "
                f"run differs in {what}: {WAY_OUT}."
            )
        if len(changed := self._changed(pairs)):
            name = "/".join(changed[KEY_COLUMNS].iloc[0])
            raise StorageError(f"{self.path} holds another version of pair {name}: {WAY_OUT}.")

    def admit(self, pairs: pd.DataFrame) -> None:
        """Add rows to the table of pairs. A pair that is there already keeps its place."""
        self.write("pairs", pd.concat([self.read("pairs"), pairs]).drop_duplicates(KEY_COLUMNS))

    def commit(self) -> None:
        """Put all that was written in place together. An outdated report is deleted."""
        self._files.commit(self.change, self.manifest(), deleting=self._dropped)
        self._dropped = set()

    def _changed(self, new: pd.DataFrame) -> pd.DataFrame:
        """Give those of the `new` pairs that the folder holds in another version."""
        if (old := self.read("pairs")) is None:
            return new[:0]
        both = old.merge(new, on=KEY_COLUMNS)
        return both[both["fingerprint_x"] != both["fingerprint_y"]]


def pairs_table(suite: Suite) -> pd.DataFrame:
    """Give the pairs as a run folder lists them, each with a fingerprint of its content.

    A pair of conditions is the same pair, whichever mirror and critical region a command gives it.
    """
    plain = (replace(own, mirror=None, critical=None) if own.conditions else own for own in suite)
    return suite.frame.assign(fingerprint=[fingerprint(pair.to_record()) for pair in plain])
