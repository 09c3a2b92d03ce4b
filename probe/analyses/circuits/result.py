"""The result of `probe.circuit`: each paradigm's ranked edges, and what the best restore."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import pandas as pd

from activations.edges import Edge
from paradigms.errors import OptionError, whole_number
from probe.analyses.circuits.record import PANEL
from probe.analyses.circuits.sharing import overlap_table
from probe.analyses.components.circuit import Circuit
from probe.core.results import Result, one_paradigm, plotted, rows_of, varied

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A circuit is large enough if it restores this share of the gap.
ENOUGH = 0.8
# Beyond this effect a circuit does clearly more than the whole model.
_TOO_MUCH = 1.1


def stored_circuits(*, transfer: pd.DataFrame | None = None, **fields: Any) -> "Circuits":
    """Make the result from a run folder's tables, without the tests of circuits since replaced."""
    if transfer is not None:
        current = transfer["circuit"].isin(fields["summary"]["circuit"])
        fields["transfer"] = transfer[current].reset_index(drop=True)
    return Circuits(**fields)


class Circuits(Result):
    """The result of `circuit`. Printing it shows its `findings`.

    Attributes:
        frame: The curve, with a row for each paradigm, number of `edges` (also as a `share` of all)
            and way in which they were `chosen`: "top" or "random". `effect` is the share of the gap
            that they restore on held-out pairs, with its 95% interval from `low` to `high`. It is
            missing if there is no clear gap. `error` is the mean distance of single pairs from the
            whole model's metric, as a share of their mean gap.
        summary: A row for each paradigm, with the same columns at the size of its circuit. `random`
            is the effect of as many random edges, and `left` that of all edges but the circuit's.
            A circuit that was `given` was found for `circuit_paradigm`.
        edges: Each paradigm's leading edges by `rank`. `estimate` and `exact` say how many nats of
            the gap the whole model loses without that edge, by EAP-IG and by exact patching.
        transfer: The effect of each paradigm's circuit, `circuit_paradigm`, on the held-out pairs
            of each `paradigm`. It is empty unless several were run together.
        skipped: A row for each pair that could not be patched, with the reason.
        provenance: The model, data, settings and library versions behind the result.

    Example:
        >>> found = probe.circuit(model, suite, exact=0, prune=False)
        >>> curve = found.frame.query("chosen == 'top'")[["paradigm", "edges", "effect"]]
    """

    summary: pd.DataFrame
    edges: pd.DataFrame
    transfer: pd.DataFrame = field(default_factory=pd.DataFrame)
    skipped: pd.DataFrame
    _drawn_by = "probe.analyses.circuits.plots:draw_circuits"

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each circuit, with its size, its effect, its controls and any `caution`."""
        rows = rows_of(self.summary, self.frame, PANEL)
        columns = ["suite", "paradigm", *["circuit_paradigm"] * bool(self.summary["given"].any())]
        columns += varied(self.summary, PANEL)
        columns += ["pairs", "edges", "share", "heads", "effect", "low", "high"]
        cautions = ["; ".join(_cautions(row)) or None for row in rows.to_dict("records")]
        return rows[[*columns, "random", "left"]].assign(caution=cautions)

    def circuit(self, paradigm: str | None = None, *, edges: int | None = None) -> Circuit:
        """Take one paradigm's circuit, to save it, to knock it out, or to test it on other pairs.

        Args:
            paradigm: The paradigm, if there are several. If it was run in several ways, the last
                is taken.
            edges: How many of the top edges to take. The default is the size in `summary`.

        Returns:
            The `Circuit`.

        Example:
            >>> found = probe.circuit(model, suite, exact=0, prune=False)
            >>> heads = found.circuit("anaphor_gender", edges=30).heads
        """
        summary = self._summary_of(paradigm)
        row, ranked = summary.iloc[0], self._ranked(summary)["edge"]
        size = (
            row["edges"] if edges is None else whole_number("A number of edges", edges, minimum=1)
        )
        if size > len(ranked):
            raise OptionError(
                f"The top {len(ranked):,} edges were kept, and not {size:,}: take fewer, or run "
                "`circuit` again with that many `edges`."
            )
        return Circuit(
            edges=tuple(ranked[:size]),
            suite=row["circuit_suite"],
            paradigm=row["circuit_paradigm"],
            ranked_on=tuple(row["ranked_on"].split()),
            provenance={**self.provenance, "settings": summary[PANEL].to_dict("records")[0]},
        )

    def overlap(self, *, edges: int | None = None) -> pd.DataFrame:
        """Count the heads and the edges that each two paradigms' circuits have in common.

        Chance keeps the layers of both circuits, and draws their heads at random. Heads that serve
        any text beat it too, so compare with the overlap with an unrelated paradigm. A circuit that
        was only tested, with `given`, is left out.

        Args:
            edges: Compare so many top edges of each paradigm. The default is each one's circuit.

        Returns:
            Two rows for each two paradigms: one `of` their heads, and one of their edges. `shared`
            is the count in common, `expected` that by chance, and `p` the chance of as many.

        Example:
            >>> found = probe.circuit(model, suite, exact=0, prune=False)
            >>> found.overlap(edges=30)[["first", "second", "of", "shared", "expected"]]
        """
        ranked = self.summary[~self.summary["given"]]
        last = ranked.drop_duplicates(["suite", "paradigm"], keep="last")
        names = last["suite"] + "/" + last["paradigm"]
        circuits = (self.circuit(name, edges=edges).edges for name in names)
        return overlap_table(last, [[*map(Edge.read, own)] for own in circuits])

    def plot_graph(
        self,
        paradigm: str | None = None,
        *,
        edges: int = 40,
        ax: Any = None,
        size: tuple[float, float] | None = None,
    ) -> "Figure":
        """Draw the strongest paths of one paradigm's circuit, from the embeddings to the logits.

        Args:
            paradigm: The paradigm, if there are several.
            edges: About how many edges to draw.
            ax: The matplotlib axes to draw on, one for each panel.
            size: The width and height of a new figure, in inches.

        Returns:
            A new pyplot figure.

        Example:
            >>> found = probe.circuit(model, suite, exact=0, prune=False)
            >>> figure = found.plot_graph("anaphor_gender", edges=15)
        """
        from probe.analyses.circuits.drawing import draw_graph  # It imports matplotlib.

        summary = self._summary_of(paradigm)
        count = whole_number("A number of edges", edges, minimum=1)
        return plotted(draw_graph, summary.iloc[0], self._ranked(summary), count, ax=ax, size=size)

    def _summary_of(self, paradigm: str | None) -> pd.DataFrame:
        """Give a paradigm's last row of `summary`. Its own circuit goes before any given one."""
        rows = self.summary.sort_values("given", ascending=False, kind="stable")
        return one_paradigm(rows, paradigm, PANEL)

    def _ranked(self, summary: pd.DataFrame) -> pd.DataFrame:
        return rows_of(self.edges, summary, PANEL).sort_values("rank")

    def _digest(self) -> pd.DataFrame:
        return self.findings

    def _to_draw(self) -> list[object]:
        return [self.frame, self.summary]


def _cautions(row: dict[str, Any]) -> list[str]:
    if pd.isna(row["effect"]):
        return ["the model has no clear preference to explain"]
    cautions = {
        "too few held-out pairs for a finding": row["preview"],
        f"it restores less than {ENOUGH:.0%}": row["effect"] < ENOUGH,
        "random edges do about as well": not row["low"] > row["random_high"],
        "it does more than the whole model, so it lacks edges that work against it": row["low"]
        > _TOO_MUCH,
        f"in {row['shifted_pairs']} pairs edges may carry only token positions": row[
            "shifted_pairs"
        ],
    }
    return [text for text, holds in cautions.items() if holds]
