"""Lay token log-probabilities out as the per-pair and per-token tables."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from activations.tokens.alignment import Alignment
from paradigms.errors import ModelError
from paradigms.pairs import KEY_COLUMNS, SIDES
from probe.scoring.linking import Link, judge

# The token log-probabilities of the good sentence, then of the bad one.
PairLogProbs = Sequence[Sequence[float]]

_TOKEN_COLUMNS = ["side", "position", "token_id", "start", "end", "text", "region", "lp"]
_FLAGS = ["unknown_good", "unknown_bad", "indistinguishable"]


def score_tables(
    measured: Iterable[tuple[Alignment, PairLogProbs]], *, link: Link, alpha: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    pairs = []
    tokens: list[tuple[Any, ...]] = []
    for alignment, log_probs in measured:
        pairs.append(_pair_row(alignment, log_probs))
        tokens += _token_rows(alignment, log_probs)
    frame = judge(pd.DataFrame(pairs), link, alpha)
    ordered = frame[[*frame.columns.drop(_FLAGS), *_FLAGS]]
    return ordered, pd.DataFrame(tokens, columns=[*KEY_COLUMNS, *_TOKEN_COLUMNS])


def check_finite(label: str, values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise ModelError(
            f"The model gave {label} a log-probability that is not finite: use float32, and check "
            "the weights for NaN."
        )


def _pair_row(alignment: Alignment, log_probs: PairLogProbs) -> dict[str, Any]:
    good, bad = alignment.sentences
    return {
        **alignment.pair.to_row(),
        # An exact sum, so that the same values in another order still tie.
        "lp_good": math.fsum(log_probs[0]),
        "lp_bad": math.fsum(log_probs[1]),
        "tokens_good": len(good.scored),
        "tokens_bad": len(bad.scored),
        "unknown_good": good.unknown,
        "unknown_bad": bad.unknown,
        "indistinguishable": good.ids == bad.ids,
    }


def _token_rows(alignment: Alignment, log_probs: PairLogProbs) -> Iterable[tuple[Any, ...]]:
    pair = alignment.pair
    for side, sentence in enumerate(alignment.sentences):
        for position, value in zip(sentence.scored, log_probs[side], strict=True):
            span = sentence.spans[position]
            assert span is not None
            token = position, sentence.ids[position], *span, pair.sentences[side][slice(*span)]
            yield *pair.key, SIDES[side], *token, alignment.labels[side][position], value
