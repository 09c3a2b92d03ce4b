"""`Curves`, the result of `probe.curves`, and how it is read back from its folder."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import pandas as pd

from paradigms.errors import OptionError, as_list, as_path, one_of, suggest
from probe.core.results import Result, plotted
from probe.storage.table_sets import TableSet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The name of the file that stores each field of `Curves`.
TABLES = {
    "frame": "curves",
    "accuracy": "curve_accuracy",
    "summary": "curve_summary",
    "probes": "curve_probes",
    "effects": "curve_effects",
}
Plot = Literal["accuracy", "paradigms", "probes", "patching"]


class Curves(Result):
    """How a model's accuracy on minimal pairs changed during its training.

    Attributes:
        frame: The accuracy on each paradigm at each checkpoint, with the tokens seen by then.
        accuracy: The accuracy on each suite, phenomenon and paradigm at each checkpoint, with its
            interval and the value of a fitted curve.
        summary: One row for each curve of `accuracy`: when the contrast is acquired, where the
            curve levels off, and whether it dips.
        probes: The table of `sweep` for every checkpoint, or None if probes were not run.
        effects: The table of `patch` for every checkpoint, or None if patching was not run.
        path: The folder that holds the results.
        provenance: The models, data, settings and library versions behind the results.
    """

    accuracy: pd.DataFrame
    summary: pd.DataFrame
    probes: pd.DataFrame | None
    effects: pd.DataFrame | None
    path: Path
    _drawn_by = "probe.workflows.curves.plots:draw_learning"

    @property
    def failed(self) -> dict[str, str]:
        """The checkpoints that could not be used, each with the reason."""
        return dict(self.provenance["failed"])

    @property
    def report(self) -> Path:
        """The path of the HTML report."""
        return self.path / "report.html"

    def plot(
        self,
        kind: Plot = "accuracy",
        *,
        names: str | Iterable[str] | None = None,
        ax: Any = None,
        size: tuple[float, float] | None = None,
        **selection: Any,
    ) -> "Figure":
        """Plot results against the number of training tokens.

        Args:
            kind: "accuracy" for suites and phenomena, "paradigms" for single paradigms, "probes" or
                "patching".
            names: The paradigms or phenomena to show. By default all are shown.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.
            **selection: `paradigms` or `phenomena`, which are added to `names`.

        Returns:
            A new pyplot figure.

        Example:
            >>> import probe
            >>> probe.open_curves("curves").plot("paradigms", names="agreement_simple")
        """
        from probe.workflows.curves import plots as curve_plots

        kind = one_of("plot", kind, get_args(Plot))
        named = names, selection.pop("paradigms", None), selection.pop("phenomena", None)
        names = [name for own in named for name in as_list(own)]
        self._selected(**selection)  # It refuses any other.
        rows, column = self._rows(kind), "paradigm" if kind == "patching" else "scope_name"
        if rows is None or rows.empty:
            raise OptionError(f"There is nothing to plot as {kind}: run with the {kind} option.")
        for name in set(names) - set(rows[column]):
            raise OptionError(f"This plot has no {name!r}: {suggest(name, rows[column].unique())}")
        chosen = rows[rows[column].isin(names)] if names else rows
        return plotted(curve_plots.DRAW[kind], chosen, ax=ax, size=size)

    def _rows(self, kind: Plot) -> pd.DataFrame | None:
        """Select the rows from which the plot of this `kind` is drawn."""
        if kind in ("probes", "patching"):
            return self.probes if kind == "probes" else self.effects
        rows = self.accuracy[(self.accuracy["scope"] == "paradigm") == (kind == "paradigms")]
        marks = ["start", "ceiling", "half_tokens", "steepness", "acquired_at", "dip_tokens"]
        return rows.merge(self.summary[["suite", "scope", "scope_name", *marks]])

    def _digest(self) -> pd.DataFrame:
        shown = ["suite", "scope_name", "first", "last", "acquired_at", "difficulty", "dip_tokens"]
        return self.summary.query("scope != 'paradigm'")[shown]

    def _to_draw(self) -> list[object]:
        return [self._rows("accuracy")]


def curve_tables(folder: Path) -> TableSet:
    return TableSet(folder / "curves.json", "pairprobe.curves", 1, TABLES.values())


def open_curves(path: str | os.PathLike[str]) -> Curves:
    """Read the learning curves that `curves` wrote to a folder, without loading a model.

    Args:
        path: The folder that was given to `curves` as `out`.

    Returns:
        The curves as they were last written.

    Example:
        >>> import probe
        >>> probe.open_curves("curves").summary
    """
    folder = as_path("A series", path)
    return curves_of(folder, *curve_tables(folder).read())


def curves_of(
    folder: Path, record: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Curves:
    """Build a `Curves` from its provenance and its tables, which are keyed by file name."""
    fields: dict[str, Any] = {field: tables.get(name) for field, name in TABLES.items()}
    return Curves(**fields, provenance=record, path=folder)
