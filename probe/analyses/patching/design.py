"""Describe how a pair is patched: which two inputs are run, and what is measured on them.

The *base* is the input that the model is run on, and the *source* is the input whose activations
are copied into it. The *metric* is a weighted sum of log-probabilities, measured on both.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from activations.network.rows import Ids, Rows, shared_start
from activations.sites import Point
from activations.tokens.alignment import Alignment
from paradigms.pairs import Pair
from paradigms.regions import ALL

DesignName = Literal["pair", "crossed", "critical", "continuation"]
# Maps each position of the base input to the position whose activation it receives.
Moves = dict[int, int]
# For each region, its positions in the source input and its positions in the base input.
Groups = Mapping[str, tuple[list[int], list[int]]]


class Unusable(Exception):
    """Raised for a pair that cannot be patched. Its message is the reason."""


class Cell(NamedTuple):
    """One place to patch.

    Attributes:
        point: The site and the layer.
        unit: The number of the head or neuron at those two sites, and None at the others.
        region: The region of the sentence whose tokens are patched, or "all".
    """

    point: Point
    unit: int | None
    region: str

    def trivial(self, blocks: int) -> bool:
        """Tell whether patching this cell has an obvious outcome in any model of `blocks` layers.

        That is so for three kinds of cell in the residual stream. At layer 0 the patch only swaps
        the input words. At the last layer it swaps the state from which the prediction is read. In
        the region "all" it swaps the whole input.
        """
        ends = self.point.layer in (0, blocks) or self.region == ALL
        return self.point.site == "resid" and ends


# One patch is a tuple of cells that are all replaced in the same pass.
Patch = tuple[Cell, ...]


class Read(NamedTuple):
    """One term of the patching metric: `weight` times the log-probability of `token`.

    `source` and `base` are the positions at which that token is predicted in the two inputs.
    """

    source: int
    base: int
    token: int
    weight: float = 1.0


@dataclass(frozen=True)
class Run:
    """Two token sequences for the model, and how to patch one from the other.

    A pair needs one run in most cases, and one for each masked token in a masked model.

    Attributes:
        source: The tokens of the input that supplies the activations.
        base: The tokens of the input that receives them.
        reads: The terms of the metric that is measured on both inputs.
        groups: For each region, its positions in the source and its positions in the base.
        causal: Whether the model sees only earlier tokens.
        moves: For each region and for "all", where each base position gets its activation from. A
            region that cannot be patched has an empty entry.
        donor: Under resample ablation, the input that supplies activations in place of the source.
        ablated: Whether the activations come from a mean or from the donor.
        noising: Whether the base is the grammatical input.
    """

    source: Ids
    base: Ids
    reads: tuple[Read, ...]
    groups: Groups
    causal: bool
    moves: Mapping[str, Moves]
    donor: Ids | None = None
    ablated: bool = False
    noising: bool = False

    @classmethod
    def of(
        cls, source: Ids, base: Ids, reads: Sequence[Read], groups: Groups, *, causal: bool
    ) -> "Run":
        """Make a run, working out from the regions' positions which token patches which.

        In a causal model, a region with no tokens is represented by the token before it, if any.
        """
        first = min((at for both in groups.values() for own in both for at in own), default=1)
        before = [first - 1] if first else []
        moves, last = {}, (before, before)
        for name, (origins, places) in groups.items():
            if causal:
                origins, places = origins or last[0], places or last[1]
                last = origins[-1:], places[-1:]
            moves[name] = _moves(origins, places)
        return cls(source, base, tuple(reads), groups, causal, with_all(moves))

    def reversed(self) -> "Run":
        """Return the run with source and base swapped, which turns denoising into noising."""
        reads = [read._replace(source=read.base, base=read.source) for read in self.reads]
        groups = {name: (base, source) for name, (source, base) in self.groups.items()}
        run = Run.of(self.base, self.source, reads, groups, causal=self.causal)
        return replace(run, noising=not self.noising)

    @cached_property
    def token_for_token(self) -> bool:
        """Whether the two inputs line up, so that patching everything turns base into source.

        They must be equally long, and every position must either hold the same token in both or be
        patched from that same position of the source.
        """
        moves, alike = self.moves[ALL], len(self.source) == len(self.base) and not self.ablated
        same = zip(self.source, self.base, strict=True)
        return alike and all(
            moves.get(n, n if a == b else -1) == n for n, (a, b) in enumerate(same)
        )

    @cached_property
    def balanced(self) -> bool:
        """Whether the metric only compares tokens that are predicted at the same place."""
        sums: dict[tuple[int, int], float] = defaultdict(float)
        for read in self.reads:
            sums[read.source, read.base] += read.weight
        return not any(sums.values())

    @property
    def path(self) -> Moves:
        """Map every base position that the metric depends on to its position in the source.

        Those are the positions of all regions, and also those inside a causal model's target of
        several tokens, where predictions are read although they lie in no region.
        """
        read = {} if self.ablated else {read.base: read.source for read in self.reads}
        return read | self.moves[ALL]

    def effective(self, cell: Cell, *, blocks: int) -> Moves:
        """Return the positions to patch for a cell, without those that cannot affect the metric.

        After the model's last attention, only the positions at which the metric is read can matter.
        In a causal model, neither can positions after those, nor tokens before the first difference
        between the inputs. `blocks` is the model's number of layers.
        """
        read = {read.base for read in self.reads}
        last = cell.point.is_past_attention(blocks)
        reach = max(read) if self.causal else len(self.base)
        return {
            place: origin
            for place, origin in self.moves.get(cell.region, {}).items()
            if (place in read if last else place <= reach)
            and not (place == origin < self._shared_prefix)
        }

    @cached_property
    def _shared_prefix(self) -> int:
        """The number of opening tokens whose activations are identical in source and base."""
        return shared_start(self.source, self.base) if self.causal and not self.ablated else 0


@dataclass(frozen=True)
class Design:
    """One pair, prepared for patching. Its metric is the sum of the metrics of its runs.

    Attributes:
        pair: The minimal pair.
        name: "pair" or "critical" if its good sentence is compared with its bad one. "crossed" if
            its context is compared with that of its mirror (the pair whose cue calls for the other
            word), and "continuation" if with that of any other pair.
        runs: The inputs to run.
        couple: An identifier that the pair shares with its mirror.
        punctuation_only: Whether the metric is read on punctuation alone.
        split_target: Whether a causal model reads a target word of several tokens.
        edited: The user's own regions that make up the edit, for which the name `edit` also stands.
        cut: If two contexts are compared, the pair's own two sentences as cut into these regions.
    """

    pair: Pair
    name: DesignName
    runs: tuple[Run, ...]
    couple: str
    punctuation_only: bool = False
    split_target: bool = False
    edited: tuple[str, ...] = ()
    cut: Alignment | None = None

    @property
    def compares_sentences(self) -> bool:
        """Whether the two inputs are the pair's own sentences, and not two contexts."""
        return self.name in ("pair", "critical")

    @property
    def regions(self) -> list[str]:
        """The names of the regions that can be patched, in sentence order, and then "all"."""
        return [*dict.fromkeys(name for run in self.runs for name in run.groups), ALL]

    def defines(self, region: str) -> bool:
        """Tell whether this pair has any token to patch in the region."""
        return any(run.moves.get(region) for run in self.runs)

    @property
    def unequal(self) -> bool:
        """Whether some region has a different number of tokens in the source than in the base."""
        return any(len(a) != len(b) for run in self.runs for a, b in run.groups.values())

    @cached_property
    def shifted(self) -> bool:
        """Whether any token stands at a different position in the source than in the base.

        Activations encode the position of their token. In such a pair, a patch can therefore
        restore the metric just by restoring positions, which says nothing about grammar.
        """
        moved = any(read.source != read.base for run in self.runs for read in run.reads)
        return moved or any(a != b for run in self.runs for a, b in run.groups.values())

    def reaches(self, cell: Cell, blocks: int) -> bool:
        """Tell whether patching the cell could change this pair's metric at all."""
        return any(run.effective(cell, blocks=blocks) for run in self.runs)

    def fixes(self, cell: Cell, blocks: int) -> bool:
        """Tell whether the cell's effect is known in advance, whatever the model has learned.

        That holds for a trivial cell (see `Cell.trivial`), for a cell that cannot affect the
        metric, and for a region that is empty in both inputs. It also holds for the residual stream
        of the only region that can affect the metric, such as a causal model's cue just before its
        target, since patching that region is the same as patching everything.
        """
        empty = all(run.groups.get(cell.region) == ([], []) for run in self.runs)
        if empty or cell.trivial(blocks) or not self.reaches(cell, blocks):
            return True
        whole = cell._replace(region=ALL)
        return cell.point.site == "resid" and all(
            run.effective(cell, blocks=blocks) == run.effective(whole, blocks=blocks)
            for run in self.runs
        )

    @property
    def tokens(self) -> int:
        """The number of base tokens in all the pair's runs, as a measure of its cost."""
        return sum(len(run.base) for run in self.runs)

    def reversed(self) -> "Design":
        """Return the design with source and base swapped, which turns denoising into noising."""
        return replace(self, runs=tuple(run.reversed() for run in self.runs))


def rows_of_runs(runs: Sequence[Run], side: str) -> Rows:
    """Make a padded batch of the runs' inputs. `side` is "source", "base" or "donor".

    Its reads are meant for `weighted_sums`, and need not be log-probabilities one by one.
    """
    read = [] if side == "donor" else runs
    reads = [[(getattr(own, side), own.token) for own in run.reads] for run in read]
    rows = Rows.padded([getattr(run, side) for run in runs], reads)
    return replace(rows, relative=all(run.balanced for run in runs))


def with_all(moves: dict[str, Moves]) -> dict[str, Moves]:
    """Add the region "all", which patches the positions of every other region together."""
    return moves | {ALL: {to: origin for own in moves.values() for to, origin in own.items()}}


def _moves(source: list[int], base: list[int]) -> Moves:
    """Map a region's positions in the base input to the source positions that patch them.

    If the region has as many tokens in both inputs, they are matched in order. Otherwise only its
    last token is patched, from the last token in the source.
    """
    if len(source) == len(base):
        return dict(zip(base, source, strict=True))
    return {base[-1]: source[-1]} if source and base else {}
