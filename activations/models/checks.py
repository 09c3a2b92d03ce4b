"""A short check when a model loads: what we run must be what plain transformers computes."""

from typing import Any

import torch
from torch import Tensor

from activations.backends.base import BackendName
from activations.models.network import Network
from activations.passes.rows import Rows
from activations.sites import Kind, Point
from paradigms.errors import ModelError

_LENGTH = 8
# In nats per token. Rounding alone moves Pythia, whose logits are near 1,000, by about 0.02.
_TOLERANCE = {torch.float64: 0.1, torch.float32: 0.1}


def checked_network(module: Any, backend: BackendName, kind: Kind) -> Network:
    """Wrap `module`, and refuse it if it looks ahead though causal, or if wrapping changed it."""
    vocabulary = module.get_input_embeddings().weight.shape[0]
    length = min(_LENGTH, getattr(module.config, "max_position_embeddings", _LENGTH) - 2)
    sequence = tuple((vocabulary // 3 + 7 * step) % vocabulary for step in range(length))
    rows = Rows.causal([sequence, (*sequence[:-2], sequence[0], sequence[1])]).to(module.device)
    with torch.no_grad(), torch.autocast(module.device.type, enabled=False):
        logits = module(input_ids=rows.ids, attention_mask=torch.ones_like(rows.ids)).logits
    plain = logits.float().log_softmax(-1)
    if not plain.isfinite().all():
        raise ModelError(
            "The model's output is not finite: use float32, and check the weights for NaN."
        )
    # Half precision is too noisy for a comparison to tell a fault from rounding.
    tolerance = _TOLERANCE.get(module.dtype)
    if tolerance and kind == "causal" and (plain[0, :-2] - plain[1, :-2]).abs().max() > tolerance:
        raise ModelError(
            "This model is configured as causal, but its predictions depend on later tokens: "
            "check its configuration."
        )
    network = Network(module, backend)
    expected = plain[rows.rows, rows.positions, rows.targets]
    gap = max((actual - expected).abs().max().item() for actual in _our_ways(network, rows))
    if tolerance and not gap <= tolerance:
        other = "nnsight" if backend == "transformer-lens" else "transformer-lens"
        raise ModelError(
            f"Through {backend} this model's log-probabilities are {gap:.2g} nats from those of "
            f"plain transformers: try the {other} back end."
        )
    return network


def _our_ways(network: Network, rows: Rows) -> tuple[Tensor, Tensor]:
    """From the start, as scoring does, and resumed at the last block, as patching does."""
    last = Point("resid", network.architecture.blocks - 1)
    seen: list[Tensor] = []

    def keep(activation: Tensor) -> Tensor:
        seen.append(activation.clone())
        return activation

    whole = network.log_probs(rows, {last: keep})
    return whole, network.log_probs(rows, {last: lambda _: seen[0]}, start=last.layer)
