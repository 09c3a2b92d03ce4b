"""The public function `probe.patch_path`, which patches one edge at a time."""

from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np
import pandas as pd
import torch

from activations.edges import Edge
from activations.models.model import Model
from activations.network.turns import in_turn
from activations.network.wiring import Wiring
from paradigms.errors import OptionError, as_list, one_of, suggest
from paradigms.loading import load_suite
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.analyses.circuits.measuring import Measurer
from probe.analyses.patching.design import Design, DesignName
from probe.analyses.patching.options import Mode
from probe.analyses.patching.planning import plan
from probe.analyses.patching.summary import effect_table
from probe.analyses.paths.result import PathEffects
from probe.core.progress import progress_bar
from probe.core.results import provenance, skipped_frame
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def patch_path(
    model: Model,
    suite: Suite,
    *,
    edges: str | Iterable[str],
    regions: str | Iterable[str] | None = None,
    design: DesignName | None = None,
    mode: Mode = "noising",
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> PathEffects:
    """Measure how much of a contrast passes along one edge, and at which words.

    One input of the model, such as a head's value, gets what one earlier node wrote for the other
    sentence. All that it gets from other nodes stays as it was, and everything after it is computed
    afresh (Wang et al. 2022). Each edge is patched alone.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm is treated on its own.
        edges: The edges, each written as in "head 3.4 -> value 5.1". An edge starts at the
            "embeddings", a "head" or an "mlp". It ends at a later "query", "key", "value" or "mlp",
            or at the "logits".
        regions: The regions at whose tokens the edge is patched, each in turn. The default is all
            of them. The region "all", which patches every token together, is always added.
        design: Which two inputs are compared, as in `patch`.
        mode: "noising" puts the ungrammatical input's value into the grammatical one, and shows
            whether the edge is needed. "denoising" does the reverse.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show a progress bar.

    Returns:
        The `PathEffects`, with a row for each paradigm, edge and region.

    Example:
        >>> found = probe.patch_path(model, suite, edges="mlp 0 -> value 2.1")
        >>> found.frame[["paradigm", "edge", "region", "effect"]]
    """
    model, suite = Model.current(model), load_suite(suite)
    mode = one_of("mode", mode, get_args(Mode))
    if not (chosen := list(dict.fromkeys(map(Edge.read, as_list(edges))))):
        raise OptionError("No edge is given: name one, as in 'head 3.4 -> value 5.1'.")
    wiring = Wiring(model.network, model.name)
    places = [wiring.graph.place(edge) for edge in chosen]
    planned = plan(suite, model.objective, design=design, analysis="path", among=suite)
    planned.require_work()
    known = dict.fromkeys(name for own in planned.paradigms for d in own for name in d.regions)
    for name in (name for name in as_list(regions) if name not in known):
        raise OptionError(f"No pair has a region {name!r} to patch: {suggest(str(name), known)}")
    wanted = {ALL, *(as_list(regions) or known)}

    def tables(designs: Sequence[Design], journal: Journal) -> Iterable[tuple[pd.DataFrame, ...]]:
        """Yield one paradigm's effects and its pairs' metrics, for each region in turn."""
        # An edge is cut in the source, so for denoising the ungrammatical input becomes that.
        turned = [own.reversed() if mode == "denoising" else own for own in designs]
        first, names = designs[0], [*map(str, chosen)]
        start = {"suite": first.pair.suite, "paradigm": first.pair.paradigm}
        end = {
            "design": first.name,
            "direction": mode,
            "sample": Suite(d.pair for d in designs).fingerprint,
        }
        for region in dict.fromkeys(
            name for own in designs for name in own.regions if name in wanted
        ):
            having = [
                d
                for d in turned
                if region == ALL or any(r.groups.get(region, [[]])[0] for r in d.runs)
            ]
            if not having:
                continue
            found = Measurer(model, wiring, journal).singly(having, places, region)
            how = pd.Series({"direction": mode, "metric": "built in"})
            units = units_of([own.pair for own in having])
            table = effect_table(found.source, found.base, found.patched, units, how=how)
            rows = pd.DataFrame(start | {"edge": names, "region": region})
            per_pair = pd.concat([rows.assign(pair_id=own.pair.pair_id) for own in having])
            per_pair[["base", "source"]] = np.repeat([found.source, found.base], len(names), 1).T
            yield (
                rows.join(table).assign(shifted_pairs=sum(own.shifted for own in having), **end),
                per_pair.assign(patched=found.patched.ravel(), **end),
            )

    def run(journal: Journal) -> PathEffects:
        parts: list[tuple[pd.DataFrame, ...]] = []
        with (
            progress_bar("Paths", len(planned.paradigms), show=progress) as advance,
            torch.inference_mode(False),
        ):
            for designs in planned.paradigms:
                parts += tables(designs, journal)
                advance(1)
        frame, per_pair = (pd.concat(own, ignore_index=True) for own in zip(*parts, strict=True))
        return PathEffects(
            frame=frame,
            per_pair=per_pair,
            skipped=skipped_frame(planned.skipped),
            provenance=provenance(model.provenance, suite, design=design, direction=mode),
        )

    return run_and_save(run, "path", model, suite, out, overwrite, progress)
