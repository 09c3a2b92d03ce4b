"""What every result has: a table, its provenance, a readable form and a plot."""

import html
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

import pandas as pd

from paradigms.errors import OptionError, suggest
from paradigms.suite import Suite
from probe.core.phrases import model_text
from probe.core.selecting import COLUMNS, selected

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = (
    "pairprobe",
    "torch",
    "transformers",
    "tokenizers",
    "transformer-lens",
    "nnsight",
    "rjieba",
    "scikit-learn",
    "numpy",
)

SKIPPED_COLUMNS = ["analysis", "suite", "scope_name", "item", "reason"]
Skipped = tuple[str, str, str, str, str]


@dataclass_transform(frozen_default=True, eq_default=False, kw_only_default=True)
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """What every result has. A subclass is a frozen dataclass, with no need for the decorator.

    A subclass names its plotting function in `_drawn_by`, as "module:function", so that matplotlib
    is imported only when something is drawn. It may instead override `_draw`.

    Attributes:
        frame: The main table.
        provenance: The model, data, settings and library versions behind the result.
    """

    frame: pd.DataFrame
    provenance: Mapping[str, Any]
    _drawn_by: ClassVar[str]
    _selectable: ClassVar[Sequence[str]] = ("paradigms", "phenomena")

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)

    def plot(
        self,
        *,
        ax: Any = None,
        size: tuple[float, float] | None = None,
        paradigms: str | Iterable[str] | None = None,
        phenomena: str | Iterable[str] | None = None,
        sites: str | Iterable[str] | None = None,
        layers: int | Iterable[int] | None = None,
        regions: str | Iterable[str] | None = None,
    ) -> "Figure":
        """Draw the result, in the fonts, sizes and colours that you have set in `rcParams`.

        Args:
            ax: The matplotlib axes to draw on. A plot with several panels needs as many.
            size: The width and height of a new figure, in inches.
            paradigms: Draw only these paradigms.
            phenomena: Draw only these phenomena, if the result names them.
            sites: Draw only these sites of probes or of a patching map.
            layers: Draw only these layers of probes or of a patching map.
            regions: Draw only these regions of a patching map.

        Returns:
            A new pyplot figure, to show or save, or else the figure of `ax`.

        Example:
            >>> figure = probe.score(model, suite).plot(size=(3.3, 2), paradigms="anaphor_gender")
        """
        selection = {"paradigms": paradigms, "phenomena": phenomena, "sites": sites}
        selection |= {"layers": layers, "regions": regions}  # type: ignore[dict-item]
        return plotted(self._selected(**selection)._draw, ax=ax, size=size)

    def __repr__(self) -> str:
        table = self._digest().to_string(index=False, max_rows=30, float_format="{:.3f}".format)
        return f"{self._title}\n{table}"

    def _repr_html_(self) -> str:
        table = self._digest().to_html(index=False, max_rows=30, float_format="{:.3f}".format)
        return f"<p><strong>{html.escape(self._title)}</strong></p>{table}"

    @property
    def _title(self) -> str:
        return f"{type(self).__name__} of {model_text(self.provenance['model'])}"

    @abstractmethod
    def _digest(self) -> pd.DataFrame: ...

    def _selected(self, **selection: Any) -> Self:
        """Give the result with only the rows that these keywords of `plot` select."""
        for name in selection.keys() - COLUMNS.keys():
            raise OptionError(
                f"A plot takes no `{name}`: {suggest(name, ['ax', 'size', *COLUMNS])}"
            )
        if all(own is None for own in selection.values()):
            return self
        held = {own.name: getattr(self, own.name) for own in fields(self)}
        tables = {name: own for name, own in held.items() if isinstance(own, pd.DataFrame)}
        narrowed: dict[str, Any] = selected(tables, selection, self._selectable)
        return replace(self, **narrowed)

    def _draw(self, figure: "Figure") -> None:
        """Draw the result on an empty figure."""
        resolve_name(self._drawn_by)(figure, *self._to_draw())

    def _to_draw(self) -> Iterable[object]:
        """Give the arguments that the function `_drawn_by` takes after the figure."""
        return [self.frame]


def plotted(
    draw: Callable[..., object], *tables: object, ax: Any = None, size: Any = None
) -> "Figure":
    """Call `draw(figure, *tables)` for a user. `ax` and `size` are those of `Result.plot`."""
    from probe.core.canvas import drawn  # It imports matplotlib, which is slow.

    return drawn(lambda figure: draw(figure, *tables), ax, size)


def require_same_model(first: Mapping[str, Any], second: Mapping[str, Any], what: str) -> None:
    """The device, precision and back end may differ."""
    if differing := [key for key in ("weights", "tokenizer") if first[key] != second[key]]:
        raise OptionError(
            f"The {what} differ in their {' and '.join(differing)} ({model_text(first)}, and "
            f"{model_text(second)}): use one model, with one context, for both."
        )


def provenance(model: Mapping[str, Any] | None, suite: Suite, **settings: object) -> dict[str, Any]:
    names = list(dict.fromkeys(pair.suite for pair in suite))
    return {
        "model": model and dict(model),
        "data": {"suites": names, "pairs": len(suite), "fingerprint": suite.fingerprint},
        "settings": settings,
        "libraries": dict(library_versions()),
    }


def expanded(frame: pd.DataFrame) -> pd.DataFrame:
    """Plain text and 64 bits, for users: categories would change what their groupings give."""
    wider = {"category": str, "int32": "int64"}
    kinds = {name: wider[kind.name] for name, kind in frame.dtypes.items() if kind.name in wider}
    return frame.astype(kinds)


def rows_of(table: pd.DataFrame, others: pd.DataFrame, key: Sequence[str]) -> pd.DataFrame:
    """Give the rows of `table` whose values in the columns `key` occur in the table `others`."""
    return table.merge(others[list(key)].drop_duplicates(), on=list(key)) if len(table) else table


def varied(table: pd.DataFrame, key: Sequence[str]) -> list[str]:
    """Name the columns of `key` in which the rows of one paradigm differ, as after reruns."""
    paradigms = table.groupby(["suite", "paradigm"])
    others = (name for name in key if name not in ("suite", "paradigm"))
    return [name for name in others if paradigms[name].nunique(dropna=False).max() > 1]


def one_paradigm(table: pd.DataFrame, paradigm: str | None, key: Sequence[str]) -> pd.DataFrame:
    """Give the rows of one paradigm, which need not be named if the table has no other.

    If those rows differ in the columns `key`, the ones that were added last are given.
    """
    names = table["suite"] + "/" + table["paradigm"]
    named = (
        table if paradigm is None else table[(table["paradigm"] == paradigm) | (names == paradigm)]
    )
    if named.empty:
        known = table["paradigm"].unique()
        raise OptionError(
            f"There is no paradigm {paradigm!r} here: {suggest(str(paradigm), known)}"
        )
    if len(several := names[named.index].unique()) > 1:
        raise OptionError(f"Say which paradigm is meant: choose from {', '.join(several[:16])}.")
    return rows_of(named, named.tail(1), key)


def skipped_frame(rows: Iterable[Skipped]) -> pd.DataFrame:
    """What an analysis left out, and why."""
    return pd.DataFrame(list(rows), columns=SKIPPED_COLUMNS, dtype="string")


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: _version(name) for name in _LIBRARIES}}


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:  # The packed doctor runs without some of them.
        return "absent"
