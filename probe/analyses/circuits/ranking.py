"""Rank a model's edges by how much of one paradigm's contrast they carry.

Every edge is estimated by EAP-IG, and the leading ones are also patched exactly. A single cut
overlooks an edge that has stand-ins, so the larger of the two effects counts instead if that gives
the better circuits. Pruning then judges the best edges within the circuit that they form, and drops
the weakest a few at a time. So an edge keeps its rank only while those it works with keep theirs.
"""

import base64
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from activations.edges import Graph
from probe.analyses.circuits.curves import mask_of
from probe.analyses.circuits.edge_patching import batches
from probe.analyses.circuits.measuring import Measurer, tokens_of, work_of_keeping
from probe.analyses.patching.design import Design
from probe.analyses.scoring.tables import check_finite
from probe.core.statistics.arrays import Floats, Indices

# The exact patches use at most this many pairs, since each costs a pass for every edge.
MOST_EXACT_PAIRS = 40
# Each round of pruning keeps this share of the edges, so that the last leaves about a thirtieth.
_KEPT, _ROUNDS = 0.78, 14
# The weights that a round of pruning tries for edges that work against the contrast.
_AGAINST = 1.0, 0.5, 0.2, 0.0
# Orders this close count as equally good, and the first is taken, so that rounding decides nothing.
_TIE = 1e-4
# What a pass of EAP-IG, or of pruning, costs in plain passes.
_GRADIENT_COST = 8


class Ranking(NamedTuple):
    """The order of all edges, and their effects in nats for each pair.

    An edge is given by its index in a flattened array with axes (input, node).

    Attributes:
        order: The edges, best first.
        estimates: Every edge's effect by EAP-IG, in such an array.
        exact: Its effect by exact patching, or NaN.
    """

    order: Indices
    estimates: Floats
    exact: Floats


def candidates(graph: Graph) -> int:
    """Count the edges from which a circuit is pruned: a tenth, but from 1,000 to 30,000."""
    return min(len(graph), int(np.clip(len(graph) // 10, 1000, 30_000)))


def work_of_ranking(
    graph: Graph, designs: Sequence[Design], steps: int, exact: int, prune: bool
) -> float:
    """Estimate the cost of `rank`, in tokens that pass through the whole model."""
    rounds = prune * len(_rounds(graph))
    gradients = _GRADIENT_COST * (steps + rounds) * tokens_of(designs)
    tried = rounds * work_of_keeping(designs, len(_AGAINST))
    tried += bool(exact) * work_of_keeping(designs, 6)  # Two orders are tried at three sizes.
    return gradients + tried + exact * tokens_of(designs[:MOST_EXACT_PAIRS]) / 2


def rank(
    measurer: Measurer, designs: Sequence[Design], steps: int, exact: int, prune: bool
) -> Ranking:
    """Rank all edges on these pairs. The options are those of `probe.circuit`."""
    graph, runs = measurer.wiring.graph, [run for design in designs for run in design.runs]

    def estimate() -> Floats:
        total = np.zeros(graph.every.size)
        for batch in batches(measurer.wiring, runs):
            total += batch.estimates(steps).ravel()
        return total / len(designs)

    estimates = _kept(measurer, designs, ["estimates", steps], estimate)
    measurer.advance(_GRADIENT_COST * steps * tokens_of(designs))
    order = _by(abs(estimates), np.flatnonzero(graph.every))
    measured, effects = np.full_like(estimates, np.nan), estimates
    if len(leading := order[:exact]):
        places = [divmod(edge, len(graph.nodes)) for edge in leading.tolist()]
        found = measurer.singly(designs[:MOST_EXACT_PAIRS], places)
        measured[leading] = (found.source[:, None] - found.patched).mean(0)
        used = ~np.isnan(measured), abs(measured) > abs(estimates)
        both = [np.where(own, measured, estimates) for own in used]
        orders = [_by(abs(own), order) for own in both]
        best = _closest(measurer, designs, orders, [len(leading) * n // 4 for n in (1, 2, 4)])
        effects, order = both[best], orders[best]
    for size, kept in _rounds(graph) if prune else ():
        order[:size] = _pruned(measurer, designs, order[:size], effects, kept)
    return Ranking(order, estimates, measured)


def _rounds(graph: Graph) -> list[tuple[int, int]]:
    """List the rounds of pruning, each as the number of edges before it and after it."""
    sizes = [candidates(graph)]
    while len(sizes) <= _ROUNDS and sizes[-1] > 2:
        sizes.append(int(sizes[-1] * _KEPT))
    return list(pairwise(sizes))


def _pruned(
    measurer: Measurer, designs: Sequence[Design], edges: Indices, effects: Floats, kept: int
) -> Indices:
    """Order a circuit's `edges` so that the first `kept` of them are the best to keep.

    An edge's worth is its effect within the circuit plus its effect in the whole model, which
    steadies it. Several weights are tried for the edges that work against the contrast.
    """
    graph, runs = measurer.wiring.graph, [run for design in designs for run in design.runs]
    mask = mask_of(graph, edges)

    def measure() -> Floats:
        total = np.zeros(len(edges))
        # For its gradient, every input of the circuit keeps its own copy of the stream.
        for batch in batches(measurer.wiring, runs, heavier=4):
            total += batch.within(mask).ravel()[edges]
        return total / len(designs)

    within = _kept(measurer, designs, ["slopes", edges.tolist()], measure)
    measurer.advance(_GRADIENT_COST * tokens_of(designs))
    worth = np.where(within == 0, 0, within + effects[edges])
    orders = [
        edges[np.argsort(-np.maximum(worth, -own * worth), kind="stable")] for own in _AGAINST
    ]
    return orders[_closest(measurer, designs, orders, [kept])]


def _closest(
    measurer: Measurer, designs: Sequence[Design], orders: Sequence[Indices], sizes: Sequence[int]
) -> int:
    """Find the order whose circuits of these `sizes` come closest to the whole model.

    The distance of single pairs and that of their mean count alike. The first alone would favour
    a circuit that restores too little, since that varies less.
    """
    masks = [mask_of(measurer.wiring.graph, order[:size]) for order in orders for size in sizes]
    found = measurer.keeping(designs, masks)
    misses = found.patched - found.source[:, None]
    errors = abs(misses).mean(0) + abs(misses.mean(0))
    totals = errors.reshape(len(orders), -1).sum(1)
    return int((totals <= totals.min() * (1 + _TIE)).argmax())


def _by(worth: Floats, edges: Indices) -> Indices:
    return edges[np.argsort(-worth[edges], kind="stable")]


def _kept(
    measurer: Measurer, designs: Sequence[Design], how: object, compute: Callable[[], Floats]
) -> Floats:
    """Give an array from the journal, or else compute it and file it there."""

    def encoded() -> str:
        values = compute().astype("<f4")
        check_finite(designs[0].pair.label, [values.sum()])
        return base64.b64encode(values.tobytes()).decode()

    text = measurer.journal.kept(
        measurer.key(designs, how), partial(measurer.within_memory, designs, encoded)
    )
    return np.frombuffer(base64.b64decode(text), "<f4").astype(float)
