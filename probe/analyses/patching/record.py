"""The record of patching, which run folders, the report, grids and the command line read."""

from pathlib import Path

from probe.analyses.patching.columns import EXAMPLE, KEY
from probe.core import options as shared
from probe.core.analysis import Analysis, Table
from probe.core.options import Option

METHOD = Option(
    "method",
    str,
    "Whether to run the model for each patch, or to estimate from gradients.",
    "exact",
    choices=("exact", "attribution"),
)
DESIGN = Option(
    "design",
    str,
    "Which two inputs are compared. By default each paradigm gets the design that suits it.",
    choices=("pair", "crossed", "critical", "continuation"),
)
MODE = Option(
    "mode",
    str,
    "Whether the good side is put into the bad one, or the reverse. The default is denoising, and "
    "for an ablation noising.",
    flags="--mode --direction",
    choices=("denoising", "noising"),
)
INTERVENTION = Option(
    "intervention",
    str,
    "What is put in: the other side's activations, or an ablation.",
    "interchange",
    choices=("interchange", "mean", "resample"),
)
NEURONS = Option(
    "neurons",
    str,
    "Patch this neuron, given by layer and number, as in 3.250.",
    many=True,
    flags="--neuron",
)
PATCH_SAMPLE = Option(
    "patch_sample",
    int,
    "Patch only so many of the pairs taken from each paradigm.",
    panel=shared.CHOOSING,
    in_grid="sample",
)
_ESTIMATOR = Option(
    "estimator",
    str,
    "How attribution estimates. By default each site has its best estimator.",
    choices=("plain", "relp", "integrated", "odds", "blended"),
)
_STEPS = Option("steps", int, "The number of steps that integrated and blended take.")
_ALONG = Option("along", Path, "Patch only along the direction in this file.", in_grid=False)


RECORD = Analysis(
    name="patch",
    summary="Find which layers, regions and components carry each paradigm's contrast.",
    options=(
        METHOD,
        _ESTIMATOR,
        _STEPS,
        shared.SITES,
        shared.LAYERS,
        shared.REGIONS,
        NEURONS,
        _ALONG,
        DESIGN,
        MODE,
        INTERVENTION,
        PATCH_SAMPLE,
        shared.SEED,
    ),
    tables={
        "frame": Table("effects", KEY),
        "per_pair": Table("pair_effects", [*KEY, "pair_id"], detail=True),
        "_examples": Table("patched_examples", EXAMPLE, optional=True, detail=True),
    },
    skipped_as="patch",
    function="probe.analyses.patching.patch:patch",
    result="probe.analyses.patching.result:Effects",
    presenter="probe.analyses.patching.section:EffectsPresenter",
)
