"""Lay out a patching map as a coloured table for the HTML report, with notes to go under it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.colors import to_hex

from probe.analyses.patching.maps import EffectMap
from probe.analyses.patching.summary import PREVIEW_BELOW
from probe.core.plotting import DIVERGING


class TableCell(NamedTuple):
    """One cell of a patching map as the HTML report shows it.

    Attributes:
        text: The effect, rounded.
        bounds: The bounds of its 95% interval.
        title: The tooltip.
        colour: The background colour.
        dark: Whether that colour is so dark that the text must be white.
        marks: CSS classes: "fixed" if the effect is known in advance, and "exact" for a cell that
            was patched exactly among estimated ones.
    """

    text: str = ""
    bounds: Sequence[str] = ()
    title: str = ""
    colour: str = ""
    dark: bool = False
    marks: str = ""


def map_table(found: EffectMap) -> dict[str, Any]:
    """Return what the report's template needs to show a map: its layers, cells and notes."""
    cells = {(c["row"], c["layer"]): _cell(c, found) for c in found.cells.to_dict("records")}
    grid = found.grid
    rows = {
        row: [cells.get((row, layer), TableCell()) for layer in grid.columns] for row in grid.index
    }
    return {"map": found, "layers": grid.columns, "rows": rows, "notes": notes(found)}


def _cell(cell: dict[str, Any], found: EffectMap) -> TableCell:
    """Format one cell's effect for the report, coloured by its size."""
    if not cell["pairs"]:
        return TableCell("–", title="Not defined: the region is empty in one of the two inputs")
    title = f"{cell['restored']:z.3f} {found.scale}, {cell['pairs']} pairs"
    exact = cell["patched_exactly"] and not found.exact
    marks = " ".join(["fixed"] * cell["fixed"] + ["exact"] * exact)
    more = ", fixed by the design" * cell["fixed"] + ", patched exactly" * exact
    if pd.isna(cell["value"]):
        return TableCell(
            "n/a", title=f"{title}, whose gap is not clearly positive{more}", marks=marks
        )
    bounds = [f"{cell[name]:z.2f}" for name in ("low", "high") if not pd.isna(cell[name])]
    interval = f" (95% interval {' to '.join(bounds)})" if bounds else ""
    title = f"{cell['row']}, layer {cell['layer']}: {cell['value']:z.2f}{interval}; {title}"
    strength = min(max(cell["value"] / found.limit, -1.0), 1.0)
    colour = to_hex(DIVERGING(0.5 + strength / 2))
    text, dark = f"{cell['value']:z.2f}", abs(strength) > 0.6
    return TableCell(text, bounds, title + more, colour, dark, marks)


def notes(found: EffectMap) -> list[str]:
    """Write the sentences that go under a map in the report, on how to read it and its limits."""
    return [*_gap(found), *_pairs(found), *_cells(found), *([] if found.exact else _check(found))]


def _gap(found: EffectMap) -> Iterator[str]:
    """Yield the notes on how much higher the metric is for the grammatical input."""
    whole, form = found.whole, ".3g" if found.own_metric else ".2f"
    gap = (whole["source"] - whole["base"]) * (1 if found.verb == "restore" else -1)
    text = f"{gap:{form}}"
    if not pd.isna(whole["gap_low"]):
        text += f" [{whole['gap_low']:{form}}, {whole['gap_high']:{form}}]"
    if found.own_metric:
        yield f"Under your metric, the grammatical input minus the other one is {text}."
    elif found.design == "crossed":
        yield f"The cue moves the log-odds of the two targets by {text} nats."
    elif found.design == "continuation":
        yield (
            "Against another pair's context, the pair's own moves the log-odds of its two "
            f"continuations by {text} nats."
        )
    elif found.design == "critical":
        yield f"The critical region's surprisal is lower in the good condition by {text} nats."
    else:
        yield (
            "On the shared tokens, the grammatical sentence's log-probability minus the other's is "
            f"{text} nats. The remaining tokens add {whole['rest']:.2f} to that difference."
        )
    if not found.in_shares:
        yield f"That gap is not clearly positive, so cells give {found.scale}, not shares."
    if "ablation" in found.way:
        yield "Ablation removes more than the contrast, so a share can far exceed 1."


def _pairs(found: EffectMap) -> Iterator[str]:
    """Yield the notes on pairs that limit what a map shows, such as those of unequal length."""
    whole, pairs = found.whole, found.pairs
    if found.preview:
        yield f"This is only a preview: a finding needs at least {PREVIEW_BELOW} pairs."
    if count := whole["shifted_pairs"]:
        yield (
            f"In {count:.0f} of {pairs} pairs, tokens stand at different positions in the two "
            "inputs. A patch may then restore only their position, so the map shows those pairs "
            "but no finding rests on them."
        )
    if count := whole["unequal_pairs"]:
        yield (
            f"Token counts differ in {count} of {pairs} pairs, where patching “all” the regions "
            "need not restore the whole gap before the last layer."
        )
    if count := whole["split_target_pairs"]:
        yield (
            f"In {count} of {pairs} pairs a target has several tokens. Only the tokens before the "
            "target are patched, so even “all” restores less than the whole gap in late layers."
        )
    if count := whole["punctuation_pairs"]:
        yield f"In {count} of {pairs} pairs the metric is read only on punctuation."
    if found.cells["pairs"].where(lambda counts: counts > 0).nunique() > 1:
        yield "Not all pairs have the same regions, so the rows rest on different pairs."


def _cells(found: EffectMap) -> Iterator[str]:
    """Yield the notes on which cells a map shows, and on what its hatching and intervals mean."""
    if found.size > len(found.cells):
        yield f"These are the {len(found.cells)} strongest neurons."
    if found.cells["fixed"].any():
        yield "Hatched cells are fixed by the design: they would look the same in any model."
    if found.earlier:
        yield (
            "An earlier release stored this map, and its intervals do not cover the choice of "
            "words: patch again to renew it."
        )


def _check(found: EffectMap) -> Iterator[str]:
    """Yield the notes on how attribution's estimates fared when checked against exact patches."""
    r, low, error = found.check
    text = "" if pd.isna(r) else f"r = {r:.2f}, "
    text += "" if pd.isna(low) or found.earlier else f"lower bound {low:.2f}, "
    text += f"relative error {error:.2f}"
    if found.failed_check:
        yield f"The estimates failed their check against exact patching ({text})."
        if found.cells["patched_exactly"].any():
            yield "Framed cells were then patched exactly on all pairs: trust only those."
    elif found.earlier:
        yield (
            f"The estimates passed only the earlier check of a few cells ({text}), which can pass "
            "a poor map."
        )
    else:
        yield f"The estimates passed their check against exact patching ({text})."
