"""Run a network in less precision than it has, for speed, or in more, to measure its rounding."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear
from torch.overrides import TorchFunctionMode

from activations.network.kernels import Products, capabilities, product_precision

Format = Literal["bfloat16", "tf32", "float32"]
# Makes the context in which one pass is computed.
Arithmetic = Callable[[], AbstractContextManager[Any]]

_HALVES = torch.bfloat16, torch.float16
# These pick a few rows of a large weight, so only their result is converted.
_PICKING = embedding, Tensor.__getitem__


def fast_format(device: torch.device) -> Format | None:
    """Name the format in which this device multiplies faster than in float32, if it has one."""
    if device.type == "cuda":
        return "tf32" if torch.cuda.get_device_capability(device) >= (8, 0) else None
    present = any(capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "bfloat16" if device.type == "cpu" and present else None


def arithmetic(name: Format, module: nn.Module, head: Tensor) -> Arithmetic:
    """Give the arithmetic of this name for `module`, whose output layer has the weight `head`."""
    if name == "tf32":
        return partial(product_precision, "high")
    return _Widened if name == "float32" else partial(Products, _Bfloat16(module, head))


def halved_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """Multiply float32 inputs by a bfloat16 weight, in bfloat16."""
    return linear(inputs.to(weight.dtype), weight).float()


class _Bfloat16:
    """A linear layer whose product alone is in bfloat16. It keeps a rounded copy of each weight."""

    def __init__(self, module: nn.Module, head: Tensor) -> None:
        matrices = (own for own in module.parameters() if own.ndim == 2 and own.is_contiguous())
        self._weights = {own.data_ptr(): own for own in matrices if own.dtype == torch.float32}
        self._starts = sorted(self._weights)
        self._head, self._rounded = head.data_ptr(), dict[int, Tensor]()
        self._usual = head.mean(0) if self._head in self._weights else head.new_zeros(1)

    def __call__(self, inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if (home := self._home(weight)) is None or not inputs.numel():
            return linear(inputs, weight, bias)
        if home not in self._rounded:
            whole = self._weights[home]
            self._rounded[home] = (whole - self._usual if home == self._head else whole).bfloat16()
        offset = (weight.data_ptr() - home) // weight.itemsize
        rounded = self._rounded[home].as_strided(weight.shape, weight.stride(), offset)
        if home != self._head:
            product = halved_product(inputs, rounded)
            return product if bias is None else product.add_(bias)
        # A token's logits may all lie near -100, where bfloat16 has steps of 0.5. So the mean input
        # and the mean row of the weight are taken out, and are multiplied in float32.
        centre = inputs.flatten(0, -2).mean(0)
        product = halved_product(rest := inputs - centre, rounded)
        return product.add_(linear(centre, weight, bias)).add_((rest @ self._usual)[..., None])

    def _home(self, weight: Tensor) -> int | None:
        """Find the address of the model's weight of which this is a slice or the transpose."""
        before = bisect_right(self._starts, address := weight.data_ptr())
        if not before or address >= (home := self._starts[before - 1]) + self._weights[home].nbytes:
            return None
        return home


class _Widened(TorchFunctionMode):
    """A context in which each half-precision tensor is converted to float32 as it is used."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _PICKING:
            return _widened(func(*args, **(kwargs or {})))
        if func.__name__ == "__get__":  # Only an attribute is read, such as the dtype.
            found = func(*args)
            return torch.float32 if isinstance(found, torch.dtype) and found in _HALVES else found
        return func(*map(_widened, args), **{k: _widened(v) for k, v in (kwargs or {}).items()})


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value
