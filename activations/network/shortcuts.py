"""Switch on each shortcut that changes no number, and warn of each that has to be left off.

A short input cannot show a cap on the logits or a window of attention. So in a family that we do
not list, the output layer is also tried on huge inputs, and packing on a row that is full.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from activations.architectures import Architecture, setting
from activations.network.batching import is_out_of_memory
from activations.network.branches import Branch, Memory
from activations.network.kernels import full_precision
from activations.network.network import Network
from activations.network.packing import LONGEST, WIDTH, as_rows, pack
from activations.network.rows import Ids, Rows
from activations.sites import Point
from paradigms.errors import ModelError, first_line, warn

# What a model's code raises when it is given an input that it does not expect.
FAULTS = RuntimeError, ValueError, TypeError, LookupError, AttributeError, AssertionError
# The tolerances for a shortcut, relative to the size of the values. Comparing activations catches a
# fault even in a barely trained model, whose log-probabilities hardly depend on anything.
_RELATIVE, _RELATIVE_IN_HALF, _RELATIVE_IF_UNLISTED = 5e-3, 0.15, 2e-4
# The settings in which models keep a factor or a divisor of their logits, and a cap on them.
_FACTORS = "logit_scale", "logits_scaling", "lm_head_multiplier", "output_multiplier"
_CAPS = "final_logit_softcapping", "logits_soft_cap"
_MAGNIFIED = 50


def probe_ids(architecture: Architecture, length: int, *, offset: int = 0) -> Ids:
    """Make up a sequence of `length` tokens, or of fewer if the model takes no more."""
    # Some models take more tokens than they predict.
    size = min(architecture.vocabulary, setting(architecture.config, "vocab_size") or sys.maxsize)
    length = max(4, min(length, architecture.context or length))
    return tuple((size // 3 + offset + 7 * step) % size for step in range(length))


def take_shortcuts(network: Network, module: Any, sequences: list[Ids], *, causal: bool) -> None:
    """Try each shortcut on `sequences`. `module` is the one that `network` runs."""
    architecture, precise = network.architecture, network.dtype.itemsize >= 4
    if not architecture.known and not precise:
        warn(
            f"Half precision is too noisy to check our shortcuts on a {architecture.name} model, "
            "so it runs more slowly."
        )
        return

    def agrees(what: str, difference: Callable[[], float]) -> bool:
        try:
            if (found := difference()) <= _tolerance(network):
                return True
            reason = f"it differs from the plain way by {found:.2g}"
        except FAULTS as error:
            if is_out_of_memory(error):
                raise
            reason = f"it fails with: {first_line(error)[:80]}"
        warn(f"This model is run more slowly, without {what}, because {reason}.")
        return False

    if network.gathers:
        head = partial(_head_difference, network, module, Rows.causal(sequences))
        network.own_head = agrees("applying its output layer in pieces", head)
    if (
        not causal
        or architecture.encodes
        or not architecture.family.attends
        or network.survey.fault
    ):
        return
    # The mask of a packed row ignores sliding windows, so longer sentences are not packed.
    longest = min(LONGEST, architecture.window or LONGEST)
    packed = sequences if architecture.known else _full_row(architecture, longest)
    if agrees("shared prefixes", partial(_packing_difference, network, packed, longest)):
        network.packable = longest
        if longest < LONGEST:
            warn(f"Sentences beyond this model's window of {longest} tokens are run more slowly.")


def can_branch(network: Network) -> bool:
    """Whether the model can run the end of a sequence from the kept keys of its beginning.

    Only patching needs that, so it is tried at first use.
    """
    if network.branches is None:
        try:
            fits = bool(network.packable) and _branching_difference(network) <= _tolerance(network)
        except (*FAULTS, ModelError) as error:
            if is_out_of_memory(error):
                raise
            fits = False
        network.branches = fits
    return network.branches


def _tolerance(network: Network) -> float:
    if not network.architecture.known:
        return _RELATIVE_IF_UNLISTED
    return _RELATIVE if network.dtype.itemsize >= 4 else _RELATIVE_IN_HALF


def _branching_difference(network: Network) -> float:
    """Give the largest relative change that running as a branch makes to a last activation."""
    length = min(network.packable, 6 if network.architecture.known else LONGEST)
    sequences = [probe_ids(network.architecture, length, offset=n)[:length] for n in range(2)]
    memory, last = Memory(), Point("resid", network.architecture.blocks)
    plain = Rows.padded(sequences)
    recording = memory.recording(plain, sequences)
    expected, recorded = (network.observe(own, [last])[1][last] for own in (plain, recording))
    end = len(sequences[0]) - 1
    cuts = [(n, start) for start in (0, 1, end) for n in range(2)]
    rows = memory.rows([Branch(sequences[n], start, [(end, 0)]) for n, start in cuts])
    found = network.observe(rows, [last])[1][last].flatten(0, 1)[rows.slots.tolist()]
    ends = expected[[n for n, _ in cuts], end]
    return max(_relative_by_token(recorded, expected), _relative_by_token(found, ends))


def _head_difference(network: Network, module: Any, rows: Rows) -> float:
    """Give the largest relative change that our own output layer makes to a log-probability."""
    differences = [] if network.architecture.known else [_fit_head(network, module, rows)]
    own = network.log_probs(rows)
    network.own_head = True
    if not network.architecture.known and network.skips:
        # With our own output layer, a pass that reads nothing skips the blocks after its hooks.
        network.widths([Point("resid", 0)])
    return max([_relative(network.log_probs(rows), own), *differences])


def _fit_head(network: Network, module: Any, rows: Rows) -> float:
    """Choose the scale and cap that give the model's logits. Returns the difference that is left.

    Every other token's input to the output layer is magnified, so that any cap is reached.
    """
    given: list[Tensor] = []

    def magnify(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        hidden = inputs[0].clone()
        hidden[:, ::2] *= _MAGNIFIED
        given.append(hidden.flatten(0, 1)[rows.slots.to(hidden.device)])
        return hidden, *inputs[1:]

    with module.get_output_embeddings().register_forward_pre_hook(magnify):
        expected = network.log_probs(rows, whole=True)
    config = network.architecture.config
    factors = [own for name in _FACTORS if isinstance(own := setting(config, name), int | float)]
    scales = [1.0, *(own**power for own in factors if own for power in (1, -1))]
    caps = [None, *filter(None, (setting(config, name) for name in _CAPS))]
    heads = [replace(network.head, scale=scale, cap=cap) for scale, cap in product(scales, caps)]
    with torch.no_grad(), full_precision(network.device):
        found = (head.logits(given[0], slice(None)).log_softmax(-1) for head in heads)
        differences = [_relative_by_token(own, expected) for own in found]
    network.head = heads[differences.index(min(differences))]
    return min(differences)


def _relative(found: Tensor, expected: Tensor) -> float:
    return ((found - expected).abs() / expected.abs().clamp(min=1)).max().item()


def _relative_by_token(found: Tensor, expected: Tensor) -> float:
    size = expected.float().norm(dim=-1).clamp(min=1e-12)
    return float(((found - expected).float().norm(dim=-1) / size).max())


def _full_row(architecture: Architecture, length: int) -> list[Ids]:
    """Make sequences that share their first token, and are enough to fill a packed row."""
    first = probe_ids(architecture, length)[:length]
    count = -(-WIDTH // max(1, len(first) - 1))
    return [(first[0], *probe_ids(architecture, length, offset=n)[1:]) for n in range(count)]


def _packing_difference(network: Network, sequences: list[Ids], longest: int) -> float:
    """Give the largest relative change that packing makes to a token's last activation."""
    short = [ids[:longest] for ids in sequences]
    rows, _, slots = as_rows(pack((), short).rows)
    last = Point("resid", network.architecture.blocks)
    packed, plain = (network.observe(own, [last])[1][last] for own in (rows, Rows.padded(short)))
    return _relative_by_token(packed.flatten(0, 1)[torch.tensor([slots[s] for s in short])], plain)
