"""A table as Markdown or LaTeX, rounded and narrowed for a page."""

import re
from typing import Any

import pandas as pd

# Settings that are the same in every row move to the caption.
_SETTINGS = ["suite", "average", "link", "alpha", "beta", "gamma", "region", "correction", "unit"]
_SETTINGS += ["first_link", "second_link"]
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # After \\, they would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def as_markdown(name: str, frame: pd.DataFrame) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", text)

    caption, numeric, rows = _laid_out(name, frame)
    lines = [" | ".join(map(escaped, row)) for row in rows]
    lines.insert(1, " | ".join("--:" if right else "---" for right in numeric))
    return f"{escaped(caption)}\n\n" + "".join(f"| {line} |\n" for line in lines)


def as_latex(name: str, frame: pd.DataFrame) -> str:
    caption, numeric, rows = _laid_out(name, frame)
    header, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in rows)
    lines = [
        "% Needs booktabs and longtable, and for Chinese xeCJK under XeLaTeX.",
        rf"\begin{{longtable}}{{{''.join('r' if right else 'l' for right in numeric)}}}",
        rf"\caption{{{caption.translate(_LATEX)}}} \\",
        *(r"\toprule", header, r"\midrule", r"\endfirsthead"),
        *(r"\toprule", header, r"\midrule", r"\endhead"),
        *body,
        *(r"\bottomrule", r"\end{longtable}"),
    ]
    return "\n".join(lines) + "\n"


def _laid_out(name: str, frame: pd.DataFrame) -> tuple[str, list[bool], list[list[str]]]:
    """The caption, which columns hold numbers, and the text of the header and each row."""
    note = frame.attrs.get("caption")
    if len(frame):
        frame = frame.dropna(axis="columns", how="all")
    fixed = [c for c in frame if c in _SETTINGS and frame[c].nunique(dropna=False) == 1]
    caption = "; ".join([name, *(f"{column}: {frame[column].iloc[0]}" for column in fixed)])
    caption += f". {note}" if note else ""
    frame = frame.drop(columns=fixed)
    numeric = [pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    rows = [
        [_text(value, column) for value, column in zip(row, frame.columns, strict=True)]
        for row in frame.itertuples(index=False)
    ]
    return caption, numeric, [list(frame.columns), *rows]


def _text(value: Any, column: str) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.2g}" if column in ("p", "p_adjusted") else f"{value:z.3f}"
    return re.sub(r"[\r\n]+", " ", str(value))
