"""Open, save, rename and delete the files of the folder that the editor works in.

Nothing outside the folder is written, and a file that somebody else has changed is not replaced.
A file that is deleted, or replaced on request, is kept in a hidden folder.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from paradigms.decoding import read_text
from paradigms.editor.checking import check_change, check_name
from paradigms.errors import DataError, StorageError, one_of
from paradigms.files import cannot_write, is_plain_name, made, published, published_together
from paradigms.fingerprints import fingerprint
from paradigms.generating import BUILT_IN, SUITES
from paradigms.templates.schema import LEXICON_FILE

TRASH = ".deleted"


class ChangedOnDisk(StorageError):
    """The file `name` has been created, changed or deleted since the editor's page opened it."""

    def __init__(self, name: str, what: str) -> None:
        super().__init__(f"{name} {what}, and was left as it is.")
        self.name = name


class Opened(NamedTuple):
    """A file's text, and a hash of the file by which later changes are noticed."""

    text: str
    version: str


class Saved(BaseModel):
    """A text to save under `name`.

    Attributes:
        version: The one that `open` gave, or None for a new file.
        former: The name under which it was opened, if it is being renamed.
        displacing: Whether that version is somebody else's, of which a copy is then kept.
    """

    name: str = ""
    text: str = ""
    version: str | None = None
    former: str | None = None
    displacing: bool = False


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser().resolve()

    def prepare(self, start: str | None = None) -> bool:
        """Make the folder, with a copy of the built-in suite `start` if one is named.

        A folder that has such a copy already is left as it is. Returns whether one was made.
        """
        held = {name: self._held_of(name) for name in BUILT_IN}
        own = held[one_of("suite", start, BUILT_IN)] if start is not None else set()
        if own and len(own) < max(map(len, held.values())):
            raise StorageError(f"{self.folder} has another suite already: leave out --from.")
        files = [] if start is None or own else [*(SUITES / start).iterdir()]
        self.save([Saved(name=file.name, text=read_text(file)) for file in files], checked=False)
        return bool(files)

    def names(self) -> list[str]:
        files = self.folder.glob("*.toml")
        return sorted(file.name for file in files if file.is_file() and is_plain_name(file.name))

    def version(self, name: str) -> str | None:
        """Hash a file's bytes, which need not be text. Gives None if it cannot be read."""
        with suppress(OSError):
            return fingerprint(self._path(name).read_bytes().hex())
        return None

    def open(self, name: str) -> Opened:
        version = self.version(name)
        return Opened(read_text(self._path(name)), version or "")

    def save(self, files: Sequence[Saved], *, checked: bool) -> list[str | None]:
        """Save all these files or none, and give their new versions.

        With `checked`, they are refused if `generate` would then refuse the folder.
        """
        gone = {own.former for own in files if own.former and own.former != own.name}
        names = {*self._templates(), *(own.name for own in files)} - gone
        for own in files:
            self._require_writable(own.former or own.name)
            check_name(own.name, own.text, names)
            self._require_unchanged(own)
        if checked:
            before = self._texts()
            kept = {name: text for name, text in before.items() if name not in gone}
            check_change(before, kept | {own.name: own.text for own in files})
        with published_together(self.folder):
            for own in files:
                path = self._path(own.former or own.name)
                with published(path) as draft:
                    draft.write_text(own.text, encoding="utf-8", newline="\n")
                    if path.exists():
                        shutil.copymode(path, draft)
            for own in files:  # Checked last, to leave another writer the least time to come in.
                self._require_unchanged(own)
                if own.displacing and own.version:
                    self._keep(own.former or own.name)
        for own in files:
            self._move(own.former or own.name, own.name)
        return [self.version(own.name) for own in files]

    def rename(self, former: str, name: str, *, version: str | None) -> None:
        """Give a file another name, and leave its text as it is."""
        before = self._texts()
        check_name(name, before.get(former) or None, {*self._templates()} - {former})
        self._require_unchanged(Saved(name=name, version=version, former=former))
        if LEXICON_FILE in (former, name):
            check_change(before, {name if own == former else own: before[own] for own in before})
        self._move(former, name)

    def delete(self, name: str, *, version: str | None) -> str:
        """Move a file to the hidden folder, and give its path there, within the folder."""
        self._require_unchanged(Saved(name=name, version=version))
        before = self._texts()
        check_change(before, {own: text for own, text in before.items() if own != name})
        kept = self._keep(name)
        with self._writing():
            self._path(name).unlink()
        return kept

    def _held_of(self, suite: str) -> set[str]:
        return {file.name for file in (SUITES / suite).iterdir()}.intersection(self.names())

    def _templates(self) -> list[str]:
        """Name the files that `generate` takes for templates, in any format."""
        files = (file for file in self.folder.glob("*") if not file.name.startswith("."))
        return [file.name for file in files if file.suffix.lower() in (".toml", ".json")]

    def _texts(self) -> dict[str, str]:
        """Read every file. One that is not text counts as empty, which is a fault too."""
        found = dict.fromkeys(self.names(), "")
        for name in found:
            with suppress(DataError):
                found[name] = read_text(self._path(name))
        return found

    def _require_writable(self, name: str) -> None:
        if self._path(name).is_symlink():
            raise StorageError(f"{name} is a link to another file: save a copy of it instead.")

    def _require_unchanged(self, file: Saved) -> None:
        name, target = file.former or file.name, self._path(file.name)
        if (found := self.version(name)) != file.version:
            what = "has been deleted on disk" if found is None else "has changed on disk"
            raise ChangedOnDisk(name, "exists already" if file.version is None else what)
        # Where the system ignores case, a new name that differs only in case is the same file.
        taken = os.path.lexists(target) and name.casefold() != file.name.casefold()
        if taken or (name != file.name and file.name in self.names()):
            raise StorageError(f"{file.name} exists already: choose another name.")

    def _move(self, former: str, name: str) -> None:
        with self._writing():
            self._path(former).rename(self._path(name))

    def _keep(self, name: str) -> str:
        """Copy a file into the hidden folder, under a name that is not yet taken there."""
        if (trash := self.folder / TRASH).is_symlink():
            raise StorageError(f"{trash} is a link, and deleted files are kept there: remove it.")
        names = (f"{name[:-5]}{f'-{n}' * (n > 1)}.toml" for n in count(1))
        free = next(own for own in names if not os.path.lexists(trash / own))
        with made(trash), self._writing():
            shutil.copy2(self._path(name), trash / free)
        return f"{TRASH}/{free}"

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise cannot_write(self.folder, error) from error

    def _path(self, name: str) -> Path:
        if not (is_plain_name(name) and name.endswith(".toml")):
            raise StorageError(f"{name!r} cannot name a template: use a name like ba_test.toml.")
        return self.folder / name
