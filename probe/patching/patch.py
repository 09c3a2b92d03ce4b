"""`probe.patch`."""

import os
from collections.abc import Iterable

from activations.models.model import Model
from activations.sites import Site
from paradigms.suite import Suite
from probe.journal import Journal
from probe.patching.attribution import Estimator
from probe.patching.design import DesignName
from probe.patching.job import PatchingJob
from probe.patching.metrics import OwnMetric
from probe.patching.options import STEPS, Intervention, Method, Options, Way
from probe.patching.places import Neurons
from probe.patching.result import Effects
from probe.probing.directions import Direction
from probe.progress import announce
from probe.runs.forecast import forecast
from probe.runs.saving import run_and_save, save_effects


def patch(
    model: Model,
    suite: Suite,
    *,
    method: Method = "exact",
    sites: Site | Iterable[Site] | None = None,
    layers: int | Iterable[int] | None = None,
    regions: str | Iterable[str] | None = None,
    neurons: Neurons | None = None,
    along: Direction | None = None,
    design: DesignName | None = None,
    direction: Way | None = None,
    intervention: Intervention = "interchange",
    metric: OwnMetric | None = None,
    estimator: Estimator | None = None,
    steps: int = STEPS,
    patch_sample: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Effects:
    """Find which layers, regions and components carry each paradigm's contrast.

    The bad side is run with some of the good side's activations put in, and a cell's effect is the
    share of the gap between them that this restores. `direction="noising"` goes the other way, as
    do the `intervention`s `mean` and `resample`, which ablate. The `design` is `crossed` for a
    paradigm of mirrors and else `pair`.

    `sites` is resid by default. `regions` are patched beside `all`, and `neurons` are given by
    layer. `along` a fitted direction, only that component is put in, at its own site and layer.

    `exact` runs the model once for each cell. `attribution` estimates all cells from gradients, by
    each site's best `estimator` unless one is named, then patches a few exactly and warns if the
    two disagree.

    A `metric` of your own takes `log_probs`, `weights` and `good`, as attributes of one argument
    with axes (position, vocabulary), and returns a value for each position. `out` is a run folder
    to add the results to, and to resume from. `overwrite` first deletes all its tables.
    """
    options = Options(
        method=method,
        design=design,
        direction=direction,
        intervention=intervention,
        metric=metric,
        estimator=estimator,
        steps=steps,
        seed=seed,
    )
    model = Model.current(model)
    job = PatchingJob(
        model,
        suite,
        options,
        sites=sites,
        layers=layers,
        regions=regions,
        neurons=neurons,
        along=along,
        sample=patch_sample,
    )
    job.plan.require_work()

    def run(journal: Journal) -> Effects:
        if progress:
            announce(forecast(model, {"patching": job.work(journal)}))
        return job.run(journal, progress=progress)

    return run_and_save(run, save_effects, model, job.suite, out, overwrite, progress)
