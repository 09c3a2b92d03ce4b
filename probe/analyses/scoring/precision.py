"""Score in a fast format without changing an outcome, and tell what half precision puts in doubt.

A pair's *margin* is its good sentence's score minus its bad one's. Rounding can change an outcome
only if it moves the margin by more than its size. So how far margins move is measured on a sample.
"""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from activations.models.model import Model
from activations.network import rounding
from activations.network.devices import dtype_name
from activations.network.rounding import Format
from activations.network.shortcuts import FAULTS
from activations.objectives.base import NeuralObjective, Objective
from activations.objectives.sentences import Advance
from paradigms.errors import ModelError, OptionError, one_of, warn
from probe.analyses.scoring.asking import Asked, answers, is_finite
from probe.analyses.scoring.token_table import Measured, PairLogProbs
from probe.core.statistics.arrays import Floats
from probe.storage.journal import Journal

Precision = Literal["plain", "verified"]

# Of each part, one pair in 50 is scored in both formats, but at least 32 are.
_ONE_IN, _LEAST_SAMPLE = 50, 32
# A margin is safe beyond these multiples of the errors' root mean square, and of the largest error.
_TIMES_TYPICAL, _TIMES_LARGEST = 12, 2
# With fewer pairs in a part, or a larger share of them in doubt, the fast format saves no time.
_FEWEST_PAIRS, _MOST_IN_DOUBT = 128, 0.4
# The pairs on which the rounding of a half-precision model is measured.
HALF_SAMPLE = 64

# Gives the margins of some pairs, from their tokens' log-probabilities.
Margins = Callable[[Sequence[Measured]], Floats]


class Verifier:
    """Scores parts of a suite in the device's fast format, and the close pairs again in float32.

    Attributes:
        fast: That format, or None if every pair is to be scored in float32.
        formats: The format in which each pair so far has got its scores.
    """

    def __init__(self, model: Model, margins: Margins, *, caching: bool) -> None:
        if model.dtype.itemsize != 4:
            raise OptionError(
                "Verified precision chooses the fast format itself, and needs the model in "
                f"float32, not {dtype_name(model.dtype)}: leave out the dtype."
            )
        self._exact = self._rounded = model.objective
        self._margins, self.formats = margins, list[str]()
        self._largest, self._noisy, self._reason = 0.0, 0, _obstacle(model, caching)
        self.fast = None if self._reason else rounding.fast_format(model.device)
        if self.fast:
            self._rounded = _computing_in(model, self.fast)
        else:
            warn(f"Verified precision scores every pair in float32, because {self._reason}.")

    def has(self, key: str, journal: Journal) -> bool:
        """Whether the journal has the pair with this key in the fast format."""
        return journal.get(journal.key(key, self.fast)) is not None

    def verified(
        self, pairs: Sequence[Asked], journal: Journal, advance: Advance
    ) -> list[PairLogProbs]:
        """Give the log-probabilities of one part's pairs."""
        if len(pairs) < _FEWEST_PAIRS:
            return self._fall_back(pairs, journal, advance)
        again = spread(len(pairs), max(_LEAST_SAMPLE, len(pairs) // _ONE_IN))
        sample = [pairs[n] for n in again]
        trial = self._of(sample, answers(self._rounded, sample, journal, variant=self.fast))
        values = answers(self._exact, sample, journal)
        exact = self._of(sample, values)
        if not (abs(trial) > _bound(trial - exact)).mean() >= 1 - _MOST_IN_DOUBT:
            self._noisy += len(pairs)
            return self._fall_back(pairs, journal, advance)
        found = answers(self._rounded, pairs, journal, advance, variant=self.fast)
        margins, errors = self._of(pairs, found), dict[int, float]()
        while True:  # Each pair that is scored again tells more about the errors.
            errors |= zip(again, margins[again] - exact, strict=True)
            for number, own in zip(again, values, strict=True):
                found[number] = own
            safe = abs(margins) > _bound(np.array([*errors.values()]))
            if not (again := [n for n in np.flatnonzero(~safe).tolist() if n not in errors]):
                break
            values = answers(self._exact, sample := [pairs[n] for n in again], journal)
            exact = self._of(sample, values)
        self._largest = max(self._largest, *(abs(own) for own in errors.values() if isfinite(own)))
        self.formats += ["float32" if n in errors else str(self.fast) for n in range(len(pairs))]
        return found

    def record(self) -> dict[str, Any]:
        """Describe the finished scoring for the provenance, and warn if it had to fall back."""
        slow, reason = self._noisy, None
        if slow:
            reason = f"the model is too noisy in {self.fast}"
        elif self.fast and self.fast not in self.formats:
            slow, reason = len(self.formats), f"they are too few to gain from {self.fast}"
        if reason:
            total = len(self.formats)
            warn(f"Verified precision scored {slow} of {total} pairs in float32, because {reason}.")
        fallback, largest = reason or self._reason, float(self._largest)
        return {"fast_format": self.fast, "largest_error": largest, "fallback": fallback}

    def _fall_back(
        self, pairs: Sequence[Asked], journal: Journal, advance: Advance
    ) -> list[PairLogProbs]:
        self.formats += ["float32"] * len(pairs)
        return answers(self._exact, pairs, journal, advance)

    def _of(self, pairs: Sequence[Asked], values: Sequence[PairLogProbs]) -> Floats:
        """Give the pairs' margins, with NaN for any whose values are not finite."""
        usable = [n for n, own in enumerate(values) if is_finite(own)]
        margins = np.full(len(pairs), np.nan)
        if usable:
            margins[usable] = self._margins([(pairs[n].alignment, values[n]) for n in usable])
        return margins


def is_verified(precision: str) -> bool:
    one_of("precision", precision, get_args(Precision))
    return precision == "verified"


def is_measurable(model: Model) -> bool:
    """Whether the model runs in half precision, and could also be run in float32."""
    return model.dtype.itemsize < 4 and "quantisation" not in model.provenance


def half_precision_record(
    model: Model,
    sample: Sequence[Asked],
    rows: pd.DataFrame,
    margins: Margins,
    journal: Journal,
) -> dict[str, Any]:
    """Score a sample again with the same weights in float32, and record how far margins move.

    `rows` are the sample's rows in the table of scores. The record is empty if the model's code or
    the device's memory does not allow float32.
    """
    try:
        values = answers(_computing_in(model, "float32"), sample, journal, variant="float32")
    except (*FAULTS, ModelError):
        return {}
    if not all(map(is_finite, values)):
        return {}
    exact = margins([(pair.alignment, own) for pair, own in zip(sample, values, strict=True)])
    largest = float((rows["score_good"] - rows["score_bad"] - exact).abs().max())
    return {"largest_error": largest, "sample": len(sample), "bound": _TIMES_LARGEST * largest}


def spread(count: int, most: int) -> list[int]:
    """Choose up to `most` of the first `count` numbers, evenly spaced."""
    return [*dict.fromkeys(count * step // most for step in range(most))]


def _bound(errors: Floats) -> float:
    """Give the size beyond which a margin is safe. It is NaN if an error is."""
    typical = np.sqrt(np.mean(errors**2))
    return float(np.maximum(_TIMES_TYPICAL * typical, _TIMES_LARGEST * abs(errors).max()))


def _obstacle(model: Model, caching: bool) -> str | None:
    """Say why a fast format cannot help, if that is so."""
    if not isinstance(model.objective, NeuralObjective):
        return "an n-gram model has no products to round"
    if "quantisation" in model.provenance:
        return "the weights are quantised"
    if caching and model.objective.left_to_right:
        return "the pass that caches activations gives their exact scores too"
    if not rounding.fast_format(model.device):
        return f"this {model.device.type.upper()} has no fast bfloat16 or TF32"
    return None


def _computing_in(model: Model, name: Format) -> Objective:
    assert isinstance(model.objective, NeuralObjective)
    return model.objective.running(model.network.computing_in(name))
