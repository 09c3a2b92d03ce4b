"""Folds. Both sentences of a pair always fall on one side, because folds hold pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import GroupKFold

from paradigms.pairs import Pair
from paradigms.suite import Level, Suite

Split = Literal["pair", "paradigm", "phenomenon"]
SPLITS: tuple[Split, ...] = get_args(Split)

Indices = NDArray[np.intp]


class CannotSplit(Exception):
    """The pairs are too few for the split. The message says what to do."""


@dataclass(frozen=True)
class Scope:
    """What one curve is about, and the indices in the suite of the pairs that it draws on."""

    suite: str
    level: Level
    name: str
    pairs: Sequence[int]


@dataclass(frozen=True)
class Folds:
    """(train, test) indices, and for each pair the unit that intervals treat as independent."""

    folds: list[tuple[Indices, Indices]]
    units: Indices


def scopes(suite: Suite, split: Split) -> Iterator[Scope]:
    level: Level = "paradigm" if split == "pair" else "phenomenon"
    for (owner, name), indices in suite.groups(level).items():
        if split == "phenomenon":
            indices = [index for index, pair in enumerate(suite) if pair.suite == owner]
        yield Scope(owner, level, name, indices)


def make_folds(
    pairs: Sequence[Pair], scope: Scope, split: Split, *, count: int, seed: int
) -> Folds:
    if split == "pair":
        return by_pair(pairs, count, seed)
    units = np.unique([pair.paradigm for pair in pairs], return_inverse=True)[1]
    if split == "paradigm":
        if len(set(units)) < 2:
            raise CannotSplit("it has a single paradigm; add another, or split by pair")
        held_out = [units == unit for unit in np.unique(units)]
    else:
        held_out = [np.array([pair.phenomenon == scope.name for pair in pairs])]
        if held_out[0].all() or not held_out[0].any():
            raise CannotSplit("it is the only phenomenon; add another, or split by paradigm")
    return Folds([(_unseen(pairs, test), np.flatnonzero(test)) for test in held_out], units)


def by_pair(pairs: Sequence[Pair], count: int, seed: int) -> Folds:
    units = _linked(pairs)
    if (found := len(set(units))) < count:
        raise CannotSplit(
            f"{count} folds need {count} pairs that share no sentence, and it has {found}; cache "
            "more pairs, or use fewer folds"
        )
    splitter = GroupKFold(count, shuffle=True, random_state=seed % 2**32)
    return Folds(list(splitter.split(units, groups=units)), units)


def _linked(pairs: Sequence[Pair]) -> Indices:
    """Number the sets of pairs that are joined by a shared sentence or by being mirrors."""
    first: dict[tuple[str, str], int] = {}
    links = [
        (index, first.setdefault(token, index))
        for index, pair in enumerate(pairs)
        for token in (
            *(("sentence", sentence) for sentence in pair.sentences),
            *(("id", pair_id) for pair_id in (pair.pair_id, pair.mirror) if pair_id),
        )
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(pairs), len(pairs)))
    components: Indices = connected_components(graph, directed=False)[1]
    return components


def _unseen(pairs: Sequence[Pair], test: NDArray[np.bool_]) -> Indices:
    """The pairs to train on: those with no sentence that is also held out."""
    held_out = {sentence for pair in compress(pairs, test) for sentence in pair.sentences}
    train = np.flatnonzero([held_out.isdisjoint(pair.sentences) for pair in pairs])
    if not len(train):
        raise CannotSplit("every pair shares a sentence with the held-out ones; split by pair")
    return train
