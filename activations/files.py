"""Write files so that a crash or a second writer cannot damage finished work."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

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
        raise _cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Create `folder` and be its only writer. The lock ends with the process that holds it."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise StorageError(
            f"Another run is writing to {folder}: wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise _cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def _cannot_write(path: Path, error: OSError) -> StorageError:
    cause = os.strerror(error.errno) if error.errno else first_line(error)
    return StorageError(f"Cannot write to {path} ({cause}): mend that, or choose another folder.")
