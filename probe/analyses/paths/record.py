"""The record of path patching, which run folders, the report, grids and the command line read."""

from probe.analyses.circuits.record import SCREEN
from probe.analyses.patching.record import DESIGN, MODE
from probe.core.analysis import Analysis, Table
from probe.core.options import REGIONS, Option

# The columns that identify one paradigm's panel. The column "direction" holds the mode.
PANEL = ["suite", "paradigm", "design", "direction", "sample"]

RECORD = Analysis(
    name="path",
    summary="Patch single edges, such as that from one head to another's value.",
    options=(
        Option(
            "edges",
            str,
            "Patch this edge, as in 'head 3.4 -> value 5.1'.",
            ...,
            many=True,
            flags="--edge",
        ),
        REGIONS,
        DESIGN,
        MODE._replace(
            flags="",
            default="noising",
            help="Whether the bad side is put into the good one, or the reverse.",
        ),
    ),
    tables={
        "frame": Table("path_effects", [*PANEL, "edge", "region"]),
        "per_pair": Table("pair_path_effects", [*PANEL, "edge", "region", "pair_id"], detail=True),
    },
    skipped_as="path",
    function="probe.analyses.paths.path:patch_path",
    screen=SCREEN,
    result="probe.analyses.paths.result:PathEffects",
    presenter="probe.analyses.paths.section:PathsPresenter",
)
