"""The public function `probe.patch`, which finds where in a model a contrast is carried."""

import os
from collections.abc import Iterable

from activations.models.model import Model
from activations.network.turns import in_turn
from activations.sites import Site
from paradigms.suite import Suite
from probe.analyses.components.direction import Direction
from probe.analyses.components.units import Named
from probe.analyses.patching.attribution import Estimator
from probe.analyses.patching.design import DesignName
from probe.analyses.patching.job import PatchingJob
from probe.analyses.patching.metrics import OwnMetric
from probe.analyses.patching.options import (
    STEPS,
    Intervention,
    Method,
    Mode,
    Options,
)
from probe.analyses.patching.result import Effects
from probe.core.forecast import forecast
from probe.core.progress import announce
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def patch(
    model: Model,
    suite: Suite,
    *,
    method: Method = "exact",
    sites: Site | Iterable[Site] | None = None,
    layers: int | Iterable[int] | None = None,
    regions: str | Iterable[str] | None = None,
    neurons: Named | None = None,
    along: Direction | str | os.PathLike[str] | None = None,
    design: DesignName | None = None,
    mode: Mode | None = None,
    intervention: Intervention = "interchange",
    metric: OwnMetric | None = None,
    estimator: Estimator | None = None,
    steps: int = STEPS,
    patch_sample: int | None = None,
    seed: int = 0,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
    direction: Mode | None = None,
) -> Effects:
    """Find which layers, regions and components carry each paradigm's contrast.

    The model is run on an ungrammatical input, with some activations copied in from the grammatical
    one. A *cell* is one place to do so: a site, a layer and a region. The *gap* is how much higher
    the measured log-probability is for the grammatical input, and a cell's *effect* is the share of
    that gap that patching it restores.

    Exact patching costs up to one pass through the model for each cell and pair. The effects of
    different cells do not add up, and fewer than 20 pairs give only a preview. The manual's page on
    patching says what may be concluded from them.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm is treated on its own.
        method: "exact" runs the model for each cell. "attribution" estimates all cells from
            gradients, and checks the estimates against a sample of exact patches. If they fail that
            check, there is a warning, and the strongest cells are patched exactly.
        sites: The kinds of activation to patch: "resid", "attn", "mlp", "head", "neuron",
            "query", "key", "value", "pattern" or "mlp_input". The default is the residual stream,
            "resid", or "neuron" if `neurons` is given.
        layers: The layers to patch, counted from 0. The default is all of them.
        regions: The regions of the sentence to patch. The default is all of them. The region "all",
            which patches every token together, is always added.
        neurons: The neurons to patch one by one. Give them by layer, as in `{3: [17, 250]}`, or as
            a list in which neuron 250 of layer 3 is `(3, 250)` or the text "3.250". Without it,
            attribution at the site "neuron" estimates every neuron, over all tokens together.
        along: A direction from `fit_direction`, or the path of a saved one. Only the activation's
            component along it is patched, at the site and layer where it was fitted.
        design: Which two inputs are compared. "pair" takes a pair's good and bad sentence.
            "crossed" takes a pair's context and that of its mirror, in which another cue makes the
            other word grammatical. "critical" takes two conditions of an item, and measures their
            critical region. "continuation" takes the contexts of two pairs that end in their edit.
            By default each paradigm gets the design that suits it.
        mode: "denoising", the default, copies from the grammatical input into the ungrammatical
            one, and shows what is sufficient. "noising" does the reverse, and shows what is needed.
        intervention: What is copied in. "interchange" takes the other input's activations. "mean"
            and "resample" are ablations of the grammatical input: they take the region's mean over
            the paradigm, or the activations of another pair.
        metric: A function to measure with, in place of the built-in log-probability. Its argument
            has the tensors `log_probs`, `weights` (1 at the expected token, -1 at its rival) and
            `good` (the log-probabilities of the unpatched grammatical input), each with axes
            (position, vocabulary). It returns one value for each position.
        estimator: How attribution estimates effects: "plain", "relp", "integrated", "odds" or
            "blended". By default each site uses the one that agrees best with exact patching.
        steps: The number of points between the two inputs at which the estimators "integrated" and
            "blended" take gradients.
        patch_sample: How many pairs of each paradigm to patch. The default is all of them.
        seed: The seed for drawing that sample, the pairs that "resample" takes activations from,
            and the patches that check attribution.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show an estimate of the time needed, and a progress bar.
        direction: The former name of `mode`, which still works.

    Returns:
        The `Effects`, with a row for each cell in `frame`. Printing them shows a one-line finding
        for each paradigm and site.

    Example:
        >>> import probe
        >>> model = probe.load_model("openai-community/gpt2")
        >>> suite = probe.load_suite("en", paradigms="anaphor_gender")
        >>> effects = probe.patch(model, suite, patch_sample=20)
        >>> strongest = effects.frame.query("not fixed").nlargest(3, "effect")
    """
    options, model = Options.among(locals()), Model.current(model)
    job = PatchingJob(model, suite, options)
    job.plan.require_work()

    def run(journal: Journal) -> Effects:
        if progress:
            announce(forecast(model, {"patching": job.work(journal)}))
        return job.run(journal, progress=progress)

    return run_and_save(run, "patch", model, job.suite, out, overwrite, progress)
