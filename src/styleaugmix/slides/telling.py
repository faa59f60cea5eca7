"""Telling whole slides from patches, since a TIFF may be either."""

import os
from pathlib import Path
from typing import TypeGuard

from PIL import Image

from ..core.errors import InputError
from ..core.files import Location
from ..data.decoding import IMAGE_SUFFIXES, MAX_FILE_PIXELS
from ..data.sources.cells import TABLE_SUFFIXES
from ..data.sources.listing import list_files
from .inputs import Slides
from .manifests import read_manifest
from .opening import is_url
from .slide import SLIDE_SUFFIXES

_TILE_WIDTH_TAG, _SUB_IFDS_TAG = 322, 330
_LARGEST_USUAL_PATCH_PX = 512
_MOST_FILES_OPENED = 32
_EITHER = SLIDE_SUFFIXES & IMAGE_SUFFIXES


def are_slides(data: object, patch_px: int, out: Location | None = None) -> TypeGuard[Slides]:
    """Whether what a user gave as DATA is whole slides, and not patches for a network that takes `patch_px`.

    A TIFF is a slide if it has levels, or is far larger than a patch and stored in tiles. Where that leaves a doubt,
    as for a large plain TIFF or a folder of both kinds, `out` settles it: only slides are scored into a folder.
    """
    given = [data] if isinstance(data, str | os.PathLike) else data if isinstance(data, list | tuple) else []
    if any(is_url(os.fspath(one)) or _lists_slides(Path(one)) for one in given):
        return True
    files = [file for one in map(Path, given) for file in _files_in(one)]
    suffixes = [os.path.splitext(file)[1].lower() for file in files]
    tiffs = [file for file, suffix in zip(files, suffixes, strict=True) if suffix in _EITHER]
    to_folder = out is not None and Path(out).suffix.lower() not in TABLE_SUFFIXES
    largest_patch_px = max(_LARGEST_USUAL_PATCH_PX, 2 * patch_px)
    verdicts = {suffix in SLIDE_SUFFIXES for suffix in set(suffixes) - _EITHER} | {
        _is_tiff_slide(file, largest_patch_px, to_folder) for file in tiffs[:: len(tiffs) // _MOST_FILES_OPENED + 1]
    }
    if False in verdicts:
        return True in verdicts and to_folder
    return True in verdicts or (None in verdicts and to_folder)


def _files_in(path: Path) -> list[str]:
    if path.is_dir():
        return [f"{path}/{name}" for name in list_files(path, SLIDE_SUFFIXES | IMAGE_SUFFIXES | {".parquet"})]
    return [str(path)]


def _lists_slides(path: Path) -> bool:
    """A table of patches may have the columns id and filename too, but only a GDC manifest has checksums."""
    if path.suffix.lower() not in TABLE_SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        if b"md5" not in file.readline(1 << 16).lower():
            return False
    try:
        return any(listed.filename.lower().endswith(".svs") for listed in read_manifest(path))
    except InputError:
        return False


def _is_tiff_slide(path: str, largest_patch_px: int, to_folder: bool) -> bool | None:
    """None for a file that Pillow cannot open, which may be a damaged patch or an unusual slide."""
    try:
        with Image.open(path, formats=["TIFF"]) as image:
            tags = image.tag_v2  # type: ignore[attr-defined]
            is_tiled = _TILE_WIDTH_TAG in tags
            has_levels = is_tiled and (_SUB_IFDS_TAG in tags or image.is_animated)  # type: ignore[attr-defined]
            is_large = max(image.size) > largest_patch_px
            return has_levels or (is_large and (is_tiled or to_folder)) or image.width * image.height > MAX_FILE_PIXELS
    except Image.DecompressionBombError:
        return True
    except OSError:
        return None


def is_slide(path: Path) -> bool:
    """Whether a file must be read as a slide, as a TIFF must that is stored in tiles or is too large to hold."""
    if path.suffix.lower() not in _EITHER:
        return path.suffix.lower() in SLIDE_SUFFIXES
    # The slide readers know more kinds of TIFF than Pillow, and say what is wrong with the rest.
    return _is_tiff_slide(str(path), 0, to_folder=False) is not False
