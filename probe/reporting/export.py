"""Write tables and figures for spreadsheets and papers."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from rich.cells import cell_len

from paradigms.errors import OptionError, one_of
from paradigms.files import made, published, refuse_existing
from probe.core.results import Result
from probe.reporting.latex import as_latex
from probe.reporting.typesetting import as_markdown

Tables = Mapping[str, pd.DataFrame]

FIGURE_FORMATS = ("png", "svg", "pdf")
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_575, 32_767
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|[\t\r])")


def export(content: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write a table or a figure to a file, in the format that the file's suffix names.

    Spreadsheets (.csv and .xlsx) get every digit, and text stays text. In CSV that needs an
    apostrophe before a cell that would be taken for a formula. Markdown (.md) and LaTeX (.tex) are
    rounded for a page. Figures are .png, at 300 dots an inch, .svg or .pdf.

    Args:
        content: For a table, a DataFrame, a result, or a dict of those by name. For a figure, a
            matplotlib figure, or a result whose plot is then drawn.
        path: The file to write.
        overwrite: Replace the file if it exists.

    Returns:
        The path of the file.

    Example:
        >>> scores = probe.score(model, suite)
        >>> table = probe.export(scores.accuracy("phenomenon"), "accuracy.tex")
        >>> figure = probe.export(scores, "accuracy.pdf")
    """
    path = Path(path).expanduser()
    kind = one_of("format", path.suffix.lower().removeprefix("."), [*WRITERS, *FIGURE_FORMATS])
    refuse_existing(path, overwrite=overwrite)
    write: Callable[[Path], object]
    if kind in FIGURE_FORMATS:
        from probe.reporting.figures import as_figure, write_figure  # matplotlib is slow to import.

        write = partial(write_figure, as_figure(content), kind)
    else:
        named = content if isinstance(content, Mapping) else {path.stem: content}
        frames = {str(name): _frame(table) for name, table in named.items()}
        if not frames or (kind == "csv" and len(frames) > 1):
            raise OptionError(f"{path} cannot hold {len(frames)} tables: choose one, or use xlsx.")
        write = partial(WRITERS[kind], frames)
    with made(path.parent), published(path) as draft:
        write(draft)
    return path


def _frame(table: Any) -> pd.DataFrame:
    """Give a DataFrame or a result's table, with a meaningful index turned into columns."""
    frame = table if isinstance(table, pd.DataFrame) else getattr(table, "frame", None)
    if not isinstance(frame, pd.DataFrame):
        raise OptionError(f"Cannot export a {type(table).__name__}: give a DataFrame or a result.")
    counted = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    frame = (frame if counted else frame.reset_index()).rename(columns=str)
    if isinstance(table, Result):
        frame.attrs.setdefault("caption", f"{table._title}.")
    return frame


def _write_csv(tables: Tables, path: Path) -> None:
    def guarded(value: Any) -> Any:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    [frame] = tables.values()
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    frame.astype(object).map(guarded).rename(columns=guarded).to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )


def _write_xlsx(tables: Tables, path: Path) -> None:
    import xlsxwriter

    for name, frame in tables.items():
        if len(frame) > _SHEET_ROWS:
            raise OptionError(f"{name} has {len(frame):,} rows, more than a sheet holds: use CSV.")
    with path.open("wb") as file, xlsxwriter.Workbook(file) as book:
        bold = book.add_format({"bold": True})
        for name, frame in tables.items():
            title = re.sub(r"[\[\]:*?/\\']", "_", name)[:31]
            taken = title.lower() in {sheet.name.lower() for sheet in book.worksheets()}
            sheet = book.add_worksheet(None if taken else title)
            for column, heading in enumerate(frame.columns):
                sheet.write_string(0, column, heading, bold)
                for row, value in enumerate(frame.iloc[:, column].tolist(), start=1):
                    _write_cell(sheet, row, column, value)
                sheet.set_column(column, column, _width(heading, frame.iloc[:, column]))
            sheet.freeze_panes(1, 0)


def _width(heading: str, values: pd.Series) -> int:
    """Give a column the width that shows all its text, up to 100 characters."""
    texts = {value for value in values if isinstance(value, str)}
    return min(100, max(map(cell_len, [heading, *texts])) + 4)


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """Write a cell by its type, since xlsxwriter would make formulas and links of text."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and math.isfinite(value):
        sheet.write_number(row, column, value)
    elif pd.isna(value) is not True:
        if len(text := str(value)) > _CELL_CHARACTERS:
            raise OptionError(f"Row {row} has more text in a cell than a sheet holds: use CSV.")
        sheet.write_string(row, column, text)


def _write_text(typeset: Callable[[str, pd.DataFrame], str], tables: Tables, path: Path) -> None:
    path.write_text("\n".join(typeset(*item) for item in tables.items()), encoding="utf-8")


WRITERS: dict[str, Callable[[Tables, Path], object]] = {
    "csv": _write_csv,
    "xlsx": _write_xlsx,
    "md": partial(_write_text, as_markdown),
    "tex": partial(_write_text, as_latex),
}
