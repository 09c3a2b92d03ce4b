"""Measure how much of a contrast the strongest components restore when patched together."""

from collections.abc import Iterable, Sequence
from functools import partial

from activations.models.model import Model
from activations.network.turns import in_turn
from activations.sites import Site
from paradigms.errors import OptionError, whole_number
from paradigms.regions import ALL
from paradigms.suite import Suite
from probe.analyses.components.units import Named, read_units
from probe.analyses.faithfulness.columns import COLUMNS
from probe.analyses.faithfulness.curves import curve, named, ranked
from probe.analyses.faithfulness.result import Faithfulness
from probe.analyses.patching.design import Cell, DesignName
from probe.analyses.patching.holding_out import all_held_out, hold_out, tabulate
from probe.analyses.patching.job import PatchingJob
from probe.analyses.patching.metrics import OwnMetric
from probe.analyses.patching.options import (
    Intervention,
    Method,
    Mode,
    Options,
)
from probe.core.results import provenance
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
    heads: Named | None = None,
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
        heads: Heads that you chose on other pairs, given like `neurons`. Nothing is then ranked:
            these heads are patched together on every pair, beside as many random ones of `layers`.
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
    paradigms, seed = job.plan.paradigms, options.seed
    if heads is None:
        sizes = _sizes(k, len(job.places.cells(paradigms[0])))
        splits = [hold_out([d.pair for d in own], held_out, seed) for own in paradigms]
    else:
        if (job.places.sites, k, held_out, method) != (["head"], None, 0.5, "attribution"):
            raise OptionError(
                "The heads that you name are patched together on every pair, and nothing is "
                "ranked: leave out `sites`, `neurons`, `k`, `held_out` and `method`."
            )
        given = _given(heads, job.places.cells(paradigms[0]))
        sizes, held_out = [len(given)], 1.0
        splits = [all_held_out([d.pair for d in own]) for own in paradigms]
    shared = {"sites": ", ".join(job.places.sites), "held_out": held_out, "seed": seed}

    def run(journal: Journal) -> Faithfulness:
        if heads is None:
            trained = [[own[n] for n in s.train] for own, s in zip(paradigms, splits, strict=True)]
            ranking = job.of(trained).run(journal, progress=progress)
            orders = [ranked(ranking.frame, own) for own in paradigms]
        else:
            ranking, orders = None, [named(job, given, own) for own in paradigms]
        steps = [
            partial(curve, job, *own, sizes) for own in zip(orders, paradigms, splits, strict=True)
        ]
        rows = tabulate("Curves", steps, journal, progress)
        settings = options.settings | shared | {"method": rows["method"].iloc[0]}
        return Faithfulness(
            frame=rows.assign(**shared).reindex(columns=COLUMNS),
            ranking=ranking,
            provenance=provenance(model.provenance, job.suite, **settings),
        )

    return run_and_save(run, "faithfulness", model, job.suite, out, overwrite, progress)


def _given(heads: Named, cells: Sequence[Cell]) -> list[Cell]:
    """Find the heads that the user named among the `cells` that can be patched."""
    known = {(cell.point.layer, cell.unit): cell for cell in cells}
    wanted = read_units(heads, "head")
    for layer, head in (own for own in wanted if own not in known):
        raise OptionError(
            f"There is no head {layer}.{head} in the layers being patched, whose heads run from "
            f"{cells[0].point.layer}.0 to {cells[-1].point.layer}.{cells[-1].unit}."
        )
    return [known[own] for own in wanted]


def _sizes(k: int | Iterable[int] | None, count: int) -> list[int]:
    """Check the user's values of `k` against the `count` of components, or choose powers of two."""
    if k is None:
        return sorted({count, *(2**power for power in range(count.bit_length()))})
    sizes = {whole_number("k", n, minimum=1) for n in (k if isinstance(k, Iterable) else [k])}
    if not sizes or max(sizes) > count:
        raise OptionError(f"There are {count} components: give values of k from 1 to {count}.")
    return sorted(sizes)
