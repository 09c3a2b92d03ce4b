"""Ask a model for the log-probabilities of pairs, unless the journal already has them."""

from collections.abc import Sequence
from itertools import chain
from math import isfinite
from typing import NamedTuple

from activations.models.model import Model
from activations.objectives.base import Objective
from activations.objectives.sentences import Advance, ignore
from activations.tokens.alignment import Alignment, align
from activations.tokens.queries import Procedure, Query
from paradigms.pairs import Pair
from probe.analyses.scoring.token_table import PairLogProbs
from probe.storage.journal import Journal


class Asked(NamedTuple):
    """One pair to score: its key in the journal, its tokens, and what to ask the model."""

    key: str
    alignment: Alignment
    queries: tuple[Query, Query]

    @classmethod
    def of(cls, model: Model, procedure: Procedure, pair: Pair) -> "Asked":
        sentences = model.tokenizer.encode(pair)
        queries = model.objective.queries(procedure, pair, sentences)
        return cls(scoring_key(model.identity, queries), align(pair, sentences), queries)


def scoring_key(identity: object, queries: tuple[Query, Query]) -> str:
    """Make the key under which a journal keeps the log-probabilities of one pair's tokens."""
    return Journal().key("score", identity, queries)


def answers(
    objective: Objective,
    pairs: Sequence[Asked],
    journal: Journal,
    advance: Advance = ignore,
    *,
    variant: str | None = None,
) -> list[PairLogProbs]:
    """Give each pair's log-probabilities. Those of a `variant` of the model are filed apart."""
    keys = [journal.key(pair.key, variant) if variant else pair.key for pair in pairs]
    known = {key: journal.get(key) for key in keys}
    missing = {key: pair for key, pair in zip(keys, pairs, strict=True) if not known[key]}
    asked = [query for pair in missing.values() for query in pair.queries]
    found = objective.log_probs(asked, advance=advance)
    new = {key: [found[query].tolist() for query in own.queries] for key, own in missing.items()}
    journal.put({key: own for key, own in new.items() if is_finite(own)})
    return [known[key] or new[key] for key in keys]


def is_finite(values: PairLogProbs) -> bool:
    return all(map(isfinite, chain(*values)))
