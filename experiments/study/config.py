"""The study's TOML file: which models to study, and how much work each step does."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel


class Sizes(BaseModel, extra="forbid"):
    """The table `sizes` of the file."""

    # Pairs of each paradigm.
    scored: int = 48  # Of a crossed paradigm, in each half. These are also probed.
    patched: int = 40  # Of those, to patch.
    ranked: int = 24  # Of those, to rank heads and edges on.
    lens: int = 24  # Of those, to read through the lens.
    published: int = 22  # Of a published paradigm, to patch. A finding needs 20 usable ones.
    published_scored: int = 50
    # Pairs of each phenomenon, drawn equally from its paradigms.
    targets: int = 80  # Of ba or anaphors, in a knock-out.
    controls: int = 20  # Of each other phenomenon, in a knock-out.
    cut: int = 26  # Of each group, where edges are knocked out.

    heads: int = 6  # For each phenomenon.
    draws: int = 3  # Of random parts, in a knock-out.
    exact: int = 200  # Edges that are patched exactly, to rank them.
    edge_share: float = 0.02  # The size of a circuit.
    paths: int = 4  # Of a circuit's strongest edges, to cut one at a time.
    # The last is of another phenomenon, to show what any two circuits share.
    circuits: list[str] = [
        "anaphor_own_gender",
        "anaphor_own_number",
        "ba_particle",
        "ba_verb_object",
        "quantifier_wulun",
    ]
    knocked_out: list[str] = ["anaphor_own_number", "ba_particle"]  # Of those circuits.
    own_edges: int = 50  # Of each of those, to knock out.


class Config(BaseModel, extra="forbid"):
    """The whole file. A model is a name or a folder, or else the options of `probe.train`."""

    models: dict[str, str | dict[str, Any]]
    sizes: Sizes = Sizes()
    # By a model's label, the sizes in which it differs from the others.
    sizes_of: dict[str, Sizes] = {}

    def sizes_for(self, label: str) -> Sizes:
        own = self.sizes_of.get(label, Sizes())
        return self.sizes.model_copy(update=own.model_dump(exclude_unset=True))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**tomllib.loads(path.read_text(encoding="utf-8")))
