"""Split a document into rows: JSON Lines, delimited tables, and CLiMP's two layouts."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from paradigms.errors import DataError
from paradigms.readers.documents import Document
from paradigms.readers.rows import SENTENCE_COLUMNS_HINT, Row, names_both_sentences

_DELIMITERS = ",\t;"
_CLIMP_HEADER = ["", "0", "1", "2", "3"]
_HEADER_WITHIN = 20  # Lines; a spreadsheet may have a title and notes above its header.

Line = tuple[int, list[str]]


def read_rows(document: Document) -> list[Row]:
    if not document.text.strip():
        raise DataError(f"{document.name} is empty: put pairs in it or remove it.")
    if document.suffix == ".jsonl" or document.text.lstrip().startswith("{"):
        return list(_json_lines(document))
    rows = list(_table(document))
    if not rows:
        raise DataError(f"{document.name} has a header and no pairs: fill it in or remove it.")
    return rows


def _where(document: Document, line: int) -> str:
    return f"{document.name}, line {line}"


def _lines(document: Document) -> Iterator[tuple[int, str]]:
    # Not str.splitlines, which also breaks at characters that a sentence may hold.
    for number, line in enumerate(io.StringIO(document.text, newline=None), start=1):
        if line.strip():
            yield number, line.removesuffix("\n")


def _json_lines(document: Document) -> Iterator[Row]:
    for number, line in _lines(document):
        where = _where(document, number)
        try:
            fields: Any = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise DataError(f"{where} is not a JSON object: write one whole pair on each line.")
        yield Row(where, fields)


def _table(document: Document) -> Iterator[Row]:
    for count, (number, line) in enumerate(_lines(document)):
        if count == _HEADER_WITHIN:
            break
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line[:10_000]], delimiter=delimiter))
            if names_both_sentences(header):
                # "good, bad" shows that a space after the separator is layout, and not text.
                spaced = all(name.startswith(" ") for name in header[1:])
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=spaced))
                cells = _cells(document, delimiter, after=number, spaced=spaced)
                return _named_columns(document, header, cells)
            if header == _CLIMP_HEADER:
                return _climp_labelled(document, _cells(document, delimiter, after=number))
    if document.stem == "ba_construction_1000":
        return _climp_bare(document)
    raise DataError(f"{document.name} has no header that we know: {SENTENCE_COLUMNS_HINT}")


def _cells(
    document: Document, delimiter: str, *, after: int, spaced: bool = False
) -> Iterator[Line]:
    """The cells of each row that is not blank, with the line on which the row starts."""
    stream = io.StringIO(document.text, newline=None)
    for _ in range(after):
        stream.readline()
    reader = csv.reader(stream, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    start = after + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield start, cells
            start = after + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{_where(document, start)} has a stray quotation mark ({error}): quote the whole "
            "cell, and double each mark inside it."
        ) from None


def _named_columns(document: Document, header: list[str], lines: Iterator[Line]) -> Iterator[Row]:
    named = [name.strip().lower() for name in header if name.strip()]
    if repeated := {name for name in named if named.count(name) > 1}:
        raise DataError(f"{document.name} has two columns named {min(repeated)}: rename one.")
    for number, cells in lines:
        where = _where(document, number)
        if cells == header:  # Files joined end to end repeat their header.
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise DataError(
                f"{where} has {len(cells)} cells under a header of {len(header)}: put quotation "
                "marks round a sentence that holds the separator."
            )
        yield Row(where, dict(zip(header, [*cells, *[""] * len(header)], strict=False)))


def _in_twos(document: Document, lines: list[Line]) -> Iterator[tuple[Line, Line]]:
    if len(lines) % 2:
        raise DataError(
            f"{document.name} has {len(lines)} sentences, an odd number: each good sentence needs "
            "its bad one on the next line."
        )
    return zip(lines[::2], lines[1::2], strict=True)


def _climp_labelled(document: Document, lines: Iterator[Line]) -> Iterator[Row]:
    """Index, phenomenon, paradigm, sentence, label: the good sentence (1), then the bad (0)."""
    for (number, good), (_, bad) in _in_twos(document, list(lines)):
        where = _where(document, number)
        if good[4:] != ["1"] or bad[4:] != ["0"] or good[1:3] != bad[1:3]:
            raise DataError(
                f"{where} does not start a pair: CLiMP's layout needs five cells a row, and "
                "label 1 followed by label 0 of the same paradigm."
            )
        yield Row(where, {"phenomenon": good[1], "uid": good[2], "good": good[3], "bad": bad[3]})


def _climp_bare(document: Document) -> Iterator[Row]:
    """CLiMP's ba file, which has no header or labels: good and bad sentences alternate."""
    lines = [(number, [line]) for number, line in _lines(document)]
    for (number, good), (_, bad) in _in_twos(document, lines):
        fields = {"uid": "ba_construction", "good": good[0], "bad": bad[0]}
        yield Row(_where(document, number), fields)
