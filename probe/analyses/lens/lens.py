"""The public function `probe.lens`, which scores sentences from every layer of a model."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from activations.models.model import Model
from activations.network.decoding import Decoding
from activations.network.turns import in_turn
from activations.tokens.queries import Pll, Procedure
from paradigms.loading import load_suite
from paradigms.pairs import Pair
from paradigms.suite import Suite
from probe.analyses.lens.direct import Attribution
from probe.analyses.lens.result import Lens
from probe.analyses.patching.summary import PREVIEW_BELOW
from probe.analyses.scoring.linking import ALPHA, Linking
from probe.analyses.scoring.sums import Sums
from probe.core.progress import progress_bar
from probe.core.results import provenance, skipped_frame
from probe.core.statistics.intervals import clustered_mean, clustered_share
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def lens(
    model: Model,
    suite: Suite,
    *,
    attribution: bool = True,
    alpha: float = ALPHA,
    pll: Pll = "original",
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Lens:
    """Find the layer from which a model prefers the good sentence, and the parts that write that.

    The residual stream of each layer is decoded with the model's own closing norm and output layer
    (the logit lens of nostalgebraist 2020), and both sentences are scored from that. The last layer
    gives the ordinary score. A layer may hold a contrast in a form that the output layer cannot
    read, so the lens shows the latest layer at which a preference can have formed.

    Direct attribution takes the first token in which a pair's sentences differ, or in a masked
    model all those tokens. It splits the good token's logit minus the bad token's among the
    embeddings, heads and MLPs. A part that acts only through later layers gets no share.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm is treated on its own.
        attribution: Whether to compute the direct attribution too.
        alpha: Sentences are scored by their log-probability divided by their length to this power
            (SLLN-LP).
        pll: How a masked model computes its pseudo-log-likelihood, as in `score`.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show a progress bar.

    Returns:
        A `Lens`. Printing it shows each paradigm's onset, and the parts that write most.

    Example:
        >>> found = probe.lens(model, suite)
        >>> found.findings[["paradigm", "onset", "writers"]]
        >>> figure = found.plot()
    """
    model, suite, linking = Model.current(model), load_suite(suite), Linking("slln_lp", alpha)
    pairs, objective = list(suite), copy.copy(model.objective)
    objective.network = Decoding(model.network)  # type: ignore[attr-defined]
    sums = Sums(model, pairs, Procedure(pll))
    direct = Attribution(model, suite, wanted=attribution)
    settings: dict[str, Any] = {"alpha": float(alpha), "pll": pll}

    def run(journal: Journal) -> Lens:
        with progress_bar("Lens", sums.work + direct.work, show=progress) as advance:
            values = sums.of(objective, ["lens", model.identity], journal, advance)
            tables = direct.run(values[:, 0, -1] - values[:, 1, -1], journal, advance)
        layers = values.shape[-1]
        rows = sums.frame.loc[sums.frame.index.repeat(layers)].reset_index(drop=True)
        rows = rows.assign(layer=np.tile(range(layers), len(pairs)), pll=pll)
        rows[["lp_good", "lp_bad"]] = values.transpose(0, 2, 1).reshape(-1, 2)
        judged = linking.judge(rows)
        margins = (judged["score_good"] - judged["score_bad"]).to_numpy().reshape(-1, layers)
        curves = (
            row
            for own in suite.groups("paradigm").values()
            for row in _curve([pairs[index] for index in own], margins[own])
        )
        return Lens(
            frame=pd.DataFrame(curves).assign(**settings),
            per_pair=rows,
            attribution=tables[0],
            pair_attribution=tables[1],
            skipped=skipped_frame(direct.skipped),
            provenance=provenance(model.provenance, suite, **settings),
        )

    return run_and_save(run, "lens", model, suite, out, overwrite, progress)


def _curve(pairs: Sequence[Pair], margins: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield one paradigm's row for each layer, from margins with axes (pair, layer)."""
    units, start = units_of(pairs), {"suite": pairs[0].suite, "paradigm": pairs[0].paradigm}
    end = {
        "pairs": len(pairs),
        "preview": len(pairs) < PREVIEW_BELOW,
        "sample": Suite(pairs).fingerprint,
    }
    for layer, own in enumerate(margins.T):
        accuracy = clustered_share((own > 0).astype(float), units)
        names = "accuracy", "low", "high", "margin", "margin_low", "margin_high"
        values = dict(zip(names, (*accuracy, *clustered_mean(own, units)), strict=True))
        yield start | {"layer": layer} | values | end
