"""The unpatched source and base runs of a trial, from which patched runs start."""

from collections.abc import Iterable, Mapping

from einops import repeat
from torch import Tensor

from activations.backends.base import Hook
from activations.models.network import Network
from activations.passes.rows import Rows
from activations.sites import Point
from probe.patching.design import Cell, Trial


class Unpatched:
    """`source` and `base` hold activations of axes (row, token, width)."""

    def __init__(self, network: Network, trial: Trial, points: Iterable[Point]) -> None:
        self.network, self.rows = network, trial.base
        wanted = set(points)
        starts = {Point("resid", self.start_of(point)) for point in wanted}
        self.source_metric, self.source = _observe(network, trial.source, wanted)
        self.base_metric, self.base = _observe(network, trial.base, wanted | starts)

    def start_of(self, point: Point) -> int:
        """The first block that a patch at `point` needs to run."""
        return min(point.layer, self.network.architecture.blocks - 1)

    def columns(self, cell: Cell) -> slice:
        """The part of `width` that a cell covers."""
        if cell.head is None:
            return slice(None)
        size = self.base[cell.point].shape[-1] // self.network.architecture.heads
        return slice(cell.head * size, (cell.head + 1) * size)

    def rerun(
        self, hooks: Mapping[Point, Hook], *, copies: int = 1, gradients: bool = False
    ) -> Tensor:
        """Run copies of the base again, from the earliest hook on. Axes: ((copy read),)."""
        start = Point("resid", min(self.start_of(point) for point in hooks))
        resid = repeat(self.base[start], "row token width -> (copy row) token width", copy=copies)
        then = hooks.get(start, lambda activation: activation)
        resumed = {**hooks, start: lambda _: then(resid.clone())}
        rows = self.rows.tiled(copies)
        return self.network.log_probs(rows, resumed, start=start.layer, gradients=gradients)


def _observe(network: Network, rows: Rows, points: set[Point]) -> tuple[float, dict[Point, Tensor]]:
    values, seen = network.observe(rows, points)
    return values.cpu().double().sum().item(), seen
