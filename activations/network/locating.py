"""Say which module holds a site at a layer, or why the model does not offer it."""

from typing import Any, NamedTuple

from activations.architectures import Architecture, Tap
from activations.backends.adapters import adapter_parts
from activations.network.insides import INNER_SITES, Insides, Unchecked, check_insides
from activations.network.search import Search, Trial
from activations.network.survey import Survey
from activations.sites import SITES, Point
from paradigms.errors import ModelError


class Trials(NamedTuple):
    """How to run a network while its sites are searched for: with hooks at modules, or at sites."""

    at_modules: Trial
    at_sites: Unchecked
    insides: Insides


class Locator:
    """Locates the sites of one architecture, for a model and its untrained twin alike.

    Unless the model's family is listed, the sites inside its blocks are searched for when one is
    first asked for. So a model that is only scored never pays for the search.
    """

    def __init__(
        self, model_class: str, config: Any, architecture: Architecture, survey: Survey
    ) -> None:
        self._adapter = model_class, config
        self._architecture, self._survey = architecture, survey
        self._found: dict[Point, Tap | str] | None = None
        self._inner: dict[Point, Tap | str] | None = None

    def tap(self, point: Point, trial: Trials) -> Tap:
        """Find the module that holds `point`. `trial` runs the model, if a search needs that."""
        if self._survey.fault:
            raise ModelError(
                f"This {self._architecture.name} model has no activations to cache, probe or "
                f"patch, because {self._survey.fault}: only score it, or use another model."
            )
        if isinstance(found := self._lookup(point, trial), Tap):
            return found
        layers = range(self._architecture.blocks)
        having = {
            site: [k for k in layers if isinstance(self._lookup(Point(site, k), trial), Tap)]
            for site in SITES
        }
        where, way_out = "", " or ".join(site for site in SITES if having[site])
        if having[point.site]:
            where, way_out = f" at layer {point.layer}", f"layers {having[point.site]}"
        raise ModelError(
            f"Site {point.site} ({SITES[point.site].label}) is not defined for "
            f"{self._architecture.name} models{where}, because {found}: use {way_out}."
        )

    def _lookup(self, point: Point, trial: Trials) -> Tap | str:
        """Give the module that holds `point`, or the reason why there is none."""
        found: Tap | str | None = self._architecture.tap(point)
        if point.site in INNER_SITES and self._architecture.block_paths:
            if self._inner is None:
                heads = (Point("head", layer) for layer in range(self._architecture.blocks))
                has_heads = all(isinstance(self._lookup(own, trial), Tap) for own in heads)
                architecture = self._architecture
                self._inner = check_insides(trial.insides, architecture, trial.at_sites, has_heads)
            found = self._inner.get(point)
        elif found is None and self._architecture.block_paths and not self._architecture.known:
            if self._found is None:
                parts = adapter_parts(*self._adapter)
                search = Search(self._architecture, self._survey, parts, trial.at_modules)
                self._found = search.run()
            found = self._found.get(point)
        return found or "no module is known to hold it"
