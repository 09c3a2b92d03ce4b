"""The back end that reads and replaces activations through TransformerLens."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from activations.architectures import Architecture, Tap
from activations.backends.adapters import adapter_name, import_lens
from activations.backends.base import BackendError, Hook, on_first
from paradigms.errors import ModelError, first_line


class LensBackend:
    """Wraps a model in a TransformerLens bridge, and hooks the component around each module.

    TransformerLens's own hook names, such as `hook_attn_out`, are not used, because they name
    different tensors in different architectures.
    """

    def __init__(self, module: Any, architecture: Architecture) -> None:
        self._originals = dict(module.named_modules())
        self._module = module
        bridge = _build_bridge(module, architecture)
        bridge.requires_grad_(False)  # The bridge adds trainable copies of fused weights.
        _keep_own_attention(bridge)
        self._components: dict[int, Any] = {}
        for component in (*module.modules(), *bridge.modules()):
            if hasattr(type(component), "original_component"):
                # Keep the outermost component: in BERT, the MLP's also points at the whole block.
                self._components.setdefault(id(component.original_component), component)
        self._bridge = bridge

    def logits(self, inputs: Mapping[str, Tensor], hooks: Sequence[tuple[Tap, Hook]]) -> Tensor:
        with ExitStack() as stack:
            for tap, hook in hooks:
                hook_point = self._hook_point(tap)
                stack.callback(hook_point.remove_hooks)
                hook_point.add_hook(_for_lens(hook))
            logits: Tensor = self._module(**inputs, use_cache=False).logits
        return logits

    def reaches(self, tap: Tap) -> bool:
        return id(self._originals[tap.path]) in self._components

    def _hook_point(self, tap: Tap) -> Any:
        component = self._components.get(id(self._originals[tap.path]))
        if component is None:
            raise ModelError(
                f"TransformerLens has no hook at {tap.path}: use the nnsight back end."
            )
        return component.hook_in if tap.end == "input" else component.hook_out


def _build_bridge(module: Any, architecture: Architecture) -> Any:
    import_lens()
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    configs = (vars(child).get("config") for child in module.modules())
    kinds = [
        (own, own._attn_implementation) for own in configs if hasattr(own, "_attn_implementation")
    ]
    try:
        with torch.random.fork_rng(devices=[]):  # Building it draws random numbers.
            adapter = adapter_name(type(module).__name__)
            return build_bridge_from_module(module, adapter, hf_config=module.config)
    except (ValueError, AttributeError, NotImplementedError) as error:
        raise BackendError(
            f"TransformerLens cannot wrap this {architecture.name} model "
            f"({first_line(error)[:120]}): use the nnsight back end."
        ) from error
    finally:
        for config, kind in kinds:  # Many adapters switch fused attention off.
            config._attn_implementation = kind


def _for_lens(function: Hook) -> Callable[..., Tensor]:
    """Adapt a hook to TransformerLens, which also passes it the place where it is attached."""
    return lambda activation, hook: function(activation)


def _keep_own_attention(bridge: Any) -> None:
    """Have each attention component run the module that it wraps, which may be the fused kind.

    Most would compute the whole attention pattern themselves, which no site needs. The copies that
    they made of fused query, key and value weights are dropped.
    """
    from transformer_lens.model_bridge.generalized_components import AttentionBridge

    for component in list(bridge.modules()):
        if not isinstance(component, AttentionBridge) or component.original_component is None:
            continue
        # Assign through __dict__, because TransformerLens redirects ordinary assignments.
        vars(component)["forward"] = partial(_attend, component)
        if (fused := component.submodules.get("qkv")) is not None:
            vars(fused)["forward"] = fused.original_component
        if "split_qkv_matrix" in vars(component):
            for name in "qkv":
                getattr(component, name).set_original_component(nn.Identity())
        # GPT-2's output projection is wrapped, but its attention still holds the bare one.
        output, children = component.submodules.get("o"), component.original_component._modules
        for name, child in children.items():
            if output is not None and child is output.original_component:
                children[name] = output


def _attend(component: Any, *args: Any, **kwargs: Any) -> Any:
    return on_first(component.hook_out, component.original_component(*args, **kwargs))
