"""The record of faithfulness, which run folders, the report, grids and the command line read."""

from probe.analyses.faithfulness.columns import KEY
from probe.analyses.patching.record import DESIGN, INTERVENTION, METHOD, MODE, NEURONS
from probe.core import options as shared
from probe.core.analysis import Analysis, Table
from probe.core.options import Option

RECORD = Analysis(
    name="faithfulness",
    summary="Rank components on some pairs, and patch the top ones together on the others.",
    options=(
        Option("k", int, "Patch so many components together. By default k doubles.", many=True),
        shared.SITES._replace(help="The kind of component. The default is head."),
        shared.LAYERS,
        NEURONS,
        Option(
            "heads",
            str,
            "Test this head, as in 3.4, with the others that you name. Nothing is then ranked.",
            many=True,
            flags="--head",
        ),
        shared.HELD_OUT._replace(default=0.5),
        METHOD._replace(default="attribution", help="How the components are ranked."),
        DESIGN,
        MODE._replace(flags=""),
        INTERVENTION,
        shared.SEED,
    ),
    tables={"frame": Table("faithfulness", KEY)},
    nested={"ranking": "patch"},
    function="probe.analyses.faithfulness.faithfulness:faithfulness",
    result="probe.analyses.faithfulness.result:Faithfulness",
    presenter="probe.analyses.faithfulness.section:FaithfulnessPresenter",
)
