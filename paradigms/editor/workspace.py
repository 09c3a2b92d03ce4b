"""The folder that is edited. Nothing outside it is written, and nobody's changes are lost."""

import shutil
from pathlib import Path
from typing import NamedTuple

from paradigms.errors import StorageError, one_of
from paradigms.files import cannot_write, is_plain_name, published
from paradigms.fingerprints import fingerprint
from paradigms.generating import BUILT_IN, SUITES
from paradigms.templates.parsing import read_text
from paradigms.templates.schema import LEXICON_FILE


class ChangedOnDisk(StorageError):
    """A file is no longer what the page opened."""


class Opened(NamedTuple):
    text: str
    version: str


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()

    def prepare(self, start: str | None = None) -> None:
        """Make the folder, with a copy of the built-in suite `start` if one is named."""
        files = [] if start is None else [*(SUITES / one_of("suite", start, BUILT_IN)).iterdir()]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from error
        if held := {file.name for file in files}.intersection(self.names()):
            raise StorageError(f"{self.folder} has a {min(held)} already: leave out --from.")
        for file in files:
            self.save(file.name, read_text(file), version=None)

    def names(self) -> list[str]:
        files = self.folder.glob("*.toml")
        return sorted(file.name for file in files if file.is_file() and is_plain_name(file.name))

    def open(self, name: str) -> Opened:
        text = read_text(self._path(name))
        return Opened(text, fingerprint(text))

    def save(self, name: str, text: str, *, version: str | None) -> str:
        """Replace the `version` that was opened; with None, make a new file. Gives the new one."""
        path = self._path(name)
        if path.is_symlink():
            raise StorageError(f"{name} is a link to another file: save it under another name.")
        with published(path) as draft:
            draft.unlink(missing_ok=True)  # It could be a link, too.
            with draft.open("x", encoding="utf-8", newline="\n") as file:
                file.write(text)
            saved = fingerprint(read_text(draft))
            if path.exists():
                shutil.copymode(path, draft)
            # Checked last, to leave another writer the least time to come between.
            if version != (self.open(name).version if path.exists() else None):
                what = "exists already" if version is None else "has changed on disk"
                is_lexicon = name == LEXICON_FILE
                remedy = "copy your changes, and reload" if is_lexicon else "choose another name"
                raise ChangedOnDisk(f"{name} {what}, and was not replaced: {remedy}.")
        return saved

    def _path(self, name: str) -> Path:
        if not (is_plain_name(name) and name.endswith(".toml")):
            raise StorageError(f"{name!r} is no name for a template: write one like ba_test.toml.")
        return self.folder / name
