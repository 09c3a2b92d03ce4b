"""The result of `probe.lens`: a model's preference at each layer, and the parts that write it."""

from dataclasses import field
from typing import Any

import pandas as pd

from probe.analyses.lens.record import PANEL, SAMPLE
from probe.core.results import Result, rows_of, varied

_MOST_WRITERS = 4
# A part is named as a writer only if it clearly writes at least this share of the difference.
_LEAST_SHARE = 0.05


class Lens(Result):
    """The result of `lens`. Printing it shows its `findings`.

    Attributes:
        frame: A row for each paradigm and `layer`, where layer k reads the input of block k.
            `accuracy` is the share of pairs whose good sentence scores higher there, with its 95%
            interval from `low` to `high`. `margin` is the mean difference of the two scores.
        per_pair: A row for each pair and layer, in input order, with `lp_good` and `lp_bad`.
        attribution: A row for each paradigm and `component`: the embeddings, each head and MLP, and
            the biases. `logits` is what it adds to the good token's logit minus the bad token's.
            These add up to `whole`, and `share` is the ratio of the two. `sentence_margin` is the
            difference of the whole sentences' log-probabilities. It is empty if no pair has one.
        pair_attribution: The same `logits` and `whole` for each pair.
        skipped: The pairs that have no direct attribution, with the reason.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> found = probe.lens(model, suite)
        >>> strongest = found.attribution.nlargest(5, "logits")
    """

    per_pair: pd.DataFrame
    attribution: pd.DataFrame = field(default_factory=pd.DataFrame)
    pair_attribution: pd.DataFrame = field(default_factory=pd.DataFrame)
    skipped: pd.DataFrame
    _drawn_by = "probe.analyses.lens.plots:draw_lens"

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each paradigm, with its `onset`, its strongest `writers`, and any `caution`.

        The onset is the first layer from which the accuracy is clearly above chance at every layer.
        """
        groups = self.frame.sort_values("layer", kind="stable").groupby(PANEL, sort=False)
        names = ["suite", "paradigm", *varied(self.frame, PANEL)]
        rows = [_finding(own, rows_of(self.attribution, own, SAMPLE), names) for _, own in groups]
        return pd.DataFrame(rows).astype({"onset": "Int64"})

    def _digest(self) -> pd.DataFrame:
        return self.findings

    def _to_draw(self) -> list[object]:
        return [self.frame, self.attribution, self.findings["onset"]]


def _finding(curve: pd.DataFrame, shares: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    last, cautions = curve.iloc[-1], []
    settled = (curve["low"] > 0.5)[::-1].cummin()
    onset = None if last["preview"] or not settled.any() else curve["layer"][settled].min()
    if last["preview"]:
        cautions.append("too few pairs for a finding")
    elif onset is None:
        cautions.append("on these pairs, the accuracy is not clearly above chance")
    elif onset == 0:
        cautions.append("the embeddings already prefer it, so word frequency or length may decide")
    writers = None
    if len(shares) and not last["preview"]:
        whole = shares.iloc[0]
        if not whole["whole_low"] > 0:
            cautions.append("no writers, as the differing token is not clearly preferred")
        else:
            clear = shares[(shares["low"] > 0) & (shares["share"] >= _LEAST_SHARE)]
            clear = clear[clear["layer"].notna() | (clear["site"] == "embeddings")]
            top = clear.nlargest(_MOST_WRITERS, "share")[["component", "share"]].to_numpy()
            writers = ", ".join(f"{name} ({share:.0%})" for name, share in top) or None
            if whole["whole"] < whole["sentence_margin"] / 2:
                cautions.append(
                    "most of the preference lies in other tokens than the writers explain"
                )
    row = {name: last[name] for name in (*names, "pairs", "accuracy")}
    return row | {"onset": onset, "writers": writers, "caution": "; ".join(cautions) or None}
