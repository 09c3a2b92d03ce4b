"""Lay out a table for a page, with rounded numbers and no redundant columns, as in Markdown."""

import re
from typing import Any

import pandas as pd

# Settings that are the same in every row move to the caption.
_SETTINGS = ["suite", "average", "link", "alpha", "beta", "gamma", "region", "correction", "unit"]
_SETTINGS += ["first_link", "second_link"]
_MARKDOWN = str.maketrans({char: f"\\{char}" for char in "\\`*_[]<>|~&$"})


def as_markdown(name: str, frame: pd.DataFrame) -> str:
    caption, alignment, cells = laid_out(name, frame, _MARKDOWN)
    rule = ["--:" if side == "r" else "---" for side in alignment]
    rows = [cells.columns, rule, *cells.itertuples(index=False)]
    return f"{caption}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def laid_out(name: str, frame: pd.DataFrame, escapes: Any) -> tuple[str, str, pd.DataFrame]:
    """Give a table's caption, its alignments (such as "llr") and its cells as escaped text.

    Empty columns are dropped. A setting that is the same in every row, such as `link`, moves from
    its column into the caption.
    """
    note = frame.attrs.get("caption")
    if len(frame):
        frame = frame.dropna(axis="columns", how="all")
    fixed = [c for c in frame if c in _SETTINGS and frame[c].nunique(dropna=False) == 1]
    caption = "; ".join([name, *(f"{column}: {frame[column].iloc[0]}" for column in fixed)])
    caption += f". {note}" if note else ""
    frame = frame.drop(columns=fixed)
    alignment = "".join("r" if pd.api.types.is_numeric_dtype(t) else "l" for t in frame.dtypes)
    rows = [
        [_text(value, column).translate(escapes) for value, column in zip(row, frame, strict=True)]
        for row in frame.itertuples(index=False)
    ]
    cells = pd.DataFrame(rows, columns=[column.translate(escapes) for column in frame])
    return caption.translate(escapes), alignment, cells


def _text(value: Any, column: str) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.2g}" if column in ("p", "p_adjusted") else f"{value:z.3f}"
    return re.sub(r"[\r\n]+", " ", str(value))
