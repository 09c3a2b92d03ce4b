"""The steps of the study in one model.

Heads and circuits are chosen on the first half of the words. They are tested on the second half and
on ZhoBLiMP. Everything else is measured on both halves alike.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

import probe
from experiments.study import data
from experiments.study.config import Sizes
from experiments.study.findings import head_effects, own_edges
from experiments.study.tables import Tables

Found = Mapping[str, pd.DataFrame]
Piece = tuple[str, Callable[[], Found]]

STEPS = ["behaviour", "verdicts", "patching", "lens", "published"]
STEPS += ["heads", "transfer", "knockouts", "circuits", "paths", "cuts"]
_LOSSES = "suite scope group pairs intact accuracy random change_low change_high conclusion "
_LOSSES += " ".join(f"{n} {n}_low {n}_high" for n in ("lost", "random_lost", "beyond_random"))
_COLUMNS = {
    "accuracy": "suite phenomenon paradigm pairs accuracy low high ties",
    "sides": "suite side pairs accuracy low high",
    "verdicts": "suite scope scope_name split verdict onset_layer decodable_layer ranked alignment "
    "placebo untrained surface",
    "reference": "suite scope_name layer alignment alignment_low alignment_high placebo",
    "lens": "suite paradigm layer accuracy low high",
    "lens_onsets": "suite paradigm onset",
    "maps": "suite paradigm design base source gap_low gap_high pairs shifted_pairs finding",
    "effects": "suite paradigm layer region effect low high fixed free_effect",
    "heads": "suite paradigm layer head effect",
    "checks": "suite paradigm check_r check_error check_passed",
    "transfer": "suite paradigm chosen effect low high pairs added",
    "knockouts": _LOSSES,
    "cuts": _LOSSES,
    "circuits": "suite paradigm circuit_paradigm pairs edges heads effect low high random "
    "random_low random_high left left_low left_high error caution",
    "paths": "suite paradigm circuit_paradigm edge effect low high pairs shifted_pairs",
}
_STUDIED = [*data.PHENOMENA, *data.PUBLISHED["zhoblimp"]]
_half = cache(data.half)


@dataclass
class Steps:
    """Runs one model's pieces of work into the folder `runs`. It is loaded when first needed."""

    load: Callable[[], probe.Model]
    sizes: Sizes
    tables: Tables
    runs: Path

    @cached_property
    def model(self) -> probe.Model:
        return self.load()

    def behaviour(self) -> Iterator[Piece]:
        """Score both halves, the published paradigms and a placebo. A side is the pairs with 把."""

        def work(name: str, draw: Callable[[], probe.Suite]) -> Found:
            scores = probe.score(self.model, draw(), out=self.runs / name)
            accuracy = pd.concat([scores.accuracy("paradigm"), scores.accuracy("phenomenon")])
            if name not in data.HALVES:
                return _cut(accuracy=accuracy)
            frame = scores.frame
            frame["side"] = frame["paradigm"].where(frame["sentence_good"].str.contains("把"))
            return _cut(accuracy=accuracy, sides=scores.accuracy("side").dropna(subset="side"))

        suites: dict[str, Callable[[], probe.Suite]] = {
            half: partial(self._crossed, half) for half in data.HALVES
        }
        suites["published"] = partial(data.published, self.sizes.published_scored)
        suites["placebo"] = partial(data.unblocked, self._crossed("second"))
        return ((f"scores {name}", partial(work, name, draw)) for name, draw in suites.items())

    def verdicts(self) -> Iterator[Piece]:
        def work(half: str) -> Found:
            out = self.runs / half
            probe.score(self.model, self._crossed(half), out=out, cache=True)
            probes = probe.sweep(out, out=out)
            across = probes.reference.query("scope == 'phenomenon'")
            across = across.drop_duplicates(["scope_name", "layer"])
            return _cut(verdicts=probes.verdicts, reference=across)

        return ((f"verdicts {half}", partial(work, half)) for half in data.HALVES)

    def lens(self) -> Iterator[Piece]:
        def work(half: str) -> Found:
            suite = self._crossed(half).select(paradigms=self._sensitive()).sample(self.sizes.lens)
            found = probe.lens(self.model, suite, attribution=False, out=self.runs / f"lens-{half}")
            return _cut(lens=found.frame, lens_onsets=found.findings)

        return ((f"lens {half}", partial(work, half)) for half in data.HALVES if self._sensitive())

    def patching(self) -> Iterator[Piece]:
        """Patch the residual stream of the crossed paradigms."""
        for half in data.HALVES:
            yield from self._maps(self._crossed(half).sample(self.sizes.patched))

    def published(self) -> Iterator[Piece]:
        return self._maps(data.published(self.sizes.published))

    def heads(self) -> Iterator[Piece]:
        """Rank the heads by attribution. The second half shows whether the ranking replicates."""

        def work(suite: probe.Suite, out: Path) -> Found:
            options: dict[str, Any] = {"sites": "head", "regions": "all", "method": "attribution"}
            found = probe.patch(self.model, suite, **options, out=out).frame
            return _cut(heads=found, checks=found[:1])

        for half in data.HALVES:
            suite = self._crossed(half).sample(self.sizes.ranked)
            for name in self._sensitive():
                out = self.runs / f"heads-{half}-{name}"
                yield f"heads {half} {name}", partial(work, suite[name], out)

    def transfer(self) -> Iterator[Piece]:
        """Patch each phenomenon's heads together, in all of the second half and in placebos."""

        def work(suite: probe.Suite, heads: list[str]) -> Found:
            layers, out = {int(head.split(".")[0]) for head in heads}, self.runs / "transfer"
            suite = suite.sample(self.sizes.patched)
            found = probe.faithfulness(self.model, suite, heads=heads, layers=layers, out=out)
            return _cut(transfer=found.frame)

        for name, heads in self._heads():
            yield f"transfer {name}", partial(work, _half("second", self.sizes.scored), heads)
            yield f"transfer placebos {name}", partial(work, data.placebos(), heads)

    def knockouts(self) -> Iterator[Piece]:
        def work(heads: list[str]) -> Found:
            suite = data.to_knock_out(self._crossed("second"), self.sizes)
            return _cut(knockouts=self._without(suite, "knockouts", heads=heads))

        return ((f"knockouts {name}", partial(work, heads)) for name, heads in self._heads())

    def circuits(self) -> Iterator[Piece]:
        """Find and store each circuit, and test it on all their paradigms and on placebos."""
        if not (names := self._with_circuits()):
            return

        def rank() -> Found:
            first = _half("first", self.sizes.scored).select(paradigms=names)
            # Few pairs are held out here, because the second half is the test.
            suite, out = first.sample(self.sizes.ranked + 6), self.runs / "circuits"
            found = probe.circuit(self.model, suite, exact=self.sizes.exact, held_out=0.2, out=out)
            size = max(1, round(self.sizes.edge_share * found.summary["all_edges"].iloc[0]))
            for name in names:
                found.circuit(name, edges=size).save(self._circuit(name), overwrite=True)
            return {"overlap": found.overlap(edges=size)}

        def test(name: str) -> Found:
            given, out = probe.load_circuit(self._circuit(name)), self.runs / f"circuit-{name}"
            suite = self._for_circuits()
            found = probe.circuit(self.model, suite, given=given, sizes=len(given.edges), out=out)
            cautions = found.findings[["suite", "paradigm", "caution"]]
            return _cut(circuits=found.summary.merge(cautions))

        yield "circuits", rank
        yield from ((f"circuit {name}", partial(test, name)) for name in names)

    def paths(self) -> Iterator[Piece]:
        """Cut each circuit's strongest edges to or from a head, one at a time."""

        def work(name: str) -> Found:
            every = probe.load_circuit(self._circuit(name)).edges
            edges = [own for own in every if "." in own]  # Only a head's number has a point.
            options: dict[str, Any] = {"edges": edges[: self.sizes.paths], "regions": "all"}
            out = self.runs / f"paths-{name}"
            found = probe.patch_path(self.model, self._for_circuits(), **options, out=out)
            return _cut(paths=found.frame.assign(circuit_paradigm=name))

        return ((f"paths {name}", partial(work, name)) for name in self._with_circuits())

    def cuts(self) -> Iterator[Piece]:
        """Knock out the strongest edges that a circuit does not share with other phenomena.

        Removing the shared ones too can break unrelated paradigms, as the column `left` shows.
        """

        def work(name: str) -> Found:
            suite = data.to_cut(self._crossed("second").select(paradigms=names), self.sizes)
            every = {own: probe.load_circuit(self._circuit(own)) for own in self._with_circuits()}
            own = replace(every[name], edges=own_edges(name, every)[: self.sizes.own_edges])
            rows = self._without(suite, "cuts", circuit=own)
            # The other phenomena have enough pairs only together.
            return _cut(cuts=rows[(rows["scope"] != "phenomenon") | rows["group"].isin(_STUDIED)])

        names = [name for name in self.sizes.knocked_out if name in self._with_circuits()]
        return ((f"cuts {name}", partial(work, name)) for name in names)

    def _with_circuits(self) -> list[str]:
        """Name the paradigms that get a circuit: none, unless one of them has a clear gap."""
        clear = set(self._sensitive())
        unclear = set(self._crossed("first").paradigms) - clear
        names = [name for name in self.sizes.circuits if name not in unclear]
        return names if set(names) & clear else []

    def _for_circuits(self) -> probe.Suite:
        """Draw the pairs that test a circuit: those of every circuit's paradigm, and placebos."""
        second = _half("second", self.sizes.scored).select(paradigms=self._with_circuits())
        return probe.load_suite([second, data.placebos()], sample=self.sizes.patched)

    def _crossed(self, half: str) -> probe.Suite:
        return _half(half, self.sizes.scored).select(phenomena=data.PHENOMENA)

    def _circuit(self, name: str) -> Path:
        return self.tables.folder / f"{name}.json"

    def _sensitive(self) -> list[str]:
        """Name the paradigms in whose first half the cue clearly moves the model the right way."""
        if (maps := self.tables.read("maps")).empty:
            raise SystemExit("This step needs the step patching: run that first.")
        return list(
            maps.query("suite == 'first' and design == 'crossed' and gap_low > 0")["paradigm"]
        )

    def _heads(self) -> Iterator[tuple[str, list[str]]]:
        """Give each phenomenon with the heads that its first half chose."""
        rows = self.tables.read("heads")
        for name in data.PHENOMENA if len(rows) else ():
            if heads := list(head_effects(rows, "first", name).index[: self.sizes.heads]):
                yield name, heads

    def _without(self, suite: probe.Suite, folder: str, **parts: Any) -> pd.DataFrame:
        """Knock out the parts. Give a row for each `group` of pairs that allows a conclusion."""
        parts["targets"] = {pair.paradigm for pair in suite if pair.phenomenon in _STUDIED}
        draws, out = self.sizes.draws, self.runs / folder
        found = probe.knockout(self.model, suite, **parts, draws=draws, out=out)
        tables = {
            "paradigm": found.frame.query("role == 'target' and conclusion != 'too few pairs'"),
            "phenomenon": found.together("phenomenon"),
            "role": found.together("role").query("role == 'control'"),
        }
        return pd.concat(rows.assign(scope=by, group=rows[by]) for by, rows in tables.items())

    def _maps(self, suite: probe.Suite) -> Iterator[Piece]:
        def work(own: probe.Suite, out: Path) -> Found:
            # A masked model makes its choice at the target, so its other regions are spared.
            brief = self.model.kind == "masked" and own[0].suite in data.HALVES
            regions = [*own[0].cue, str(own[0].target)] if brief else None
            found = probe.patch(self.model, own, regions=regions, out=out)
            whole = found.frame.query("layer == 0 and region == 'all'")
            whole = whole.assign(finding="; ".join(found.findings["finding"]))
            return _cut(maps=whole, effects=found.frame.query("region != 'all' and effect.notna()"))

        for (owner, name), indices in suite.groups("paradigm").items():
            out = self.runs / f"patching-{owner}-{name}"
            yield f"patching {owner} {name}", partial(work, suite.take(indices), out)


def _cut(**tables: pd.DataFrame) -> Found:
    return {name: rows[_COLUMNS[name].split()] for name, rows in tables.items()}
