"""Write files so that a crash cannot damage finished work."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paradigms.errors import StorageError, first_line


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """A scratch path to write, which replaces `path` in one step if the block succeeds."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


def is_plain_name(name: str) -> bool:
    """Whether it names a visible file within a folder, on any system."""
    plain = re.fullmatch(r'(?!\.)[^\\/:*?"<>|\x00-\x1f\ud800-\udfff]+', name)
    return plain is not None and len(name.encode()) <= 240


def refuse_existing(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise StorageError(f"{path} exists: choose another name, or use the overwrite option.")


def cannot_write(path: Path, error: OSError) -> StorageError:
    cause = os.strerror(error.errno) if error.errno else first_line(error)
    return StorageError(f"Cannot write to {path} ({cause}): mend that, or choose another folder.")
