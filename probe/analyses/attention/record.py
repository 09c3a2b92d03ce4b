"""The record of attention, which run folders, the report, grids and the command line read."""

from probe.analyses.patching.record import DESIGN
from probe.core.analysis import Analysis, Table
from probe.core.options import LAYERS, Option

# The columns that identify one paradigm's results.
PANEL = ["suite", "paradigm", "design", "sample"]
REGIONS = ["from_region", "to_region"]
# In a knock-out, this name stands for the tokens at which the model's prediction is read.
PREDICTION = "prediction"
WINDOW = 3

RECORD = Analysis(
    name="attention",
    summary="Measure attention between regions, and block it to see whether the model needs it.",
    options=(
        LAYERS,
        Option("example", str, "Keep the token-level attention of the pair with this id."),
        Option("knock_out", bool, "Block attention between regions too.", True),
        Option(
            "from_regions",
            str,
            "Block the attention that this region pays, or all. The default is prediction, which "
            "is the token at which the model chooses.",
            many=True,
            flags="--from",
        ),
        Option(
            "to_regions",
            str,
            "Block attention to this region. The default is each region in turn.",
            many=True,
            flags="--to",
        ),
        Option("window", int, "Block attention in so many layers at a time.", WINDOW),
        DESIGN,
    ),
    tables={
        "frame": Table("attention", [*PANEL, "layer", "head", *REGIONS]),
        "tokens": Table(
            "attention_tokens",
            [*PANEL, "pair_id", "side", "layer", "head", "from_position", "to_position"],
            detail=True,
        ),
        "knockouts": Table("attention_knockouts", [*PANEL, *REGIONS, "layers"], optional=True),
    },
    skipped_as="attention",
    function="probe.analyses.attention.attention:attention",
    result="probe.analyses.attention.result:Attention",
    presenter="probe.analyses.attention.section:AttentionPresenter",
)
