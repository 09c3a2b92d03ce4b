"""Direct attribution: split a difference of logits among the parts that write to the stream.

Between a part's output and the logits lie only sums, linear layers and a few factors: the scales of
norms, the gate of BERT's closing GELU, and a soft cap. With those factors held at their values, the
logits are linear in the outputs. A part's share is then its output times the gradient.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from activations.network.head import at_least_float32
from activations.network.kernels import full_precision
from activations.network.network import Network
from activations.network.rows import Rows
from activations.sites import Point, unit_of

_SCALES = torch.rsqrt, Tensor.rsqrt, torch.sqrt, Tensor.sqrt
_GATES = functional.gelu, functional.silu, functional.relu, torch.tanh, Tensor.tanh


def direct_shares(
    network: Network, rows: Rows, weights: Tensor, points: Sequence[Point]
) -> tuple[Tensor, Tensor]:
    """Split each row's weighted sum of log-probabilities, whose `weights` have axes (row, read).

    At each position the weights must sum to zero, so that the sum is one of logits. `points` are
    all that write to the stream. Returns the sums, and their shares with axes (row, share). There
    is a share for each point, or for each of its heads, and a last one for the biases. That one is
    measured too, so the shares add up only if every factor was held.
    """
    outputs: dict[Point, Tensor] = {}

    def detached(point: Point, activation: Tensor) -> Tensor:
        outputs[point] = activation.detach().clone().requires_grad_()
        return outputs[point].clone()

    def summed(hooks: dict[Point, Any], held: _Held) -> Tensor:
        with held:
            values = network.log_probs(rows, hooks, gradients=True)
        return weights.double() @ values.cpu().double()

    with torch.enable_grad(), full_precision(network.device):
        whole = summed({point: partial(detached, point) for point in points}, first := _Held())
        slopes = torch.autograd.grad(whole.sum(), [outputs[point] for point in points])
        zero = dict.fromkeys(points, lambda own: torch.zeros_like(own, requires_grad=True).clone())
        biases = summed(zero, _Held(first.factors)).detach()
    shares = []
    for point, slope in zip(points, slopes, strict=True):
        units = network.architecture.heads if unit_of(point.site) else 1
        products = at_least_float32(outputs[point].detach()) * at_least_float32(slope)
        shares.append(products.unflatten(-1, (units, -1)).sum((1, 3)).cpu().double())
    return whole.detach(), torch.column_stack([*shares, biases])


class _Held(TorchFunctionMode):
    """A context in which the factors of norms and gates are constants, which `factors` collects.

    Given the factors of an earlier pass over the same rows, it uses those instead.
    """

    def __init__(self, earlier: Sequence[Tensor] = ()) -> None:
        super().__init__()
        self.factors: list[Tensor] = []
        self._earlier = earlier

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not (args and isinstance(args[0], Tensor) and args[0].requires_grad):
            return func(*args, **kwargs)
        if func is functional.layer_norm:
            return self._layer_norm(*args, **kwargs)
        if func in _SCALES:
            return self._hold(func(*args, **kwargs))
        if func in _GATES:
            given = args[0].detach()
            gate = func(given.clone(), *args[1:], **kwargs) / given
            return args[0] * self._hold(gate.nan_to_num(0.0, 0.0, 0.0))
        return func(*args, **kwargs)

    def _layer_norm(
        self,
        value: Tensor,
        shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
    ) -> Tensor:
        axes, precise = tuple(range(-len(shape), 0)), at_least_float32(value)
        centred = precise - precise.mean(axes, keepdim=True)
        normed = centred * self._hold((centred.square().mean(axes, keepdim=True) + eps).rsqrt())
        normed = normed if weight is None else normed * weight
        return (normed if bias is None else normed + bias).to(value.dtype)

    def _hold(self, factor: Tensor) -> Tensor:
        self.factors.append(self._earlier[len(self.factors)] if self._earlier else factor.detach())
        return self.factors[-1]
