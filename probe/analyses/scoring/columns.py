"""The columns and labels that several tables of scores share."""

from paradigms.pairs import COLUMNS, KEY_COLUMNS, SIDES

# The columns of the table of tokens that hold text with few distinct values.
TEXT_COLUMNS = [*KEY_COLUMNS, "side", "text", "region"]

# Whether the good sentence has more tokens than the bad one, as many, or fewer. Liu et al. (2026)
# call these groups D+, D= and D-.
LENGTH_GROUPS = {"longer": 1, "equal": 0, "shorter": -1}

# The names that a user's own column cannot keep, since a table of scores or of a grid has them.
_TAKEN = {*COLUMNS, "link", "alpha", "beta", "gamma", "outcome", "indistinguishable", "units"}
_TAKEN |= {f"{own}_{side}" for own in ("lp", "tokens", "score", "unknown") for side in SIDES}
_TAKEN |= {"unigram_good", "unigram_bad", "region", "row", "model", "revision", "data", "part"}
_TAKEN |= {"overall", "accuracy", "low", "high", "human", "pairs", "correct", "ties", "paradigms"}
_TAKEN |= {"average", "without", "precision"}
# The tables of items have these too.
_OF_ITEMS = {"item", "condition", "region_number", "text", "surprisal", "tokens", "shared"}
_OF_ITEMS |= {"sentence", "lp", "score", "unknown", "prediction", "holds", "items"}


def own_name(name: str, *, of_items: bool = True) -> str:
    """Give the name of a user's column in our tables, where one of ours may have its own."""
    return f"{name}_given" if name in _TAKEN or (of_items and name in _OF_ITEMS) else name


def bounded(*names: str) -> list[str]:
    """List each column name followed by the names of its interval's bounds, `_low` and `_high`."""
    return [f"{name}{end}" for name in names for end in ("", "_low", "_high")]
