"""Compute the patching metric from log-probabilities: the built-in one, or a user's function."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from activations.models.model import Model
from activations.network.batching import chunks
from activations.network.rows import Rows
from activations.tokens.queries import Procedure
from paradigms.errors import OptionError
from paradigms.pairs import Pair
from probe.analyses.patching.design import Design, Run
from probe.analyses.scoring.asking import Asked, answers
from probe.analyses.scoring.tables import check_finite
from probe.storage.journal import Journal


class Predictions(NamedTuple):
    """The argument of a custom patching metric. Each tensor has axes (position, vocabulary).

    Attributes:
        log_probs: The model's log-probabilities at each position where the metric is read.
        weights: 1 at the token that should be likely, -1 at its ungrammatical rival, 0 elsewhere.
        good: The log-probabilities for the grammatical input, with nothing patched.
    """

    log_probs: Tensor
    weights: Tensor
    good: Tensor


# A user's metric returns a value for each position, which should be higher for grammatical input.
OwnMetric = Callable[[Predictions], Tensor]


def metric_name(metric: OwnMetric | None, design: Design) -> str:
    """Name the metric for the column `metric`. A user's function is "custom:" and its name.

    For a pair of conditions, the name goes on after a comma to say which they are.
    """
    if metric is not None:
        return f"custom:{getattr(metric, '__name__', type(metric).__name__)}"
    name = {"pair": "shared_lp", "critical": "critical_lp"}.get(design.name, "target_lp_difference")
    pair = design.pair
    if pair.conditions and design.name != "crossed":
        name += f", {pair.conditions.good} against {pair.conditions.bad}"
    if pair.conditions and pair.critical and design.name == "critical":
        start, end = pair.critical[0]
        within = (own.name for own in pair.regions if start <= own.good[0] < own.good[1] <= end)
        name += f" at {' + '.join(within)}"
    return name


def weighted_sums(values: Tensor, runs: Sequence[Run]) -> Tensor:
    """Compute the built-in metric of each run: the weighted sum of its tokens' log-probabilities.

    `values` has the log-probabilities of all the runs in turn. The sums are float64, on the CPU.
    """
    weights = [read.weight for run in runs for read in run.reads]
    terms = values.cpu().double() * torch.tensor(weights, dtype=torch.float64)
    return terms.new_zeros(len(runs)).index_add(0, _owners(runs), terms)


def own_sums(
    metric: OwnMetric, log_probs: Tensor, rows: Rows, runs: Sequence[Run], good: Tensor
) -> Tensor:
    """Apply a user's metric to a batch, check its result, and sum that over each run's positions.

    `log_probs` is from the pass being measured, and `good` from the unpatched grammatical input.
    Both have axes (position, vocabulary).
    """
    weights = torch.zeros_like(log_probs)
    given = weights.new_tensor([read.weight for run in runs for read in run.reads])
    places = rows.sources.to(weights.device), rows.targets.to(weights.device)
    weights.index_put_(places, given, accumulate=True)
    values = metric(Predictions(log_probs.clone(), weights, good.clone()))
    if not isinstance(values, Tensor) or values.shape != log_probs.shape[:1]:
        found = f"shape {tuple(values.shape)}" if isinstance(values, Tensor) else repr(values)[:40]
        raise OptionError(
            f"The metric gave {found}: return a tensor with one value for each position, as "
            "`(p.log_probs.exp() * p.weights).sum(-1)` does."
        )
    if log_probs.isfinite().all() and not values.isfinite().all():
        raise OptionError("The metric's value is not finite: check it for log(0) or 0/0.")
    if log_probs.requires_grad and not values.requires_grad:
        raise OptionError(
            "The metric has no gradient, so attribution cannot work: use exact patching."
        )
    terms, owners = values.cpu().double(), torch.zeros_like(rows.slots)
    owners[rows.sources] = _owners(runs)
    return terms.new_zeros(len(runs)).index_add(0, owners, terms)


def _owners(runs: Sequence[Run]) -> Tensor:
    """Give the number of the run of each read."""
    return torch.tensor([number for number, run in enumerate(runs) for _ in run.reads])


def whole_gaps(model: Model, pairs: Sequence[Pair], journal: Journal) -> list[float]:
    """Return the log-probability of each pair's whole good sentence minus that of its bad one.

    The patching metric covers only the tokens that both sentences share, so this shows how much of
    the model's preference it leaves out. Pairs that have been scored are not run again.
    """
    keys = [journal.key("gap", model.identity, pair.sentences) for pair in pairs]
    gaps = {key: journal.get(key) for key in keys}
    missing = [(key, pair) for key, pair in zip(keys, pairs, strict=True) if gaps[key] is None]
    for some in chunks(missing, model.objective.part_pairs):
        asked = [Asked.of(model, Procedure(), pair) for _, pair in some]
        found = answers(model.objective, asked, journal)
        for (key, pair), (good, bad) in zip(some, found, strict=True):
            gaps[key] = math.fsum(good) - math.fsum(bad)
            check_finite(pair.label, [gaps[key]])
        journal.put({key: gaps[key] for key, _ in some})
    return [gaps[key] for key in keys]
