"""Say which attention a paradigm needs, and choose a head to show. This needs no model."""

from typing import Any

import pandas as pd

from paradigms.regions import SPECIAL
from probe.analyses.attention.record import REGIONS

# Attention is said to be needed if blocking it clearly takes away this share of the preference.
_LEAST_LOSS = 1 / 3


def finding(masses: pd.DataFrame, knockouts: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    """Give one paradigm's row of `Attention.findings`, which starts with the columns `names`."""
    if (best := _strongest(knockouts)) is not None:
        text = (
            f"blocking attention from “{best['from_region']}” to “{best['to_region']}” in "
            f"{_layers(best)} takes away {best['lost']:.0%} of the preference "
            f"[{best['low']:.0%}, {best['high']:.0%}]"
        )
    elif knockouts.empty:
        text = "none, since attention was not knocked out, and its weight alone shows nothing"
    elif knockouts["preview"].all():
        text = "none, from so few pairs"
    elif knockouts["lost"].isna().all():
        text = "none, since the model has no clear preference to lose"
    else:
        text = "no knock-out clearly takes away a third of the preference"
    row = {name: masses[name].iloc[0] for name in names}
    return row | {
        "pairs": (knockouts if len(knockouts) else masses)["pairs"].max(),
        "finding": text,
    }


def telling_head(masses: pd.DataFrame, knockouts: pd.DataFrame) -> tuple[tuple[int, int], str]:
    """Choose a head to show, and say why. If a knock-out matters, it is one of those blocked."""
    ends = masses[REGIONS]
    between = masses[(ends[REGIONS[0]] != ends[REGIONS[1]]) & (ends != SPECIAL).all(axis=1)]
    rows = between if len(between) else masses
    strength, why = rows["difference"].abs(), "whose attention differs most between good and bad"
    if (best := _strongest(knockouts)) is not None:
        within = rows["layer"].between(best["first_layer"], best["last_layer"])
        if len(own := rows[within & (rows["to_region"] == best["to_region"])]):
            strength = own["good"]
            why = f"which attends most to “{best['to_region']}” in {_layers(best)}"
    return tuple(rows.loc[strength.idxmax(), ["layer", "head"]]), why


def _strongest(knockouts: pd.DataFrame) -> pd.Series | None:
    """Give the knock-out that takes away most, among the narrowest that clearly take away much."""
    if knockouts.empty or knockouts["preview"].all():
        return None
    clear = knockouts[(knockouts["low"] > 0) & (knockouts["lost"] >= _LEAST_LOSS)]
    span = clear["last_layer"] - clear["first_layer"]
    return None if clear.empty else clear.loc[clear["lost"][span == span.min()].idxmax()]


def _layers(knockout: pd.Series) -> str:
    several = knockout["first_layer"] != knockout["last_layer"]
    return f"{'layers' if several else 'layer'} {knockout['layers']}"
