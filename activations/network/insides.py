"""Hook the sites that lie inside attention, and the MLP's input.

A back end reaches only whole modules, and many models compute queries, keys and values in one. So
these sites get plain torch hooks, which work alike under both back ends.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from activations.architectures import Architecture, Tap
from activations.backends.base import Hook
from activations.layouts import LAYOUTS, PROJECTED, Layout
from activations.network.patterns import Patterns
from activations.network.rows import Rows
from activations.network.survey import Survey
from activations.sites import Point
from paradigms.errors import ModelError

INNER_SITES = (*PROJECTED, "pattern", "mlp_input")
# For some layers, the pairs of tokens between which attention is forbidden: (row, query, key).
Blocked = Mapping[int, Tensor]


class Insides:
    """Applies hooks at `INNER_SITES`. Make it before a back end has rewritten `module`.

    Attributes:
        layout: The first layout whose modules every block has, or None. It has yet to be checked.
    """

    def __init__(self, module: Any, architecture: Architecture, survey: Survey) -> None:
        self._module, self._architecture, self._survey = module, architecture, survey
        self._originals: dict[str, nn.Module] = dict(module.named_modules())
        self.layout = next(filter(self._fits, LAYOUTS.values()), None)

    def original(self, path: str, layer: int | None = None) -> nn.Module:
        """Give a module as transformers built it. With a `layer`, `path` starts at that block."""
        block = "" if layer is None else f"{self._architecture.block_paths[layer]}."
        return self._originals[block + path]

    def tap(self, point: Point) -> Tap:
        """Give the module that holds a site. For the pattern, which none holds, give its block."""
        block = self._architecture.block_paths[point.layer]
        if point.site == "pattern":
            return Tap(block, "input")
        assert self.layout is not None
        if point.site == "mlp_input":
            return Tap(f"{block}.{self.layout.mlp}", "input")
        paths = self.layout.projections
        return Tap(f"{block}.{paths[PROJECTED.index(point.site) % len(paths)]}", "output")

    def part(self, site: str, output: Tensor) -> Tensor:
        """View one site's part of a projection's output, with axes (..., head, size)."""
        assert self.layout is not None
        counts, index = [*map(self._architecture.heads_at, PROJECTED)], PROJECTED.index(site)
        if len(self.layout.projections) > 1:
            return torch.unflatten(output, -1, (counts[index], -1))
        if self.layout.by_head:
            return torch.unflatten(output, -1, (counts[0], len(PROJECTED), -1))[..., index, :]
        start = sum(counts[:index])
        return torch.unflatten(output, -1, (sum(counts), -1))[..., start : start + counts[index], :]

    @contextmanager
    def hooked(self, rows: Rows, hooks: Mapping[Point, Hook], blocked: Blocked) -> Iterator[None]:
        """Within this context, one pass over `rows` applies `hooks` and respects `blocked`."""
        with ExitStack() as stack:
            for point, hook in hooks.items():
                if point.site != "pattern":
                    stack.enter_context(self._attach(point, rows, hook))
            patterns = {p.layer: hook for p, hook in hooks.items() if p.site == "pattern"}
            count, tokens = rows.ids.shape
            catcher = Patterns((count, self._architecture.heads, tokens, tokens), patterns, blocked)
            if patterns or blocked:
                for layer, path in enumerate(self._architecture.block_paths):
                    block, enter = self._module.get_submodule(path), partial(catcher.enter, layer)
                    stack.enter_context(block.register_forward_pre_hook(enter))
                stack.enter_context(catcher)
            yield
        for layer in blocked.keys() - catcher.caught:
            raise ModelError(
                f"This model has no attention to block at layer {layer}: leave it out."
            )

    def _attach(self, point: Point, rows: Rows, hook: Hook) -> Any:
        tap = self.tap(point)
        own = hook if point.site == "mlp_input" else partial(self._on_part, point.site, hook)
        adapted = self._survey.by_token(tap, rows, own)
        if tap.end == "output":
            return self._originals[tap.path].register_forward_hook(lambda *call: adapted(call[-1]))
        # TransformerLens may compute an MLP itself, without calling the original.
        module = self._module.get_submodule(tap.path)
        return module.register_forward_pre_hook(lambda _, args: (adapted(args[0]), *args[1:]))

    def _on_part(self, site: str, hook: Hook, output: Tensor) -> Tensor:
        before = self.part(site, output)
        if (after := hook(flat := before.flatten(-2))) is flat:
            return output
        changed = output.clone()
        self.part(site, changed).copy_(after.reshape(before.shape))
        return changed

    def _fits(self, layout: Layout) -> bool:
        blocks = self._architecture.block_paths
        return all(
            f"{block}.{path}" in self._originals for block in blocks for path in layout.paths
        )


# Runs some rows under hooks at any sites, without asking whether the inner ones have been checked.
Unchecked = Callable[[Rows, Mapping[Point, Hook]], None]


def check_insides(
    insides: Insides, architecture: Architecture, run: Unchecked, has_heads: bool
) -> dict[Point, Tap | str]:
    """Give, for each inner site in each block, its module or the reason why it has none.

    A pattern is accepted if computing it ourselves leaves the model's result as it was. A layout
    is accepted if the pattern applied to its values gives the heads' outputs.
    """
    size, layers = architecture.vocabulary, range(architecture.blocks)
    rows = Rows.padded(
        [tuple((size // 3 + 7 * n + row) % size for n in range(5)) for row in (0, 1)]
    )
    last = Point("resid", architecture.blocks)

    def observe(*sites: str) -> dict[Point, Tensor]:
        seen: dict[Point, Tensor] = {}
        points = [*(Point(site, layer) for layer in layers for site in sites), last]
        try:
            run(rows, {point: partial(_keep, seen, point) for point in points})
        except (RuntimeError, IndexError, AttributeError, ModelError):  # The layout may not fit.
            return {}
        return seen

    found: dict[Point, Tap | str] = {}
    plain, seen = observe(), observe("pattern")
    same = last in seen and last in plain and _close(seen[last], plain[last])
    for point in (Point("pattern", layer) for layer in layers):
        reason = "the block has no attention over pairs of tokens that we can read"
        found[point] = insides.tap(point) if same and point in seen else reason
    seen = observe(*INNER_SITES, "head") if insides.layout and same and has_heads else {}
    complete = len(seen) > (len(INNER_SITES) + 1) * len(layers)
    fits = complete and all(_mixes(seen, layer, architecture) for layer in layers)
    reason = f"its blocks are built like none of {', '.join(LAYOUTS)}"
    for point in (Point(site, k) for site in (*PROJECTED, "mlp_input") for k in layers):
        found[point] = insides.tap(point) if fits else reason
    return found


def _keep(seen: dict[Point, Tensor], point: Point, activation: Tensor) -> Tensor:
    seen[point] = activation.to("cpu", copy=True)
    return activation


def _mixes(seen: Mapping[Point, Tensor], layer: int, architecture: Architecture) -> bool:
    """Whether a block's pattern, applied to its values, gives the outputs of its heads."""
    pattern, value, head = (seen[Point(site, layer)] for site in ("pattern", "value", "head"))
    heads, groups = architecture.heads, architecture.heads_at("value")
    value = value.unflatten(-1, (groups, -1)).repeat_interleave(heads // groups, -2)
    mixed = torch.einsum(
        "rqhk,rkhs->rqhs", pattern.unflatten(-1, (heads, -1)).double(), value.double()
    )
    return mixed.flatten(-2).shape == head.shape and _close(mixed.flatten(-2), head)


def _close(found: Tensor, expected: Tensor) -> bool:
    tolerance = max(2e-3, 16 * torch.finfo(expected.dtype).eps)
    error = (found.double() - expected.double()).norm()
    return bool(error <= tolerance * expected.double().norm())
