"""A minimal pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paradigms.errors import DataError
from paradigms.regions import RESERVED_NAMES, Region, Span, cut

SIDES = ("good", "bad")
KEY_COLUMNS = ["suite", "paradigm", "pair_id"]
COLUMNS = ["suite", "paradigm", "phenomenon", "pair_id", "sentence_good", "sentence_bad"]

# Far beyond any model's context for one sentence, and it keeps cutting into regions quick.
MAX_CHARACTERS = 20_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Pair:
    """An acceptable sentence and a minimally different unacceptable one.

    `regions` are listed in the good sentence's order, and found by comparing the sentences when
    none are given. `mirror` is the `pair_id` of a pair of the same paradigm with the opposite
    targets; samples and probe folds keep the two together. `critical` is the span, in the good and
    in the bad sentence, that can be scored alone.
    """

    sentence_good: str
    sentence_bad: str
    suite: str = "custom"
    paradigm: str = "custom"
    phenomenon: str = "custom"
    pair_id: str = "0"
    regions: tuple[Region, ...] = ()
    mirror: str | None = None
    critical: tuple[Span, Span] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "pair_id", str(self.pair_id))
        if self.mirror is not None:
            object.__setattr__(self, "mirror", str(self.mirror))
        for side, sentence in zip(SIDES, self.sentences, strict=True):
            _check_sentence(sentence, f"The {side} sentence of {self.label}")
        if self.critical is not None:
            object.__setattr__(self, "critical", _checked_critical(self))
        if self.regions:
            _check_regions(self)
        object.__setattr__(self, "regions", tuple(self.regions or cut(*self.sentences)))

    @property
    def sentences(self) -> tuple[str, str]:
        return self.sentence_good, self.sentence_bad

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.paradigm, self.pair_id

    @property
    def label(self) -> str:
        return "pair " + "/".join(self.key)

    def texts(self, region: Region) -> tuple[str, str]:
        return self.sentence_good[slice(*region.good)], self.sentence_bad[slice(*region.bad)]

    def to_row(self) -> dict[str, str]:
        return {column: getattr(self, column) for column in COLUMNS}

    def to_record(self) -> dict[str, Any]:
        """Everything about the pair, as JSON types."""
        regions = [{"name": r.name, "good": list(r.good), "bad": list(r.bad)} for r in self.regions]
        critical = self.critical and dict(zip(SIDES, map(list, self.critical), strict=True))
        return {**self.to_row(), "regions": regions, "mirror": self.mirror, "critical": critical}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Pair":
        try:
            regions = tuple(
                Region(str(r["name"]), _as_span(r["good"]), _as_span(r["bad"]))
                for r in record.get("regions") or ()
            )
        except (KeyError, TypeError, ValueError):
            raise DataError(
                'Regions must be a list of {"name": ..., "good": [start, end], '
                '"bad": [start, end]}.'
            ) from None
        row = {column: record[column] for column in COLUMNS}
        critical: Any = record.get("critical")
        if isinstance(critical, Mapping):
            critical = tuple(critical.get(side) for side in SIDES)
        return cls(**row, regions=regions, mirror=record.get("mirror"), critical=critical)


def _as_span(bounds: Any) -> tuple[int, int]:
    start, end = bounds
    return int(start), int(end)


def _checked_critical(pair: Pair) -> tuple[Span, Span]:
    try:
        good, bad = map(_as_span, pair.critical or ())
    except (TypeError, ValueError):
        raise DataError(
            'The critical region must be {"good": [start, end], "bad": [start, end]}.'
        ) from None
    for (start, end), sentence in zip((good, bad), pair.sentences, strict=True):
        if not 0 <= start < end <= len(sentence):
            raise DataError(f"The critical region of {pair.label} is empty, or outside it.")
    return good, bad


def _check_sentence(sentence: object, subject: str) -> None:
    if not isinstance(sentence, str):
        raise DataError(f"{subject} is {sentence!r}, which is not text.")
    if not sentence.strip():
        raise DataError(f"{subject} is empty: fill it in or remove the pair.")
    if len(sentence) > MAX_CHARACTERS:
        raise DataError(
            f"{subject} has {len(sentence):,} characters, and the limit is {MAX_CHARACTERS:,}: "
            "shorten or remove it."
        )
    try:
        sentence.encode()
    except UnicodeEncodeError:
        raise DataError(f"{subject} holds half of a surrogate pair: save it as UTF-8.") from None


def _check_regions(pair: Pair) -> None:
    if not all(isinstance(region, Region) for region in pair.regions):
        raise DataError(f"The regions of {pair.label} must be Regions; load_suite takes dicts.")
    names = [region.name for region in pair.regions]
    if len(set(names)) < len(names) or set(names) & set(RESERVED_NAMES):
        raise DataError(
            f"The regions of {pair.label} need distinct names other than "
            f"{', '.join(RESERVED_NAMES)}."
        )
    for side, sentence in enumerate(pair.sentences):
        spans = [region.spans[side] for region in pair.regions]
        covered = [0] * len(sentence)
        for start, end in spans:
            if not 0 <= start <= end <= len(sentence):
                raise DataError(f"A region of {pair.label} lies outside the sentence.")
            covered[start:end] = [count + 1 for count in covered[start:end]]
        if any(n != 1 for n, char in zip(covered, sentence, strict=True) if not char.isspace()):
            raise DataError(
                f"The regions of {pair.label} must cover each character of the {SIDES[side]} "
                "sentence exactly once."
            )
    starts = [start for start, end in (region.good for region in pair.regions) if start < end]
    if starts != sorted(starts):
        raise DataError(f"List the regions of {pair.label} in the good sentence's order.")
