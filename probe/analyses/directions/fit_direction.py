"""Fit one linear probe on all of some cached pairs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from activations.network.turns import in_turn
from activations.sites import Site, unit_of
from paradigms.errors import DataError, OptionError, one_of, whole_number
from paradigms.files import refuse_existing
from probe.analyses.components.direction import Direction
from probe.analyses.directions.result import Directions, as_result
from probe.analyses.probing.learners import linear
from probe.analyses.probing.linear import LinearName
from probe.analyses.probing.splits import CannotSplit
from probe.analyses.probing.stores import (
    StoreOrPath,
    as_store,
    cached_points,
    matrices,
    read_layer,
)
from probe.analyses.probing.targets import GRAMMATICALITY, Problem, having, labels_of
from probe.analyses.scoring.saving import run_on_store
from probe.core.results import provenance
from probe.storage.saving import Out


@in_turn
def fit_direction(
    store: StoreOrPath,
    *,
    layer: int,
    site: Site = "resid",
    head: int | None = None,
    position: str = "mean",
    target: str = GRAMMATICALITY,
    label: str | None = None,
    probe: LinearName = "logistic",
    sparsity: int | None = None,
    paradigms: str | Iterable[str] | None = None,
    phenomena: str | Iterable[str] | None = None,
    device: str | None = None,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Direction:
    """Fit the direction that separates good sentences from bad, or one label from the others.

    Nothing is held out, and a direction is found in noise too. Sweep first to learn whether it
    means anything, and apply it to other pairs than these.

    Args:
        store: An activation store, or the folder of a store or of a run.
        layer: The layer to read.
        site: The kind of activation to read.
        head: With the site `head`, the number of the head, counted from 0.
        position: Where a sentence is read: `mean`, `last` or the name of a region.
        target: Grammaticality, or a feature that the pairs carry.
        label: The value of the target towards which the direction points. It is needed if the
            target has more than two values.
        probe: `logistic`, `mean_difference` or `sparse`.
        sparsity: The number of neurons that a `sparse` probe may use.
        paradigms: Fit only on the pairs of these paradigms.
        phenomena: Fit only on the pairs of these phenomena.
        device: Where the probe is fitted. By default, on a GPU if there is one.
        out: A run folder to add the direction to.
        overwrite: Replace the directions that `out` holds.
        progress: Show a progress bar while the folder's report is rewritten.

    Returns:
        The direction, which can be saved, applied to new sentences and patched along.

    Example:
        >>> direction = probe.fit_direction("runs/first", layer=2)
        >>> effects = probe.patch(model, suite, along=direction, patch_sample=20)
    """
    store, learner = as_store(store), linear(probe, sparsity=sparsity, device=device)
    [point] = cached_points(store, site, whole_number("The layer", layer, minimum=0))
    keys = {pair.key for pair in store.suite.select(paradigms=paradigms, phenomena=phenomena)}
    chosen = np.array([pair.key in keys for pair in store.suite])
    indices = np.flatnonzero(chosen & having(store.suite, target) & store.has(position))
    suite = store.suite.take(indices)
    try:
        labels = labels_of(list(suite), target, position, seed=0)
    except CannotSplit as reason:
        raise DataError(f"Cannot fit a direction to this data: {reason}.") from None
    if label is None and len(labels.classes) > 2:
        raise OptionError(f"{target} has several values: give a label, of {labels.classes}.")
    label = one_of("label", labels.classes[1] if label is None else str(label), labels.classes)
    by_head = matrices(read_layer(store, point, position, "model"), indices)
    if head not in (range(len(by_head)) if unit_of(site) == "head" else [None]):
        raise OptionError("Give a head, counted from 0, with the site head and with no other.")
    positive = (labels.values["true"] == labels.classes.index(label)).astype(np.intp)
    everything = np.arange(len(positive))
    [fitted] = learner.fit(by_head[head or 0], [Problem(positive, everything, everything)], 2)
    if np.ptp(fitted.scores(by_head[head or 0])[:, 1]) < 1e-3:
        raise DataError(f"At {point}, {target} makes no linear difference: choose another layer.")
    direction = Direction(
        weights=fitted.weights[1],
        bias=float(fitted.bias[1]),
        target=target,
        label=label,
        site=point.site,
        layer=point.layer,
        head=None if head is None else int(head),
        position=position,
        provenance=provenance(store.provenance["model"], suite, probe=learner.name),
    )
    run_on_store(lambda _: as_result(direction), "direction", store, out, overwrite, progress)
    return direction


def fit_as_result(
    store: StoreOrPath, *, save: Path | None = None, overwrite: bool = False, **options: Any
) -> Directions:
    """Fit a direction for the command line or a grid, and write it to the file `save` if given."""
    if save:
        refuse_existing(save := save.expanduser(), overwrite=overwrite)
        if not save.parent.is_dir():
            raise OptionError(f"There is no folder {save.parent}: make it, or choose another.")
    direction = fit_direction(store, overwrite=overwrite, **options)
    if save:
        direction.save(save, overwrite=overwrite)
    return as_result(direction)
