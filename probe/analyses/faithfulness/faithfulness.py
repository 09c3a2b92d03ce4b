"""Measure how much of a contrast the strongest components restore when patched together."""

import random
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from activations.models.model import Model
from activations.network.turns import in_turn
from activations.sites import Point, Site
from paradigms.errors import OptionError, whole_number
from paradigms.fingerprints import fingerprint
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.analyses.components.units import Named
from probe.analyses.faithfulness.columns import COLUMNS, PANEL
from probe.analyses.faithfulness.result import Faithfulness
from probe.analyses.patching.design import Cell, Design, DesignName
from probe.analyses.patching.holding_out import HeldOut, Row, hold_out, tabulate
from probe.analyses.patching.job import PatchingJob
from probe.analyses.patching.metrics import OwnMetric
from probe.analyses.patching.options import (
    Intervention,
    Method,
    Mode,
    Options,
)
from probe.analyses.patching.summary import component_names, effect_table
from probe.core.results import provenance
from probe.core.statistics.units import units_of
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def faithfulness(
    model: Model,
    suite: Suite,
    *,
    sites: Site | Iterable[Site] | None = None,
    layers: int | Iterable[int] | None = None,
    neurons: Named | None = None,
    k: int | Iterable[int] | None = None,
    held_out: float = 0.5,
    method: Method = "attribution",
    design: DesignName | None = None,
    mode: Mode | None = None,
    intervention: Intervention = "interchange",
    metric: OwnMetric | None = None,
    seed: int = 0,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
    direction: Mode | None = None,
) -> Faithfulness:
    """Test how many components it takes, patched together, to restore a paradigm's contrast.

    The effects of single components do not add up. So components are ranked by their single effects
    on some pairs of each paradigm, and the top `k` are then patched together, exactly and over all
    tokens, on the other pairs. For comparison, `k` random components are patched too, drawn afresh
    for each held-out pair and its mirror.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm is treated on its own.
        sites: The kinds of component: "head", "attn", "mlp" or "neuron". The default is "head", or
            "neuron" if `neurons` is given.
        layers: The layers to take components from. The default is all of them.
        neurons: The neurons to use as components. Give them by layer, as in `{3: [17, 250]}`, or as
            a list in which neuron 250 of layer 3 is `(3, 250)` or the text "3.250".
        k: The numbers of components to patch together. The default is 1, 2, 4 and so on, up to all
            of them.
        held_out: The share of each paradigm's pairs that is kept out of the ranking, to test on.
        method: How the components are ranked: "attribution" estimates their effects from gradients,
            and "exact" runs the model for each. The test itself is always exact.
        design: Which two inputs are compared, as in `patch`.
        mode: "denoising", the default, copies activations from the grammatical input into the
            ungrammatical one. "noising" does the reverse.
        intervention: "interchange" copies in the other input's activations. "mean" and "resample"
            ablate the grammatical input, as in `patch`.
        metric: A function to measure with in place of the built-in log-probability, as in `patch`.
        seed: The seed for the split, the random components, and the random choices of the ranking.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show progress bars.
        direction: The former name of `mode`, which still works.

    Returns:
        A `Faithfulness`, with a curve of effect against `k` for the top components of each
        paradigm, and one for random components.

    Example:
        >>> import probe
        >>> model = probe.load_model("openai-community/gpt2")
        >>> suite = probe.load_suite("en", paradigms="anaphor_gender", sample=40)
        >>> curves = probe.faithfulness(model, suite, k=[1, 2, 4, 8])
        >>> figure = curves.plot()
    """
    sites = "head" if sites is None and neurons is None else sites
    options, model = Options.among(locals() | {"regions": ALL}), Model.current(model)
    job = PatchingJob(model, suite, options)
    if "resid" in job.places.sites:
        raise OptionError(
            "The site 'resid' is a layer's whole output, not a component: choose 'head', 'attn', "
            "'mlp' or 'neuron'."
        )
    job.plan.require_work()
    paradigms = job.plan.paradigms
    sizes = _sizes(k, len(job.places.cells(paradigms[0])))
    splits = [hold_out([d.pair for d in own], held_out, options.seed) for own in paradigms]
    first = job.of([[own[n] for n in s.train] for own, s in zip(paradigms, splits, strict=True)])
    shared = {"sites": ", ".join(job.places.sites), "held_out": held_out, "seed": options.seed}

    def run(journal: Journal) -> Faithfulness:
        ranking = first.run(journal, progress=progress)
        steps = [
            partial(_curve, job, ranking.frame, designs, split, sizes)
            for designs, split in zip(paradigms, splits, strict=True)
        ]
        rows = tabulate("Curves", steps, journal, progress)
        return Faithfulness(
            frame=rows.assign(**shared).reindex(columns=COLUMNS),
            ranking=ranking,
            provenance=provenance(model.provenance, job.suite, **options.settings | shared),
        )

    return run_and_save(run, "faithfulness", model, job.suite, out, overwrite, progress)


def _sizes(k: int | Iterable[int] | None, count: int) -> list[int]:
    """Check the user's values of `k` against the `count` of components, or choose powers of two."""
    if k is None:
        return sorted({count, *(2**power for power in range(count.bit_length()))})
    sizes = {whole_number("k", n, minimum=1) for n in (k if isinstance(k, Iterable) else [k])}
    if not sizes or max(sizes) > count:
        raise OptionError(f"There are {count} components: give values of k from 1 to {count}.")
    return sorted(sizes)


def _curve(
    job: PatchingJob,
    effects: pd.DataFrame,
    paradigm: Sequence[Design],
    split: HeldOut,
    sizes: list[int],
    journal: Journal,
) -> list[Row]:
    """Patch a paradigm's top components together on its held-out pairs, and random ones likewise.

    `effects` has the single effects on the training pairs, which rank the components. `sizes` has
    the numbers of components to patch, and each gives one row for "top" and one for "random".
    """
    designs = job.prepared([paradigm[index] for index in split.test])
    own = effects.groupby(["suite", "paradigm"]).get_group(designs[0].pair.key[:2])
    ranked = own.sort_values("restored", ascending=False, kind="stable")
    units = ranked["head"].fillna(ranked["neuron"])
    cells = [
        Cell(Point(site, int(layer)), None if pd.isna(unit) else int(unit), ALL)
        for site, layer, unit in zip(ranked["site"], ranked["layer"], units, strict=True)
    ]
    measurer, rng = job.measurer(designs, journal), random.Random(job.options.seed)
    values = np.empty((len(designs), 2 + 2 * len(sizes)))
    for unit in np.unique(split.units):
        rows, drawn = np.flatnonzero(split.units == unit), rng.sample(cells, len(cells))
        patches = [tuple(order[:size]) for order in (cells, drawn) for size in sizes]
        found = measurer.measure([designs[row] for row in rows.tolist()], patches)
        values[rows] = [[own.base, own.source, *own.patched] for own in found]
    tested = units_of([design.pair for design in designs])
    table = effect_table(values[:, 0], values[:, 1], values[:, 2:], tested, how=ranked.iloc[0])
    names = component_names(ranked)
    added = [", ".join(names[start:stop]) for start, stop in zip([0, *sizes], sizes, strict=False)]
    table = table.assign(
        **ranked.filter(PANEL).iloc[0],
        chosen=["top"] * len(sizes) + ["random"] * len(sizes),
        k=sizes * 2,
        added=added + [None] * len(sizes),
        components=len(cells),
        shifted_pairs=sum(design.shifted for design in designs),
        among=fingerprint(sorted(cells)),
    )
    return [dict(row) for _, row in table.iterrows()]
