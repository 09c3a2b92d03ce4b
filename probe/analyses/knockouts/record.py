"""The record of knock-outs, which run folders, the report, grids and the command line read."""

from paradigms.pairs import KEY_COLUMNS
from probe.analyses.components.options import ABLATION, PARTS, SCREEN
from probe.analyses.scoring.record import PLL
from probe.core.analysis import Analysis, Table
from probe.core.options import ALPHA, SEED, Option

# The columns that identify one knock-out, whose paradigms are read beside each other.
PANEL = ["without", "sample", "alpha", "pll", "draws", "seed"]
DRAWS = 5

RECORD = Analysis(
    name="knockout",
    summary="Score without chosen heads, neurons, directions or edges, and without random ones.",
    options=(
        *PARTS,
        ABLATION,
        Option(
            "targets",
            str,
            "The paradigm that the parts should matter for. The others are controls.",
            many=True,
            flags="--target",
        ),
        Option("draws", int, "How many random sets of parts to knock out for comparison.", DRAWS),
        ALPHA,
        PLL,
        SEED,
    ),
    tables={
        "frame": Table("knockouts", [*PANEL, "suite", "paradigm"]),
        "per_pair": Table("pair_knockouts", [*PANEL, *KEY_COLUMNS, "run"], detail=True),
    },
    skipped_as="knockout",
    function="probe.analyses.knockouts.knockout:knockout",
    screen=SCREEN,
    result="probe.analyses.knockouts.result:Knockouts",
    presenter="probe.analyses.knockouts.section:KnockoutsPresenter",
)
