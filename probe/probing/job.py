"""Sweep a probe over the layers of an activation store, beside its baselines."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from einops import rearrange
from threadpoolctl import threadpool_limits

from activations.sites import SITES, Point, Site, as_layers
from activations.store.reader import ActivationStore, open_activations
from paradigms.errors import DataError, OptionError, as_list, one_of, some_of, whole_number
from paradigms.fingerprints import fingerprint
from probe.journal import Journal
from probe.probing.classifier import MEASURES, evaluate, permuted, surface_features
from probe.probing.result import Probes
from probe.probing.splits import SPLITS, CannotSplit, Folds, Scope, Split, make_folds, scopes
from probe.progress import progress_bar
from probe.results import provenance, skipped_frame

_COLUMNS = ["suite", "scope", "scope_name", "target", "split", "probe", "features", "site", "layer"]
_COLUMNS += ["head", "position", *MEASURES, "pairs", "folds", "seed", "store"]


def sweep(
    store: ActivationStore | str | os.PathLike[str],
    *,
    split: Split = "pair",
    sites: Site | Iterable[Site] | None = None,
    layers: int | Iterable[int] | None = None,
    positions: str | Iterable[str] | None = None,
    folds: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Probes:
    """Probe each cached layer for grammaticality, with one layer in memory at a time.

    `split` says what is held out: pairs, in `folds` folds within each paradigm; one paradigm at a
    time within each phenomenon; or one phenomenon at a time. `sites`, `layers` and `positions`
    (`mean`, `last` or a region's name) default to all that is cached.

    Within a paradigm, character n-grams or a model with random weights often reach 100% too. Only
    the margin over those baselines says anything about what the model has learnt.
    """
    job = ProbingJob(
        store if isinstance(store, ActivationStore) else open_activations(store),
        splits=[split],
        sites=sites,
        layers=layers,
        positions=positions,
        folds=folds,
        seed=seed,
    )
    job.require_work()
    return job.run(Journal(), progress=progress)


@dataclass(frozen=True)
class _Task:
    """One scope at one position, on the pairs that have that position."""

    scope: Scope
    split: Split
    position: str
    pairs: list[int]
    folds: Folds


class ProbingJob:
    def __init__(
        self,
        store: ActivationStore,
        *,
        splits: Iterable[Split],
        sites: Site | Iterable[Site] | None = None,
        layers: int | Iterable[int] | None = None,
        positions: str | Iterable[str] | None = None,
        folds: int = 5,
        seed: int,
    ) -> None:
        self._store = store
        self._splits = [one_of("split", split, SPLITS) for split in splits]
        self._count = whole_number("The number of folds", folds, minimum=2)
        self._seed = whole_number("The seed", seed, minimum=0)
        self._points = _points(store, sites, layers)
        self._fingerprint = fingerprint(store.settings, store.provenance.get("untrained_weights"))
        self._skipped: list[tuple[str, str, str, str, str]] = []
        wanted = dict.fromkeys(as_list(positions) or store.positions or ["mean"])
        self._tasks = [task for position in wanted for task in self._plan(position)]

    def require_work(self) -> None:
        if not self._tasks:
            _, _, name, _, reason = self._skipped[0]
            raise DataError(f"Cannot probe {name}: {reason}.")

    def run(self, journal: Journal, *, progress: bool) -> Probes:
        rows = []
        total = len(self._points) * sum(len(task.pairs) for task in self._tasks)
        # The fits are small, and threads cost them more than they give.
        with progress_bar("Probing", total, show=progress) as advance, threadpool_limits(1):
            for task in self._tasks:
                pairs = [self._store.suite[index] for index in task.pairs]
                surface = evaluate(surface_features(pairs), task.folds)
                for point in self._points:
                    rows += self._rows(task, point, surface, journal)
                    advance(len(task.pairs))
        frame = pd.DataFrame(rows, columns=_COLUMNS).astype({"layer": "int64", "head": "Int64"})
        settings = {"splits": self._splits, "folds": self._count, "seed": self._seed}
        source = provenance(self._store.provenance["model"], self._store.suite, **settings)
        return Probes(frame=frame, skipped=skipped_frame(self._skipped), provenance=source)

    def _plan(self, position: str) -> Iterator[_Task]:
        suite, present = self._store.suite, self._store.has(position)
        for split in self._splits:
            for scope in scopes(suite, split):
                indices = [index for index in scope.pairs if present[index]]
                pairs = [suite[index] for index in indices]
                try:
                    if not pairs:
                        if not any(
                            r.name == position for i in scope.pairs for r in suite[i].regions
                        ):
                            continue  # A region of other paradigms.
                        raise CannotSplit("the region is empty on one side, which is the label")
                    folds = make_folds(pairs, scope, split, count=self._count, seed=self._seed)
                    yield _Task(scope, split, position, indices, folds)
                except CannotSplit as reason:
                    item = f"split {split}, position {position}"
                    self._skipped.append(("probe", scope.suite, scope.name, item, str(reason)))

    def _rows(
        self, task: _Task, point: Point, surface: list[float], journal: Journal
    ) -> list[dict[str, Any]]:
        shared = {
            "suite": task.scope.suite,
            "scope": task.scope.level,
            "scope_name": task.scope.name,
            "target": "grammaticality",
            "split": task.split,
            "probe": "logistic",
            "site": point.site,
            "layer": point.layer,
            "position": task.position,
            "pairs": sum(len(test) for _, test in task.folds.folds),
            "folds": len(task.folds.folds),
            "seed": self._seed,
            "store": self._fingerprint,
        }
        key = journal.key("probe", shared)
        if (fits := journal.get(key)) is None:
            fits = list(self._fits(task, point))
            journal.put({key: fits})
        # The surface baseline is repeated at every layer, so that no selection of rows loses it.
        fits += [("surface", head, surface) for features, head, _ in fits if features == "model"]
        return [
            {
                **shared,
                "features": features,
                "head": head,
                **dict(zip(MEASURES, values, strict=True)),
            }
            for features, head, values in fits
        ]

    def _fits(self, task: _Task, point: Point) -> Iterator[tuple[str, int | None, list[float]]]:
        for features in self._store.features:
            array = self._store.read(
                site=point.site,
                layer=point.layer,
                position=task.position,
                features=features,
                pairs=task.pairs,
            )
            with_heads = array if point.site == "head" else array[:, :, np.newaxis]
            by_head = rearrange(with_heads, "pair side head width -> head (pair side) width")
            for index, matrix in enumerate(by_head):
                head = index if point.site == "head" else None
                yield features, head, evaluate(matrix, task.folds)
                if features == "model":
                    yield "permuted", head, evaluate(permuted(matrix, seed=self._seed), task.folds)


def _points(
    store: ActivationStore, sites: Site | Iterable[Site] | None, layers: int | Iterable[int] | None
) -> list[Point]:
    chosen = store.sites if sites is None else some_of("site", sites, SITES)
    points = [Point(site, layer) for site in chosen for layer in store.layers(site)]
    if layers is None:
        return points
    wanted, cached = set(as_layers(layers)), sorted({point.layer for point in points})
    if not wanted or wanted - set(cached):
        raise OptionError(f"The cached layers are {cached}: choose from those, or cache again.")
    return [point for point in points if point.layer in wanted]
