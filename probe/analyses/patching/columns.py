"""The names of the columns in patching's tables, which are stored in run folders."""

# The columns that identify a map: one paradigm, patched in one way at one site. The column
# "direction" holds the mode, denoising or noising.
MAP = ["suite", "paradigm", "design", "direction", "intervention", "metric", "method"]
MAP += ["estimator", "steps", "site", "along", "sample"]
# The columns that identify a cell within its map.
CELL = ["layer", "head", "neuron", "region"]
KEY = [*MAP, *CELL]
# The columns that decide what a paradigm's regions and inputs are.
EXAMPLE = ["suite", "paradigm", "design", "metric"]
PAIR_COLUMNS = [*KEY, "pair_id", "couple", "base", "source", "patched", "exact", "rest", "unequal"]
PAIR_COLUMNS += ["punctuation_only", "split_target", "complete", "region_order"]
PAIR_COLUMNS += ["units", "shifted", "fixed", "estimate", "patched_exactly"]
CHECK_COLUMNS = ["check_r", "check_error", "check_passed", "check_r_low", "check_patches"]
# An effect with the bounds of its interval: as a share of the gap, and in the metric's own units.
SHARES, NATS = ["effect", "low", "high"], ["restored", "restored_low", "restored_high"]
EFFECT_COLUMNS = ["base", "source", "patched", *SHARES, "pairs", *NATS, "gap_low", "gap_high"]
EFFECT_COLUMNS += ["status", "preview"]
# In an example, this stands for a token that a masked model is to fill in.
BLANK = "＿"
