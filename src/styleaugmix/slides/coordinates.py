"""The coordinate files of TRIDENT and CLAM: a dataset `coords` of level-0 corners, with the tile size as attributes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ..core.errors import InputError, import_extra, listing
from .slide import Slide, SlideSource

MAX_TILES = 10_000_000


@dataclass(frozen=True)
class Coordinates:
    corners: np.ndarray
    """N x 2: the x and y of each tile, in pixels of level 0."""
    span_px: float | None
    """The side of a tile in pixels of level 0, where the file says."""


def coordinate_file(given: str, source: SlideSource) -> Path:
    """A slide's file, which is `given` itself or lies in it. Both tools name it after the slide's file."""
    root = Path(given)
    # Under its file's name, a slide that has a namesake could get the other one's tiles.
    has_namesake = source.name.endswith(f"-{source.qualifier}")
    stems = [source.name] if has_namesake else dict.fromkeys([Path(source.location).stem, source.name])
    names = [f"{stem}{ending}" for stem in stems for ending in ("_patches.h5", ".h5")]
    if root.is_file():
        return root
    # CLAM has them in patches/, and TRIDENT in a folder such as 20x_256px_0px_overlap/patches/.
    for folders in ([root], [root / "patches"], sorted(root.glob("*/patches"))):
        found = [folder / name for folder in folders for name in names if os.path.isfile(folder / name)]
        if len(found) > 1:
            raise InputError(f"It has several coordinate files: {listing(found, 3)}. Give --coords just one's folder.")
        if found:
            return found[0]
    raise InputError(f"{root} holds neither {names[0]} nor {names[1]}. Check --coords, or leave the slide out.")


def coordinates_digest(path: Path) -> str:
    corners, attributes = _read(path)
    sizes = [_number(attributes, name) for name in ("patch_size", "patch_size_level0", "patch_level")]
    return xxhash.xxh3_64_hexdigest(corners.tobytes() + repr(sizes).encode())


def read_coordinates(path: Path, slide: Slide) -> Coordinates:
    corners, attributes = _read(path)
    width, height = slide.levels[0].width, slide.levels[0].height
    stated = _number(attributes, "level0_width"), _number(attributes, "level0_height")
    if (all(stated) and stated != (width, height)) or (corners < 0).any() or (corners >= (width, height)).any():
        raise InputError(f"{path} is for another slide: its tiles do not fit {width} x {height} px. Check --coords.")
    return Coordinates(corners, _span(attributes, slide))


def _read(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    h5py = import_extra("h5py", "encoders")
    try:
        with h5py.File(path, "r") as file:
            dataset = file["coords"]
            if file.attrs.get("unit") in ("um", b"um") or "feats" in file:
                raise InputError(f"{path} is STAMP's, and holds microns. Give TRIDENT's or CLAM's coordinate file.")
            if not 0 < len(dataset) <= MAX_TILES or dataset.shape[1:] != (2,):
                raise InputError(f"{path} must list the x and y of 1 to {MAX_TILES:,} tiles. Leave its slide out.")
            return np.rint(dataset[:]).astype(np.int64), dict(dataset.attrs)
    except (OSError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or not a coordinate file of TRIDENT or CLAM ({error}).") from error


def _span(attributes: Mapping[str, Any], slide: Slide) -> float | None:
    if span := _number(attributes, "patch_size_level0"):
        return span
    size, level = _number(attributes, "patch_size"), _number(attributes, "patch_level")
    if not size or level is None:
        return None
    # CLAM's levels are OpenSlide's, which ours need not be, so the downsample that it recorded comes first.
    if downsample := _number(attributes, "downsample"):
        return size * downsample
    return size * slide.levels[int(level)].downsample if level < len(slide.levels) else None


def _number(attributes: Mapping[str, Any], name: str) -> float | None:
    """TRIDENT writes a missing value as the text None, and CLAM writes some as pairs."""
    values = np.ravel(attributes.get(name, []))
    return float(values[0]) if values.size and values.dtype.kind in "iuf" and values[0] >= 0 else None
