"""The result of a sweep: probe accuracies by layer, and the verdicts on them."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from math import nan
from typing import TYPE_CHECKING, Any, Literal, get_args

import pandas as pd

from paradigms.errors import DataError, OptionError, one_of
from probe.analyses.probing.columns import PANEL, TABLES, key_of
from probe.analyses.probing.verdict_names import AT_MOST, EARLIER_RULE
from probe.analyses.scoring.result import Scores
from probe.core.results import Result, plotted, require_same_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_WHOLE = ("head", "onset_layer", "saturation_layer", "decodable_layer", "reference_layer")
_TYPES = dict.fromkeys(_WHOLE, "Int64") | {"specific": "boolean", "reference": "string"}

_EARLIER = (
    "Some verdicts here were made under the earlier rule, which placebos pass too. Its “encoded” "
    "shows only that a contrast is decodable. For new verdicts, rerun `pairprobe score --cache` "
    "into this folder, and then `pairprobe sweep` with the options that gave them."
)

PlotName = Literal["curves", "verdicts", "heads", "neurons", "information"]


def table(name: str, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Make the table that `Probes` has under this name, with all its columns, from its rows."""
    frame = pd.DataFrame(list(rows), columns=[*key_of(name), *TABLES[name][1].split()])
    return frame.astype({column: kind for column, kind in _TYPES.items() if column in frame})


def stored_probes(*, verdicts: pd.DataFrame, **fields: Any) -> "Probes":
    """Make the result from a run folder's tables, adding the tables and columns that those lack.

    A verdict with no `rule` was written by the first release, under the earlier rule. It is not
    changed. Its onset is copied to `decodable_layer`, since that is all that the rule showed.
    """
    frame = verdicts.reindex(columns=table("verdicts", []).columns)
    earlier = frame["rule"].isna()
    frame["decodable_layer"] = frame["decodable_layer"].where(~earlier, frame["onset_layer"])
    frame["rule"] = frame["rule"].fillna(EARLIER_RULE).astype("int64")
    frame = frame.astype({column: kind for column, kind in _TYPES.items() if column in frame})
    empty = {name: table(name, []) for name in ("reference", "neurons", "information")}
    return Probes(verdicts=frame, **empty | fields)


class Probes(Result):
    """The result of `sweep`: probe accuracies by layer, and a verdict on each curve.

    A probe's accuracy alone shows nothing about grammar, so read the verdicts.

    Attributes:
        frame: A row for each curve and layer. `scope_name` is the paradigm or phenomenon, and
            `features` says whether the row is the model's or a baseline's. `accuracy` is the share
            of held-out sentences that are classified right, and `pair_accuracy` the share of pairs
            that are ranked right. Both have 95% intervals.
        verdicts: A row for each of the model's curves, with its `verdict`, the `onset_layer` from
            which that holds, and the `reason` in words. A row whose `rule` is 1 was stored by the
            first release, in which "encoded" meant no more than "decodable" does now.
        neurons: The neurons that a sparse probe uses. It is empty for other probes.
        information: Code lengths and bits gained beyond n-grams, if `information` was set.
        skipped: What could not be probed, with the reason.
        reference: For each layer, how the reference direction ranks the pairs, and how high
            placebos reach along it.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> probes = probe.sweep("runs/first")
        >>> probes.verdicts[["scope_name", "verdict", "onset_layer"]]
    """

    verdicts: pd.DataFrame
    neurons: pd.DataFrame
    information: pd.DataFrame
    skipped: pd.DataFrame
    reference: pd.DataFrame = field(default_factory=lambda: table("reference", []))
    _drawn_by = "probe.analyses.probing.plots:draw_curves"
    _selectable = ("paradigms", "phenomena", "sites", "layers")

    def plot(
        self,
        kind: PlotName = "curves",
        *,
        ax: Any = None,
        size: tuple[float, float] | None = None,
        **selection: Any,
    ) -> "Figure":
        """Draw the result.

        Args:
            kind: "curves" draws accuracy by layer beside the baselines, and "verdicts" the first
                layer of each verdict. "heads" is a map of layers by heads, and needs the site
                "head". "neurons" needs the probe "sparse", and "information" the option of that
                name.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.
            **selection: The `paradigms`, `phenomena`, `sites` or `layers` to draw.

        Returns:
            A new pyplot figure, to show or save.

        Example:
            >>> probes.plot("verdicts").savefig("verdicts.png")
        """
        from probe.analyses.probing import plots as probe_plots

        kind = one_of("plot", kind, get_args(PlotName))
        own = self._selected(**selection)
        rows, needs = {
            "heads": (own.frame[own.frame["head"].notna()], "the site head"),
            "neurons": (own.neurons, "the probe sparse"),
            "information": (own.information, "the information option"),
            "verdicts": (own.verdicts, ""),
        }.get(kind, (own.frame, ""))
        if rows.empty:
            raise OptionError(f"There is nothing to plot as {kind}: sweep with {needs}.")
        return plotted(probe_plots.DRAW[kind], rows, own._readings, ax=ax, size=size)

    def beside(self, scores: Scores) -> "Usage":
        """Set each paradigm's probe and reference direction beside the model's own accuracy.

        Args:
            scores: The same model's scores on the same paradigms.

        Returns:
            A row for each paradigm that was both scored and probed under the split by pair.

        Example:
            >>> probes.beside(scores).plot()
        """
        if not isinstance(scores, Scores):
            raise OptionError(f"Expected the result of score, and not a {type(scores).__name__}.")
        require_same_model(
            self.provenance["model"], scores.provenance["model"], "probes and scores"
        )
        if (frame := usage_table(self, scores)).empty:
            raise DataError("No paradigm was both scored, and probed for grammaticality by pair.")
        return Usage(frame=frame, provenance=self.provenance)

    @property
    def leading(self) -> pd.DataFrame:
        """The one verdict on grammaticality that best stands for each paradigm and phenomenon.

        A paradigm's verdict is under the split by pair, and a phenomenon's under the split by
        paradigm. If there are several, these are preferred in turn: the current rule, the mean of
        resid, a reference, the logistic probe, more layers, more pairs, and the later sweep.
        """
        found = self.verdicts.query("target == 'grammaticality' and split in ('pair', 'paradigm')")
        usual = (found["site"] == "resid") & (found["position"] == "mean")
        ranks = {"usual": usual, "referenced": found["reference"].notna()}
        ranks |= {"logistic": found["probe"] == "logistic", "swept": found["layers"].str.count(" ")}
        ranked = found.assign(**ranks).sort_values(["rule", *ranks, "pairs"], kind="stable")
        return found.loc[ranked.drop_duplicates(PANEL[:3], keep="last").index].sort_index()

    @property
    def cautions(self) -> list[str]:
        """Sentences about what limits the verdicts: the earlier rule, or a missing reference."""
        leading = self.leading
        limits = (reason.partition(AT_MOST)[2] for reason in leading["reason"])
        found = [AT_MOST + limit for limit in dict.fromkeys(limits) if limit]
        return [_EARLIER] * bool((self.verdicts["rule"] == EARLIER_RULE).any()) + found

    @property
    def _readings(self) -> pd.DataFrame:
        """The rows of `reference` to plot: for each curve, those of the sweep with most layers."""
        key = key_of("verdicts")
        fullest = self.verdicts.dropna(subset="reference").sort_values(
            "layers", key=lambda own: own.str.count(" "), kind="stable"
        )
        if self.reference.empty or fullest.empty:
            return self.reference[:0]
        return self.reference.merge(fullest.drop_duplicates(PANEL, keep="last")[key])

    def _digest(self) -> pd.DataFrame:
        varied = [name for name in PANEL[:8] if self.verdicts[name].nunique() > 1]
        names = [name for name in PANEL[:8] if name in (*varied, "scope_name", "split")]
        shown = ["verdict", "onset_layer", "model", "untrained", "surface", "alignment", "placebo"]
        shown += ["rule"] * bool((self.verdicts["rule"] == EARLIER_RULE).any())
        return self.verdicts[[name for name in names if name != "scope"] + shown]

    def _to_draw(self) -> list[object]:
        return [self.frame, self._readings]


class Usage(Result):
    """The result of `Probes.beside`: each paradigm's probe accuracy beside the model's own.

    Both are shares of pairs whose good sentence ranks above the bad one, though a tie counts half
    only for the probe. A `gap` between them is no sign of unused knowledge, because the probe was
    told the labels and does as well on a placebo. Only patching and erasure can show whether the
    model uses a contrast.

    Attributes:
        frame: A row for each paradigm. `accuracy` is the model's, from its scores. `probe` is the
            probe's at its best `layer`, and `placebo_probe` is what such a probe reaches on a
            placebo. `ranked` is the share that the reference direction ranks right without the
            labels, at `reference_layer`.
        provenance: The model, data and settings of the sweep.

    Example:
        >>> probes.beside(scores).frame[["paradigm", "probe", "accuracy"]]
    """

    _drawn_by = "probe.analyses.probing.plots:draw_usage"

    def _digest(self) -> pd.DataFrame:
        shown = ["verdict", "layer", "probe", "reference_layer", "ranked", "accuracy"]
        return self.frame[["suite", "paradigm", *shown]]


def usage_table(probes: Probes, scores: Scores) -> pd.DataFrame:
    """Make the table of `Usage`, which is empty if no paradigm was both probed and scored."""
    leading = probes.leading.query("split == 'pair'").rename(columns={"peak_layer": "layer"})
    model = probes.frame[probes.frame["features"] == "model"]
    key = [name for name in leading if name in model and name not in ("chance", "pairs")]
    peaks = leading[[*key, "verdict", "rule", "reference_layer", "ranked"]].merge(model, on=key)
    # At the site head, take the peak layer's best head.
    peaks = peaks.sort_values("accuracy", kind="stable").drop_duplicates(key, keep="last")
    placebos = probes._readings[[*key, "placebo_probe"]]
    peaks = peaks.merge(placebos, "left", key) if len(placebos) else peaks.assign(placebo_probe=nan)
    names = {"scope_name": "paradigm", "pair_accuracy": "probe", "pair_low": "probe_low"}
    names |= {"pair_high": "probe_high", "pairs": "probed_pairs"}
    evidence = ["rule", "reference_layer", "ranked", "placebo_probe"]
    peaks = peaks[["suite", "verdict", "layer", *names, *evidence]].rename(columns=names)
    behaviour = ["suite", "paradigm", "accuracy", "low", "high", "pairs"]
    frame = scores.accuracy("paradigm")[behaviour].merge(peaks, on=["suite", "paradigm"])
    return frame.assign(gap=frame["probe"] - frame["accuracy"])
