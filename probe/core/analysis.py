"""The record that describes an analysis, and the list of all analyses.

Run folders, the report, export, grids and the command line know an analysis only through its
record. `--help` reads every record, so a record names its code instead of importing it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from probe.core.options import Option

if TYPE_CHECKING:
    from probe.core.presenting import Presenter

# A function or class, or where to import it from when it is needed, as "module:name".
Code = Callable[..., Any] | str


class Table(NamedTuple):
    """One table of an analysis, which a run folder keeps in the file `name`.parquet.

    Attributes:
        name: The table's name in a run folder, in a grid and in an export.
        key: The columns that identify a row. A new row replaces an older one with the same key,
            and other rows stay. Without a key, each run rewrites the whole table.
        optional: Only some runs of the analysis fill this table.
        detail: It is exported only on request, and a grid does not merge it.
        belongs_to: The field of another table. A row here goes when its row there is replaced.
        repetitive: Columns of text with few distinct values, which are read as categories.
    """

    name: str
    key: Sequence[str] | None = None
    optional: bool = False
    detail: bool = False
    belongs_to: str | None = None
    repetitive: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What the rest of pairprobe needs to know of one analysis.

    Attributes:
        name: The name of its command, of its table of options in a grid, and of its entry in a run
            folder's manifest.
        summary: One sentence that says what it does, for the command's help.
        reads: Whether it runs a model on pairs, or reads one or several activation stores. Results
            that were read from a run's store are deleted when that store is replaced.
        run_by: The analysis whose function gives this one's result, for some kinds of data. This
            one then has no command and no table of options of its own.
        options: The keyword arguments of its function that its command and grids offer.
        tables: Its tables, by the fields of the result that hold them. `frame` is the main one.
        skipped_as: Its label in the table of what was left out, if its result has `skipped`.
        skips: What one row of that table stands for, as a noun that can follow a count.
        nested: Fields that hold a result of another analysis, each with that analysis's name.
        function: The function that runs it. It takes a model and pairs, or else the store. Its
            keywords are the `options`, and `out`, `overwrite` and `progress`, which it hands to
            `run_and_save` or `run_on_store`.
        screen: A function that refuses a command's options before the model's weights are loaded.
            It takes a function that gives the model's `Architecture`, the model's name, and the
            options.
        result: The class, or a function, that makes a result from its stored tables, its
            `provenance` and its `skipped`. An optional table that was not stored is left out.
        presenter: The subclass of `Presenter` that puts a result into words and plots.
    """

    name: str
    summary: str
    reads: Literal["model", "store", "stores"] = "model"
    run_by: str | None = None
    options: Sequence[Option] = ()
    tables: Mapping[str, Table]
    skipped_as: str | None = None
    skips: str = "pair(s)"
    nested: Mapping[str, str] = field(default_factory=dict)
    function: Code
    screen: Code | None = None
    result: Code
    presenter: Code

    def present(self, result: Any, run: Mapping[str, Any]) -> "Presenter[Any]":
        """Give the presenter of `result`. `run` has the results beside it, by analysis."""
        presenter: Presenter[Any] = loaded(self.presenter)(self.tables["frame"].name, result, run)
        return presenter

    def accepts(self, option: str) -> bool:
        """Tell whether the analysis has an option of this name."""
        return any(own.name == option for own in self.options)


# probe/catalogue.py fills these two when the package is imported.
ANALYSES: dict[str, Analysis] = {}
# Each is called with a run that is about to be committed, and with the keyword `progress`.
REPORT_WRITERS: list[Code] = []


def loaded(code: Code) -> Any:
    """Give the function or class that a record names, importing it if need be."""
    return resolve_name(code) if isinstance(code, str) else code


def runnable() -> dict[str, Analysis]:
    """Give the analyses that a user can ask for by name."""
    return {name: own for name, own in ANALYSES.items() if own.run_by is None}


def source_of(result: object, asked: str) -> Analysis:
    """Find the analysis that a result belongs to, which the function of `asked` has given."""
    others = (own for own in ANALYSES.values() if own.run_by == asked)
    return next((own for own in others if isinstance(result, loaded(own.result))), ANALYSES[asked])


def table_records() -> dict[str, Table]:
    """Give the tables of all analyses, by name."""
    return {own.name: own for analysis in ANALYSES.values() for own in analysis.tables.values()}


def skipper(label: str) -> Analysis:
    """Find the analysis that has this label in the table of what was left out."""
    return next(analysis for analysis in ANALYSES.values() if analysis.skipped_as == label)


def register(*analyses: Analysis) -> None:
    """Make analyses known. They run, and stand in the report, in the order of registration."""
    ANALYSES.update({analysis.name: analysis for analysis in analyses})
