"""Measure how much of each region's attention goes to each other region, and to each token."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import torch
from einops import einsum, rearrange
from torch import Tensor

from activations.models.model import Model
from activations.network.rows import Rows
from activations.sites import Point
from activations.tokens.alignment import Alignment
from paradigms.pairs import SIDES
from paradigms.regions import SPECIAL
from probe.analyses.attention.record import REGIONS
from probe.analyses.scoring.tables import check_finite
from probe.core.statistics.intervals import clustered_means
from probe.core.statistics.units import units_of


def mass_table(
    model: Model, alignments: Sequence[Alignment], points: Sequence[Point]
) -> pd.DataFrame:
    """Give one paradigm's mean attention for each head and two regions, in good and bad sentences.

    A row rests on the pairs in which the attending region has tokens in both sentences.
    """
    names = [*dict.fromkeys(name for own in alignments for name in own.names), SPECIAL]
    sentences = [(own.sentences[n].ids, own.labels[n]) for own in alignments for n in (0, 1)]
    found: list[Tensor] = []

    def measure(batch: Sequence[tuple[tuple[int, ...], list[str]]]) -> None:
        rows = Rows.padded([ids for ids, _ in batch])
        members = torch.zeros(*rows.ids.shape, len(names))
        for row, (_, labels) in enumerate(batch):
            members[row, range(len(labels)), [names.index(label) for label in labels]] = 1
        masses: dict[Point, Tensor] = {}
        model.network.log_probs(rows, {p: partial(_pool, masses, p, members) for p in points})
        totals = torch.stack([masses[point] for point in points], dim=1)
        check_finite(alignments[0].pair.label, [totals.sum().item()])
        found.append(totals / members.sum(1)[:, None, None, :, None])

    longest = max(len(ids) for ids, _ in sentences)
    model.network.budget.run(sentences, measure, tokens=longest, slots=0)
    by_region = rearrange(
        torch.cat(found).numpy(), "(pair side) layer head a b -> a side pair (layer head b)", side=2
    )
    units, tables = units_of([own.pair for own in alignments]), []
    cells = product([point.layer for point in points], range(found[0].shape[2]), names)
    index = pd.DataFrame(cells, columns=["layer", "head", REGIONS[1]])
    for name, values in zip(names, by_region, strict=True):
        if (present := ~np.isnan(values).any(axis=(0, 2))).any():
            good, bad = values[:, present].astype(float)
            table = index.assign(good=good.mean(0), bad=bad.mean(0))
            table[["difference", "low", "high"]] = np.transpose(
                clustered_means(good - bad, units.take(present))
            )
            table.insert(2, REGIONS[0], name)
            tables.append(table.assign(pairs=present.sum()))
    table = pd.concat(tables).sort_values(["layer", "head"], kind="stable")
    filled = {label for _, labels in sentences for label in labels}
    return table[table[REGIONS[1]].isin(filled)].reset_index(drop=True)


def _pool(masses: dict[Point, Tensor], point: Point, members: Tensor, pattern: Tensor) -> Tensor:
    by_head = pattern.unflatten(-1, (-1, pattern.shape[1])).float().cpu()
    masses[point] = einsum(
        members, by_head, members, "row q a, row q head k, row k b -> row head a b"
    )
    return pattern


def token_table(model: Model, alignment: Alignment, points: Sequence[Point]) -> pd.DataFrame:
    """Give every head's attention from each token to each token, in both sentences of one pair."""
    tables = []
    for side, sentence, text in zip(
        SIDES, alignment.sentences, alignment.pair.sentences, strict=True
    ):
        _, seen = model.network.observe(Rows.padded([sentence.ids]), points)
        count = len(sentence.ids)
        patterns = torch.cat([seen[point].float().cpu() for point in points])
        weights = rearrange(patterns.numpy(), "layer q (head k) -> layer head q k", k=count)
        axes = (
            [point.layer for point in points],
            range(weights.shape[1]),
            range(count),
            range(count),
        )
        names = ["layer", "head", "from_position", "to_position"]
        table = pd.MultiIndex.from_product(axes, names=names).to_frame(index=False)
        both = zip(sentence.ids, sentence.spans, strict=True)
        tokens = np.array(
            [text[slice(*at)] if at else model.tokenizer.token_of(id_) for id_, at in both]
        )
        for end in ("from", "to"):
            table[f"{end}_token"] = tokens[table[f"{end}_position"]]
        start = pd.DataFrame({"pair_id": alignment.pair.pair_id, "side": side}, table.index)
        tables.append(start.join(table).assign(weight=weights.ravel()))
    return pd.concat(tables, ignore_index=True)
