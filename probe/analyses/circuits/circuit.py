"""The public function `probe.circuit`, which finds the edges that carry a contrast."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from activations.edges import Edge
from activations.models.model import Model
from activations.network.turns import in_turn
from activations.network.wiring import Wiring
from activations.sites import as_layers
from paradigms.errors import OptionError, as_path, whole_number
from paradigms.files import made, refuse_existing
from paradigms.loading import load_suite
from paradigms.suite import Suite
from probe.analyses.circuits.curves import mask_of
from probe.analyses.circuits.job import Found, Options, ParadigmJob
from probe.analyses.circuits.measuring import Measurer
from probe.analyses.circuits.record import EXACT, STEPS
from probe.analyses.circuits.result import Circuits
from probe.analyses.components.circuit import as_circuit
from probe.analyses.components.removal import CircuitSource
from probe.analyses.patching.design import DesignName
from probe.analyses.patching.planning import plan
from probe.core.forecast import forecast
from probe.core.progress import announce, progress_bar
from probe.core.results import provenance, require_same_model, skipped_frame
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def circuit(
    model: Model,
    suite: Suite,
    *,
    edges: int | None = None,
    sizes: int | Iterable[int] | None = None,
    steps: int = STEPS,
    exact: int = EXACT,
    prune: bool = True,
    given: CircuitSource | None = None,
    save: str | os.PathLike[str] | None = None,
    held_out: float = 0.5,
    design: DesignName | None = None,
    seed: int = 0,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Circuits:
    """Find the edges that carry each paradigm's contrast, and test them on other pairs.

    An *edge* runs from the embeddings, a head or an MLP to a later head's query, key or value, to
    an MLP, or to the logits. Edges are ranked on some of the pairs. On the others, the model is run
    on the grammatical input while all but the top edges carry what they do for the ungrammatical
    one. The *effect* is the share of the gap between those two inputs that is then left.

    Most of the time goes into the exact patches, which cost a pass for each edge and pair. A small
    circuit that restores a contrast is sufficient for it, but need not be the only such circuit.
    With several paradigms, each one's circuit is also tested on the others.

    Args:
        model: A transformer from `load_model`, with at most three million edges.
        suite: The pairs, or anything that `load_suite` takes. Each paradigm gets its own circuit,
            and needs 40 pairs or more for a finding.
        edges: The size of the circuit. The default is the smallest size on the curve that restores
            80% of the gap.
        sizes: Numbers of edges at which to measure the curve, besides the usual ones. For a
            `given` circuit they replace the usual ones, which saves most of the time.
        steps: The number of points between the two inputs at which EAP-IG (Hanna et al. 2024) takes
            gradients, to estimate every edge's effect.
        exact: How many of the leading edges are patched exactly, and ranked again.
        prune: Whether to rank the leading edges again within the circuit that they form, dropping
            the weakest in rounds. This gives smaller circuits, with fewer of the edges that work
            against the contrast. Turn it off to compare with published rankings.
        given: A circuit to test, or its saved file. Nothing is ranked, and every pair is tested
            but those on which that circuit was found.
        save: A .json file to write the circuit to, or a folder for a file for each paradigm.
        held_out: The share of each paradigm's pairs that is kept out of the ranking, to test on.
        design: Which two inputs are compared, as in `patch`.
        seed: The seed for the split, and for the random edges.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`, and the files
            that `save` names.
        progress: Whether to show an estimate of the time needed, and a progress bar.

    Returns:
        The `Circuits`, with each paradigm's curve of effect against size, and its ranked edges.

    Example:
        >>> found = probe.circuit(model, suite, exact=20)
        >>> found.summary[["paradigm", "edges", "effect", "random"]]
        >>> figure = found.plot()
    """
    model, suite = Model.current(model), load_suite(suite)
    wiring = Wiring(model.network, model.name)
    graph, given = wiring.graph, None if given is None else as_circuit(given)
    if given:
        require_same_model(given.provenance["model"], model.provenance, "circuit and the model")
        graph.mask(map(Edge.read, given.edges))
        if (steps, exact, prune, held_out) != (STEPS, EXACT, True, 0.5):
            raise OptionError(
                "A given circuit is not ranked again: leave out steps, exact, prune and held_out."
            )
    most = len(given.edges) if given else len(graph)
    options = Options(
        edges=None if edges is None else _size(edges, most),
        sizes=[_size(own, most) for own in as_layers(() if sizes is None else sizes)],
        steps=whole_number("The steps", steps, minimum=1),
        exact=min(len(graph), whole_number("The number of exact patches", exact, minimum=0)),
        prune=bool(prune),
        given=given,
        held_out=held_out,
        seed=whole_number("The seed", seed, minimum=0),
    )
    planned = plan(suite, model.objective, design=design, analysis="circuit", among=suite)
    planned.require_work()
    jobs = [ParadigmJob(graph, own, model.objective, options) for own in planned.paradigms]
    skipped = [*planned.skipped, *(row for job in jobs for row in job.skipped)]
    files = [] if save is None else _files(as_path("A circuit", save), jobs, overwrite)
    others = not given and len(jobs) > 1
    work = sum(job.work for job in jobs)
    if others:
        work += sum(2 * job.testing.work(len(jobs)) for job in jobs)

    def run(journal: Journal) -> Circuits:
        if progress:
            announce(forecast(model, {"circuits": work}))
        with progress_bar("Circuits", work, show=progress) as advance:
            measurer = Measurer(model, wiring, journal, advance)
            found = [job.run(measurer) for job in jobs]
            transfer = [*_transfer(measurer, jobs, found)] if others else [pd.DataFrame()]
        curves, summaries, listed, _ = zip(*found, strict=True)
        settings = {
            "ranking": options.ranking,
            "design": design,
            "held_out": held_out,
            "seed": options.seed,
        }
        return Circuits(
            frame=pd.concat(curves, ignore_index=True),
            summary=pd.concat(summaries, ignore_index=True),
            edges=pd.concat(listed, ignore_index=True),
            transfer=pd.concat(transfer, ignore_index=True),
            skipped=skipped_frame(skipped),
            provenance=provenance(model.provenance, suite, **settings),
        )

    result = run_and_save(run, "circuit", model, suite, out, overwrite, progress)
    for job, path in zip(jobs, files, strict=False):
        with made(path.parent):
            result.circuit("{suite}/{paradigm}".format_map(job.panel)).save(
                path, overwrite=overwrite
            )
    return result


def _size(edges: int, most: int) -> int:
    if whole_number("A number of edges", edges, minimum=1) > most:
        raise OptionError(
            f"There are {most:,} edges, and not {edges:,}: choose from 1 to {most:,}."
        )
    return int(edges)


def _files(path: Path, jobs: Sequence[ParadigmJob], overwrite: bool) -> list[Path]:
    """Name the file for each paradigm's circuit, and refuse now what could not be written later."""
    if path.suffix.lower() == ".json" and len(jobs) > 1:
        raise OptionError(
            f"There will be {len(jobs)} circuits, and {path} is one file: give a folder."
        )
    several = len({job.panel["suite"] for job in jobs}) > 1
    names = (("{suite}-" * several + "{paradigm}").format_map(job.panel) for job in jobs)
    safe = ("".join(c if c.isalnum() else quote(c, safe="") for c in name) for name in names)
    files = [path] if path.suffix.lower() == ".json" else [path / f"{name}.json" for name in safe]
    if files[0].parent.is_file():
        raise OptionError(
            f"{files[0].parent} is a file: give a folder, or a name that ends in .json."
        )
    for file in files:
        refuse_existing(file, overwrite=overwrite)
    return files


def _transfer(
    measurer: Measurer, jobs: Sequence[ParadigmJob], found: Sequence[Found]
) -> Iterator[pd.DataFrame]:
    """Test every circuit on each paradigm's held-out pairs, beside as many random edges."""
    masks = [mask_of(measurer.wiring.graph, own.circuit) for own in found]
    circuits = pd.concat([own.summary for own in found], ignore_index=True)
    start = circuits[["circuit_suite", "circuit_paradigm", "circuit", "edges"]]
    sizes = sorted(set(start["edges"].tolist()))
    for job in jobs:
        random = job.testing.at_random(measurer, sizes)["effect"].set_axis(sizes)
        table = start.join(job.testing.of(measurer, masks))
        yield job.named(table.assign(random=table["edges"].map(random)))
