"""Narrow the tables of a result to the paradigms, layers and so on that are to be plotted."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from paradigms.errors import OptionError, suggest
from paradigms.regions import ALL

# Each keyword of `plot`, with the column that it selects by.
COLUMNS = {"paradigms": "paradigm", "phenomena": "phenomenon", "sites": "site"}
COLUMNS |= {"layers": "layer", "regions": "region"}


def selected(
    tables: Mapping[str, pd.DataFrame], selection: Mapping[str, Any], allowed: Collection[str]
) -> dict[str, pd.DataFrame]:
    """Keep the selected rows of each table that has the column. "frame" is the main table."""
    found, frame = dict(tables), tables["frame"]
    usable = [name for name in allowed if _values(frame, COLUMNS[name]) is not None]
    for name, given in selection.items():
        if given is None:
            continue
        if name not in usable:
            instead = f"select by {' or '.join(usable)}" if usable else "leave it out"
            raise OptionError(f"This plot cannot be narrowed by `{name}`: {instead}.")
        column = COLUMNS[name]
        wanted = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
        known = _values(frame, column).dropna().unique().tolist()  # type: ignore[union-attr]
        for own in (own for own in wanted if own not in known):
            hint = suggest(str(own), map(str, known))
            raise OptionError(f"This result has no {column} {own!r}: {hint}")
        wanted += [ALL] * (name == "regions")  # A map's other rows are read against this one.
        for field, table in found.items():
            if (values := _values(table, column)) is not None:
                found[field] = table[values.isin(wanted)].reset_index(drop=True)
    if found["frame"].empty:
        raise OptionError("Nothing is left to plot: select more.")
    return found


def _values(table: pd.DataFrame, column: str) -> pd.Series | None:
    """Give a column. Tables of probes keep paradigms and phenomena in one, as their scope."""
    if "scope" in table and column in ("paradigm", "phenomenon"):
        return table["scope_name"].where(table["scope"] == column)
    return table.get(column)
