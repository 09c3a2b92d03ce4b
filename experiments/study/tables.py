"""The study's stored tables, which also say what work is done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from paradigms.files import published


@dataclass(frozen=True)
class Tables:
    """One model's folder of CSV tables. A row names the `piece` of work behind it."""

    folder: Path

    def read(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        return pd.read_csv(path) if path.exists() else pd.DataFrame(columns=["piece"])

    def fill(self, piece: str, work: Callable[[], Mapping[str, pd.DataFrame]]) -> None:
        """Do a piece of work, unless it is done, and store the rows that it gives each table."""
        if piece in set(self.read("done")["piece"]):
            return
        print(f"{self.folder.name}: {piece}", flush=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, rows in {**work(), "done": pd.DataFrame(index=[0])}.items():
            others = self.read(name).query("piece != @piece")
            new = rows.round(3).assign(piece=piece)[["piece", *rows.columns]]
            with published(self.folder / f"{name}.csv") as draft:
                pd.concat([others, new] if len(others) else [new]).to_csv(draft, index=False)


@dataclass(frozen=True)
class Stored:
    """Called with a table's name, it gives the rows of all these `models`, with that column."""

    folder: Path
    models: Sequence[str]

    def __call__(self, name: str) -> pd.DataFrame:
        tables = (Tables(self.folder / own).read(name).assign(model=own) for own in self.models)
        found = [rows for rows in tables if len(rows)]
        return pd.concat(found, ignore_index=True) if found else pd.DataFrame()
