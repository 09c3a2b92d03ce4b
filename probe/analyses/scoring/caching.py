"""Write a model's activations to a store while its pairs are being scored."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from activations.models.model import Model, NeuralModel
from activations.network.network import Network
from activations.network.pooling import Recorder
from activations.objectives.sentences import Advance, LogProbs, record
from activations.sites import SITES, Site, cached_sites
from activations.store.layout import Features, Header, part_paths, read_header
from activations.store.writer import write_part
from activations.store.writing import BackgroundWriter
from activations.tokens.alignment import Alignment
from activations.tokens.bags import POOLINGS, Pooling, bags
from activations.tokens.queries import Query
from paradigms.errors import OptionError, StorageError, some_of
from paradigms.files import bytes_text, free_bytes
from paradigms.suite import Suite
from probe.analyses.scoring.referencing import Referencing
from probe.core.results import provenance
from probe.storage.journal import COMPUTATION

# Pairs are processed in parts. A part stays in memory until it is written, and an interrupted run
# loses the part that it was working on. The model's objective says how large a part may be.
_MOST_CACHED_PAIRS = 1024
_PART_BYTES, _PART_BYTES_ON_ACCELERATOR = 64 << 20, 512 << 20


class Cache:
    """The plan for one activation store: what goes into it, and in how many parts.

    Making one checks the options and touches no file. `scoring` holds everything that the stored
    log-probabilities depend on, apart from the model and the data. The other keywords are those of
    `score`.

    Attributes:
        folder: Where the store's files are written.
        passes: How many networks each sentence goes through: the model, and perhaps its untrained
            twin, which has the same architecture and random weights.
        part_size: The number of pairs in each part. A part is one file.
        settings: Everything that the store's content depends on. An unfinished store is resumed
            only if its settings are the same.
        referencing: Adds the reference pairs and placebos that verdicts need.
    """

    def __init__(
        self,
        folder: Path,
        model: Model,
        suite: Suite,
        *,
        scoring: Mapping[str, object],
        seed: int,
        sites: Site | Iterable[Site] = "resid",
        layers: int | Iterable[int] | None = None,
        pooling: Pooling | Iterable[Pooling] = "mean",
        untrained: bool = True,
        reference: Any = None,
        placebos: Any = None,
    ) -> None:
        self.folder, self._model, self._suite = folder, model, suite
        self._untrained_seed = seed if untrained else None
        chosen = some_of("site", sites, SITES)
        for site in set(chosen).difference(cached_sites()):
            raise OptionError(
                f"The site {site} cannot be cached, since its size depends on the sentence: patch "
                "it, or use `pairprobe attention`."
            )
        self._points = model.network.points(chosen, layers)
        self._poolings = some_of("pooling", pooling, POOLINGS)
        self._provenance = provenance(model.provenance, suite)
        self.passes = 2 if untrained else 1
        pair_bytes = self._pair_bytes()
        most = _PART_BYTES if model.device.type == "cpu" else _PART_BYTES_ON_ACCELERATOR
        limit = min(model.objective.part_pairs, _MOST_CACHED_PAIRS)
        self.part_size = max(1, min(limit, int(most / pair_bytes)))
        self._parts = -(-len(suite) // self.part_size)
        self._bytes = pair_bytes * len(suite)
        self.settings: dict[str, Any] = {
            "model": model.identity,
            "data": suite.fingerprint,
            "layers": {s: [p.layer for p in self._points if p.site == s] for s in chosen},
            "pooling": list(self._poolings),
            "untrained_seed": self._untrained_seed,
            "scoring": dict(scoring),
            "part_size": self.part_size,
            "computation": COMPUTATION,
        }
        self.referencing = Referencing(
            model, suite, self.settings, reference=reference, placebos=placebos
        )

    def write_to(self, folder: Path) -> None:
        """Choose the folder for the store's files, and refuse it if its disk lacks room."""
        self.folder = folder
        # Parts that an earlier run wrote here are kept, and need no more room.
        held = [path.stat().st_size for path in part_paths(folder)]
        needed, free = self._bytes - sum(held), free_bytes(folder)
        if needed > free and (len(held) != self._parts or sum(held) < self._bytes / 2):
            raise StorageError(
                f"Caching needs {bytes_text(needed)} more in {folder}, and {bytes_text(free)} are "
                "free: make room, as with `pairprobe store prune`, or cache fewer layers, sites or "
                "pairs."
            )

    def fill(
        self,
        part: int,
        alignments: Sequence[Alignment],
        queries: Sequence[Query],
        to_score: list[Query],
        advance: Advance,
        writer: BackgroundWriter,
    ) -> LogProbs:
        """Run the model on one part's pairs, and hand their activations to `writer` to be saved.

        `queries` has two entries for each pair of `alignments`, one for each sentence. Only those
        in `to_score` are scored, and their log-probabilities are returned.
        """
        rows = bags(alignments, self._poolings)
        recorders: dict[Features, Recorder] = {"model": Recorder(alignments, rows, self._points)}
        found = self._model.objective.log_probs(to_score, recorders["model"], advance)
        source = dict(self._provenance)
        if self._untrained_seed is not None:
            twin, source["untrained_weights"] = self._twin
            recorders["untrained"] = Recorder(alignments, rows, self._points)
            record(twin, recorders["untrained"], advance=advance)
        job = partial(
            write_part,
            self.folder,
            Header(part, self._parts, self.settings, source),
            alignments=alignments,
            log_probs=[found.get(query) for query in queries],
            rows=rows,
            arrays={features: recorder.arrays() for features, recorder in recorders.items()},
            heads=self._model.network.architecture.heads_at,
        )
        writer.write(job)
        return found

    def finish(self, advance: Advance) -> None:
        """Add the reference pairs and placebos to the store, once every part is written."""
        self.referencing.write(self.folder, lambda: self._twin[0], advance)

    @cached_property
    def _twin(self) -> tuple[Network, str]:
        """The untrained twin, with a fingerprint of its weights. It is built when first needed."""
        assert self._untrained_seed is not None and isinstance(self._model, NeuralModel)
        twin, weights = self._model.untrained(seed=self._untrained_seed)
        for path in part_paths(self.folder)[:1]:
            if read_header(path).provenance["untrained_weights"] != weights:
                raise StorageError(
                    f"{self.folder} was begun with library versions that draw another untrained "
                    "twin: finish it with those versions, or choose another folder."
                )
        return twin, weights

    def _pair_bytes(self) -> float:
        """Estimate how many bytes of activations one pair adds to the store."""
        rows = {"mean": 2.0, "last": 2.0}
        rows["region"] = 2 * sum(len(pair.regions) for pair in self._suite) / len(self._suite)
        rows["region_last"] = rows["region"]
        if "token" in self._poolings:
            sentences = (s for pair in self._suite for s in self._model.tokenizer.encode(pair))
            rows["token"] = sum(len(sentence.ids) for sentence in sentences) / len(self._suite)
        width = sum(self._model.network.widths(self._points).values())
        return 4 * width * self.passes * sum(rows[pooling] for pooling in self._poolings)
