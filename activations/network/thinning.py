"""Compute the last block's queries and all that follows its attention only at the tokens read.

No later attention looks at the other tokens, so they need only their keys and values.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from activations.architectures import Architecture, Tap
from activations.network.insides import Insides
from activations.network.rows import Rows
from activations.network.survey import Survey
from activations.sites import Point

# With more of the tokens read, nothing is gained. The check at loading reads 7 in 8.
_MOST_READ = 0.9


class Thinning:
    """Knows the linear layers that need few tokens. Make it before a back end rewrites `module`."""

    def __init__(
        self, module: Any, architecture: Architecture, survey: Survey, insides: Insides
    ) -> None:
        self._layers: list[nn.Module] = []
        last = architecture.blocks - 1
        if not architecture.known or not (mixed := architecture.tap(Point("head", last))):
            return
        block, layout = architecture.block_paths[last], insides.layout
        query = layout and len(layout.projections) > 1 and insides.tap(Point("query", last)).path
        for path, child in module.get_submodule(block).named_modules(prefix=block):
            tap = Tap(path, "input")
            linear = type(child).__name__ in ("Linear", "Conv1D") and survey.usable(tap)
            if linear and (path == query or survey.order(tap) >= survey.order(mixed)):
                self._layers.append(child)

    @contextmanager
    def to(self, rows: Rows) -> Iterator[None]:
        """Within this context, those layers give zeros wherever `rows` reads nothing."""
        thinned: set[nn.Module] = set()

        def gather(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            if inputs[0].shape[:-1] != rows.ids.shape:  # BERT's other tokens are gone already.
                return inputs
            thinned.add(layer)
            return (inputs[0].flatten(0, 1)[rows.slots.to(inputs[0].device)],)

        def scatter(layer: nn.Module, _: Any, output: Tensor) -> Tensor:
            if layer not in thinned:
                return output
            zeros = output.new_zeros(rows.ids.numel(), output.shape[-1])
            whole = zeros.index_copy_(0, rows.slots.to(output.device), output)
            return whole.view(*rows.ids.shape, -1)

        with ExitStack() as stack:
            for layer in self._layers if len(rows.slots) <= _MOST_READ * rows.ids.numel() else ():
                stack.enter_context(layer.register_forward_pre_hook(gather))
                stack.enter_context(layer.register_forward_hook(scatter))
            yield
