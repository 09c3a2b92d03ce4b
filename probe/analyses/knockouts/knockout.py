"""The public function `probe.knockout`, which tests whether a model needs some of its parts."""

import random
from collections.abc import Iterable
from typing import Any

import pandas as pd

from activations.models.knockouts import Ablation
from activations.models.model import Model
from activations.network.turns import in_turn
from activations.tokens.queries import Pll, Procedure
from paradigms.errors import OptionError, whole_number
from paradigms.loading import load_suite
from paradigms.suite import Suite
from probe.analyses.components.circuit import as_circuit
from probe.analyses.components.removal import CircuitSource, Directions, ablator
from probe.analyses.components.units import Named
from probe.analyses.knockouts.losses import loss_table
from probe.analyses.knockouts.record import DRAWS
from probe.analyses.knockouts.result import Knockouts
from probe.analyses.scoring.linking import ALPHA, Linking
from probe.analyses.scoring.sums import Sums
from probe.core.progress import progress_bar
from probe.core.results import provenance, skipped_frame
from probe.core.statistics.units import unit_texts
from probe.storage.journal import Journal
from probe.storage.saving import Out, run_and_save


@in_turn
def knockout(
    model: Model,
    suite: Suite,
    *,
    heads: Named | None = None,
    neurons: Named | None = None,
    directions: Directions | None = None,
    circuit: CircuitSource | None = None,
    ablation: Ablation | None = None,
    targets: str | Iterable[str] | None = None,
    draws: int = DRAWS,
    alpha: float = ALPHA,
    pll: Pll = "original",
    seed: int = 0,
    out: Out = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Knockouts:
    """Score every paradigm without the chosen parts, and without as many random parts.

    Any damage lowers a score. So the parts matter for a paradigm only if it loses more than it does
    without random parts, and they are specific to it only if control paradigms lose less. Choose
    the parts on other pairs than these, or the loss will look larger than it is. The suite is
    scored `draws` + 2 times.

    Args:
        model: A neural model from `load_model`.
        suite: The pairs of the target and control paradigms, or anything that `load_suite` takes.
        heads: Heads to knock out, by layer as in `{3: [4, 7]}`, or as texts such as "3.4".
        neurons: Neurons to knock out, given in the same way.
        directions: Directions to knock out, from `fit_direction` or as saved files.
        circuit: A circuit whose edges are knocked out, or its saved file. The pairs on which it
            was ranked are left out. To knock out its heads instead, give `heads=circuit.heads`.
        ablation: What stands in for those parts at every token: "zero", or by default their "mean"
            over the tokens of all these sentences.
        targets: The paradigms for which the parts should matter. The others are controls. The
            default is a circuit's own paradigm, or else every paradigm.
        draws: How many random sets of parts to knock out. Random heads, neurons and directions are
            drawn in the same layers as the chosen ones, as far as those have others.
        alpha: Sentences are scored by their log-probability divided by their length to this power
            (SLLN-LP).
        pll: How a masked model computes its pseudo-log-likelihood, as in `score`.
        seed: The seed for the random parts.
        out: A run folder to add the results to. An interrupted run resumes from it.
        overwrite: Whether to replace the earlier results of this analysis in `out`.
        progress: Whether to show a progress bar.

    Returns:
        The `Knockouts`, with a row and a conclusion for each paradigm.

    Example:
        >>> found = probe.knockout(model, suite, heads=["2.1"], targets="anaphor_gender")
        >>> found.frame[["paradigm", "role", "intact", "accuracy", "random", "conclusion"]]
    """
    model, suite, linking = Model.current(model), load_suite(suite), Linking("slln_lp", alpha)
    draws = whole_number("The draws", draws, minimum=2, maximum=1000)
    rng = random.Random(seed := whole_number("The seed", seed, minimum=0))
    circuit = None if circuit is None else as_circuit(circuit)
    if targets is None and circuit and circuit.paradigm in suite.paradigms:
        targets = circuit.paradigm
    aimed, whole, skipped = suite.select(paradigms=targets).groups("paradigm"), suite, []
    if circuit:
        groups = (list(suite.take(own)) for own in suite.groups("paradigm").values())
        unseen = {own[n].key for own in groups for n in circuit.unseen(own)}
        reason = "the circuit was ranked on it"
        skipped = [("knockout", *pair.key, reason) for pair in suite if pair.key not in unseen]
        suite = Suite((pair for pair in suite if pair.key in unseen), benchmarks=suite.benchmarks)
    pairs = list(suite)
    sums = Sums(model, pairs, Procedure(pll))
    if not (removal := ablator(model, whole, ablation, heads, neurons, directions, circuit)):
        raise OptionError("Nothing is knocked out: name heads, neurons, directions or a circuit.")
    drawn = {f"random {n + 1}": removal.drawn(rng) for n in range(draws)}
    runs = {"intact": None, "chosen": removal.parts, **drawn}
    described = sums.frame.assign(
        phenomenon=[pair.phenomenon for pair in pairs],
        role=["target" if pair.key[:2] in aimed else "control" for pair in pairs],
        units=unit_texts(pairs),
        controlled=not any(map(removal.parts.overlaps, drawn.values())),
    )

    def run(journal: Journal) -> Knockouts:
        tables = []
        with progress_bar("Scoring", sums.work * len(runs), show=progress) as advance:
            for name, parts in runs.items():
                own = removal.without(parts) if parts else model
                values = sums.of(own.objective, own.identity, journal, advance)[..., 0]
                table = described.assign(run=name, removed=own.provenance.get("without"))
                tables.append(
                    linking.judge(table.assign(lp_good=values[:, 0], lp_bad=values[:, 1]))
                )
        settings: dict[str, Any] = {"without": tables[1]["removed"][0], "alpha": float(alpha)}
        settings |= {"pll": pll, "draws": draws, "seed": seed}
        shared = settings | {"sample": whole.fingerprint}
        per_pair = pd.concat(tables, ignore_index=True).drop(columns=["link", "beta", "gamma"])
        return Knockouts(
            frame=loss_table(per_pair, ["suite", "paradigm", "role"]).assign(**shared),
            per_pair=per_pair.assign(**shared),
            skipped=skipped_frame(skipped),
            provenance=provenance(model.provenance, suite, **settings),
        )

    return run_and_save(run, "knockout", model, suite, out, overwrite, progress)
