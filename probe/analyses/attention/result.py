"""The result of `probe.attention`: attention between regions, and what blocking it takes away."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import pandas as pd

from paradigms.errors import OptionError, suggest
from probe.analyses.attention.findings import finding
from probe.analyses.attention.record import PANEL, REGIONS
from probe.core.phrases import span_text
from probe.core.results import Result, one_paradigm, plotted, rows_of, varied

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Attention(Result):
    """The result of `attention`. Printing it shows its `findings`.

    Attributes:
        frame: A row for each paradigm, head and two regions. `good` and `bad` are the share of its
            attention that a token of `from_region` gives to all the tokens of `to_region`, in the
            two sentences. Their `difference` has a 95% interval from `low` to `high`. The region
            "special" holds tokens such as [CLS] and BOS.
        tokens: For one pair of each paradigm, each head's attention `weight` from token to token.
        knockouts: A row for each paradigm, two regions and window of `layers`. `lost` is the share
            of the model's preference, the `gap`, that goes when that attention is blocked. It is
            missing if there is no clear gap. The table is empty if nothing was blocked.
        skipped: The pairs that were left out, wholly or of the knock-outs, with the reason.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> found = probe.attention(model, suite["anaphor_gender"], to_regions="subject")
        >>> found.knockouts[["from_region", "to_region", "layers", "lost"]]
    """

    tokens: pd.DataFrame
    knockouts: pd.DataFrame = field(default_factory=pd.DataFrame)
    skipped: pd.DataFrame
    _drawn_by = "probe.analyses.attention.plots:draw_attention"

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each paradigm, with the window of attention whose blocking takes away most."""
        groups = self.frame.groupby(PANEL, sort=False)
        names = ["suite", "paradigm", *varied(self.frame, PANEL)]
        rows = (finding(own, rows_of(self.knockouts, own, PANEL), names) for _, own in groups)
        return pd.DataFrame(rows)

    def plot_heads(
        self,
        from_region: str,
        to_region: str,
        *,
        paradigm: str | None = None,
        ax: Any = None,
        size: tuple[float, float] | None = None,
    ) -> "Figure":
        """Draw every head's attention from one region to another, good sentence beside bad.

        Args:
            from_region: The region that attends.
            to_region: The region that is attended to.
            paradigm: The paradigm to draw, if there are several.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.

        Returns:
            A new pyplot figure.

        Example:
            >>> found = probe.attention(model, suite["anaphor_gender"], knock_out=False)
            >>> figure = found.plot_heads("pronoun", "subject")
        """
        from probe.analyses.attention.plots import draw_heads  # It imports matplotlib.

        rows = one_paradigm(self.frame, paradigm, PANEL)
        for column, name in zip(REGIONS, (from_region, to_region), strict=True):
            if name not in (known := list(rows[column].unique())):
                raise OptionError(
                    f"This paradigm has no region {name!r}: {suggest(str(name), known)}"
                )
            rows = rows[rows[column] == name]
        return plotted(draw_heads, rows, ax=ax, size=size)

    def plot_tokens(
        self,
        layer: int,
        head: int,
        *,
        paradigm: str | None = None,
        ax: Any = None,
        size: tuple[float, float] | None = None,
    ) -> "Figure":
        """Draw one head's attention from token to token, in both sentences of the example pair.

        Args:
            layer: The head's layer, counted from 0.
            head: Its number in that layer, counted from 0.
            paradigm: The paradigm to draw, if there are several.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.

        Returns:
            A new pyplot figure.

        Example:
            >>> found = probe.attention(model, suite["anaphor_gender"], knock_out=False)
            >>> figure = found.plot_tokens(2, 1)
        """
        from probe.analyses.attention.plots import draw_tokens  # It imports matplotlib.

        rows = one_paradigm(self.tokens, paradigm, [*PANEL, "pair_id"])
        if (own := rows[(rows["layer"] == layer) & (rows["head"] == head)]).empty:
            raise OptionError(
                f"There is no head {layer}.{head} here: the layers are "
                f"{span_text(sorted(rows['layer'].unique()))}, each with heads 0 to "
                f"{rows['head'].max()}."
            )
        return plotted(draw_tokens, own, ax=ax, size=size)

    def _digest(self) -> pd.DataFrame:
        return self.findings

    def _to_draw(self) -> list[object]:
        return [self.frame, self.tokens, self.knockouts]
