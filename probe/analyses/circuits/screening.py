"""Refuse a model that is too large for an edge graph, before its weights are loaded."""

from collections.abc import Callable, Mapping
from typing import Any

from activations.architectures import Architecture
from activations.edges import Edge
from activations.network.wiring import graph_of
from paradigms.errors import as_list


def screen(
    architecture: Callable[[], Architecture | None], name: str, options: Mapping[str, Any]
) -> None:
    """Check the size of the graph of the model `name`, and any edges that `options` name."""
    named = options.get("edges")
    edges = [] if isinstance(named, int) else [*map(Edge.read, as_list(named))]
    if (found := architecture()) and found.heads:
        graph = graph_of(found, name)
        for edge in edges:
            graph.place(edge)
