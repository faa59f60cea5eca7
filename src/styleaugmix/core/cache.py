"""The user's cache folder. Whatever is in it can be worked out again, so it may be deleted at any time."""

import os
from pathlib import Path

import platformdirs
import xxhash

CACHE_VARIABLE = "STYLEAUGMIX_CACHE"


def cache_file(kind: str, subject: str) -> Path:
    """Where to remember something of one `kind` about `subject`, which may be any text."""
    folder = os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("styleaugmix", appauthor=False)
    return Path(folder, kind, xxhash.xxh3_128_hexdigest(os.fsencode(subject)))
