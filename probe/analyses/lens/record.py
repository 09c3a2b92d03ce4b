"""The record of the lens, which run folders, the report, grids and the command line read."""

from paradigms.pairs import KEY_COLUMNS
from probe.analyses.scoring.record import PLL
from probe.core.analysis import Analysis, Table
from probe.core.options import ALPHA, Option

# The columns that identify one paradigm's curve, and one paradigm's direct attribution.
PANEL = ["suite", "paradigm", "sample", "alpha", "pll"]
SAMPLE = PANEL[:3]

RECORD = Analysis(
    name="lens",
    summary="Find the layer from which the good sentence is preferred, and what writes that.",
    options=(
        Option("attribution", bool, "Split the preference among heads and MLPs too.", True),
        ALPHA,
        PLL,
    ),
    tables={
        "frame": Table("lens", [*PANEL, "layer"]),
        "per_pair": Table("pair_lens", [*KEY_COLUMNS, "pll", "layer"], detail=True),
        "attribution": Table("direct_attribution", [*SAMPLE, "component"], optional=True),
        "pair_attribution": Table(
            "pair_attribution", [*KEY_COLUMNS, "component"], optional=True, detail=True
        ),
    },
    skipped_as="lens",
    function="probe.analyses.lens.lens:lens",
    result="probe.analyses.lens.result:Lens",
    presenter="probe.analyses.lens.section:LensPresenter",
)
