"""Find the data files in a path, which may be a folder or an archive, and decode them."""

import codecs
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from paradigms.errors import DataError, first_line

TABLE_SUFFIXES = (".jsonl", ".csv", ".tsv")
_TAR_SUFFIXES = (".tar.gz", ".tgz", ".tar")
# What is read from one source, after expansion. BLiMP, the largest benchmark, is 30 MB.
MAX_BYTES = 1 << 30


@dataclass(frozen=True)
class Document:
    """The text of one file. `name` is what messages call it."""

    name: str
    text: str

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()


def suite_name(path: Path) -> str:
    """`ZhoBLiMP.tar.gz` is `zhoblimp`, and `CLiMP_corpus.zip` is `climp`."""
    name = path.resolve().name.lower() if path.is_dir() else path.stem.lower()
    return name.removesuffix(".tar").removesuffix("_corpus")


def documents(path: Path) -> list[Document]:
    """The file itself, or the tables of a folder or archive in the order of their names."""
    try:
        found = [Document(name, _decode(name, data)) for name, data in _contents(path)]
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as e:
        raise DataError(f"Cannot read {path} ({first_line(e)}): check the file.") from e
    if not found:
        raise DataError(f"{path} holds no {', '.join(TABLE_SUFFIXES)} files: check the path.")
    return sorted(found, key=lambda document: document.name)


def _contents(path: Path) -> Iterator[tuple[str, bytes]]:
    """Archives are read in memory and never unpacked, so their member names can do no harm."""
    base, lower = path.as_posix(), path.name.lower()
    if path.is_dir():
        files = [f for f in path.rglob("*") if _is_table(f.relative_to(path).as_posix())]
        _check_size(path, sum(file.stat().st_size for file in files))
        yield from ((file.as_posix(), file.read_bytes()) for file in files if file.is_file())
    elif lower.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            entries = [entry for entry in zipped.infolist() if _is_table(entry.filename)]
            _check_size(path, sum(entry.file_size for entry in entries))
            yield from ((f"{base}/{entry.filename}", zipped.read(entry)) for entry in entries)
    elif lower.endswith(_TAR_SUFFIXES):
        with tarfile.open(path) as tarred:
            total = 0
            for member in tarred:
                total += member.size
                _check_size(path, total)
                if member.isfile() and _is_table(member.name):
                    stream = tarred.extractfile(member)
                    assert stream is not None
                    yield f"{base}/{member.name}", stream.read()
    else:
        _check_size(path, path.stat().st_size)
        yield base, path.read_bytes()


def _is_table(name: str) -> bool:
    parts = PurePosixPath(name).parts
    junk = any(part.startswith(".") or part == "__MACOSX" for part in parts)
    return name.lower().endswith(TABLE_SUFFIXES) and not junk


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path} holds more than {MAX_BYTES:,} bytes of data: split it up.")


def _decode(name: str, data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(f"{name}, line {line} is not UTF-8 text: save the file as UTF-8.") from None
    if "\0" in text:
        raise DataError(f"{name} is not UTF-8 text: save it as UTF-8 JSON Lines, CSV or TSV.")
    return text
