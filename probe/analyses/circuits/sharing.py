"""Count the heads and edges that two circuits share, against chance. This needs no model.

Every circuit draws on the same layers and on the same few MLPs, so plain chance is too easy to
beat. Here chance keeps the layers of each circuit, and draws only its heads at random.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from activations.edges import Edge, End

# A head or an edge, as its one or two ends.
Part = tuple[End, ...]
COLUMNS = ["first_suite", "first", "second_suite", "second", "of", "first_size", "second_size"]
COLUMNS += ["shared", "expected", "p", "common"]
_MOST_NAMED = 12


def overlap_table(summary: pd.DataFrame, edges: list[list[Edge]]) -> pd.DataFrame:
    """Compare each two circuits. `edges` has those of each row of `summary`, strongest first."""
    circuits = zip(summary.to_dict("records"), edges, strict=True)
    rows = [row for both in combinations(circuits, 2) for row in _rows(*both[0], *both[1])]
    return pd.DataFrame(rows, columns=COLUMNS)


def _rows(first: Any, ours: list[Edge], second: Any, theirs: list[Edge]) -> Iterator[list[object]]:
    heads = (
        dict.fromkeys((e.sender,) for e in own if e.sender.kind == "head") for own in (ours, theirs)
    )
    kinds: dict[str, Any] = {"heads": heads, "edges": map(dict.fromkeys, (ours, theirs))}
    for name, (a, b) in kinds.items():
        common = [" -> ".join(map(str, part)) for part in a if part in b]
        chances = _chances(a, b, first["layer_heads"], first["layer_groups"])
        expected, p = chances @ np.arange(len(chances)), min(1.0, chances[len(common) :].sum())
        named = ", ".join([*common[:_MOST_NAMED], *["…"] * (len(common) > _MOST_NAMED)])
        start = [own[column] for own in (first, second) for column in ("suite", "paradigm")]
        yield [*start, name, len(a), len(b), len(common), expected, p, named]


def _chances(
    first: Collection[Part], second: Collection[Part], heads: int, groups: int
) -> np.ndarray:
    """Give the chances that two sets share 0, 1, 2 or more parts, if their heads were random."""
    a, b = (Counter(tuple(end[:2] for end in part) for part in own) for own in (first, second))
    counts = {"head": heads, "query": heads, "key": groups, "value": groups}
    pieces = (
        stats.hypergeom.pmf(
            range(min(a[place], b[place]) + 1),
            np.prod([counts.get(kind, 1) for kind, _ in place]),
            a[place],
            b[place],
        )
        for place in a
        if place in b
    )
    return reduce(np.convolve, pieces, np.ones(1))
