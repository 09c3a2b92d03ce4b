"""Check the options of patching (`Options`), and find the `Places` that they choose."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar, get_args

from activations.models.model import Model
from activations.sites import SITES, Point, Site, unit_of
from paradigms.errors import OptionError, as_list, one_of, some_of, suggest, whole_number
from paradigms.regions import ALL, EDIT
from probe.analyses.components.direction import Direction
from probe.analyses.components.units import Named, read_units
from probe.analyses.patching.attribution import Estimator
from probe.analyses.patching.design import Cell, Design, DesignName
from probe.analyses.patching.metrics import OwnMetric
from probe.core.results import require_same_model

Method = Literal["exact", "attribution"]
Mode = Literal["denoising", "noising"]
Intervention = Literal["interchange", "mean", "resample"]
Value = TypeVar("Value")

STEPS = 5
# Each site's default estimator, chosen by its agreement with exact patching (docs/patching.md).
# A site that is not listed uses "odds".
ESTIMATORS: dict[Site, Estimator] = {"resid": "blended", "mlp": "blended"}


def under_either_name(**given: Value | None) -> Value | None:
    """Return the value of an option that has been renamed, whichever of its names was used.

    Pass the present name first and the former name second, each with None if it was not given.
    """
    (name, value), (former, other) = given.items()
    if value is not None and other is not None and value != other:
        raise OptionError(
            f"`{name}` contradicts `{former}`, which is the former name of the same option: give "
            f"only `{name}`."
        )
    return other if value is None else value


@dataclass(frozen=True, kw_only=True)
class Options:
    """How and where to patch. The fields are the arguments of `probe.patch` with the same names.

    Making one checks them. A `mode` of None becomes "denoising", or "noising" under ablation.
    """

    method: Method = "exact"
    design: DesignName | None = None
    mode: Mode | None = None
    intervention: Intervention = "interchange"
    metric: OwnMetric | None = None
    estimator: Estimator | None = None
    steps: int = STEPS
    seed: int = 0
    sites: Site | Iterable[Site] | None = None
    layers: int | Iterable[int] | None = None
    regions: str | Iterable[str] | None = None
    neurons: Named | None = None
    along: Direction | str | os.PathLike[str] | None = None
    patch_sample: int | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """Pick the options out of a public function's arguments, where `mode` has two names."""
        given = {own.name: arguments[own.name] for own in fields(cls) if own.name in arguments}
        given["mode"] = under_either_name(mode=given["mode"], direction=arguments["direction"])
        return cls(**given)

    def __post_init__(self) -> None:
        one_of("method", self.method, get_args(Method))
        one_of("intervention", self.intervention, get_args(Intervention))
        if self.mode not in (None, *get_args(Mode)):
            raise OptionError(
                "`mode`, formerly `direction`, must be 'denoising' or 'noising'. To patch along a "
                "fitted direction, pass it as `along=`."
            )
        usual = "denoising" if self.intervention == "interchange" else "noising"
        object.__setattr__(self, "mode", self.mode or usual)
        one_of("estimator", self.estimator or "plain", get_args(Estimator))
        object.__setattr__(self, "steps", whole_number("The steps", self.steps, minimum=1))
        object.__setattr__(self, "seed", whole_number("The seed", self.seed, minimum=0))
        if self.method == "exact" and (self.estimator or self.steps != STEPS):
            raise OptionError(
                "`estimator` and `steps` apply only to attribution: choose the method "
                "'attribution', or leave them out."
            )
        if self.intervention != "interchange" and self.mode == "denoising":
            raise OptionError("Ablation is always a form of noising: leave `mode` out.")
        if self.metric is not None and not callable(self.metric):
            raise OptionError(
                f"`metric` must be a function of the predictions, not {self.metric!r}."
            )

    def estimator_at(self, site: Site) -> Estimator | None:
        """Return the estimator that attribution uses at a site, or None if patching is exact."""
        return None if self.method == "exact" else self.estimator or ESTIMATORS.get(site, "odds")

    @property
    def settings(self) -> dict[str, Any]:
        """The options to record in a result's provenance, which stores `mode` as "direction"."""
        named = {name: getattr(self, name) for name in ("method", "design", "intervention", "seed")}
        return named | {"direction": self.mode}


@dataclass(frozen=True)
class Places:
    """Where to patch.

    Attributes:
        units: For each site and layer, the heads or neurons to patch one by one, or [None] to patch
            the whole activation.
        regions: The regions that the user chose, or None for all of them.
        every_layer: Whether the user left the layers unrestricted.
        every_neuron: Whether all neurons are estimated. They are then taken over all tokens
            together, unless the user chose regions.
    """

    units: Mapping[Point, Sequence[int | None]]
    regions: Sequence[str] | None
    every_layer: bool = False
    every_neuron: bool = False

    @classmethod
    def of(cls, model: Model, options: Options, along: Direction | None = None) -> "Places":
        """Check the user's choice of sites, layers and neurons against what the model has.

        To patch `along` a direction, the place is the one at which that direction was fitted.
        """
        sites, layers, neurons = options.sites, options.layers, options.neurons
        regions = None if options.regions is None else as_list(options.regions)
        if along is not None:
            require_same_model(
                along.provenance["model"], model.provenance, "direction and the model"
            )
            if (options.method, sites, layers, neurons) != ("exact", None, None, None):
                raise OptionError(
                    "A direction is patched with the exact method, at the site and layer where it "
                    "was fitted: leave out `method`, `sites`, `layers` and `neurons`."
                )
            return cls({along.point: [along.head]}, regions)
        usual = "resid" if neurons is None else "neuron"
        chosen = some_of("site", usual if sites is None else sites, SITES)
        every = "neuron" in chosen and neurons is None and options.method == "attribution"
        if ("neuron" in chosen) != (neurons is not None) and not every:
            raise OptionError(
                "To patch single neurons, give both the site 'neuron' and a choice of neurons. To "
                "rank them all, use the method 'attribution'. To patch all the neurons of a layer "
                "together, use the site 'mlp'."
            )
        points = model.network.points(chosen, layers)
        widths = model.network.widths(points)  # This refuses a site that the model lacks.
        if "pattern" in chosen and options.intervention != "interchange":
            raise OptionError(
                "A pattern can be taken only from the other input, whose tokens line up with it: "
                "leave `intervention` out, or block attention with `pairprobe attention`."
            )
        heads = model.network.architecture.heads_at
        units: dict[Point, Sequence[int | None]] = {
            point: range(heads(point.site)) if unit_of(point.site) == "head" else [None]
            for point in points
            if point.site != "neuron"
        }
        units |= {} if neurons is None else _neurons(neurons, widths)
        units |= {p: range(width) for p, width in widths.items() if every and p.site == "neuron"}
        return cls(units, regions, layers is None, every)

    @property
    def sites(self) -> list[Site]:
        """The sites that are patched, each named once."""
        return list(dict.fromkeys(point.site for point in self.units))

    def complete(self, site: str) -> bool:
        """Tell whether the results at a site will cover every layer, and every region or head."""
        unit = unit_of(site)
        whole = {"neuron": self.every_neuron, "head": True, None: self.regions is None}
        return self.every_layer and whole[unit]

    def require_regions(self, paradigms: Sequence[Sequence[Design]]) -> None:
        """Raise an error if the user chose a region that none of these pairs has."""
        known = dict.fromkeys(name for own in paradigms for d in own for name in d.regions)
        known |= dict.fromkeys(EDIT for own in paradigms for design in own if design.edited)
        for name in (name for name in self.regions or () if known and name not in known):
            raise OptionError(f"No pair has a region {name!r} to patch: {suggest(name, known)}")

    def cells(self, designs: Sequence[Design]) -> list[Cell]:
        """List every combination of site, layer, head or neuron, and region to patch.

        The region "all" is always included, whichever regions the user chose.
        """
        names = dict.fromkeys(name for design in designs for name in design.regions)
        wanted = {ALL, *(names if self.regions is None else self.regions)}
        wanted |= {name for design in designs for name in design.edited if EDIT in wanted}
        regions = [name for name in names if name in wanted]
        brief = self.every_neuron and self.regions is None
        return [
            Cell(point, unit, region)
            for point, units in self.units.items()
            for unit in units
            for region in ([ALL] if brief and point.site == "neuron" else regions)
        ]


def _neurons(given: Named, widths: Mapping[Point, int]) -> dict[Point, list[int | None]]:
    """Read the user's choice of neurons, and return their sorted numbers by layer.

    `widths` has the number of neurons in each layer that is patched.
    """
    found: dict[Point, set[int]] = defaultdict(set)
    for layer, neuron in read_units(given, "neuron"):
        point = Point("neuron", layer)
        if point not in widths:
            raise OptionError(
                f"Layer {layer} is not among the layers being patched: choose neurons from those."
            )
        if neuron >= widths[point]:
            raise OptionError(f"Layer {layer} has neurons 0 to {widths[point] - 1}, not {neuron}.")
        found[point].add(neuron)
    return {point: [*sorted(found[point])] for point in sorted(found)}
