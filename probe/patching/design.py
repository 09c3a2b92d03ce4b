"""The `pair` design: run the bad sentence (base), and put in the good one's activations (source).

The metric is the summed log-probability of tokens that both sentences share: the common suffix
for a causal model, and every matched token for a masked one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from activations.models.model import Model
from activations.passes.batching import chunks
from activations.passes.rows import Rows
from activations.sites import Kind, Point
from activations.tokens.alignment import Alignment
from paradigms.regions import ALL, EDIT, SPECIAL, Region

# From each base position to the source position whose activation it receives.
Moves = dict[int, int]
_Groups = dict[str, tuple[list[int], list[int]]]


class Cell(NamedTuple):
    point: Point
    head: int | None
    region: str


class Trial(NamedTuple):
    """Rows that correspond one to one. The metric is the sum of their reads, over all trials."""

    source: Rows
    base: Rows


class NoMetric(Exception):
    """A pair cannot be patched. The message is the reason."""


@dataclass(frozen=True)
class Design:
    alignment: Alignment
    # By region, in the good sentence's order, then `all`. Empty where a cell is not defined.
    moves: dict[str, Moves]
    # The tokens of the metric, as (source position, base position).
    metric: list[tuple[int, int]]

    @property
    def lengths(self) -> tuple[int, int]:
        source, base = self.alignment.sentences
        return len(source.ids), len(base.ids)

    @property
    def unequal(self) -> bool:
        """Whether the sentences, or two corresponding regions, differ in their number of tokens."""
        source, base = self.lengths
        return source != base or len(self.moves[ALL].keys() - {0}) < base - 1

    @property
    def token_for_token(self) -> bool:
        """Whether `all` gives every position the source's activation at that same position."""
        source, base = self.lengths
        return source == base and all(self.moves[ALL].get(i) == i for i in range(1, base))

    @property
    def punctuation_only(self) -> bool:
        text, spans = self.alignment.pair.sentence_good, self.alignment.sentences[0].spans
        shared = "".join(text[slice(*spans[source] or (0, 0))] for source, _ in self.metric)
        return not any(char.isalnum() for char in shared)

    def cells(self, points: Sequence[Point], *, heads: int) -> list[Cell]:
        return [
            Cell(point, head, region)
            for point in points
            for head in (range(heads) if point.site == "head" else [None])
            for region in self.moves
        ]

    def trials(self, model: Model) -> Iterator[Trial]:
        source, base = (sentence.ids for sentence in self.alignment.sentences)
        if model.kind == "causal":
            in_source, in_base = self.metric[0]
            yield Trial(Rows.causal([source], first=in_source), Rows.causal([base], first=in_base))
            return
        # A quarter of a scoring batch, since a trial's activations and gradients are all kept.
        size = model.network.budget.count(tokens=4 * max(self.lengths), slots=1)
        mask_id = model.tokenizer.mask_id
        for tokens in chunks(self.metric, size):
            yield Trial(
                Rows.masked([(source, at, [source[at]]) for at, _ in tokens], mask_id=mask_id),
                Rows.masked([(base, at, [base[at]]) for _, at in tokens], mask_id=mask_id),
            )


def design_pair(alignment: Alignment, kind: Kind) -> Design:
    source, base = alignment.sentences
    if source.ids == base.ids:
        raise NoMetric("the tokenizer gives both sentences the same tokens")
    if kind == "causal":
        groups, metric = _causal_groups(alignment)
    else:
        groups = {name: alignment.positions(name) for name in (*alignment.names, SPECIAL)}
        metric = alignment.matched
    if not metric:
        ending = "it ends in its edit" if kind == "causal" else "its sentences share no token"
        raise NoMetric(f"{ending}, so there is no shared token to measure")
    moves = {name: _moves(*positions) for name, positions in groups.items()}
    moves[ALL] = {to: origin for region in moves.values() for to, origin in region.items()}
    return Design(alignment, moves, metric)


def _moves(source: list[int], base: list[int]) -> Moves:
    """Token for token where the counts are equal, and otherwise last token to last token."""
    if len(source) == len(base):
        return dict(zip(base, source, strict=True))
    return {base[-1]: source[-1]} if source and base else {}


def _causal_groups(alignment: Alignment) -> tuple[_Groups, list[tuple[int, int]]]:
    """Everything from the first difference to the last is one `edit`."""
    before, after = _unmoved_regions(alignment)
    labels, matched = alignment.labels[0], set(alignment.matched)
    source_end, base_end = (len(sentence.ids) for sentence in alignment.sentences)
    forwards = zip(range(1, source_end), range(1, base_end), strict=False)
    backwards = zip(range(source_end - 1, 0, -1), range(base_end - 1, 0, -1), strict=False)
    head = list(takewhile(lambda t: t in matched and labels[t[0]] in before, forwards))
    tail = list(takewhile(lambda t: t in matched and labels[t[0]] in after, backwards))[::-1]
    groups: _Groups = {}
    last = [0], [0]
    for name in (*before, EDIT, *after):
        if name == EDIT:
            source, base = (
                list(range(len(head) + 1, n - len(tail))) for n in (source_end, base_end)
            )
        else:
            tokens = [token for token in head + tail if labels[token[0]] == name]
            source, base = [token[0] for token in tokens], [token[1] for token in tokens]
        groups[name] = source or last[0], base or last[1]  # Empty: the token before it.
        last = groups[name][0][-1:], groups[name][1][-1:]
    return groups, tail


def _unmoved_regions(alignment: Alignment) -> tuple[list[str], list[str]]:
    """The regions before the first difference, and those after the last."""
    pair = alignment.pair

    def in_place(region: Region, shift: int) -> bool:
        same = region.name != EDIT and len(set(pair.texts(region))) == 1
        return same and region.bad[0] - region.good[0] == shift

    shift = len(pair.sentence_bad) - len(pair.sentence_good)
    before = list(takewhile(lambda region: in_place(region, 0), pair.regions))
    rest = reversed(pair.regions[len(before) :])
    after = list(takewhile(lambda region: in_place(region, shift), rest))[::-1]
    return [region.name for region in before], [region.name for region in after]
