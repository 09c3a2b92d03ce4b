"""How an analysis presents its result: in the report, in an export and on the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import jinja2
import pandas as pd
from markupsafe import Markup

from probe.core.headings import heading
from probe.core.phrases import for_readers
from probe.core.results import Result

Shown = TypeVar("Shown", bound=Result)
Paradigm = tuple[str, str]
_PARADIGM = ["suite", "paradigm"]


class Picture(NamedTuple):
    """A figure that has yet to be drawn.

    Attributes:
        draw: Draws it on the matplotlib figure that it is given.
        alt: What it shows, for a reader who cannot see it. By default, its section's heading.
        notes: Paragraphs to set beneath it, each as its bold opening and the rest.
    """

    draw: Callable[[Any], object]
    alt: str = ""
    notes: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Section:
    """A part of a page: a heading and a paragraph, then its pictures and a table.

    A cell of `table` whose text is a key of `links` links to that address. `anchor` names the
    section in the page's address.
    """

    heading: str
    text: str
    pictures: Sequence[Picture] = ()
    table: pd.DataFrame | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    anchor: str | None = None


class Export(NamedTuple):
    """A table that can be exported, and the kinds of export that include it unasked.

    A `page` is Markdown or LaTeX, and a `sheet` is CSV or Excel.
    """

    make: Callable[[], pd.DataFrame]
    usual_in: Sequence[Literal["page", "sheet"]] = ()


class Presenter(Generic[Shown]):
    """Puts one result into words, plots and tables. It needs only a `heading` and `explanation`.

    Attributes:
        heading: The heading of its section in the report.
        explanation: The paragraph that tells a reader how to read that section.
        apart_by: The columns whose values must agree in the rows of one plot or summary. A run
            folder gathers the rows of all the settings that were run, and these keep them apart.
        tabulated: Whether the section shows the summary as a table, beside the plots.
        legend: The bold opening and the rest of a sentence that explains its `panels`.
        references: The full reference for each work that `methods` may cite, by its short form.
        name: The name of the analysis's main table.
        result: The result to present.
        run: All the results of the same run, by the names of their analyses.
    """

    heading: ClassVar[str]
    explanation: ClassVar[str]
    apart_by: ClassVar[Sequence[str]] = ()
    tabulated: ClassVar[bool] = True
    legend: ClassVar[tuple[str, str] | None] = None
    references: ClassVar[Mapping[str, str]] = {}

    def __init__(self, name: str, result: Shown, run: Mapping[str, Result]) -> None:
        self.name, self.result, self.run = name, result, run

    def summary(self) -> pd.DataFrame:
        """Give the short table that is exported, and by which a grid compares models."""
        varied = self._varied()
        parts = (self._summary_of(own).assign(**own.frame[varied].iloc[0]) for own in self._parts())
        table = pd.concat(parts, ignore_index=True)
        return table[list(dict.fromkeys([*varied, *table]))]

    def printed(self) -> pd.DataFrame:
        """Give the table that the analysis's command prints."""
        return self.summary()

    def remarks(self) -> list[str]:
        """Give the lines that the command prints beneath that table."""
        return self.cautions()

    def cautions(self) -> list[str]:
        """Give what a reader must know before trusting the result. The report opens with these."""
        return []

    def findings(self) -> Iterator[tuple[Paradigm, str]]:
        """Give what the report says first of single paradigms. Each goes on from "In NAME, "."""
        yield from ()

    def figures(self) -> Iterator[tuple[str, Picture]]:
        """Give the figures to export, each with the name of its file."""
        yield self.name, Picture(self.result._draw)

    def sections(self) -> Iterator[Section]:
        """Give its sections of the report."""
        settings, pictures = [name for name in self._varied() if name not in _PARADIGM], []
        for part in self._parts():
            how = ", ".join(f"{name} {part.frame[name].iloc[0]}" for name in settings)
            pictures.append(Picture(part._draw, notes=[("Settings:", f"{how}.")] if how else []))
        table = self.summary().rename(columns=heading) if self.tabulated else None
        yield Section(self.heading, self.explanation, pictures, table, anchor=self.name)

    def panels(self) -> Iterator[tuple[Paradigm, Picture | Markup]]:
        """Give what the report shows under single paradigms, each with its suite and paradigm."""
        yield from ()

    def methods(self) -> Iterator[str]:
        """Give its sentences of the report's paragraph on methods."""
        yield from ()

    def exports(self) -> dict[str, Export]:
        """Give the tables that can be exported, beside those that the run folder stores."""
        return {f"{self.name}_summary": Export(self.summary, ["page", "sheet"])}

    def _summary_of(self, part: Shown) -> pd.DataFrame:
        """Summarise one of the result's `_parts`."""
        return part._digest()

    def _varied(self) -> list[str]:
        """Name those of the columns `apart_by` that a reader needs to tell the parts apart."""
        frame = self.result.frame
        varied = [name for name in self.apart_by if frame[name].nunique(dropna=False) > 1]
        # Each paradigm has a sample of its own, so its fingerprint tells only repeats apart.
        if "sample" in varied and frame.groupby(_PARADIGM)["sample"].nunique().max() == 1:
            varied.remove("sample")
        return varied

    def _parts(self) -> list[Shown]:
        """Divide the result into one result for each combination of the columns `apart_by`."""
        if not self.apart_by:
            return [self.result]
        groups = self.result.frame.groupby(list(self.apart_by), sort=False, dropna=False)
        return [replace(self.result, frame=rows) for _, rows in groups]


def picture(draw: Callable[..., object], *tables: object, alt: str = "") -> Picture:
    """Make the picture that `draw(figure, *tables)` draws."""
    return Picture(lambda figure: draw(figure, *tables), alt)


def cell_text(value: Any) -> str:
    """Write a value for a table that people read: rounded, and with a dash where it is missing."""
    if pd.isna(value) is True:
        return "–"
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def templates(folder: Path) -> jinja2.Environment:
    """Give the templates of a folder. They escape all text, and fail on a missing value."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["for_readers"] = for_readers
    return environment
