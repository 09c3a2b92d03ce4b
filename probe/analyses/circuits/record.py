"""The record of circuits, which run folders, the report, grids and the command line read."""

from pathlib import Path

from probe.analyses.patching.record import DESIGN
from probe.core.analysis import Analysis, Table
from probe.core.options import HELD_OUT, SEED, Option

# The columns that identify one paradigm's curve. `ranking` says how the edges were ordered.
PANEL = ["suite", "paradigm", "design", "ranking", "sample", "held_out", "seed"]
STEPS, EXACT = 5, 1000
SCREEN = "probe.analyses.circuits.screening:screen"

RECORD = Analysis(
    name="circuit",
    summary="Find the edges between heads and MLPs that carry each paradigm's contrast.",
    options=(
        Option(
            "edges", int, "The size of the circuit. By default it is the least that restores 80%."
        ),
        Option(
            "sizes",
            int,
            "Measure the curve at so many edges too, or with --given at no other size.",
            many=True,
            flags="--size",
        ),
        Option("steps", int, "The number of steps that EAP-IG takes.", STEPS),
        Option("exact", int, "Patch so many of the leading edges exactly.", EXACT),
        Option(
            "prune", bool, "Rank the leading edges again, within the circuit that they form.", True
        ),
        Option("given", Path, "Test the circuit in this file, and rank nothing.", in_grid=False),
        Option(
            "save",
            Path,
            "Write the circuit to this .json file, or each paradigm's into this folder.",
            in_grid=False,
        ),
        HELD_OUT._replace(default=0.5),
        DESIGN,
        SEED,
    ),
    tables={
        "frame": Table("circuit_curve", [*PANEL, "chosen", "edges"]),
        "summary": Table("circuits", PANEL),
        "edges": Table("circuit_edges", [*PANEL, "rank"], belongs_to="summary"),
        "transfer": Table(
            "circuit_transfer",
            [*PANEL, "circuit_suite", "circuit_paradigm"],
            optional=True,
            belongs_to="summary",
        ),
    },
    skipped_as="circuit",
    function="probe.analyses.circuits.circuit:circuit",
    screen=SCREEN,
    result="probe.analyses.circuits.result:stored_circuits",
    presenter="probe.analyses.circuits.section:CircuitsPresenter",
)
