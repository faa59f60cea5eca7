"""Writing one slide's feature file, a batch at a time. docs/how-to/slide-level.md gives its layout."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import msgspec
import numpy as np

from ..core.errors import import_extra
from ..data.learned import Learned
from ..slides.slide import Box
from .description import FEATURES_FORMAT, FeatureDescription

_CHUNK_TILES = 64


@dataclass(frozen=True)
class Header:
    """All of a file but its tiles' features and corners."""

    name: str
    description: FeatureDescription
    most_tiles: int
    """An upper bound."""
    layout: Mapping[str, object] = field(default_factory=dict)
    """The attributes of `coords`."""
    learned: Mapping[str, Learned] = field(default_factory=dict)
    arrays: Mapping[str, Any] = field(default_factory=dict)
    """Further datasets, such as `styles`."""
    thumbnail: tuple[bytes, Box] | None = None
    """A JPEG, and the area that it shows."""


def write_features(sink: IO[bytes], header: Header, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each batch is N x 2 corners, and (1 + copies) x N x D features, of which the first are as scanned."""
    with import_extra("h5py", "encoders").File(sink, "w") as file:
        _write_header(file, header)
        chunk = min(_CHUNK_TILES, header.most_tiles)
        for corners, features in batches:
            _append(file, "coords", corners.astype(np.int64), chunk)
            _append(file, "features", features[0], chunk)
            if len(features) > 1:
                _append(file, "restained", features[1:], chunk)
        file["coords"].attrs.update({"name": header.name, **header.layout})
        file["features"].attrs.update({"name": header.name, "encoder": header.description.encoder or "None"})


def _write_header(file: Any, header: Header) -> None:
    content = FEATURES_FORMAT.content(header.description)
    file.attrs.update({name: value for name, value in content.items() if value is not None})
    for name, values in header.arrays.items():
        file[name] = values
    if header.learned:
        text = np.frombuffer(msgspec.json.encode(header.learned), np.uint8)
        file.create_dataset("learned_from", data=text, compression="gzip")
    if header.thumbnail:
        jpeg, bounds = header.thumbnail
        file["thumbnail"] = np.frombuffer(jpeg, np.uint8)
        file["thumbnail"].attrs["bounds"] = np.array(bounds, np.int64)


def _append(file: Any, name: str, values: np.ndarray, chunk: int) -> None:
    """Along the last axis but one, which is that of the tiles."""
    *copies, count, width = values.shape
    if name not in file:
        chunks = (*(1 for _ in copies), chunk, width)
        file.create_dataset(name, (*copies, 0, width), values.dtype, maxshape=(*copies, None, width), chunks=chunks)
    dataset = file[name]
    dataset.resize(dataset.shape[-2] + count, len(copies))
    dataset[..., -count:, :] = values
