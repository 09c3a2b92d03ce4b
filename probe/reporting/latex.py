"""Typeset a table with booktabs, so that it fits a paper of one column or of two."""

import re
import textwrap
from collections.abc import Iterator
from itertools import takewhile

import pandas as pd
from rich.cells import cell_len

from probe.core.headings import heading
from probe.reporting.typesetting import laid_out

_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)

# In characters of a small font: one column of a two-column paper, both, and the room between cells.
_COLUMN, _PAGE, _GAP = 52, 108, 2
# Longer text is broken into lines, and a longer table goes on in another.
_WIDEST_CELL, _MOST_LINES = 34, 44
_NEEDS = "% Needs booktabs and graphicx, and for Chinese xeCJK under XeLaTeX."
_BREAK = r"\\"
_TABLE = r"""\begin{%(float)s}[tp]
\centering\small\setlength{\tabcolsep}{4pt}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%%
\begin{tabular}{@{}%(format)s@{}}
\toprule
%(headings)s \\
\midrule
%(rows)s\bottomrule
\end{tabular}}
\caption{%(caption)s}
\end{%(float)s}
"""


def as_latex(name: str, frame: pd.DataFrame) -> str:
    """Write one float, or several if the table is wider or longer than a page."""
    caption, alignment, cells = laid_out(heading(name), frame, {})
    sides, cells = dict(zip(cells, alignment, strict=True)), _with_intervals(cells)
    widths = {
        own: max([*map(cell_len, [*cells[own], *_lines(heading(own))])]) for own in cells.columns
    }
    tables: list[str] = []
    for columns in _abreast(list(cells), widths, sides):
        formats = (
            f"p{{{_WIDEST_CELL / 2}em}}" if widths[own] > _WIDEST_CELL else sides.get(own, "r")
            for own in columns
        )
        parts = {"float": "table" if _width(columns, widths) <= _COLUMN else "table*"}
        parts |= {"format": "".join(formats)}
        parts["headings"] = " & ".join(_stacked(own, sides.get(own, "r")) for own in columns)
        for rows in _pages(cells[columns]):
            lines = (" & ".join(map(_escaped, row)) + f" {_BREAK}\n" for row in rows)
            lines = (
                re.sub(r"^[\[*]", r"{\g<0>}", own) for own in lines
            )  # A break would eat these.
            said = f"{heading(name)}, continued." if tables else caption
            tables.append(_TABLE % (parts | {"rows": "".join(lines), "caption": _escaped(said)}))
    return "\n".join([_NEEDS, *tables])


def _with_intervals(cells: pd.DataFrame) -> pd.DataFrame:
    """Join the two bounds of each interval in one column, as in "[0.750, 0.880]"."""
    for low in [name for name in cells if re.fullmatch(r"(.+_)?low", name)]:
        if (high := f"{low[:-3]}high") in cells:
            both = ("[" + cells[low] + ", " + cells[high] + "]").where(cells[low] != "", "")
            cells = cells.assign(**{low: both}).drop(columns=high)
            cells = cells.rename(columns={low: f"{low[:-3]}interval"})
    return cells


def _width(columns: list[str], widths: dict[str, int]) -> int:
    return sum(min(widths[own], _WIDEST_CELL) + _GAP for own in columns)


def _abreast(
    columns: list[str], widths: dict[str, int], sides: dict[str, str]
) -> Iterator[list[str]]:
    """Divide the columns among tables that fit a page. Each repeats those that name the rows."""
    texts = [*takewhile(lambda own: sides.get(own) == "l", columns[:-1])] or columns[:1]
    while len(texts) > 1 and _width(texts, widths) > _PAGE * 0.6:
        texts.pop()
    part = list(texts)
    for own in columns[len(texts) :]:
        if _width([*part, own], widths) > _PAGE and part != texts and not own.endswith("interval"):
            yield part
            part = list(texts)
        part.append(own)
    yield part


def _pages(cells: pd.DataFrame) -> Iterator[list[tuple[str, ...]]]:
    page: list[tuple[str, ...]] = []
    lines = 0
    for row in cells.itertuples(index=False, name=None):
        height = max(1, *(-(-cell_len(own) // _WIDEST_CELL) for own in row))
        if page and lines + height > _MOST_LINES:
            yield page
            page, lines = [], 0
        page.append(row)
        lines += height
    yield page


def _lines(text: str) -> list[str]:
    return textwrap.wrap(text, 12, break_long_words=False) or [""]


def _stacked(column: str, side: str) -> str:
    first, *more = map(_escaped, _lines(heading(column)))
    return f"\\shortstack[{side}]{{{_BREAK.join([first, *more])}}}" if more else first


def _escaped(text: str) -> str:
    """Escape a text. A number's hyphen becomes a minus sign."""
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", text.translate(_ESCAPES))
