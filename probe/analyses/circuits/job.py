"""Find and test one paradigm's circuit, and put what was measured into tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from activations.edges import Edge, Graph
from activations.objectives.base import Objective
from paradigms.fingerprints import fingerprint
from paradigms.suite import Suite
from probe.analyses.circuits.curves import Testing, mask_of, sizes_of
from probe.analyses.circuits.measuring import Measurer
from probe.analyses.circuits.ranking import Ranking, candidates, rank, work_of_ranking
from probe.analyses.circuits.result import ENOUGH
from probe.analyses.components.circuit import Circuit, name_of
from probe.analyses.patching.design import Design
from probe.analyses.patching.holding_out import hold_out
from probe.analyses.patching.planning import plan
from probe.core.results import Skipped
from probe.core.statistics.arrays import Indices

_BOUNDED = "effect", "low", "high"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The checked arguments of `probe.circuit` with the same names."""

    edges: int | None
    sizes: Sequence[int]
    steps: int
    exact: int
    prune: bool
    given: Circuit | None
    held_out: float
    seed: int

    @property
    def ranking(self) -> str:
        """Say how the edges are ordered, for the column of that name."""
        if self.given:
            return f"as in the circuit of {self.given.paradigm} [{self.given.fingerprint[:6]}]"
        parts = [f"EAP-IG in {self.steps} steps", *[f"{self.exact} exact"] * bool(self.exact)]
        return ", ".join([*parts, *["pruned"] * self.prune])


class Found(NamedTuple):
    """One paradigm's rows of the tables of `Circuits`, and the edges of its circuit."""

    curve: pd.DataFrame
    summary: pd.DataFrame
    edges: pd.DataFrame
    circuit: Indices


class ParadigmJob:
    """One paradigm's pairs, split into those that rank the edges and those that test them.

    Attributes:
        testing: The held-out pairs.
        panel: The values of the columns that identify the paradigm's results.
        skipped: The pairs that became unusable once the two halves were kept apart.
    """

    def __init__(
        self, graph: Graph, designs: Sequence[Design], objective: Objective, options: Options
    ) -> None:
        self._graph, self._objective, self._options = graph, objective, options
        self.skipped: list[Skipped] = []
        pairs = [design.pair for design in designs]
        if options.given:
            train, test = list[int](), options.given.unseen(pairs)
        else:
            train, test, _ = hold_out(pairs, options.held_out, options.seed)
        self._ranked = self._apart([designs[n] for n in train])
        self.testing = Testing(self._apart([designs[n] for n in test]), options.seed)
        most = len(options.given.edges) if options.given else len(graph)
        usual = not (options.given and options.sizes)
        self._sizes = sizes_of(graph, [*options.sizes, options.edges or most], most, usual=usual)
        self.panel: dict[str, Any] = {"suite": pairs[0].suite, "paradigm": pairs[0].paradigm}
        self.panel |= {"design": designs[0].name, "ranking": options.ranking}
        self.panel |= {"sample": Suite(pairs).fingerprint, "seed": options.seed}
        self.panel["held_out"] = 1.0 if options.given else options.held_out

    @property
    def work(self) -> float:
        """Roughly how many tokens go through the whole model."""
        own = self._options
        ranking = work_of_ranking(self._graph, self._ranked, own.steps, own.exact, own.prune)
        return ranking + 2 * self.testing.work(len(self._sizes)) + self.testing.work(1)

    def run(self, measurer: Measurer) -> Found:
        graph, sizes, ranking = self._graph, self._sizes, self._ranking(measurer)
        top = self.testing.of(measurer, [mask_of(graph, ranking.order[:size]) for size in sizes])
        random = self.testing.at_random(measurer, sizes)
        start = pd.DataFrame({"share": np.divide(sizes, len(graph)), "edges": sizes})
        halves = (
            start.assign(chosen=name).join(own) for name, own in (("top", top), ("random", random))
        )
        curve = pd.concat(halves, ignore_index=True)

        at = sizes.index(self._size(top["effect"].tolist()))
        edges = ranking.order[: sizes[at]]
        [left] = self.testing.of(measurer, [graph.every & ~mask_of(graph, edges)]).to_dict(
            "records"
        )
        row = curve.iloc[at].drop("chosen").to_dict()
        for name, values in (("random", random.iloc[at]), ("left", left)):
            row |= dict(
                zip(
                    (name, f"{name}_low", f"{name}_high"),
                    (values[n] for n in _BOUNDED),
                    strict=True,
                )
            )
        listed = self._edge_table(ranking, max(len(edges), candidates(graph)))
        senders = listed["sender"][: len(edges)].unique()
        row["heads"] = sum(name.startswith("head") for name in senders)
        row |= {
            "circuit": fingerprint(listed["edge"][: len(edges)].tolist()),
            "all_edges": len(graph),
        }
        row |= {"layers": graph.blocks, "layer_heads": graph.heads, "layer_groups": graph.groups}
        given = self._options.given
        names = given.ranked_on if given else [name_of(design.pair) for design in self._ranked]
        origin = (given.suite, given.paradigm) if given else self._ranked[0].pair.key[:2]
        row |= {"given": bool(given), "circuit_suite": origin[0], "circuit_paradigm": origin[1]}
        row |= {"ranked_pairs": len(names), "ranked_on": " ".join(names)}
        return Found(self.named(curve), self.named(pd.DataFrame([row])), self.named(listed), edges)

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put the columns that identify this paradigm around those of a table."""
        first = ["suite", "paradigm"]
        return table.assign(**self.panel)[
            [*first, *table, *(n for n in self.panel if n not in first)]
        ]

    def _apart(self, designs: list[Design]) -> list[Design]:
        """Where pairs borrow each other's contexts, have these borrow only among themselves."""
        if not designs or designs[0].name != "continuation":
            return designs
        pairs = Suite(design.pair for design in designs)
        planned = plan(pairs, self._objective, design="continuation", analysis="circuit")
        planned.require_work()
        self.skipped += planned.skipped
        return planned.paradigms[0]

    def _ranking(self, measurer: Measurer) -> Ranking:
        options, graph = self._options, self._graph
        if not options.given:
            return rank(measurer, self._ranked, options.steps, options.exact, options.prune)
        places = [graph.place(Edge.read(text)) for text in options.given.edges]
        unknown = np.full(graph.every.size, np.nan)
        return Ranking(
            np.ravel_multi_index(tuple(np.transpose(places)), graph.every.shape), unknown, unknown
        )

    def _size(self, effects: Sequence[float]) -> int:
        """Choose the circuit's size, given the effect at each size of the curve."""
        if self._options.edges or self._options.given:
            return self._options.edges or self._sizes[-1]
        small = [
            own
            for own in zip(self._sizes, effects, strict=True)
            if own[0] <= candidates(self._graph)
        ]
        return next((size for size, effect in small if effect >= ENOUGH), small[-1][0])

    def _edge_table(self, ranking: Ranking, count: int) -> pd.DataFrame:
        order = ranking.order[:count]
        edges = [self._graph.edge(*divmod(own, len(self._graph.nodes))) for own in order.tolist()]
        columns = {"rank": range(1, len(edges) + 1), "edge": [*map(str, edges)]}
        columns |= {name: [str(getattr(edge, name)) for edge in edges] for name in Edge._fields}
        return pd.DataFrame(
            columns | {"estimate": ranking.estimates[order], "exact": ranking.exact[order]}
        )
