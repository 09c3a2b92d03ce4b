"""Apply a model's output layer to the vocabulary piece by piece, to save memory and time."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear

# The number of logits in one piece. On a CPU, that many stay in the processor's cache.
_PIECE, _PIECE_ON_ACCELERATOR = 1 << 20, 1 << 26


@dataclass(frozen=True)
class Head:
    """The output layer, whose logits are `scale * (hidden @ weight.T + bias)`.

    If there is a `cap`, each logit then becomes `cap * tanh(logit / cap)`.
    """

    weight: Tensor  # (vocabulary, width)
    bias: Tensor | None
    scale: float
    cap: float | None

    def logits(self, hidden: Tensor, piece: slice) -> Tensor:
        logits = linear(hidden, self.weight[piece], None if self.bias is None else self.bias[piece])
        return self._finished(logits)

    def logits_of(self, hidden: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        """Give, for each i, the logit of token `targets[i]` from `hidden[sources[i]]`."""
        logits = (at_least_float32(hidden[sources]) * self.weight[targets]).sum(-1)
        return self._finished(logits if self.bias is None else logits + self.bias[targets])

    def log_probs(self, hidden: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        """Give, for each i, the log-probability of token `targets[i]` from `hidden[sources[i]]`."""
        if not len(targets):
            return at_least_float32(hidden.new_zeros(0))
        budget = _PIECE if hidden.device.type == "cpu" else _PIECE_ON_ACCELERATOR
        size = max(64, budget // len(hidden) // 64 * 64)
        peaks, sums, chosen = [], [], at_least_float32(hidden.new_zeros(len(targets)))
        for start in range(0, len(self.weight), size):
            logits = self.logits(hidden, slice(start, start + size))
            within = targets - start
            # The target's logit comes from the same product as the total, so rounding cancels.
            found = logits[sources, within.clamp(0, logits.shape[1] - 1)]
            chosen = torch.where(within >= 0, found, chosen)
            peaks.append(logits.detach().amax(-1).clamp_(min=torch.finfo(logits.dtype).min))
            sums.append(_sum_exp(logits, peaks[-1]))
        # One logarithm at the end, so that equal logits tie whatever the size of the pieces.
        peak = torch.stack(peaks).amax(0)
        total = (torch.stack(sums) * (torch.stack(peaks) - peak).exp()).sum(0)
        return chosen - peak[sources] - total.log()[sources]

    def _finished(self, logits: Tensor) -> Tensor:
        if self.scale != 1:
            logits = logits * self.scale
        if self.cap is not None:
            logits = torch.tanh(logits / self.cap) * self.cap
        return at_least_float32(logits)


def at_least_float32(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _sum_exp(logits: Tensor, peak: Tensor) -> Tensor:
    """Sum exp(logits - peak) over each row. Without gradients, this overwrites `logits`."""
    if logits.requires_grad:
        return (logits - peak[:, None]).exp().sum(-1)
    # Terms below e^-80 cannot change the sum, and a CPU is ten times slower where exp underflows.
    return logits.sub_(peak[:, None]).clamp_(min=-80).exp_().sum(-1)
