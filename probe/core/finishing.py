"""Finish a drawn plot: shorten what is too long, and give it the user's colours and its fonts."""

import re

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, QuadMesh
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from rich.cells import cell_len, set_cell_size

from probe.core.fonts import add_fallbacks
from probe.core.plotting import COLOURS, is_users

# The most room for one name, in Latin letters. A Chinese character counts as two.
_WIDEST_NAME = 48
_COLOURED = {
    Line2D: ("color", "markerfacecolor", "markeredgecolor"),
    Collection: ("facecolor", "edgecolor"),
    Patch: ("facecolor", "edgecolor"),
}


def finish(plot: Figure | Axes) -> None:
    shorten_names(plot)
    if is_users("axes.prop_cycle"):
        _recolour(plot)
    add_fallbacks(plot)


def shorten_names(plot: Figure | Axes) -> None:
    """Cut the middle out of each name that would leave the panels no room."""
    for axes in plot.findobj(Axes):
        for axis in (axes.xaxis, axes.yaxis):
            labels = [label.get_text() for label in axis.get_ticklabels()]
            if labels != (short := [*map(_shortened, labels)]):
                axis.set_ticks(axis.get_ticklocs(), short)
    for text in plot.findobj(Text):
        text.set_text(_shortened(text.get_text()))


def _shortened(text: str) -> str:
    def cut(found: re.Match[str]) -> str:
        if cell_len(name := found[0]) <= _WIDEST_NAME:
            return name
        start, end = (set_cell_size(own, _WIDEST_NAME // 3).strip() for own in (name, name[::-1]))
        return f"{start}…{end[::-1]}"

    return re.sub(r"\S+", cut, text)


def _recolour(plot: Figure | Axes) -> None:
    """Replace our colours by those of the user's cycle, as far as that has any. Black stays."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    swaps = [(to_rgb(ours), to_rgb(own)) for ours, own in zip(COLOURS[:-1], cycle, strict=False)]
    for kind, names in _COLOURED.items():
        for artist in (own for own in plot.findobj(kind) if not isinstance(own, QuadMesh)):
            colours = {name: to_rgba_array(getattr(artist, f"get_{name}")()) for name in names}
            for name, before in colours.items():
                after = before.copy()
                for ours, own in swaps:
                    after[np.isclose(before[:, :3], ours).all(1), :3] = own
                if (after != before).any():
                    artist.set(**{name: after if kind is Collection else tuple(after[0])})
