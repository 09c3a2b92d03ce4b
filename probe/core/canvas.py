"""Put a plot where the user wants it: on a new figure of some size, or on the user's own axes."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paradigms.errors import OptionError
from probe.core.finishing import finish
from probe.core.fonts import outline, true_type_only
from probe.core.plotting import is_users

# Draws on an empty figure, or on what stands in for one.
Draw = Callable[[Any], object]


class PaperFigure(Figure):
    """A figure whose PDF has TrueType fonts, and not the Type 3 that publishers refuse."""

    def savefig(self, fname: Any, **options: Any) -> None:
        kind = str(options.get("format") or fname).lower()
        with true_type_only(self) if kind.endswith(("pdf", "ps")) else nullcontext():
            super().savefig(fname, **options)


def drawn(draw: Draw, ax: Any, size: Any) -> Figure:
    """Draw on `ax` if that is given, and otherwise on a new pyplot figure. Returns the figure."""
    if ax is not None and size is not None:
        raise OptionError("With `ax`, your own figure decides the size: leave out `size`.")
    if ax is not None:
        return _on_axes(draw, list(np.ravel(np.array(ax, dtype=object))))
    size = None if size is None else _inches(size)
    figure = pyplot.figure(layout="constrained", FigureClass=PaperFigure)
    try:
        draw(figure)
    except BaseException:
        pyplot.close(figure)
        raise
    if size is None and is_users("figure.figsize") and len(_panels(figure)) == 1:
        size = matplotlib.rcParams["figure.figsize"]
    if size is not None:
        figure.set_size_inches(size)
    finish(figure)
    return figure


def _inches(size: Any) -> tuple[float, float]:
    try:
        width, height = map(float, () if isinstance(size, str) else size)
    except (TypeError, ValueError):
        width = height = 0
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise OptionError(f"A size is a width and a height in inches, as (3.3, 2.5), not {size!r}.")
    return width, height


def _panels(figure: Figure) -> list[Axes]:
    return [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]


def _on_axes(draw: Draw, given: list[Any]) -> Figure:
    if not all(isinstance(own, Axes) for own in given):
        raise OptionError("`ax` takes matplotlib axes, or a list of them.")
    draw(trial := Figure(layout="constrained"))
    if (count := len(_panels(trial))) != len(given):
        raise OptionError(
            f"This plot has {count} panel(s), and `ax` has {len(given)}: give that many axes, or "
            "select less, as with `paradigms=`."
        )
    draw(canvas := _OnAxes(given))
    canvas.write_titles()
    for part in (*given, *canvas.bars):
        finish(part)
        outline(part)  # We shall not see this figure being saved.
    figure: Figure = given[0].figure.figure
    return figure


class _OnAxes:
    """Stands in for a figure, and hands out the user's axes in turn where panels are asked for."""

    def __init__(self, given: list[Axes]) -> None:
        self._given, self.axes, self.bars = given, list[Axes](), list[Axes]()
        self._titles: dict[int, str] = {}

    def add_subplot(self, *_: int, sharey: Axes | None = None) -> Axes:
        self.axes.append(axes := self._given[len(self.axes)])
        if sharey is not None and not axes.get_shared_y_axes().joined(axes, sharey):
            axes.sharey(sharey)
        return axes

    def subplots(
        self, rows: int = 1, columns: int = 1, *, sharey: bool = False, squeeze: bool = True
    ) -> Any:
        made = [first := self.add_subplot()]
        for _ in range(rows * columns - 1):
            made.append(self.add_subplot(sharey=first if sharey else None))
            made[-1].tick_params(labelleft=not sharey)
        every = np.array(made, dtype=object).reshape(rows, columns)
        return every if not squeeze else every.squeeze() if every.size > 1 else first

    def subfigures(self, count: int, **_: Any) -> Any:
        return np.array([[_Part(self)] for _ in range(count)], dtype=object)

    def suptitle(self, text: str, *, first: int = 0, **_: Any) -> None:
        self._titles[first] = text

    def supxlabel(self, text: str, **_: Any) -> None:
        for axes in self.axes:
            axes.set_xlabel(text)

    def legend(self, *given: Any, loc: str = "", ncols: int = 1, **style: Any) -> None:
        self.axes[0].legend(*given, **style)

    def colorbar(self, image: Any, **options: Any) -> None:
        self.bars.append(image.axes.figure.colorbar(image, **{"ax": image.axes} | options).ax)

    def set_size_inches(self, *_: float) -> None:
        """The user's figure keeps its size."""

    def get_size_inches(self) -> Any:
        return np.array(self._given[0].bbox.size) / self._given[0].figure.dpi

    def write_titles(self) -> None:
        """Put what would stand over several panels above the title of the first of them."""
        for number, text in self._titles.items():
            title = self._given[number].title
            title.set(text=f"{text}\n{title.get_text()}".strip(), parse_math=False)


class _Part:
    """Stands in for a subfigure, whose title goes over its own first panel."""

    def __init__(self, whole: _OnAxes) -> None:
        self._whole, self.colorbar = whole, whole.colorbar
        self._first: int | None = None

    def subplots(self, *shape: int, **options: Any) -> Any:
        self._begin()
        return self._whole.subplots(*shape, **options)

    def suptitle(self, text: str, **_: Any) -> None:
        self._whole.suptitle(text, first=self._begin())

    def _begin(self) -> int:
        self._first = len(self._whole.axes) if self._first is None else self._first
        return self._first
