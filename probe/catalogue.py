"""The list of pairprobe's analyses. A new analysis adds its record here, and nothing elsewhere."""

from probe.analyses.attention.record import RECORD as ATTENTION
from probe.analyses.circuits.record import RECORD as CIRCUITS
from probe.analyses.directions.record import RECORD as DIRECTIONS
from probe.analyses.erasure.record import RECORD as ERASURE
from probe.analyses.faithfulness.record import RECORD as FAITHFULNESS
from probe.analyses.interchange.record import RECORD as INTERCHANGE
from probe.analyses.knockouts.record import RECORD as KNOCKOUTS
from probe.analyses.lens.record import RECORD as LENS
from probe.analyses.patching.record import RECORD as PATCHING
from probe.analyses.paths.record import RECORD as PATHS
from probe.analyses.probing.record import RECORD as PROBING
from probe.analyses.probing.regression.record import RECORD as REGRESSION
from probe.analyses.scoring.items.record import RECORD as SURPRISAL
from probe.analyses.scoring.record import RECORD as SCORING
from probe.analyses.transfer.record import RECORD as TRANSFER
from probe.core.analysis import REPORT_WRITERS, register


def install() -> None:
    """Tell the lower layers which analyses exist, and how a run folder's report is kept current."""
    register(SCORING, SURPRISAL, PROBING, REGRESSION, TRANSFER, DIRECTIONS)
    register(PATCHING, FAITHFULNESS, INTERCHANGE, ERASURE)
    register(LENS, ATTENTION, KNOCKOUTS, CIRCUITS, PATHS)
    REPORT_WRITERS[:] = ["probe.reporting.page:write_report"]
