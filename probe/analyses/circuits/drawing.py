"""Draw a circuit as a graph, with the embeddings at the bottom and the logits at the top."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from activations.edges import EMBEDDINGS, LOGITS, Edge, End, Graph
from probe.core.plotting import COLOURS, points

_COLOURS = dict(zip(("value", "query", "key"), COLOURS, strict=False))
_OTHER, _FILLS = "#777777", {"head": "#ffffff", "mlp": "#eeeeee"}


class _Arrow(NamedTuple):
    """An edge as it is drawn: from node to node, with the kind of input and the effect in nats."""

    start: End
    end: End
    kind: str
    effect: float


def draw_graph(figure: Figure, circuit: pd.Series, ranked: pd.DataFrame, count: int = 40) -> None:
    """Draw about `count` edges of the circuit that a row of `Circuits.summary` describes."""
    graph = Graph(circuit["layers"], circuit["layer_heads"], circuit["layer_groups"])
    rows = ranked[: max(circuit["edges"], count)]
    # A given circuit has no effects, so its ranks stand in for them.
    effects = rows["exact"].fillna(rows["estimate"]).fillna(1 / np.sqrt(rows["rank"]))
    arrows = _strongest(graph, dict(zip(map(Edge.read, rows["edge"]), effects, strict=True)), count)
    places = _places(arrows)
    x, y = np.transpose(list(places.values()))
    figure.set_size_inches(max(6.0, 2.2 + 0.8 * np.ptp(x)), 1.8 + 0.45 * np.ptp(y))
    axes = figure.subplots()
    axes.set(xlim=(x.min() - 1.3, x.max() + 0.7), ylim=(-0.5, y.max() + 0.5))
    axes.set_axis_off()
    for node, place in places.items():
        name = str(node).removeprefix("head ").replace("mlp", "MLP")
        box = {
            "boxstyle": "round,pad=0.3",
            "fc": _FILLS.get(node.kind, "#fff3d6"),
            "ec": "#444444",
            "lw": 0.7,
        }
        axes.text(*place, name, ha="center", va="center", fontsize=points(8), bbox=box)
    largest = max((abs(arrow.effect) for arrow in arrows), default=0) or 1
    for arrow in reversed(arrows):
        (x0, y0), (x1, y1) = places[arrow.start], places[arrow.end]
        # An arrow that would run through the nodes between its ends is bent around them.
        bend = (y1 - y0 > 1 and abs(x1 - x0) < 0.5) * (-0.9 if x0 < 0 else 0.4) / (y1 - y0) ** 0.4
        bend += {"query": 0.08, "key": -0.08}.get(arrow.kind, 0)
        style: dict[str, Any] = {"color": _COLOURS.get(arrow.kind, _OTHER), "alpha": 0.8}
        style |= {
            "lw": 0.6 + 3 * (abs(arrow.effect) / largest) ** 0.7,
            "ls": "--" if arrow.effect < 0 else "-",
        }
        style |= {"arrowstyle": "-|>", "mutation_scale": 8, "connectionstyle": f"arc3,rad={bend}"}
        axes.add_patch(FancyArrowPatch((x0, y0), (x1, y1), shrinkA=9, shrinkB=9, **style))
    keys = [Line2D([], [], color=colour, label=f"to a {kind}") for kind, colour in _COLOURS.items()]
    keys.append(Line2D([], [], color=_OTHER, label="to an MLP or the logits"))
    keys.append(Line2D([], [], color=_OTHER, ls="--", label="works against the contrast"))
    figure.legend(
        handles=keys,
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=points(8, "legend.fontsize"),
    )
    drawn = f"{len(arrows)} of the circuit's {circuit['edges']:,} edges"
    drawn = drawn if count <= circuit["edges"] else f"{len(arrows)} leading edges"
    title = f"{circuit['circuit_paradigm']}: {drawn}\nA box such as 3.4 is head 4 of layer 3"
    axes.set_title(title, fontsize=points(9, "axes.titlesize"), parse_math=False)


def _strongest(graph: Graph, effects: dict[Edge, float], count: int) -> list[_Arrow]:
    """Choose the strongest edges that lead to the logits, and for each node one that feeds it."""
    waiting = sorted(effects, key=lambda edge: -abs(effects[edge]))
    drawn, fed, arrows = {LOGITS}, {EMBEDDINGS}, []

    def add(among: set[End]) -> bool:
        for edge in waiting:
            if ends := [node for node in graph.fed_by(edge.receiver) if node in among]:
                arrows.append(_Arrow(edge.sender, ends[0], edge.receiver.kind, effects[edge]))
                waiting.remove(edge)
                drawn.add(edge.sender)
                fed.add(ends[0])
                return True
        return False

    while len(arrows) + len(drawn - fed) < count and add(drawn):
        pass
    while add(drawn - fed):
        pass
    return arrows


def _places(arrows: list[_Arrow]) -> dict[End, tuple[float, float]]:
    """Put the nodes in a row for each layer's heads and MLP, each near those that it joins."""
    nodes = sorted({LOGITS, *(node for arrow in arrows for node in arrow[:2])}, key=_height)
    rows, joined = defaultdict(list), defaultdict(list)
    for node in nodes:
        rows[_height(node)].append(node)
    for start, end, *_ in arrows:
        joined[start].append(end)
        joined[end].append(start)
    # MLPs form a column on the left, and rows of heads lean in turn, so that few arrows overlap.
    x = dict.fromkeys(nodes, 0.0)
    for _ in range(4):
        for number, row in enumerate(rows.values()):
            row.sort(key=lambda node: np.mean([x[other] for other in joined[node]] or 0))
            left = {"mlp": -1.5, "head": 0.9 * (number % 3)}.get(row[0].kind, 0.5)
            x |= {node: left + 1.1 * place for place, node in enumerate(row)}
    return {node: (x[node], y) for y, row in enumerate(rows.values()) for node in row}


def _height(node: End) -> tuple[float, bool]:
    if node.layer is None:
        return np.inf if node == LOGITS else -1, False
    return node.layer, node.kind == "mlp"
