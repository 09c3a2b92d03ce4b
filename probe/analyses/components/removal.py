"""Check what a user asks to knock out, and prepare the model that lacks it."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

from activations.architectures import Architecture
from activations.edges import Edge
from activations.models.knockouts import Ablation, Ablator, Line, Parts
from activations.models.model import Model
from paradigms.errors import OptionError, one_of
from paradigms.items import as_scored
from paradigms.suite import Suite
from probe.analyses.components.circuit import Circuit, as_circuit
from probe.analyses.components.direction import Direction, as_direction
from probe.analyses.components.units import Named, read_units
from probe.core.results import require_same_model

Directions = Direction | str | os.PathLike[str] | Iterable[Direction | str | os.PathLike[str]]
CircuitSource = Circuit | str | os.PathLike[str]
# A mean is taken over at most this many pairs, which are spread evenly over the data.
_MOST_FOR_MEANS = 2000


def ablator(
    model: Model,
    suite: Suite,
    ablation: str | None,
    heads: Named | None,
    neurons: Named | None,
    directions: Directions | None,
    circuit: CircuitSource | None,
) -> Ablator | None:
    """Check the parts to knock out against the model. Returns None if none are named.

    The default `ablation` is "mean", over the sentences of `suite`.
    """
    how = one_of("ablation", "mean" if ablation is None else ablation, get_args(Ablation))
    several = isinstance(directions, Iterable) and not isinstance(directions, str)
    listed: Any = directions if several else [directions] * (directions is not None)
    lines, edges = [], []
    for own in map(as_direction, listed):
        require_same_model(own.provenance["model"], model.provenance, "direction and the model")
        lines.append(Line(own.point, own.head, tuple(own.vector.tolist()), own.fingerprint))
    if circuit is not None:
        found = as_circuit(circuit)
        require_same_model(found.provenance["model"], model.provenance, "circuit and the model")
        edges = [*map(Edge.read, found.edges)]
    parts = Parts(_units(heads, "head"), _units(neurons, "neuron"), tuple(lines), tuple(edges))
    if edges and parts != Parts(edges=parts.edges):
        raise OptionError(
            "A circuit is knocked out alone: leave out the heads, neurons and directions."
        )
    if not parts:
        return None
    pairs = list(as_scored(suite))
    some = pairs[:: -(-len(pairs) // _MOST_FOR_MEANS) | 1]  # An odd step takes both of two mirrors.
    return Ablator(
        model, parts, how, [own for pair in some for own in model.tokenizer.encode(pair)]
    )


def screen(
    architecture: Callable[[], Architecture | None], _: str, options: Mapping[str, Any]
) -> None:
    """Refuse a head that the model cannot have, before its weights are loaded."""
    heads, neurons = (
        _units(options.get(f"{noun}s", options.get(f"without_{noun}s")), noun)
        for noun in ("head", "neuron")
    )
    if (parts := Parts(heads, neurons)) and (found := architecture()):
        parts.require_in(found)


def _units(given: Named | None, noun: str) -> tuple[tuple[int, int], ...]:
    return () if given is None else tuple(read_units(given, noun))
