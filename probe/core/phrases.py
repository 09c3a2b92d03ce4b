"""Write layers, names and numbers as they should appear in a sentence or a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

_MOST_NAMES, _LONGEST_PREFIX = 3, 60
_SCALES = ((1e9, "B"), (1e6, "M"), (1e3, "k"), (1, ""))
# Our messages give a cause, and then what to do about it: in a last clause, or in a sentence that
# names a command or an option.
_REST = r"(?:[^.]|\.(?=\S))*"
_ORDERS = "add|cache|choose|confirm|give|load|name|patch|rerun|run|score|sweep|use"
_REMEDY = re.compile(rf"(?:[:;]|, so) (?:to \w+ \w+, )?(?:{_ORDERS}) {_REST}")
_COMMAND = re.compile(rf"(?<=\.) {_REST}(?:`pairprobe|run pairprobe|--[a-z]|Curves\.plot){_REST}\.")


def layers_text(layers: Sequence[int]) -> str:
    """Write "layer 3" if the layers are all the same, and otherwise "a layer between 3 and 7"."""
    least, most = min(layers), max(layers)
    return f"layer {least}" if least == most else f"a layer between {least} and {most}"


def span_text(layers: Sequence[int]) -> str:
    """Name some layers for a reader, as in "0 to 12" or "3, 7"."""
    if len(layers) > 2 and layers[-1] - layers[0] + 1 == len(layers):
        return f"{layers[0]} to {layers[-1]}"
    return ", ".join(map(str, layers))


def range_text(counts: Collection[int]) -> str:
    """Write the least and the most of some counts, as in "20 to 1,000", or one if all agree."""
    return " to ".join(f"{own:,}" for own in sorted({min(counts), max(counts)}))


def names_text(names: Sequence[str]) -> str:
    """Write up to three names as "a, b and c", and more names as "a, b and 4 more"."""
    *first, last = names
    if len(first) >= _MOST_NAMES:
        return f"{', '.join(first[: _MOST_NAMES - 1])} and {len(first) + 2 - _MOST_NAMES} more"
    return f"{', '.join(first)} and {last}" if first else last


def model_text(model: Mapping[str, Any]) -> str:
    """Name a model from its provenance, with any context that the user put before its sentences."""
    parts = []
    if (bos := model.get("bos", "auto")) != "auto":
        parts.append("no start token" if bos == "none" else f"the start token {bos}")
    if prefix := model.get("prefix"):
        shown = prefix if len(prefix) <= _LONGEST_PREFIX else f"{prefix[:_LONGEST_PREFIX]}…"
        parts.append(f"the prefix {quoted(shown)}")
    if model.get("chat"):
        parts.append("its chat template")
    return f"{model['name']} with {names_text(parts)}" if parts else str(model["name"])


def for_readers(message: str) -> str:
    """Leave out what a message tells its user to do, which the reader of a report cannot."""
    return _COMMAND.sub("", _REMEDY.sub("", message))


def quoted(text: str) -> str:
    """Put a text in quotation marks, on one line."""
    return "“{}”".format(text.replace("\n", "\\n"))


def share_text(value: float, low: float, high: float, *, digits: int = 2) -> str:
    """Write a proportion with its interval, as in "0.82 [0.75, 0.88]", or a dash for NaN."""
    return "–" if pd.isna(value) else f"{value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def count_text(count: float) -> str:
    """Write a large number briefly, as in "2.5M", or a dash for NaN."""
    if pd.isna(count):
        return "–"
    count = float(f"{count:.3g}")
    scale, sign = next(s for s in _SCALES if count >= s[0] or s[0] == 1)
    return f"{count / scale:g}{sign}"
