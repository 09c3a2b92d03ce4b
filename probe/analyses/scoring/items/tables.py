"""Derive the tables of regions, sentences and predictions from the scores of single sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from paradigms.items import Item, Items, Stimulus
from paradigms.pairs import KEY_COLUMNS
from probe.analyses.scoring.columns import own_name
from probe.analyses.scoring.items.result import ITEM, Surprisals
from probe.analyses.scoring.result import Scores
from probe.analyses.scoring.tables import marked

_TOKEN = ["position", "token_id", "start", "end", "text", "region", "lp"]


def surprisals(scores: Scores, items: Items) -> Surprisals:
    """Rearrange `scores`, which has a row for each sentence of `items`, in their order."""
    by_sentence = defaultdict(list)
    for token in scores.tokens.query("side == 'good'").itertuples(index=False):
        by_sentence[token.suite, token.paradigm, token.pair_id].append(token)
    scored = scores.frame.itertuples(index=False)
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    columns: dict[str, None] = {}
    for item in items.items:
        names, bits = dict(zip(item.region_keys, item.regions, strict=True)), {}
        key = dict(zip(ITEM, (item.suite, item.paradigm, item.item), strict=True))
        for (condition, stimulus), row in zip(item.stimuli.items(), scored, strict=False):
            tokens = by_sentence[tuple(getattr(row, name) for name in KEY_COLUMNS)]
            start = key | {"condition": condition}
            own = {own_name(name): value or None for name, value in stimulus.columns.items()}
            columns |= dict.fromkeys([*own, *map(own_name, stimulus.by_region)])
            end = {"phenomenon": item.phenomenon, **own}
            regions = list(_regions(item, stimulus, tokens))
            bits[condition] = [region["surprisal"] / math.log(2) for region in regions]
            for number, region in enumerate(regions):
                cells = {own_name(k): v[number] or None for k, v in stimulus.by_region.items()}
                rows["frame"].append(start | region | end | cells)
            whole = {"sentence": stimulus.sentence, "lp": row.lp_good, "tokens": row.tokens_good}
            whole |= {"score": row.score_good, "unknown": row.unknown_good}
            rows["sentences"].append(start | whole | end)
            described = ({name: getattr(token, name) for name in _TOKEN} for token in tokens)
            rows["tokens"] += [start | one | {"region": names[one["region"]]} for one in described]
        tested = ({"prediction": one.text, "holds": one.holds(bits)} for one in item.predictions)
        rows["predictions"] += [key | one | {"phenomenon": item.phenomenon} for one in tested]
    predictions = pd.DataFrame(
        rows["predictions"], columns=[*ITEM, "prediction", "holds", "phenomenon"]
    )
    data = scores.provenance["data"] | {"columns": list(columns), "fingerprint": items.fingerprint}
    data["grouped"] = any(item.group for item in items.items)
    tables = {name: pd.DataFrame(rows[name]) for name in ("frame", "sentences", "tokens")}
    tables["predictions"] = predictions.astype(dict.fromkeys(predictions, str) | {"holds": bool})
    return Surprisals(
        **{name: marked(table, scores.provenance) for name, table in tables.items()},
        provenance={**scores.provenance, "data": data},
    )


def _regions(item: Item, stimulus: Stimulus, tokens: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Yield each region's surprisal. A token that spans a boundary counts for the later region."""
    spanning = [
        (token.start, token.end)
        for token in tokens
        if any(token.start < end < token.end for start, end in stimulus.spans if start < end)
    ]
    regions = zip(item.region_keys, item.regions, stimulus.spans, strict=True)
    for number, (key, name, (start, end)) in enumerate(regions, 1):
        own = [token.lp for token in tokens if token.region == key]
        yield {
            "region": name,
            "text": stimulus.sentence[start:end],
            "surprisal": 0.0 - math.fsum(own),
            "region_number": number,
            "tokens": len(own),
            "shared": any(max(start, first) < min(end, last) for first, last in spanning),
        }
