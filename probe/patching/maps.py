"""One paradigm's cells at one site, with what may and may not be read from them."""

import math
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import pandas as pd

from paradigms.regions import ALL
from probe.patching.summary import MAP, PREVIEW_BELOW, smallest_gap

_MOST_NEURONS = 24


def standing(pairs: int) -> str:
    text = f"{pairs} {'pair' if pairs == 1 else 'pairs'}"
    return f"preview ({text})" if pairs < PREVIEW_BELOW else text


def maps(effects: pd.DataFrame) -> list["EffectMap"]:
    return [EffectMap(cells) for _, cells in effects.groupby(MAP, sort=False, dropna=False)]


def leading_maps(effects: pd.DataFrame) -> dict[tuple[str, str], "EffectMap"]:
    """One for each paradigm: of denoised resid if there is one, and then of most merit."""
    ranked = sorted(maps(effects), key=lambda found: (-len(found.unusual), found.merit))
    return {(found.suite, found.paradigm): found for found in ranked}


class Stretch(NamedTuple):
    """Consecutive layers at which one row restores most."""

    row: str
    start: int
    end: int


class EffectMap:
    def __init__(self, cells: pd.DataFrame) -> None:
        self._whole = whole = cells[cells["region"] == ALL].iloc[0]  # It has every pair.
        self.suite: str = whole["suite"]
        self.paradigm: str = whole["paradigm"]
        self.site: str = whole["site"]
        self.exact: bool = whole["method"] == "exact"
        self.design: str = whole["design"]
        self.along = not pd.isna(whole["along"])
        ablation = whole["intervention"] != "interchange"
        self.way: str = f"{whole['intervention']} ablation" if ablation else whole["direction"]
        self._own_metric = whole["metric"].startswith("custom:")
        self.way += f", {whole['metric']}" if self._own_metric else ""
        self.method = "exact" if self.exact else f"{whole['estimator']} attribution"
        self.method += f", {self.design} design, {self.way}" + ", along a direction" * self.along
        self.pairs = int(whole["pairs"])
        self.preview = self.pairs < PREVIEW_BELOW
        self.in_shares: bool = whole["status"] == "share"
        self._verb = "restore" if whole["direction"] == "denoising" else "remove"
        self.scale = "units" if self._own_metric else "nats"
        self.unit = f"{'share' if self.in_shares else self.scale} {self._verb}d"
        self._cells = cells
        # Layers that were patched in separate calls have a check each, and the worst one counts.
        self.failed_check = not self.exact and not cells["check_passed"].fillna(False).all()

    @cached_property
    def cells(self) -> pd.DataFrame:
        """What to draw, by `row` and `layer`: regions, or each head or neuron over all regions."""
        cells = self._cells.assign(row=self._cells["region"])
        if self.site in ("head", "neuron"):
            cells = cells[cells["region"] == ALL]
            if self.site == "neuron":
                strongest = cells.loc[cells["restored"].abs().nlargest(_MOST_NEURONS).index]
                cells = strongest.sort_values(["layer", "neuron"])
            cells = cells.assign(
                row=f"{self.site} " + cells[self.site].astype("string").fillna(ALL)
            )
        if self.in_shares:
            return cells.assign(value=cells["effect"])
        nats = {"value": "restored", "low": "restored_low", "high": "restored_high"}
        return cells.assign(**{name: cells[column] for name, column in nats.items()})

    @property
    def grid(self) -> pd.DataFrame:
        grid = self.cells.pivot(index="row", columns="layer", values="value")
        return grid.loc[self.cells["row"].unique()]

    @property
    def limit(self) -> float:
        """The end of a colour scale that is centred on zero."""
        if self.in_shares and self.site == "resid":
            return 1.0
        return max(float(self.cells["value"].abs().fillna(0).max()), 1e-3)

    @property
    def standing(self) -> str:
        """How much the map rests on, for its title."""
        return standing(self.pairs) + ", failed its check" * self.failed_check

    @property
    def caution(self) -> str | None:
        """Why the map cannot support a conclusion, if it cannot."""
        if self.preview:
            return self.standing
        if not self.in_shares:
            whole = self._whole
            where = " on the shared tokens" * (self.design == "pair")
            if whole["gap_high"] < -smallest_gap(whole["metric"], whole["base"], whole["source"]):
                return f"the bad side leads{where}"
            return f"no clear gap to {self._verb}{where}"
        return "attribution failed its check" if self.failed_check else None

    @property
    def finding(self) -> str:
        """The region that matters most at each layer, or the reason why there is no finding."""
        return (self.caution or self._reading()) + "".join(f" ({text})" for text in self.flags)

    @property
    def summary(self) -> str:
        return ": ".join([*self.unusual, self.finding])

    @property
    def merit(self) -> tuple[bool, float, bool, int]:
        """Of a paradigm's maps, the greatest is shown: sound, wide, exact, and on many pairs.

        What it found does not count, or a lucky small sample would displace a large one.
        """
        width = math.inf if self._complete else len(self.cells)
        return not (self.preview or self.failed_check), width, self.exact, self.pairs

    @property
    def flags(self) -> list[str]:
        """What holds for most of its pairs, and limits what can be read from it."""
        flags = {
            "punctuation": "measured on punctuation",
            "split_target": "targets of several tokens",
            "unequal": "unequal lengths: early layers may show only a shift of position",
        }
        return [
            text for name, text in flags.items() if self._whole[f"{name}_pairs"] * 2 > self.pairs
        ]

    @property
    def unusual(self) -> list[str]:
        """How it differs from a map of denoised resid."""
        how = [self.site, self.way, *["along a direction"] * self.along]
        return [word for word in how if word not in ("resid", "denoising")]

    @cached_property
    def route(self) -> list[Stretch]:
        """Of a whole map of resid. Any other has none."""
        return self._stretches() if self.site == "resid" and self._complete else []

    @property
    def route_is_simple(self) -> bool:
        """It runs from the first layer to the last, and does not return to where it began."""
        route, layers = self.route, self.cells["layer"]
        if not route or (route[0].start, route[-1].end) != (layers.min(), layers.max()):
            return False
        return route[0].row != route[-1].row or len({own.row for own in route}) == 1

    @property
    def _complete(self) -> bool:
        return bool(self._cells["complete"].any())

    @cached_property
    def _candidates(self) -> pd.DataFrame:
        """The cells that are clearly above zero, the strongest first."""
        parts = self.cells[self.cells["row"] != ALL]
        cells = self.cells if parts.empty and self.site != "resid" else parts
        cells = cells[~cells["preview"] & (cells["low"] > 0)]
        return cells.sort_values("value", ascending=False, kind="stable")

    def _stretches(self) -> list[Stretch]:
        leaders = self._candidates.drop_duplicates("layer").sort_values("layer")
        steps = enumerate(zip(leaders["row"], leaders["layer"], strict=True))
        stretches = groupby(steps, key=lambda step: (step[1][0], step[1][1] - step[0]))
        spans = [(row, [layer for _, (_, layer) in run]) for (row, _), run in stretches]
        return [Stretch(row, layers[0], layers[-1]) for row, layers in spans]

    def _reading(self) -> str:
        if self.site == "resid" and (self.cells["row"] == ALL).all():
            return "no single region was patched"
        if self._candidates.empty:
            text = f"no single cell {self._verb}s it"
        elif self.site == "resid":
            text = ", ".join(f"{row} {a}" + f"–{b}" * (b > a) for row, a, b in self._stretches())
        else:
            top = self._candidates.iloc[0]
            text = f"{top['row']} at layer {top['layer']} {self._verb}s most ({top['value']:.2f})"
        return text + ("" if self._complete else " (of the cells patched)")

    @property
    def notes(self) -> list[str]:
        whole = self._whole
        gap = (whole["source"] - whole["base"]) * (1 if self._verb == "restore" else -1)
        form = ".3g" if self._own_metric else ".2f"
        text = f"{gap:{form}}"
        if not pd.isna(whole["gap_low"]):
            text += f" [{whole['gap_low']:{form}}, {whole['gap_high']:{form}}]"
        if self._own_metric:
            notes = [f"Under your metric, the good side leads by {text}."]
        elif self.design == "crossed":
            notes = [f"The cue moves the log-odds of the two targets by {text} nats."]
        else:
            notes = [
                f"On the shared tokens, good minus bad is {text} nats; the other tokens make up "
                f"{whole['rest']:.2f} more."
            ]
        if "ablation" in self.way:
            notes.append("Ablation removes more than the contrast, so a share can far exceed 1.")
        if self.site == "neuron" and len(self._cells[self._cells["region"] == ALL]) > _MOST_NEURONS:
            notes.append(f"These are the {_MOST_NEURONS} strongest neurons.")
        if self.preview:
            notes.append(f"A preview: fewer than {PREVIEW_BELOW} pairs yield no finding.")
        if not self.in_shares:
            notes.append(
                f"That gap is not clearly positive, so cells give {self.scale}, not shares."
            )
        if count := whole["unequal_pairs"]:
            notes.append(
                f"Token counts differ in {count} of {self.pairs} pairs. There, “all” need not "
                "reach 1 before the last layer, and early layers include a shift of position."
            )
        if count := whole["split_target_pairs"]:
            notes.append(
                f"In {count} of {self.pairs} pairs a target has several tokens. Cells end before "
                "it, so they miss what reaches its later tokens directly: even “all” falls short "
                "of 1 in late layers, and in the last."
            )
        if count := whole["punctuation_pairs"]:
            notes.append(f"In {count} of {self.pairs} pairs the metric is only punctuation.")
        if self.cells["pairs"].where(lambda pairs: pairs > 0).nunique() > 1:
            notes.append("Pairs are cut in different ways, so rows rest on different pairs.")
        if not self.exact:
            verdict = "failed: patch exactly instead" if self.failed_check else "passed"
            notes.append(f"Its check against exact patching ({self.agreement}) {verdict}.")
        return notes

    @property
    def agreement(self) -> str:
        r, error = self._cells["check_r"].min(), self._cells["check_error"].max()
        return ("" if pd.isna(r) else f"r = {r:.2f}, ") + f"relative error {error:.2f}"
