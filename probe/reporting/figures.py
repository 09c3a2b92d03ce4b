"""Write figures for a paper: PNG, SVG and PDF."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from paradigms.errors import OptionError
from probe.core.finishing import finish
from probe.core.fonts import add_fallbacks, true_type_only
from probe.core.presenting import Picture
from probe.core.results import Result

_DPI = 300
# With no date, the same figure gives the same file.
_METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def as_figure(thing: object) -> Figure:
    """Give a figure as it is, or draw a picture or a result's plot, without pyplot."""
    if isinstance(thing, Figure):
        return thing
    if not isinstance(thing, Result | Picture):
        raise OptionError(f"Cannot draw a {type(thing).__name__}: give a result, or its plot.")
    draw = thing.draw if isinstance(thing, Picture) else thing._draw
    draw(figure := Figure(layout="constrained"))
    finish(figure)
    return figure


def write_figure(figure: Figure, kind: str, path: Path) -> None:
    """Save a figure so that it looks the same anywhere: SVG with outlines, and PDF with fonts."""
    add_fallbacks(figure)
    style: Any = {"svg.fonttype": "path", "svg.hashsalt": "pairprobe"}
    with matplotlib.rc_context(style), true_type_only(figure) if kind == "pdf" else nullcontext():
        figure.savefig(path, format=kind, dpi=_DPI, metadata=_METADATA.get(kind))
