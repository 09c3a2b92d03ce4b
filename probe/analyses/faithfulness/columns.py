"""The columns of the table of faithfulness curves."""

from probe.analyses.patching.columns import EFFECT_COLUMNS

# The columns that identify one panel of the plot, with its curves for top and random components.
PANEL = ["suite", "paradigm", "design", "direction", "intervention", "metric", "method", "sites"]
PANEL += ["among", "sample", "held_out", "seed"]
KEY = [*PANEL, "chosen", "k"]
COLUMNS = [*KEY, *EFFECT_COLUMNS, "added", "components", "shifted_pairs"]
# The `method` of a curve whose heads were named by the user, and not ranked.
GIVEN = "given"
