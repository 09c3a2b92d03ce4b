"""Write a store part by part. A part is whole or absent, so a rerun does only what is missing."""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from einops import rearrange
from numpy.typing import NDArray

from activations.sites import Point, Site, unit_of
from activations.store import layout
from activations.store.layout import Features, Header
from activations.tokens.alignment import Alignment
from activations.tokens.bags import Bag
from paradigms.errors import ModelError
from paradigms.files import published
from paradigms.pairs import Pair

_CHUNK_BYTES = 1 << 18


def write_part(
    folder: Path,
    header: Header,
    *,
    alignments: Sequence[Alignment],
    log_probs: Sequence[NDArray[np.float64] | None],
    rows: Sequence[Bag],
    arrays: Mapping[Features, Mapping[Point, NDArray[np.float32]]],
    heads: Callable[[Site], int],
) -> None:
    """Write one part of a store.

    `log_probs` has two entries for each pair, with None for a sentence that was not scored. Each
    array in `arrays` has one row for each bag in `rows`. `heads` counts the heads at a site.
    """
    path = layout.part_path(folder, header.part)
    with new_file(path, header.settings, header.provenance) as file:
        file.attrs.update(part=header.part, parts=header.parts)
        put_pairs(file, [alignment.pair for alignment in alignments])
        known = [np.empty(0) if values is None else values for values in log_probs]
        put(file, "log_probs/values", np.concatenate(known))
        put(file, "log_probs/counts", np.array([len(values) for values in known]).reshape(-1, 2))
        for pooling in header.settings["pooling"]:
            chosen = [index for index, bag in enumerate(rows) if bag.pooling == pooling]
            put(file, f"rows/{pooling}/pair", np.array([rows[i].pair for i in chosen], np.int64))
            put(file, f"rows/{pooling}/side", np.array([rows[i].side for i in chosen], np.int8))
            put(file, f"rows/{pooling}/label", text_array([rows[i].label for i in chosen]))
            sentences = (
                (rows[i], alignments[rows[i].pair].sentences[rows[i].side]) for i in chosen
            )
            spans = [own.spans[at] or (0, 0) for bag, own in sentences for at in bag.positions]
            put(file, f"rows/{pooling}/spans", np.array(spans, np.int32).reshape(-1, 2))
            sizes = [len(rows[i].positions) for i in chosen]
            put(file, f"rows/{pooling}/tokens", np.array(sizes, np.int32))
            for features, by_point in arrays.items():
                for point, array in by_point.items():
                    values = _checked(array[chosen], features, point)
                    if unit_of(point.site) == "head":
                        count = heads(point.site)
                        values = rearrange(values, "row (head width) -> row head width", head=count)
                    put(file, layout.dataset_name(features, point, pooling), values)


@contextmanager
def new_file(
    path: Path, settings: Mapping[str, Any], provenance: Mapping[str, Any]
) -> Iterator[h5py.File]:
    """Give an HDF5 file to fill, which is saved at `path` only if the block succeeds."""
    # The file is built in memory, because HDF5 can crash when a write to disk fails. Format 1.10
    # is the first that keeps checksums of HDF5's own structures.
    with h5py.File(image := io.BytesIO(), "w", libver=("v110", "v110")) as file:
        file.attrs["version"] = layout.VERSION
        texts = {"settings": json.dumps(settings), "provenance": json.dumps(provenance)}
        for name, text in {"format": layout.FORMAT, **texts}.items():
            file.attrs[name] = text_array([text]).reshape(())
        yield file
    with published(path) as draft:
        draft.write_bytes(image.getbuffer())


def _checked(values: NDArray[np.float32], features: Features, point: Point) -> NDArray[np.float32]:
    if not np.isfinite(values).all():
        raise ModelError(
            f"The {features} activations of {point} are not finite: use float32, and check the "
            "weights for NaN."
        )
    return values


def text_array(strings: Sequence[str]) -> NDArray[Any]:
    """Encode strings at one fixed length, since HDF5 cannot checksum those of variable length."""
    encoded = [string.encode() for string in strings]
    return np.array(encoded, h5py.string_dtype("utf-8", max(map(len, encoded), default=1)))


def put_pairs(file: h5py.Group, pairs: Sequence[Pair]) -> None:
    put(file, "pairs", text_array([json.dumps(p.to_record(), ensure_ascii=False) for p in pairs]))


def put(file: h5py.Group, name: str, values: NDArray[Any]) -> None:
    """Write an array as a dataset with checksums."""
    if not values.size:
        file[name] = values
        return
    # HDF5 pads the last chunk to full size, so the rows are divided evenly to waste little.
    pieces = -(-values.nbytes // _CHUNK_BYTES)
    chunk = (-(-len(values) // pieces), *values.shape[1:])
    file.create_dataset(name, data=values, chunks=chunk, fletcher32=True)
