"""Derive the table of pairs, with their scores and outcomes, from the table of tokens."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from paradigms.errors import DataError, ModelError, suggest, warn
from paradigms.pairs import COLUMNS, KEY_COLUMNS, SIDES, Pair
from paradigms.regions import ALL, CRITICAL, SPECIAL
from probe.analyses.scoring.linking import Linking
from probe.core.statistics.arrays import Floats, Indices
from probe.core.statistics.units import FOUND_REGIONS, RegionTexts, Units, unit_texts

_PAIR_COLUMNS = [*COLUMNS, "lp_good", "lp_bad", "tokens_good", "tokens_bad", "link", "alpha"]
_PAIR_COLUMNS += ["score_good", "score_bad", "outcome", "unknown_good", "unknown_bad"]
_PAIR_COLUMNS += ["indistinguishable", "region", "beta", "gamma", "unigram_good", "unigram_bad"]
_PAIR_COLUMNS += ["units", "without", "precision"]


def judged(
    pairs: pd.DataFrame, tokens: pd.DataFrame, linking: Linking, region: str
) -> pd.DataFrame:
    """Sum each sentence's log-probabilities over `region`, and score and judge each pair.

    A pair is left out unless both of its sentences have tokens in the region.
    """
    chosen = tokens
    if region != ALL:
        chosen = tokens[tokens["critical"] if region == CRITICAL else tokens["region"] == region]
    sentences = _sentences(chosen, with_token_lps=callable(linking.link))
    found = pairs[KEY_COLUMNS].assign(row=range(len(pairs)))
    for side in SIDES:
        own = sentences[sentences["side"] == side].drop(columns="side").set_index(KEY_COLUMNS)
        found = found.merge(own.add_suffix(f"_{side}").reset_index(), on=KEY_COLUMNS)
    if found.empty:
        no_such_region(region, tokens["region"].unique())
    frame = pairs.iloc[found["row"]].reset_index(drop=True)
    frame = frame.assign(region=region, **found.drop(columns=KEY_COLUMNS))
    return linking.judge(frame).filter([*_PAIR_COLUMNS, *users_columns(pairs)])


def marked(table: pd.DataFrame, provenance: Mapping[str, Any]) -> pd.DataFrame:
    """Add the column `without` to a table of a model in which parts were knocked out."""
    without = provenance["model"].get("without")
    return table.assign(without=without) if without else table


def users_columns(scores: pd.DataFrame) -> list[str]:
    """Name the columns of a table of pairs that came from the user's file."""
    return [name for name in scores if name not in _PAIR_COLUMNS]


def count_left_out(region: str, asked: int, kept: int) -> int:
    """Return how many pairs were left out for lack of the region, and warn if there are any."""
    if lost := asked - kept:
        warn(f"{lost} of {asked} pairs lack the region {region}, and are left out.")
    return lost


def first_token_caution(count: int) -> str:
    """Say that so many pairs differ in a token which is not scored."""
    return (
        f'{count} pairs differ in their first token, which bos "none" leaves unscored, so their '
        "scores miss a part of the contrast."
    )


def no_such_region(region: str, known: Iterable[str]) -> NoReturn:
    """Raise the error for a region that no pair has, with a hint from the `known` regions."""
    if region == CRITICAL:
        raise DataError(
            "No pair has a critical region: give it in the columns critical_good and critical_bad."
        )
    hint = suggest(str(region), [*(name for name in known if name != region), CRITICAL, ALL])
    raise DataError(f"No pair has tokens of a region {region!r} in both sentences: {hint}")


def check_finite(label: str, values: Iterable[float]) -> None:
    """Raise an error if any log-probability of the pair called `label` is NaN or infinite."""
    if not all(map(math.isfinite, values)):
        raise ModelError(
            f"The model gave {label}, and perhaps others, a log-probability that is not finite: "
            "use float32, and check the weights for NaN."
        )


def _sentences(tokens: pd.DataFrame, *, with_token_lps: bool) -> pd.DataFrame:
    """Make a row for each sentence, with its number of tokens and its summed log-probabilities.

    `with_token_lps` adds the column `lps`, which has the array of each sentence's tokens' values.
    """
    keys, first = [*KEY_COLUMNS, "side"], np.arange(len(tokens)) == 0
    for name in keys:
        codes = tokens[name].cat.codes.to_numpy()
        first[1:] |= codes[1:] != codes[:-1]
    bounds = np.append(np.flatnonzero(first), len(tokens))
    sentences = tokens.loc[first, keys].assign(tokens=np.diff(bounds))
    for name in tokens.columns.intersection(["lp", "unigram_lp"]):
        # An exact sum, so that the same values in another order still tie.
        sentences[name.removesuffix("_lp")] = [*map(math.fsum, _pieces(tokens[name], bounds))]
    if with_token_lps:
        sentences["lps"] = list(_pieces(tokens["lp"], bounds))
    return sentences


def _pieces(column: pd.Series, bounds: Indices) -> Iterator[Floats]:
    """Yield the values of a column from each of the `bounds` to the next."""
    values = column.to_numpy()
    return (values[start:stop] for start, stop in pairwise(bounds))


def units_of_table(frame: pd.DataFrame, tokens: pd.DataFrame | None = None) -> Units:
    """Return the units of observation of a table's pairs, as its column `units` records them.

    Scores from the first release lack that column. Their units are worked out from the sentences,
    and from the regions in `tokens` if that is given. This misses a declared mirror that differs
    from its pair in several words.
    """
    texts = frame.reindex(columns=["units"])["units"].to_numpy(object, copy=True)
    if (missing := pd.isna(texts)).any():
        pairs = [Pair(**row) for row in frame.loc[missing, COLUMNS].to_dict("records")]
        texts[missing] = unit_texts(pairs, None if tokens is None else _regions(pairs, tokens))
    paradigms = frame.groupby(["suite", "paradigm"], sort=False).ngroup()
    return Units.from_text(texts, np.asarray(paradigms))


def _regions(pairs: list[Pair], tokens: pd.DataFrame) -> list[RegionTexts]:
    """Recover the texts of each pair's named regions from the table of tokens."""
    own = tokens[~tokens["region"].isin([*FOUND_REGIONS, SPECIAL])]
    groups = own.groupby([*KEY_COLUMNS, "region", "side"], observed=True, sort=False)
    spans: dict[tuple[str, ...], dict[str, dict[str, slice]]] = defaultdict(dict)
    for (*key, region, side), start, end in groups.agg({"start": "min", "end": "max"}).itertuples():
        where = spans[tuple(key)].setdefault(region, dict.fromkeys(SIDES, slice(0)))
        where[side] = slice(start, end)
    return [
        {
            region: (pair.sentence_good[where["good"]], pair.sentence_bad[where["bad"]])
            for region, where in spans[pair.key].items()
        }
        for pair in pairs
    ]
