"""A fitted linear probe, to keep, to apply to new sentences, and to patch along."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PlainValidator, TypeAdapter

from activations.network.turns import in_turn
from activations.sites import Point, Site
from paradigms.errors import OptionError, StorageError, as_list, as_path
from paradigms.files import read_versioned, refuse_existing, write_json
from paradigms.fingerprints import fingerprint
from paradigms.loading import load_suite
from paradigms.pairs import KEY_COLUMNS, SIDES, Pair
from probe.core.results import require_same_model
from probe.core.statistics.arrays import Floats

if TYPE_CHECKING:
    from activations.models.model import Model

FORMAT, VERSION = "pairprobe.direction", 1
# An array of weights, which a direction's file must give as a list of finite numbers.
_FINITE = TypeAdapter(list[FiniteFloat])
Weights = Annotated[Floats, PlainValidator(lambda given: np.array(_FINITE.validate_python(given)))]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Direction:
    """A linear probe, which gives from raw activations the log-odds that `target` is `label`.

    Attributes:
        weights: The weight of each dimension of the activations.
        bias: The constant that is added to the weighted sum.
        target: What is predicted: grammaticality, or a feature of the pairs.
        label: The value of the target towards which the direction points.
        site: The kind of activation that it reads.
        layer: The layer that it reads.
        head: The head that it reads, if the site is `head`.
        position: Where a sentence is read: `mean`, `last` or the name of a region.
        provenance: The model and the pairs on which it was fitted.
    """

    weights: Weights
    bias: FiniteFloat
    target: str
    label: str
    site: Site
    layer: int
    head: int | None
    position: str
    provenance: Mapping[str, Any]

    def __repr__(self) -> str:
        head = "" if self.head is None else f", head {self.head}"
        return (
            f"<Direction of {self.target} = {self.label} in {self.provenance['model']['name']}: "
            f"{self.point}{head}, position {self.position}>"
        )

    @property
    def point(self) -> Point:
        """The site and layer that the direction reads."""
        return Point(self.site, self.layer)

    @property
    def vector(self) -> Floats:
        """The weights, scaled to a vector of length 1."""
        return self.weights / np.linalg.norm(self.weights)

    @property
    def fingerprint(self) -> str:
        """A short name for exactly these weights, by which tables refer to the direction."""
        return fingerprint(self.point, self.head, self.weights.tolist())

    @in_turn
    def apply(self, model: "Model", sentences: Any) -> pd.DataFrame:
        """Run a model on new sentences, and read this direction off its activations.

        Args:
            model: The model on whose activations the direction was fitted.
            sentences: One sentence, a list of them, or pairs as `load_suite` takes them. A
                direction that was fitted at a region needs pairs.

        Returns:
            A row for each sentence, with the `log_odds` that it has the direction's label. They
            are NaN for a sentence that lacks the direction's region.

        Example:
            >>> direction = probe.fit_direction("runs/first", layer=2)
            >>> table = direction.apply(model, ["哥哥批评了他自己。", "哥哥批评了她自己。"])
        """
        from activations.models.model import Model  # It imports torch, which is slow.

        model = Model.current(model)
        require_same_model(self.provenance["model"], model.provenance, "direction and the model")
        listed = isinstance(sentences, list | tuple) and all(isinstance(s, str) for s in sentences)
        if not (listed or isinstance(sentences, str)):
            pairs = list(load_suite(sentences))
            rows = [(*p.key, *own) for p in pairs for own in zip(SIDES, p.sentences, strict=True)]
            frame = pd.DataFrame(rows, columns=[*KEY_COLUMNS, "side", "sentence"])
            return frame.assign(log_odds=self._log_odds(model, pairs).ravel())
        if self.position not in ("mean", "last"):
            raise OptionError(f"The region {self.position} is part of a pair: give a suite.")
        texts = as_list(sentences)
        pairs = [Pair(sentence_good=s, sentence_bad=s, pair_id=str(n)) for n, s in enumerate(texts)]
        return pd.DataFrame({"sentence": texts, "log_odds": self._log_odds(model, pairs)[:, 0]})

    def _log_odds(self, model: "Model", pairs: Sequence[Pair]) -> Floats:
        """Give the log-odds of the label for each sentence, with axes (pair, side)."""
        from probe.analyses.components.reading import read_at  # It imports torch, which is slow.

        found, width = np.full((len(pairs), 2), np.nan), len(self.weights)
        start = (self.head or 0) * width
        for places, values in read_at(model, pairs, self.point, self.position):
            found[places] = values[:, start : start + width] @ self.weights + self.bias
        return found

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the direction to a JSON file, with no loss of precision.

        Args:
            path: The file to write.
            overwrite: Replace the file if it exists.

        Returns:
            The path of the file.

        Example:
            >>> path = probe.fit_direction("runs/first", layer=2).save("direction.json")
        """
        path = as_path("A direction", path)
        refuse_existing(path, overwrite=overwrite)
        content = asdict(self) | {"weights": self.weights.tolist()}
        write_json(path, {"format": FORMAT, "version": VERSION} | content)
        return path


def load_direction(path: str | os.PathLike[str]) -> Direction:
    """Read a direction from the JSON file that `Direction.save` wrote. No code in it is run.

    Args:
        path: The file to read.

    Returns:
        The direction, exactly as it was saved.

    Example:
        >>> path = probe.fit_direction("runs/first", layer=2).save("saved.json")
        >>> direction = probe.load_direction(path)
    """
    path = as_path("A direction", path)
    if not os.access(path, os.R_OK):
        raise StorageError(f"Cannot read {path}, which is missing or protected: check the path.")
    content = read_versioned(path, FORMAT, VERSION, way_out="give a file that Direction.save wrote")
    try:
        return TypeAdapter(Direction).validate_python(content)
    except ValueError:
        raise StorageError(f"{path} is damaged, or is no direction: save it again.") from None


def as_direction(given: object) -> Direction:
    """Give the direction that an option names, reading it from its file if need be."""
    if not isinstance(given, Direction | str | os.PathLike):
        raise OptionError(
            "This option takes a direction from fit_direction, or the path of a saved one, and not "
            f"a {type(given).__name__}."
        )
    return given if isinstance(given, Direction) else load_direction(given)
