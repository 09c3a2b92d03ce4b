"""Choose a patching design for each paradigm, and prepare its pairs or say why they are skipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from activations.objectives.base import Objective
from paradigms.errors import DataError, one_of, warn
from paradigms.mirrors import in_changed_context, mirrors
from paradigms.pairs import Pair
from paradigms.suite import Suite
from probe.analyses.patching.continuation_design import Contexts, ends_in_edit
from probe.analyses.patching.critical_design import design_critical
from probe.analyses.patching.crossed_design import design_crossed
from probe.analyses.patching.design import Design, DesignName, Unusable
from probe.analyses.patching.pair_design import design_pair
from probe.core.results import Skipped

# By default, a design is used only if at most this share of a paradigm is unusable in it.
_LOSS = 0.05
Reasons = list[tuple[Pair, str]]


@dataclass(frozen=True)
class Plan:
    """Which pairs of a suite will be patched.

    Attributes:
        paradigms: The prepared pairs of each paradigm that has any usable ones.
        skipped: The pairs that cannot be patched, each with the reason.
    """

    paradigms: list[list[Design]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def lined_up(self) -> "Plan":
        """Leave out the pairs in which tokens move, since their attention patterns do not match."""
        reason = "its tokens stand at other positions in the two inputs, so no pattern fits both"
        moved = [d for own in self.paradigms for d in own if d.shifted]
        if moved and len(moved) == sum(map(len, self.paradigms)):
            raise DataError(
                f"No pair can be patched at the site pattern. In the first, {reason}: use pairs of "
                "equal length, or the sites query and key."
            )
        kept = ([design for design in own if not design.shifted] for own in self.paradigms)
        skipped = [("patch", *design.pair.key, reason) for design in moved]
        return Plan([own for own in kept if own], [*self.skipped, *skipped])

    def require_work(self) -> None:
        """Raise an error that quotes the first pair's reason, if no pair at all can be patched."""
        if not self.paradigms:
            reason = self.skipped[0][-1]
            ending = "use pairs that go on after they differ, even if only by a full stop"
            raise DataError(
                f"No pair can be patched. The first was left out because, {reason}: "
                f"{ending if reason.startswith('under the pair') else 'use the design pair'}."
            )


def plan(
    suite: Suite,
    objective: Objective,
    *,
    design: str | None,
    analysis: str = "patch",
    among: Suite | None = None,
) -> Plan:
    """Prepare every pair of a suite for patching.

    Args:
        suite: The pairs.
        objective: The model's objective, which has its tokenizer.
        design: The name of a design. With None, each paradigm gets the first that suits nearly all
            its pairs, of critical, crossed, continuation and pair.
        analysis: The name under which skipped pairs are listed.
        among: The larger suite of which `suite` is a sample. Mirrors and other contexts are looked
            up there. Without it, the design continuation is not chosen by default.
    """
    if design is not None:
        one_of("design", design, get_args(DesignName))
    found, whole = Plan(), among or suite
    everything = whole.groups("paradigm")
    for key, indices in suite.groups("paradigm").items():
        paradigm = _Paradigm([whole[index] for index in everything[key]], objective)
        refusal = None
        for name in [design] if design else paradigm.suitable(continuing=among is not None):
            designs, reasons, apart = paradigm.prepared([suite[index] for index in indices], name)
            if designs and paradigm.few([pair for pair, _ in reasons], len(designs) + len(reasons)):
                break
            if name == "critical":  # It was asked for, so it is kept if it suits most of the pairs.
                if len(designs) >= len(reasons):
                    break
                refusal = reasons[0][1]
        if refusal and designs and name == "pair":
            warn(f"{key[1]} is patched under the design pair, since for most pairs, {refusal}.")
        found.paradigms.extend([designs] if designs else [])
        found.skipped.extend((analysis, *pair.key, reason) for pair, reason in reasons + apart)
    return found


class _Paradigm:
    """All the pairs of one paradigm, among which those to be patched find their partners."""

    def __init__(self, pairs: list[Pair], objective: Objective) -> None:
        self._pairs, self._objective = pairs, objective
        changed = {own.pair_id: in_changed_context(own) for own in pairs if own.changed_context}
        self._mirrors = mirrors([own for own in pairs if own.pair_id not in changed]) | changed

    def suitable(self, *, continuing: bool) -> Iterator[str]:
        """Yield the designs that may suit, best first."""
        pairs = self._pairs
        if pairs[0].conditions and pairs[0].critical:
            yield "critical"
        lone = [pair for pair in pairs if pair.pair_id not in self._mirrors]
        if self.few(lone, len(pairs)):
            yield "crossed"
        continuing &= self._objective.left_to_right
        if continuing and self.few([own for own in pairs if not ends_in_edit(own)], len(pairs)):
            yield "continuation"
        yield "pair"

    def few(self, lost: list[Pair], count: int) -> bool:
        """Tell whether so few of `count` pairs are `lost` under a design that it is worth using.

        One pair is not counted if sampling has separated it from its mirror.
        """
        parted = any(own.mirror is not None and own.pair_id not in self._mirrors for own in lost)
        return len(lost) - parted <= _LOSS * count

    def prepared(self, pairs: list[Pair], name: str) -> tuple[list[Design], Reasons, Reasons]:
        """Prepare some pairs under the design `name`.

        Returns the prepared pairs, the unusable ones, and those that compare other conditions than
        the first does. Only mirrors may share a map with those, which would otherwise mix unlike
        contrasts.
        """
        designs, reasons, apart = [], [], []
        first = pairs[0].conditions
        for pair in pairs:
            if first and pair.conditions and pair.conditions[1:] != first[1:] and name != "crossed":
                _, good, bad = pair.conditions
                way_out = f"patch it apart, with --good {good} --bad {bad}"
                apart.append((pair, f"a map holds one contrast of conditions; {way_out}"))
                continue
            try:
                designs.append(self._design(pair, name))
            except Unusable as reason:
                reasons.append((pair, f"under the {name} design, {reason}"))
        return designs, reasons, apart

    def _design(self, pair: Pair, name: str) -> Design:
        mirror = self._mirrors.get(pair.pair_id)
        couple = min(pair.pair_id, (mirror or pair).pair_id)
        if name == "crossed":
            return design_crossed(pair, mirror, self._objective, couple)
        if name == "continuation":
            return self._contexts.design(pair, couple)
        return (design_pair if name == "pair" else design_critical)(pair, self._objective, couple)

    @cached_property
    def _contexts(self) -> Contexts:
        return Contexts(self._pairs, self._objective)
