"""Put what a patching map shows into a phrase, its *finding*, that claims no more than the data do.

Denoising shows that a region is sufficient, so the finding says that it *carries* the contrast.
Noising and ablation show that it *is needed*. Neither is said of a cell whose effect is known in
advance, nor on the evidence of pairs whose tokens stand at different positions in the two inputs.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import pandas as pd

from activations.sites import unit_of
from paradigms.regions import ALL
from probe.analyses.patching.columns import MAP
from probe.analyses.patching.map_cells import MapCells
from probe.analyses.patching.summary import smallest_gap

# A finding names a region at the layers where its effect is at least this share of the gap.
_LEAST_SHARE = 1 / 3
MEANINGS = {
    "restore": "A region “carries” the contrast where patching it alone restores a third or more "
    "of the gap. That shows that the region is sufficient, but not that it is needed.",
    "remove": "A region “is needed” where replacing it alone removes a third or more of the gap.",
}
# What is said in place of a finding, for each design or a user's own metric. The first phrase is
# for a model that clearly prefers the ungrammatical input, the second for no clear preference.
_NO_GAP = {
    "pair": (
        "on the shared tokens, the model prefers the ungrammatical sentence",
        "on the shared tokens, the model prefers neither sentence clearly",
    ),
    "crossed": (
        "the cue moves the model toward the ungrammatical form",
        "the cue does not clearly change which form the model prefers",
    ),
    "critical": (
        "the critical region is more surprising in the good condition",
        "the critical region is not clearly less surprising in the good condition",
    ),
    "continuation": (
        "the pair's own context moves the model toward the ungrammatical form",
        "the pair's own context does not clearly change which form the model prefers",
    ),
    "own": (
        "your metric is higher for the ungrammatical input",
        "your metric is not clearly higher for the grammatical input",
    ),
}


class EffectMap(MapCells):
    """One paradigm's patching effects at one site, together with what they show in words."""

    @property
    def finding(self) -> str:
        """A phrase for what the map shows, with caveats in brackets, or why it shows nothing."""
        return (caution(self) or _reading(self)) + self.caveats

    @property
    def caveats(self) -> str:
        """What limits the finding, each in brackets."""
        limits = [*([] if caution(self) else _grounds(self)), *_flags(self)]
        return "".join(f" ({text})" for text in limits)

    @property
    def summary(self) -> str:
        """The finding, preceded by the site and the way of patching if those are unusual."""
        return ": ".join([*self.unusual, self.finding])


def maps(effects: pd.DataFrame) -> list[EffectMap]:
    """Split a table of effects into maps, one for each paradigm, site and way of patching."""
    return [EffectMap(cells) for _, cells in effects.groupby(MAP, sort=False, dropna=False)]


def leading_maps(effects: pd.DataFrame) -> dict[tuple[str, str], EffectMap]:
    """Choose the map that represents each paradigm, and return them by (suite, paradigm).

    A map of the denoised residual stream is preferred. Ties are settled by `MapCells.merit`.
    """
    ranked = sorted(maps(effects), key=lambda found: (-len(found.unusual), found.merit))
    return {(found.suite, found.paradigm): found for found in ranked}


def caution(found: EffectMap) -> str | None:
    """Return the reason why a patching map cannot support a finding, or None if it can."""
    whole = found.whole
    if found.preview:
        return found.standing
    if not found.in_shares:
        wrong = whole["gap_high"] < -smallest_gap(whole["metric"], whole["base"], whole["source"])
        return _NO_GAP["own" if found.own_metric else found.design][not wrong]
    if found.open_cells.empty:
        if (found.cells["row"] == ALL).all():
            return "no single region was patched"
        return "every cell that was patched would have the same effect in any model"
    if found.failed_check and not found.cells["patched_exactly"].any():
        return "attribution failed its check"
    if found.evidence.empty and whole["shifted_pairs"]:
        return (
            f"tokens change position in {whole['shifted_pairs']:.0f} of {found.pairs} pairs, so a "
            "patch may restore only their position"
        )
    if found.evidence.empty:
        return "too few pairs have a region whose effect depends on what the model has learned"
    if found.evidence["free_effect"].isna().all():
        left_out = "tokens change position" if whole["shifted_pairs"] else "the effect is fixed"
        return f"there is no clear gap without the pairs in which {left_out}"
    return None


def names_regions(found: EffectMap) -> bool:
    """Tell whether a map's finding names a region that carries the contrast or is needed for it."""
    return found.site == "resid" and not caution(found) and not _strong(found).empty


def _strong(found: EffectMap) -> pd.DataFrame:
    """Return the cells whose effect is clearly above zero and at least a third of the gap."""
    cells = found.evidence
    return cells[(cells["free_low"] > 0) & (cells["free_effect"] >= _LEAST_SHARE)]


def _reading(found: EffectMap) -> str:
    """Word a map's finding: the residual stream's strong regions, or else the strongest cell."""
    if found.site == "resid":
        return _route(found)
    clear = found.evidence[found.evidence["free_low"] > 0]
    if clear.empty:
        return f"no single cell clearly {found.verb}s any of the gap"
    top = clear.iloc[0]
    name = top["row"] if unit_of(found.site) else _region_name(top["row"])
    # Even a map that passed its check may rank two close cells the wrong way round.
    adjective = "clear" if top["patched_exactly"] else "estimated"
    return (
        f"{name} at layer {top['layer']} has the largest {adjective} effect, and {found.verb}s "
        f"{top['free_effect']:.0%} of the gap"
    )


def _route(found: EffectMap) -> str:
    """Say which regions have a strong effect at which layers of the residual stream.

    For example: “subject” carries it up to layer 8, and “marker” from layer 9.
    """
    verb = "carries it" if found.verb == "restore" else "is needed"
    if not (stretches := strong_stretches(found)):
        return f"no single region clearly {found.verb}s a third of the gap"
    *first, last = (
        f"{_region_name(row)} {f'{verb} ' * (not n)}{layers}"
        for n, (row, layers) in enumerate(stretches.items())
    )
    return ", ".join([*first, f"and {last}"]) if first else last


def strong_stretches(found: EffectMap) -> dict[str, str]:
    """Give each region that has a strong effect, with its layers in words."""
    strong = _strong(found).sort_index().sort_values("layer", kind="stable")
    # "Up to" and "from" imply something about the other layers, so those must have been measured.
    layers = found.open_cells["layer"]
    ends = (layers.min(), layers.max()) if found.complete and not found.failed_check else None
    regions = strong.groupby("row", sort=False)
    return {row: _layers(list(own["layer"]), ends) for row, own in regions}


def _region_name(row: str) -> str:
    return "the whole input" if row == ALL else f"“{row}”"


def _layers(layers: Sequence[int], ends: tuple[int, int] | None) -> str:
    """Put sorted layers into words, as in "at layers 2 to 4 and 7".

    `ends` has the first and last layer that were measured. If it is given, a stretch that reaches
    one of them is worded as "up to layer 4" or "from layer 7".
    """
    runs = groupby(enumerate(layers), key=lambda step: step[1] - step[0])
    spans = [(own[0][1], own[-1][1]) for own in (list(run) for _, run in runs)]
    if len(layers) == 1:
        return f"at layer {layers[0]}"
    if ends and len(spans) == 1 and spans[0] != ends:
        if layers[0] == ends[0]:
            return f"up to layer {layers[-1]}"
        if layers[-1] == ends[1]:
            return f"from layer {layers[0]}"
    return "at layers " + " and ".join(f"{a} to {b}" if b > a else f"{a}" for a, b in spans)


def _grounds(found: EffectMap) -> Iterator[str]:
    """Yield the caveats for a finding that rests on estimates, or on only some cells or pairs."""
    if found.failed_check:
        count = found.cells["patched_exactly"].sum()
        yield f"attribution failed its check, so this rests on {count} cells patched exactly"
    elif not found.exact:
        weak = ", and passed only the earlier check" * found.earlier
        yield f"estimated by attribution{weak}"
    if not found.complete and not found.failed_check:
        yield "among the cells that were patched"
    if (found.evidence["free_pairs"] < found.evidence["pairs"]).any():
        which = "in which no token changes position"
        which = (
            which if found.whole["shifted_pairs"] else "in which the effect depends on the model"
        )
        yield f"in the {found.evidence['free_pairs'].max():.0f} of {found.pairs} pairs {which}"


def _flags(found: EffectMap) -> Iterator[str]:
    """Yield the caveats that apply to most of a map's pairs, such as measuring only punctuation."""
    flags = {"punctuation": "measured on punctuation", "split_target": "targets of several tokens"}
    if found.earlier and found.preview:
        flags["unequal"] = "unequal lengths: early layers may show only a shift of position"
    for name, text in flags.items():
        if found.whole[f"{name}_pairs"] * 2 > found.pairs:
            yield text
