"""Read, replace and restrict attention patterns, in a model of any family.

No module gives a block's pattern. So the block's first call to torch's fused attention, or to a
softmax over pairs of tokens, is caught, and the pattern is computed here from the same scores.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from activations.backends.base import Hook
from activations.network.head import at_least_float32

_SOFTMAX = functional.softmax, torch.softmax, Tensor.softmax


class Patterns(TorchFunctionMode):
    """A context for one pass. Call `enter` with each block's number as that block starts.

    `shape` is that of a pattern, (row, head, query, key). For some layers, `hooks` are given the
    pattern with axes (row, query, head and key), and `blocked` marks, with axes (row, query, key),
    the tokens that may not be attended to. `caught` collects the layers at which that happened.
    """

    def __init__(
        self, shape: tuple[int, ...], hooks: Mapping[int, Hook], blocked: Mapping[int, Tensor]
    ) -> None:
        super().__init__()
        self._shape, self._hooks, self._blocked = shape, hooks, blocked
        self._layer: int | None = None
        self.caught: set[int] = set()

    def enter(self, layer: int, *_: object) -> None:
        self._layer = layer if layer in self._hooks or layer in self._blocked else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if self._layer is not None and args:
            row, head, query, key = self._shape
            if func is functional.scaled_dot_product_attention and len(args) >= 3:
                if (*args[0].shape[:-1], args[1].shape[-2]) == self._shape:
                    return self._attend(*args, **(kwargs or {}))
            elif func in _SOFTMAX and args[0].shape in (self._shape, (row * head, query, key)):
                dtype = (kwargs or {}).get("dtype") or args[0].dtype
                pattern = self._pattern(args[0].reshape(self._shape))
                return pattern.reshape(args[0].shape).to(dtype).contiguous()
        return func(*args, **(kwargs or {}))

    def _attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> Tensor:
        """Compute torch's fused attention step by step. The arguments are torch's."""
        key, value = (
            own.repeat_interleave(query.shape[1] // own.shape[1], 1) for own in (key, value)
        )
        scores = at_least_float32(query) @ at_least_float32(key).mT
        scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
        if is_causal:
            attn_mask = torch.ones_like(scores[0, 0], dtype=torch.bool).tril()
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            scores = scores.masked_fill(~attn_mask, torch.finfo(scores.dtype).min)
        elif attn_mask is not None:
            scores = scores + attn_mask
        return self._pattern(scores).to(value.dtype) @ value

    def _pattern(self, scores: Tensor) -> Tensor:
        assert self._layer is not None
        layer, self._layer = self._layer, None  # A decoder's attention to its encoder comes later.
        self.caught.add(layer)
        if layer in self._blocked:
            scores = scores.masked_fill(self._blocked[layer][:, None].to(scores.device), -torch.inf)
        pattern = at_least_float32(scores).softmax(-1)
        if layer not in self._hooks:
            return pattern
        flat = self._hooks[layer](rearrange(pattern, "row head query key -> row query (head key)"))
        return rearrange(flat, "row query (head key) -> row head query key", head=self._shape[1])
