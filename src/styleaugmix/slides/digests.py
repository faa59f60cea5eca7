"""What a slide's content is known by: its size in bytes, how it was reached, and a hash that takes only a few reads."""

from pathlib import Path

import numpy as np
import xxhash

from ..core.errors import import_extra
from .opening import is_url, open_file

# Such a slide is several files, of which this one may be a mere index, or one level of many.
_SEVERAL_FILES = frozenset({".dcm", ".mrxs", ".vms", ".vmu"})
_WHOLE_UP_TO_BYTES = 32 << 20
# How many pieces are hashed, and their bytes. Over a network each piece is a request.
_LOCAL_PIECES, _REMOTE_PIECES = (64, 32 << 10), (6, 2 << 10)


def slide_digest(location: str) -> str:
    """Of all of a small file, and otherwise of pieces spread evenly from its first bytes to its last."""
    remote = is_url(location)
    if not remote and Path(location).suffix.lower() in _SEVERAL_FILES and (whole := _quick_hash(location)):
        return f"0-files-{whole}"
    with open_file(location, read_ahead=False) as file:
        size = file.seek(0, 2)
        count, piece = _REMOTE_PIECES if remote else (1, size) if size <= _WHOLE_UP_TO_BYTES else _LOCAL_PIECES
        content = xxhash.xxh3_128()
        for start in np.unique(np.linspace(0, max(0, size - piece), count).astype(np.int64)).tolist():
            file.seek(start)
            content.update(file.read(piece))
    return f"{size}-{'url' if remote else 'file'}-{content.hexdigest()}"


def listed_digest(size: int, *identity: str) -> str:
    """For a file that a manifest lists. A repository never changes such a file, so no request is needed."""
    return f"{size}-listed-{xxhash.xxh3_128_hexdigest('/'.join(identity).encode())}"


def is_same_slide(first: str, second: str) -> bool:
    """For two slides of one name. A download and its address, or its manifest's entry, share only their size."""
    (size, way), (other_size, other_way) = (digest.split("-")[:2] if digest else ("", "") for digest in (first, second))
    return first == second or (size == other_size != "0" and way != other_way)


def _quick_hash(path: str) -> str | None:
    openslide = import_extra("openslide", "slides")
    try:
        with openslide.OpenSlide(path) as slide:
            return slide.properties.get(openslide.PROPERTY_NAME_QUICKHASH1)
    except openslide.OpenSlideError:
        return None  # opening it for its tiles will say what is wrong
