"""The record of erasure, which run folders, the report, grids and the command line read."""

from activations.sites import undivided_sites
from probe.analyses.erasure.columns import KEY
from probe.analyses.probing.record import TARGET
from probe.core import options as shared
from probe.core.analysis import Analysis, Table
from probe.core.options import Option

RECORD = Analysis(
    name="erase",
    summary="Test whether the model needs a feature, by erasing it.",
    options=(
        TARGET._replace(help="What to erase: grammaticality, or a feature of the pairs."),
        shared.SITE._replace(help=f"The kind of activation: {', '.join(undivided_sites())}."),
        shared.LAYERS,
        Option(
            "region",
            str,
            "The region whose tokens are changed. If grammaticality is erased at once, all means "
            "the cue alone.",
            "all",
        ),
        Option(
            "how",
            str,
            "Whether to erase at all the layers together. The default is both ways, or one_by_one "
            "if layers are chosen.",
            choices=("at_once", "one_by_one", "both"),
        ),
        shared.HELD_OUT,
        shared.ALPHA,
        shared.SEED,
    ),
    tables={"frame": Table("erasure", KEY)},
    skipped_as="erase",
    function="probe.analyses.erasure.erase:erase",
    result="probe.analyses.erasure.result:Erasure",
    presenter="probe.analyses.erasure.section:ErasurePresenter",
)
