"""Try the analyses of mechanisms on one tiny model, each on an outcome that is known in advance."""

from contextlib import suppress
from typing import Any

import numpy as np

import probe
from activations.network.wiring import Wiring
from probe.analyses.circuits.edge_patching import EdgeBatch
from probe.analyses.patching.planning import plan

_PAIRS = [("a b c d e", "a f c d e")]


def mechanisms(model: Any) -> dict[str, bool]:
    """Tell, for each analysis that does not refuse the model, whether its outcome is right."""
    suite, found = probe.load_suite(_PAIRS), {}
    with suppress(probe.PairprobeError):
        lens, scores = (
            probe.lens(model, suite, progress=False),
            probe.score(model, suite, progress=False),
        )
        found["lens"] = _close(lens.per_pair["lp_good"].iloc[-1], scores.frame["lp_good"])
        if len(shares := lens.pair_attribution):
            found["attribution"] = _close(shares["logits"].sum(), shares["whole"])
    with suppress(probe.PairprobeError):
        masses = probe.attention(model, suite, progress=False).frame
        found["attention"] = _close(
            masses.groupby(["layer", "head", "from_region"])["good"].sum(), 1
        )
    with suppress(probe.PairprobeError):
        wiring = Wiring(model.network, model.name)
        [[design]] = plan(suite, model.objective, design="pair").paradigms
        batch, every = EdgeBatch(wiring, design.runs), wiring.graph.every
        ends = batch.keeping(every), batch.cutting(every)
        found["circuit"] = _close(ends[0], batch.source) and _close(ends[1], batch.base)
    return found


def _close(found: Any, expected: Any) -> bool:
    return np.allclose(np.asarray(found), np.asarray(expected), atol=1e-3)
