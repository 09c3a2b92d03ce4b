"""The places in a model where activations are read and patched.

`resid` at layer k is the input of block k: 0 is the embeddings, and the last is the final block's
output before any closing norm. The other sites at layer k belong to block k. `attn` and `mlp` are
what those sublayers add to the residual stream; `head` is the input of the attention's output
projection, and `neuron` the input of the MLP's.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from paradigms.errors import OptionError

# In the order in which a block computes them.
Site = Literal["resid", "head", "attn", "neuron", "mlp"]
SITES: tuple[Site, ...] = get_args(Site)

Kind = Literal["causal", "masked"]


class Point(NamedTuple):
    """One tensor of axes (row, token, width). The heads lie side by side along `width`."""

    site: Site
    layer: int

    def __str__(self) -> str:
        return f"{self.site} at layer {self.layer}"

    @property
    def order(self) -> tuple[int, int]:
        return self.layer, SITES.index(self.site)


def as_layers(layers: int | Iterable[int]) -> list[int]:
    return list(layers) if isinstance(layers, Iterable) else [layers]


def choose_points(
    sites: Sequence[Site], layers: int | Iterable[int] | None, *, blocks: int
) -> list[Point]:
    """Each site at each of `layers` that it has. Only `resid` has a layer after the last block."""
    wanted = list(range(blocks + 1)) if layers is None else as_layers(layers)
    points = [
        Point(site, layer)
        for site in sites
        for layer in range(blocks + (site == "resid"))
        if layer in wanted
    ]
    missing = [f"no layer {k!r}" for k in wanted if all(k != point.layer for point in points)]
    missing += [f"no {s} at layers {wanted}" for s in sites if all(s != p.site for p in points)]
    if layers is not None and missing:
        raise OptionError(
            f"The model has {missing[0]}: resid has layers 0 to {blocks}, and the other sites 0 "
            f"to {blocks - 1}."
        )
    return points
