"""The sites: the kinds of activation that can be cached, probed and patched.

`SITES` holds one record for each. A record says what the activation is, and
`activations.architectures` says which module computes it in the families that it lists. To add a
site, call `add_site`, and enter the site in each family that has it.

Blocks and layers count from 0. `resid` at layer k is the input of block k, so layer 0 is the
embeddings, and the last layer is the final block's output before any closing norm. Every other
site at layer k lies inside block k.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from paradigms.errors import ModelError, OptionError

# The name of a site, which is a key of `SITES`.
Site = str


class SiteRecord(NamedTuple):
    """What is true of one site in every model that has it.

    Attributes:
        name: The name that options, tables and stores use for the site.
        label: A description that can stand in a sentence.
        axes: The axes of one token's activation. A site whose first axis is "head" or "neuron" is
            patched one head or neuron at a time.
        extra_layers: How many more layers the site has than the model has blocks.
        width: Gives the size of one token's activation from a transformers configuration. It
            serves to estimate disk and memory before a model is loaded.
    """

    name: Site
    label: str
    axes: tuple[str, ...] = ("width",)
    extra_layers: int = 0
    width: Callable[[Any], int] = lambda config: config.hidden_size


def _neuron_count(config: Any) -> int:
    return int(getattr(config, "intermediate_size", None) or 4 * config.hidden_size)


def _key_width(config: Any) -> int:
    heads = getattr(config, "num_attention_heads", 1)
    return int(config.hidden_size * (getattr(config, "num_key_value_heads", 0) or heads) // heads)


# The order is that in which a block computes them, and hooks are placed in the same order.
SITES: dict[Site, SiteRecord] = {
    record.name: record
    for record in (
        SiteRecord("resid", "the residual stream", extra_layers=1),
        SiteRecord("query", "each attention head's query", ("head", "width")),
        SiteRecord("key", "each attention head's key", ("head", "width"), width=_key_width),
        SiteRecord("value", "each attention head's value", ("head", "width"), width=_key_width),
        SiteRecord("pattern", "each head's attention to each token", ("head", "token")),
        SiteRecord("head", "the output of each attention head", ("head", "width")),
        SiteRecord("attn", "what attention adds to the residual stream"),
        SiteRecord("mlp_input", "what the MLP reads"),
        SiteRecord("neuron", "the MLP's hidden neurons", ("neuron",), width=_neuron_count),
        SiteRecord("mlp", "what the MLP adds to the residual stream"),
    )
}


def add_site(record: SiteRecord, *, after: Site) -> None:
    """Register a new site, which a block computes next after the site named `after`."""
    if record.name in SITES:
        raise OptionError(f"There is already a site named {record.name}: choose another name.")
    later = list(SITES)[list(SITES).index(after) + 1 :]
    SITES.update({record.name: record} | {name: SITES.pop(name) for name in later})


def unit_of(site: Site) -> str | None:
    """Return "head" or "neuron" for a site that is divided into those, and None for any other.

    A saved table may name a site that is no longer registered. It is taken to be undivided.
    """
    axis = SITES[site].axes[0] if site in SITES else "width"
    return None if axis == "width" else axis


def undivided_sites() -> list[Site]:
    """List the sites that give one vector for each token, and not one for each head or neuron."""
    return [site for site in SITES if unit_of(site) is None]


def cached_sites() -> list[Site]:
    """List the sites that can be cached, since their size does not depend on the sentence."""
    return [name for name, site in SITES.items() if "token" not in site.axes]


class Point(NamedTuple):
    """One site at one layer.

    In a forward pass its activation has axes (row, token, width). Any heads lie side by side along
    `width`.
    """

    site: Site
    layer: int

    def __str__(self) -> str:
        return f"{self.site} at layer {self.layer}"

    @property
    def order(self) -> tuple[int, int]:
        """A key that sorts points in the order in which a forward pass computes them."""
        return self.layer, list(SITES).index(self.site)

    def is_past_attention(self, blocks: int) -> bool:
        """Whether no attention follows, so that a change here affects only its own token."""
        return self.order >= Point("head", blocks - 1).order


def as_layers(layers: int | Iterable[int]) -> list[int]:
    return list(layers) if isinstance(layers, Iterable) else [layers]


def choose_points(
    sites: Sequence[Site], layers: int | Iterable[int] | None, *, blocks: int
) -> list[Point]:
    """List each of `sites` at those of `layers` that it has, or at all its layers if None.

    A layer that none of the sites has is an error, and so is a site that has none of the layers.
    """
    if not blocks:
        raise ModelError(
            "No list of blocks was found in this model, so it has no activations to cache, probe "
            "or patch: only score it, or use another model."
        )
    every = [Point(site, k) for site in sites for k in range(blocks + SITES[site].extra_layers)]
    if layers is None:
        return every
    wanted = as_layers(layers)
    points = [point for point in every if point.layer in wanted]
    missing = [f"no layer {k!r}" for k in wanted if all(k != point.layer for point in points)]
    missing += [f"no {s} at layers {wanted}" for s in sites if all(s != p.site for p in points)]
    if missing:
        raise OptionError(
            f"The model has {missing[0]}: resid has layers 0 to {blocks}, and the other sites 0 "
            f"to {blocks - 1}."
        )
    return points
