"""Direct attribution for minimal pairs: which parts write the choice between two words."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from activations.edges import EMBEDDINGS, End
from activations.models.model import Model
from activations.network.batching import chunks
from activations.network.direct import direct_shares
from activations.network.rows import Ids, Rows, shared_start
from activations.objectives.base import Objective
from activations.objectives.sentences import Advance
from activations.sites import Point
from paradigms.errors import ModelError
from paradigms.pairs import KEY_COLUMNS, Pair
from paradigms.suite import Suite
from probe.analyses.patching.design import Unusable
from probe.core.results import Skipped
from probe.core.statistics.arrays import Floats
from probe.core.statistics.intervals import clustered_mean, clustered_means
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal

_PAIRS_AT_ONCE = 64
# The shares must add up to within this part of their absolute sum.
_TOLERANCE, _TOLERANCE_IN_HALF = 1e-3, 0.05


class Choice(NamedTuple):
    """One input, with the positions at which it chooses, each with the good and the bad token."""

    ids: Ids
    between: list[tuple[int, int, int]]


def choice_of(pair: Pair, objective: Objective) -> Choice:
    """Find where the model chooses between a pair's sentences, or raise `Unusable`."""
    sentences = objective.tokenizer.encode(pair)
    good, bad = (own.ids for own in sentences)
    if good == bad:
        raise Unusable("the tokenizer gives both sentences the same tokens")
    if objective.left_to_right:
        if (at := shared_start(good, bad)) == min(len(good), len(bad)):
            raise Unusable("one sentence is the beginning of the other")
        if not at:
            raise Unusable("it differs in its first token, which nothing predicts")
        return Choice(good[:at], [(at - 1, good[at], bad[at])])
    if len(good) != len(bad):
        raise Unusable("its sentences differ in length, so no one masked input stands for both")
    between = [
        (at, *both) for at, both in enumerate(zip(good, bad, strict=True)) if len({*both}) > 1
    ]
    for at, *_ in between:
        good, _ = objective.prediction(good, at)
    return Choice(good, between)


class Attribution:
    """The direct attribution of a suite, checked and ready to run. Unless `wanted`, it is empty.

    Attributes:
        skipped: The pairs that get no attribution, each with the reason.
        work: Roughly how many tokens go through the model.
    """

    def __init__(self, model: Model, suite: Suite, *, wanted: bool) -> None:
        self._model, self._suite = model, suite
        self.skipped: list[Skipped] = []
        self._choices: dict[int, Choice] = {}
        self._points = _writers(model) if wanted else []
        for index, pair in enumerate(suite if wanted else ()):
            try:
                if not self._points:
                    raise Unusable("the sites attn and mlp do not cover all that this model adds")
                self._choices[index] = choice_of(pair, model.objective)
            except Unusable as reason:
                self._skip(pair, str(reason))
        self.work = 3 * sum(len(own.ids) for own in self._choices.values())

    def run(
        self, margins: Floats, journal: Journal, advance: Advance
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give the table by paradigm and that by pair. `margins` are the whole sentences'."""
        tables, details, ends = [], [], self._ends()
        for (suite, paradigm), indices in self._suite.groups("paradigm").items():
            if not (usable := [index for index in indices if index in self._choices]):
                continue
            pairs = list(self._suite.take(usable))
            found = np.vstack(
                [self._measured(own, journal, advance) for own in chunks(usable, _PAIRS_AT_ONCE)]
            )
            whole, shares = found[:, 0], found[:, 1:]
            precise = self._model.dtype.itemsize >= 4
            allowed = (_TOLERANCE if precise else _TOLERANCE_IN_HALF) * (1 + abs(shares).sum(1))
            if not (abs(shares.sum(1) - whole) <= allowed).all():
                for pair in pairs:
                    cause = "" if precise else " in half precision; use float32"
                    self._skip(pair, f"this model's shares do not add up to its logits{cause}")
                continue
            units, names = units_of(pairs), [*map(str, ends)]
            table = pd.DataFrame(ends, columns=["site", "layer", "head"])
            table = table.astype({"layer": "Int64", "head": "Int64"})
            table[["logits", "low", "high"]] = np.transpose(clustered_means(shares, units))
            table[["whole", "whole_low", "whole_high"]] = clustered_mean(whole, units)
            table["share"] = table["logits"] / table["whole"].where(table["whole_low"] > 0)
            start = pd.DataFrame({"suite": suite, "paradigm": paradigm, "component": names})
            sample = self._suite.take(indices).fingerprint
            end = {"sentence_margin": margins[usable].mean(), "pairs": len(pairs), "sample": sample}
            tables.append(start.join(table).assign(**end))
            rows = [(*pair.key, name) for pair in pairs for name in names]
            detail = pd.DataFrame(rows, columns=[*KEY_COLUMNS, "component"])
            details.append(detail.assign(logits=shares.ravel(), whole=whole.repeat(len(names))))
        if not tables:
            return pd.DataFrame(), pd.DataFrame()
        return pd.concat(tables, ignore_index=True), pd.concat(details, ignore_index=True)

    def _skip(self, pair: Pair, reason: str) -> None:
        self.skipped.append(("lens", *pair.key, f"it has no direct attribution, since {reason}"))

    def _ends(self) -> list[End]:
        """Name the shares, in the order in which `direct_shares` gives them."""
        found = [EMBEDDINGS]
        for site, layer in self._points[1:]:
            heads = range(self._model.network.architecture.heads) if site == "head" else [None]
            found += [End(site, layer, head) for head in heads]
        return [*found, End("biases")]

    def _measured(self, indices: Sequence[int], journal: Journal, advance: Advance) -> Floats:
        """Give, for each of some pairs, its difference of logits and then the shares of that."""
        choices, network = [self._choices[index] for index in indices], self._model.network

        def compute() -> list[list[float]]:
            found: list[list[float]] = []
            longest = max(len(own.ids) for own in choices)
            most = max(len(own.between) for own in choices)
            with torch.inference_mode(False):
                network.budget.run(
                    choices, partial(self._add, found), tokens=4 * longest, slots=most
                )
            return found

        found = journal.kept(journal.key("direct", self._model.identity, choices), compute)
        advance(3 * sum(len(own.ids) for own in choices))
        return np.array(found)

    def _add(self, found: list[list[float]], choices: Sequence[Choice]) -> None:
        reads = [[(at, own) for at, *both in choice.between for own in both] for choice in choices]
        rows = Rows.padded([choice.ids for choice in choices], reads)
        weights = torch.block_diag(*(torch.tensor([1.0, -1.0] * len(c.between)) for c in choices))
        found += torch.column_stack(
            direct_shares(self._model.network, rows, weights, self._points)
        ).tolist()


def _writers(model: Model) -> list[Point]:
    """List all that writes to the residual stream, or nothing if the model does not offer it."""
    # What a decoder reads from its encoder is written to the stream too, but is no site.
    for site in () if model.network.architecture.encodes else ("head", "attn"):
        points = [Point(own, layer) for layer in range(model.layers) for own in (site, "mlp")]
        try:
            model.network.widths(points)
        except ModelError:
            continue
        return [Point("resid", 0), *points]
    return []
