"""What the analyses share that fit on some pairs of a paradigm and test on the others.

Faithfulness, interchange and erasure each split every paradigm, work through a list of steps, and
collect the rows of those steps in one table.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from activations.models.model import Model
from paradigms.errors import DataError, OptionError
from paradigms.mirrors import mirrors
from paradigms.pairs import Pair
from paradigms.suite import Suite
from probe.analyses.patching.summary import PREVIEW_BELOW
from probe.analyses.probing.splits import linked
from probe.core.progress import progress_bar
from probe.core.statistics.arrays import Indices
from probe.core.statistics.units import Units, units_of
from probe.storage.journal import Journal

Row = dict[str, Any]
# One piece of work. It looks in the journal for what is already done, and gives rows of the table.
Step = Callable[[Journal], Iterable[Row]]


class HeldOut(NamedTuple):
    """A split of one paradigm's pairs.

    Attributes:
        train: The indices of the pairs to fit on.
        test: The indices of the held-out pairs.
        units: For each held-out pair, a number that it shares with its mirror and with any pair
            that has a sentence in common with it.
    """

    train: list[int]
    test: list[int]
    units: Indices


def all_held_out(pairs: Sequence[Pair]) -> HeldOut:
    """Set every pair aside, to test something that was chosen on other pairs."""
    others = mirrors(pairs)
    units = linked([replace(pair, mirror=others.get(pair.pair_id, pair).pair_id) for pair in pairs])
    return HeldOut([], list(range(len(pairs))), units)


def hold_out(pairs: Sequence[Pair], share: float, seed: int) -> HeldOut:
    """Set aside about `share` of the pairs for testing, chosen at random.

    A pair stays together with its mirror, and with any pair that shares one of its sentences, so
    that nothing that is tested has been seen in training.
    """
    if not isinstance(share, Real) or not 0 < share < 1:
        raise OptionError(f"`held_out` is a share of the pairs between 0 and 1, not {share!r}.")
    units = all_held_out(pairs).units
    if (count := len(set(units))) < 4:
        raise DataError(
            f"{pairs[0].paradigm} has {count} usable pairs, counting mirrors as one, and at least "
            "4 are needed to hold some out: give more pairs, or leave that paradigm out."
        )
    size = min(max(2, round(share * count)), count - 2)
    tested = np.isin(units, random.Random(seed).sample(range(count), size))
    return HeldOut(np.flatnonzero(~tested).tolist(), np.flatnonzero(tested).tolist(), units[tested])


def in_folds(units: Units, share: float, seed: int) -> Indices:
    """Assign each pair to a fold, for cross-validation in which every pair is tested once.

    A unit is a pair with its mirror. Each fold has about `share` of the units, and at least two.
    """
    count = max(2, min(round(1 / share), units.count // 2))
    return (np.random.default_rng(seed).permutation(units.count) % count)[units.clusters]


class SplitParadigm:
    """One paradigm's usable pairs, split into training and held-out pairs, and the model to test.

    Attributes:
        split: Which pairs are for training, and which are held out.
        units: The groups of pairs that intervals treat as independent observations.
        sample: A fingerprint of the pairs, which tells runs on different samples apart.
    """

    def __init__(self, model: Model, pairs: Sequence[Pair], held_out: float, seed: int) -> None:
        self.model, self.pairs, self.held_out, self.seed = model, pairs, held_out, seed
        self.split = hold_out(pairs, held_out, seed)
        self.units, self.sample = units_of(pairs), Suite(pairs).fingerprint

    def row(self, tested: int) -> Row:
        """Start a row of results that rests on `tested` pairs, with the columns that name them."""
        names = {"suite": self.pairs[0].suite, "paradigm": self.pairs[0].paradigm}
        return names | {"sample": self.sample, "pairs": tested, "preview": tested < PREVIEW_BELOW}

    def resumed(self, journal: Journal, name: str, *how: object, compute: Callable[[], Any]) -> Any:
        """Return a measurement from the journal, or else compute it and record it there.

        It is filed under `name`, the model, the pairs, and the settings in `how`.
        """
        with torch.inference_mode(False):
            return journal.kept(journal.key(name, self.model.identity, self.sample, *how), compute)


def tabulate(title: str, steps: Sequence[Step], journal: Journal, progress: bool) -> pd.DataFrame:
    """Run the steps in order, under a progress bar called `title`, and collect their rows."""
    rows: list[Row] = []
    with progress_bar(title, len(steps), show=progress) as advance:
        for step in steps:
            rows += step(journal)
            advance(1)
    return pd.DataFrame(rows)
