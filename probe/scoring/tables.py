"""Lay token log-probabilities out as the per-token table, and derive the per-pair one from it."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, starmap
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from activations.tokens.alignment import Alignment
from paradigms.errors import DataError, ModelError, suggest, warn
from paradigms.pairs import COLUMNS, KEY_COLUMNS, SIDES
from paradigms.regions import ALL, CRITICAL, SPECIAL, Span
from probe.scoring.linking import Linking

# The token log-probabilities of the good sentence, then of the bad one.
PairLogProbs = Sequence[Sequence[float]]

_PAIRS_AT_ONCE = 500  # Rows take several times the memory as Python objects.
_TOKEN_COLUMNS = [
    "side",
    "position",
    "token_id",
    "start",
    "end",
    "text",
    "region",
    "critical",
    "lp",
]
_PAIR_COLUMNS = [*COLUMNS, "lp_good", "lp_bad", "tokens_good", "tokens_bad", "link", "alpha"]
_PAIR_COLUMNS += ["score_good", "score_bad", "outcome", "unknown_good", "unknown_bad"]
_PAIR_COLUMNS += ["indistinguishable", "region", "beta", "gamma", "unigram_good", "unigram_bad"]


def raw_tables(
    measured: Iterable[tuple[Alignment, PairLogProbs]], *, eos_id: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pairs, not yet judged, and their tokens. With `eos_id`, each sentence ends in it."""
    remaining, pieces = iter(measured), []
    while some := list(islice(remaining, _PAIRS_AT_ONCE)):
        pieces.append(_raw_tables(some, eos_id))
    pairs, tokens = (pd.concat(tables, ignore_index=True) for tables in zip(*pieces, strict=True))
    return pairs, tokens


def _raw_tables(
    measured: Iterable[tuple[Alignment, PairLogProbs]], eos_id: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    pairs = []
    tokens: list[tuple[Any, ...]] = []
    for alignment, log_probs in measured:
        good, bad = alignment.sentences
        flags = {"unknown_good": good.unknown, "unknown_bad": bad.unknown}
        pairs.append({**alignment.pair.to_row(), **flags, "indistinguishable": good.ids == bad.ids})
        for side in (0, 1):
            described = _described(alignment, side, eos_id)
            values = zip(described, log_probs[side], strict=True)
            tokens += [(*alignment.pair.key, SIDES[side], *token, lp) for token, lp in values]
    return pd.DataFrame(pairs), pd.DataFrame(tokens, columns=[*KEY_COLUMNS, *_TOKEN_COLUMNS])


def judged(
    pairs: pd.DataFrame, tokens: pd.DataFrame, linking: Linking, region: str
) -> pd.DataFrame:
    """A row for each pair that has tokens of `region` in both sentences."""
    chosen = tokens
    if region != ALL:
        chosen = tokens[tokens["critical"] if region == CRITICAL else tokens["region"] == region]
    groups = _sentence_rows(chosen)
    keys = list(pairs[KEY_COLUMNS].itertuples(index=False, name=None))
    present = [all((*key, side) in groups for side in SIDES) for key in keys]
    if not any(present):
        no_such_region(region, tokens["region"].unique())
    frame = pairs[present].reset_index(drop=True).assign(region=region)
    values = {name: chosen[name].to_numpy() for name in ("lp", "unigram_lp") if name in chosen}
    for side in SIDES:
        rows = [groups[*key, side] for key, kept in zip(keys, present, strict=True) if kept]
        frame[f"tokens_{side}"] = [indices.stop - indices.start for indices in rows]
        for name, column in values.items():
            # An exact sum, so that the same values in another order still tie.
            sums = [math.fsum(column[indices]) for indices in rows]
            frame[f"{name.removesuffix('_lp')}_{side}"] = sums
    own = callable(linking.link)
    frame = linking.judge(frame, {key: values["lp"][at] for key, at in groups.items() if own})
    return frame.filter(_PAIR_COLUMNS)


def has_region(alignment: Alignment, region: str) -> bool:
    if region == CRITICAL:
        return all(any(token[-1] for token in _described(alignment, side, None)) for side in (0, 1))
    return region == ALL or (region != SPECIAL and all(alignment.positions(region)))


def count_left_out(region: str, asked: int, kept: int) -> int:
    if lost := asked - kept:
        warn(f"{lost} of {asked} pairs lack the region {region}, and are left out.")
    return lost


def no_such_region(region: str, known: Iterable[str]) -> NoReturn:
    if region == CRITICAL:
        raise DataError(
            "No pair has a critical region: give it in the columns critical_good and critical_bad."
        )
    hint = suggest(str(region), [*(name for name in known if name != region), CRITICAL, ALL])
    raise DataError(f"No pair has tokens of a region {region!r} in both sentences: {hint}")


def check_finite(label: str, values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise ModelError(
            f"The model gave {label}, and perhaps others, a log-probability that is not finite: "
            "use float32, and check the weights for NaN."
        )


def _sentence_rows(tokens: pd.DataFrame) -> dict[tuple[str, ...], slice]:
    """A sentence's tokens lie together, in order."""
    keys = tokens[[*KEY_COLUMNS, "side"]]
    starts = np.flatnonzero(keys.ne(keys.shift()).any(axis="columns")).tolist()
    names = keys.iloc[starts].itertuples(index=False, name=None)
    return dict(zip(names, starmap(slice, pairwise([*starts, len(tokens)])), strict=True))


def _described(alignment: Alignment, side: int, eos_id: int | None) -> list[tuple[Any, ...]]:
    pair, sentence = alignment.pair, alignment.sentences[side]
    text, critical = pair.sentences[side], pair.critical and pair.critical[side]
    tokens: list[tuple[Any, ...]] = [
        (at, token, *span, text[slice(*span)], label, _is_critical(text, span, critical))
        for at, (token, span, label) in enumerate(
            zip(sentence.ids, sentence.spans, alignment.labels[side], strict=True)
        )
        if span is not None
    ]
    if eos_id is not None:
        tokens.append((len(sentence.ids), eos_id, len(text), len(text), "", SPECIAL, False))
    return tokens


def _is_critical(text: str, token: Span, critical: Span | None) -> bool:
    """Whether the token reaches into the region, or into the space before it."""
    if critical is None:
        return False
    return (
        len(text[: critical[0]].rstrip()) < max(token[1], token[0] + 1) and token[0] < critical[1]
    )
