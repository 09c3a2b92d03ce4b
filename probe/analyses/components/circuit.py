"""A set of edges in one model, to keep, to test on other pairs, and to knock out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from activations.edges import Edge
from paradigms.errors import DataError, OptionError, StorageError, as_path
from paradigms.files import read_versioned, refuse_existing, write_json
from paradigms.fingerprints import fingerprint
from paradigms.pairs import Pair

FORMAT, VERSION = "pairprobe.circuit", 1


@dataclass(frozen=True, repr=False, kw_only=True)
class Circuit:
    """The edges that carry one paradigm's contrast in one model. `Circuits.circuit` makes one.

    Attributes:
        edges: The edges, strongest first, each written as in "head 3.4 -> value 5.1".
        suite: The suite in which the circuit was found.
        paradigm: The paradigm for which it was found.
        ranked_on: A fingerprint of each pair on which its edges were ranked. A later test of the
            circuit leaves those pairs out.
        provenance: The model, data and settings behind it.
    """

    edges: tuple[str, ...]
    suite: str
    paradigm: str
    ranked_on: tuple[str, ...]
    provenance: Mapping[str, Any]

    def __repr__(self) -> str:
        size = f"{len(self.edges)} edges and {len(self.heads)} heads"
        return f"<Circuit of {self.paradigm} in {self.provenance['model']['name']}: {size}>"

    @property
    def heads(self) -> list[str]:
        """The heads from which an edge starts, each written as in "3.4", for `knockout`."""
        senders = {Edge.read(text).sender for text in self.edges}
        return [f"{own.layer}.{own.unit}" for own in sorted(o for o in senders if o.kind == "head")]

    @property
    def fingerprint(self) -> str:
        """A short name for exactly these edges, by which tables refer to the circuit."""
        return fingerprint(self.edges)

    def unseen(self, pairs: Sequence[Pair]) -> list[int]:
        """Find the pairs that may test the circuit, or refuse them if there are none.

        Args:
            pairs: The pairs of one paradigm.

        Returns:
            The indices of those on which the circuit was not ranked.
        """
        seen = set(self.ranked_on)
        if not (found := [n for n, pair in enumerate(pairs) if name_of(pair) not in seen]):
            raise DataError(
                f"The circuit was found on these very pairs of {pairs[0].paradigm}, so they cannot "
                "test it: give more pairs, or others."
            )
        return found

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the circuit to a JSON file.

        Args:
            path: The file to write.
            overwrite: Replace the file if it exists.

        Returns:
            The path of the file.

        Example:
            >>> found = probe.circuit(model, suite["anaphor_gender"], exact=0, prune=False)
            >>> path = found.circuit().save("gender.json")
        """
        path = as_path("A circuit", path)
        refuse_existing(path, overwrite=overwrite)
        write_json(path, {"format": FORMAT, "version": VERSION} | asdict(self))
        return path


def load_circuit(path: str | os.PathLike[str]) -> Circuit:
    """Read a circuit from the JSON file that `Circuit.save` wrote. No code in it is run.

    Args:
        path: The file to read.

    Returns:
        The circuit, exactly as it was saved.

    Example:
        >>> found = probe.circuit(model, suite["anaphor_gender"], exact=0, prune=False)
        >>> circuit = probe.load_circuit(found.circuit().save("saved.json"))
    """
    path = as_path("A circuit", path)
    if path.is_dir():
        files = ", ".join(sorted(str(own) for own in path.glob("*.json"))[:3]) or "a saved circuit"
        raise StorageError(f"{path} is a folder: give one file, such as {files}.")
    if not os.access(path, os.R_OK):
        raise StorageError(f"Cannot read {path}, which is missing or protected: check the path.")
    way_out = "give a file that `pairprobe circuit --save` or Circuit.save wrote"
    content = read_versioned(path, FORMAT, VERSION, way_out=way_out)
    try:
        found = TypeAdapter(Circuit).validate_python(content)
        edges = {Edge.read(text) for text in found.edges}
        known = {"name", "weights", "tokenizer"} <= found.provenance["model"].keys()
    except OptionError as error:
        raise StorageError(f"{path}: {error}") from None
    except (ValueError, KeyError, AttributeError):
        known = False
    if not known:
        raise StorageError(f"{path} is damaged, or is no circuit: save it again.")
    if not edges or len(edges) < len(found.edges):
        raise StorageError(
            f"{path} lists {'an edge twice' if edges else 'no edge'}: mend its edges."
        )
    return found


def name_of(pair: Pair) -> str:
    """Fingerprint a pair by its sentences, whatever its suite or id, for `Circuit.ranked_on`."""
    return fingerprint(sorted(pair.sentences))[:10]


def as_circuit(given: object) -> Circuit:
    """Give the circuit that an option names, reading it from its file if need be."""
    if not isinstance(given, Circuit | str | os.PathLike):
        raise OptionError(
            "A circuit is what Circuits.circuit() or load_circuit gives, or the path of a saved "
            f"one, and not a {type(given).__name__}."
        )
    return given if isinstance(given, Circuit) else load_circuit(given)
