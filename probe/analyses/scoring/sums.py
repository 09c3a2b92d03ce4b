"""Sum each sentence's log-probabilities, for analyses that score the same pairs many times."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from activations.models.model import Model
from activations.network.batching import chunks
from activations.objectives.base import Objective
from activations.objectives.sentences import Advance
from activations.tokens.queries import Procedure
from paradigms.pairs import KEY_COLUMNS, SIDES, Pair
from probe.analyses.scoring.tables import check_finite
from probe.core.statistics.arrays import Floats
from probe.storage.journal import Journal


class Sums:
    """Some pairs, tokenized for `model`. Making one checks every sentence.

    Attributes:
        frame: A row for each pair, with its names and its sentences' numbers of scored tokens.
        work: How many tokens go through the model each time that the pairs are scored.
    """

    def __init__(self, model: Model, pairs: Sequence[Pair], procedure: Procedure) -> None:
        self._pairs, objective = pairs, model.objective
        self.settings = objective.settings(procedure)
        encoded = [model.tokenizer.encode(pair) for pair in pairs]
        self._queries = [
            objective.queries(procedure, *own) for own in zip(pairs, encoded, strict=True)
        ]
        self._costs = [sum(map(objective.cost, both)) for both in encoded]
        self.work = sum(self._costs)
        self.frame = pd.DataFrame([pair.key for pair in pairs], columns=KEY_COLUMNS)
        lengths = [[len(own.scored) for own in both] for both in encoded]
        self.frame[[f"tokens_{side}" for side in SIDES]] = lengths

    def of(self, objective: Objective, how: object, journal: Journal, advance: Advance) -> Floats:
        """Score with `objective`, which `how` identifies for the journal: (pair, side, column).

        There is one column, unless the objective gives several values for each token.
        """
        found = []
        for part in chunks(range(len(self._pairs)), objective.part_pairs):
            queries = [query for index in part for query in self._queries[index]]
            if (sums := journal.get(key := journal.key("sums", how, queries))) is None:
                values = objective.log_probs(queries)
                columns = (np.atleast_2d(values[query].T) for query in queries)
                sums = [[*map(math.fsum, own)] for own in columns]
                for index, both in zip(part, chunks(sums, 2), strict=True):
                    check_finite(self._pairs[index].label, [*both[0], *both[1]])
                journal.put({key: sums})
            found += sums
            advance(sum(self._costs[index] for index in part))
        return np.reshape(found, (len(self._pairs), 2, -1))
