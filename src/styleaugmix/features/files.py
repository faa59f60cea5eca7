"""Reading one slide's feature file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import xxhash
from PIL import Image

from ..core.errors import InputError, import_extra
from ..core.files import damaged
from ..data.learned import Learned
from ..slides.slide import Box
from .description import FEATURES_FORMAT, MAX_WIDTH, FeatureDescription
from .foreign import STAMP_DATASETS, foreign_description, plain_attributes

MAX_VALUES = 2**31
_SKETCHED_TILES = 128


class Content(NamedTuple):
    digest: int
    """Of the tiles as scanned, in any order."""
    sketch: np.ndarray
    """The smallest of the tiles' own digests, which are a random sample of them."""
    checksum: bytes
    """Of all features, the restained ones too, in order."""


class Places(NamedTuple):
    """Where a file's tiles lie, as far as it says."""

    corners: np.ndarray | None
    span: float | None
    bounds: Box | None
    thumbnail: Image.Image | None
    names: list[str] | None
    """Of patches."""


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    dataset: str
    tiles: int
    copies: int
    description: FeatureDescription

    @classmethod
    def open(cls, path: Path) -> "FeatureFile | None":
        """Read what a file says of itself. None for one without features, such as a coordinate file."""
        with _opened(path) as file:
            dataset = next((name for name in ("features", *STAMP_DATASETS) if name in file), None)
            if dataset is None or not file[dataset].size:
                return None
            shape, about = file[dataset].shape, plain_attributes(file)
            if len(shape) != 2 or file[dataset].dtype.kind not in "fiu":
                raise InputError(f"{path} does not hold a row of numbers for each tile. Give the tiles' features.")
            if shape[0] * shape[1] > MAX_VALUES or shape[1] > MAX_WIDTH:
                raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values, or {MAX_WIDTH:,} for a tile.")
            is_ours = about.get("format") == FEATURES_FORMAT.kind
            description = FEATURES_FORMAT.parse(about, path) if is_ours else foreign_description(file, dataset)
            copies, *copy_shape = file["restained"].shape if "restained" in file else (0, *shape)
            if tuple(copy_shape) != shape or shape[1] != description.width:
                raise damaged(path, "its datasets differ in shape")
            return cls(path, dataset, shape[0], copies, description)

    @property
    def in_microns(self) -> bool:
        """STAMP's places are. All others are in pixels of level 0."""
        return self.dataset in STAMP_DATASETS

    def read(self, copy: int = 0) -> np.ndarray:
        """Tiles x features in float32: as scanned for 0, and from 1 on the restained copies."""
        with _opened(self.path) as file:
            return np.asarray(file["restained"][copy - 1] if copy else file[self.dataset][:], np.float32)

    @cached_property
    def content(self) -> Content:
        """The first use reads the whole file, and checks its values."""
        checksum = xxhash.xxh3_128()
        for copy in reversed(range(1 + self.copies)):
            features = self.read(copy)
            if not np.isfinite(features).all():
                raise InputError(f"{self.path} holds NaN or infinity. Embed its slide again, or leave it out.")
            checksum.update(features.data)
        tiles = self.image_digests()
        if tiles is None:
            tiles = np.array([xxhash.xxh3_64_intdigest(row.data) for row in features], np.uint64)
        tiles = np.unique(tiles)
        return Content(xxhash.xxh3_64_intdigest(tiles.data), tiles[:_SKETCHED_TILES].copy(), checksum.digest())

    def image_digests(self) -> np.ndarray | None:
        """Those of the patches that were embedded, if it was patches."""
        with _opened(self.path) as file:
            return file["digests"][:].astype(np.uint64) if "digests" in file else None

    def learned(self) -> dict[str, Learned]:
        """What the `encoder` and the `translator` had learned from. Of images, it lists only this slide's."""
        with _opened(self.path) as file:
            if "learned_from" not in file:
                return {}
            return msgspec.json.decode(file["learned_from"][:].tobytes(), type=dict[str, Learned])

    def places(self) -> Places:
        with _opened(self.path) as file:
            about = plain_attributes(file["coords"]) if "coords" in file else {"placed": False}
            corners = file["coords"][:] if about.get("placed", True) else None
            if corners is not None and (corners.shape != (self.tiles, 2) or not np.isfinite(corners).all()):
                raise damaged(self.path, "it lacks an x and a y for some tiles")
            span = self.description.tile_um if self.in_microns else about.get("patch_size_level0")
            names = file["images"].asstr()[:].tolist() if "images" in file else None
            if "thumbnail" not in file:
                return Places(corners, span, None, None, names)
            thumbnail = Image.open(io.BytesIO(file["thumbnail"][:].tobytes()), formats=["JPEG"]).convert("RGB")
            return Places(corners, span, Box(*file["thumbnail"].attrs["bounds"].tolist()), thumbnail, names)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = import_extra("h5py", "encoders")
    try:
        # Files are replaced and never changed, and many clusters' file systems have no locks.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError, msgspec.MsgspecError) as error:
        raise damaged(path, error) from error
