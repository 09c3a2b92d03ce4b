"""A model made ready to run: one forward pass, with hooks at sites, to log-probabilities."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from activations.backends.base import BackendName, Hook, wrap
from activations.models.architectures import describe
from activations.passes.rows import Rows
from activations.sites import Point
from paradigms.errors import ModelError


class Network:
    """Owns `module`, a working copy, which the back end is free to rewrite."""

    def __init__(self, module: Any, backend: BackendName) -> None:
        self.architecture = describe(module)
        parameter = next(module.parameters())
        self.device: torch.device = parameter.device
        self.vocabulary_size: int = module.get_output_embeddings().weight.shape[0]
        self._module = module
        self._blocks_return_tuples = _blocks_return_tuples(module, self.architecture.block_paths[0])
        self._backend = wrap(backend, module, self.architecture)

    def log_probs(
        self,
        rows: Rows,
        hooks: Mapping[Point, Hook] | None = None,
        *,
        start: int = 0,
        gradients: bool = False,
    ) -> Tensor:
        """The natural-log probability of each of the reads of `rows`.

        With `start`, the blocks before that one are skipped, and a hook must supply the whole of
        `resid` at that layer. The caller's grad mode and autocast have no effect.
        """
        hooks = hooks or {}
        silent = set(hooks)
        taps = []
        for point in sorted(hooks, key=lambda point: point.order):
            tap = self.architecture.tap(point)
            taps.append((tap, _tracked(_scaled(hooks[point], tap.scale), point, silent)))
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(gradients),
            torch.autocast(self.device.type, enabled=False),
            self._skipping_blocks_before(start),
            self._head_reading(rows := rows.to(self.device)),
        ):
            logits = rearrange(self._backend.logits(rows.ids, taps), "1 read vocab -> read vocab")
            if silent:
                raise ModelError(f"This model never computes {min(silent)}: choose another site.")
            precise = logits.to(torch.promote_types(logits.dtype, torch.float32))
            return precise.log_softmax(-1).gather(1, rows.targets[:, None])[:, 0]

    def widths(self, points: Iterable[Point]) -> dict[Point, int]:
        """The size of each point's last axis, found by a short pass."""
        found: dict[Point, int] = {}

        def measure(point: Point, activation: Tensor) -> Tensor:
            found[point] = activation.shape[-1]
            return activation

        self.log_probs(Rows.intact([(0, 0)]), {point: partial(measure, point) for point in points})
        return found

    @contextmanager
    def _head_reading(self, rows: Rows) -> Iterator[None]:
        """Hand the output layer only the positions to read, so that full logits never exist.

        The model still applies its own head, with any transform, scale or soft cap.
        """

        def gather(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return inputs[0][rows.rows, rows.positions][None], *inputs[1:]

        with self._module.get_output_embeddings().register_forward_pre_hook(gather):
            yield

    @contextmanager
    def _skipping_blocks_before(self, start: int) -> Iterator[None]:
        def pass_on(hidden_states: Tensor, *_: Any, **__: Any) -> Any:
            return (hidden_states, None) if self._blocks_return_tuples else hidden_states

        with ExitStack() as stack:
            for path in self.architecture.block_paths[:start]:
                # Through __dict__, because TransformerLens redirects assignments to attributes.
                attributes = vars(self._module.get_submodule(path))
                if "forward" in attributes:
                    stack.callback(attributes.update, forward=attributes["forward"])
                else:
                    stack.callback(attributes.pop, "forward")
                attributes["forward"] = pass_on
            yield


def _blocks_return_tuples(module: Any, block_path: str) -> bool:
    outputs = []
    block = module.get_submodule(block_path)
    with block.register_forward_hook(lambda _, __, output: outputs.append(output)), torch.no_grad():
        module(input_ids=torch.zeros((1, 2), dtype=torch.long, device=module.device))
    return isinstance(outputs[0], tuple | list)


def _scaled(hook: Hook, scale: float) -> Hook:
    if scale == 1.0:
        return hook

    def scaled(raw: Tensor) -> Tensor:
        before = raw * scale
        after = hook(before)
        # An observer must not change the last bit of a score.
        return raw if after is before and not after.requires_grad else after / scale

    return scaled


def _tracked(hook: Hook, point: Point, silent: set[Point]) -> Hook:
    def tracked(activation: Tensor) -> Tensor:
        silent.discard(point)
        return hook(activation)

    return tracked
