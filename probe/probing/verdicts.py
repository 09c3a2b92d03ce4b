"""What one curve shows, beside its baselines. This takes arrays, and knows nothing of stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probe.intervals import FEWEST_CLUSTERS, clearly_ahead
from probe.probing.outcomes import PAIRS, Floats
from probe.probing.splits import Indices

ENCODED, WITHHELD, NOT_FOUND = "encoded", "withheld", "not found"
SURFACE, ARCHITECTURE = "explained by surface form", "explained by the architecture"

BASELINES = ("untrained", "surface", "permuted")


class Others(NamedTuple):
    """The outcomes of a probe that was trained on so many paradigms of the other phenomena."""

    outcomes: Floats
    paradigms: int


@dataclass(frozen=True)
class Curve:
    """A cell is a layer, or one head of a layer, in the order of the layers.

    `outcomes` has axes (cell, pair, measure) for the model and each baseline. `unit` says what
    `units` number.
    """

    layers: Sequence[int]
    outcomes: Mapping[str, Floats]
    measure: int
    chance: Floats
    units: Indices
    unit: str
    others: Others | None = None

    def values(self, features: str) -> Floats:
        return self.outcomes[features][..., self.measure]

    def beats(self, first: Floats, *rivals: Floats) -> NDArray[np.bool_]:
        """The cells at which `first` is above every rival, with 95% confidence for all at once."""
        return clearly_ahead(np.array([first - rival for rival in rivals]), self.units)


def judge(curve: Curve) -> dict[str, Any]:
    model, chance = curve.values("model"), float(curve.chance.mean())
    baselines = {name: curve.values(name) for name in BASELINES if name in curve.outcomes}
    means = {name: values.mean(axis=1) for name, values in {"model": model, **baselines}.items()}
    clear, peak = curve.beats(model, curve.chance, *baselines.values()), means["model"].argmax()
    row: dict[str, Any] = {name: values.max() for name, values in means.items()}
    row |= {"chance": chance, "units": len(set(curve.units)), "peak_layer": curve.layers[peak]}
    if curve.beats(model, curve.chance).any():
        risen = means["model"] - chance >= 0.9 * (means["model"][peak] - chance)
        row["saturation_layer"] = curve.layers[risen.argmax()]
    if curve.others is not None:
        row["others_pair_accuracy"] = curve.others.outcomes[peak, :, PAIRS].mean()
    if not clear.any():
        return row | _unclear(curve, row)
    first = int(clear.argmax())
    rivals = {"chance": chance} | {name: means[name][first] for name in baselines}
    rival = max(rivals, key=lambda name: rivals[name])
    reason = (
        f"At layer {curve.layers[first]} the probe first beats chance and every baseline clearly, "
        f"with {means['model'][first]:.2f} against {rivals[rival]:.2f} ({rival})"
    )
    if "untrained" not in baselines:
        way_out = "but random weights might do as well: cache the untrained twin"
        return row | {"verdict": WITHHELD, "reason": f"{reason}, {way_out}."}
    row |= {"verdict": ENCODED, "onset_layer": curve.layers[first]}
    if curve.others is not None:
        # By rank, since a threshold need not carry over from other phenomena.
        ahead = curve.beats(curve.outcomes["model"][..., PAIRS], curve.others.outcomes[..., PAIRS])
        row["specific"] = bool((clear & ahead).any())
        beats = "also beats" if row["specific"] else "does not clearly beat"
        elsewhere = f"{curve.others.paradigms} paradigm(s) of other phenomena"
        reason += f"; it {beats} a probe trained on {elsewhere}"
    return row | {"reason": f"{reason}."}


def _unclear(curve: Curve, best: Mapping[str, Any]) -> dict[str, str]:
    if best["units"] < FEWEST_CLUSTERS:
        reason = f"{best['units']} held-out {curve.unit} can show nothing"
        reason += f": use {FEWEST_CLUSTERS} or more."
        return {"verdict": WITHHELD, "reason": reason}
    rival = "every baseline" if "saturation_layer" in best else "chance"
    own = f"the model's {best['model']:.2f} is not clearly above {rival} at any layer"
    if curve.beats(curve.values("surface")[:1], curve.chance).any():
        twin = f", random weights reach {best['untrained']:.2f}" if "untrained" in best else ""
        reason = f"N-grams alone reach {best['surface']:.2f}{twin}, and {own}."
        return {"verdict": SURFACE, "reason": reason}
    if "untrained" in best and curve.beats(curve.values("untrained"), curve.chance).any():
        reason = f"Random weights reach {best['untrained']:.2f}, and {own}."
        return {"verdict": ARCHITECTURE, "reason": reason}
    reason = f"At its best, {own}"
    if best["units"] < 10:
        reason += f"; with {best['units']} held-out {curve.unit}, little could be, so add more"
    return {"verdict": NOT_FOUND, "reason": f"{reason}."}
