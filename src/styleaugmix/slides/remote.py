"""Remote files, read by byte range and never whole."""

from typing import Any

import fsspec
import requests
from fsspec.spec import AbstractBufferedFile

from ..core.errors import InputError, JobError
from ..runtime.web import PassingFault, get, public, with_retries

# A TIFF's directories are many small reads close together. fsspec's default of 5 MB would fetch whole slides.
_READ_AHEAD_BYTES = 16 << 10


class RangedFile(AbstractBufferedFile):
    """fsspec's HTTP file neither retries nor insists on a partial reply, and this one does both."""

    def __init__(self, url: str, size: int | None, block_size: int) -> None:
        self.path, self._session = url, requests.Session()
        size = size or with_retries(url, lambda: self._request(0, 1)[1])
        if not size:
            raise JobError(f"{public(url)} does not state its size, so it cannot be read by range.")
        super().__init__(None, url, block_size=block_size, cache_type="readahead", size=size)

    def close(self) -> None:
        self._session.close()
        self.closed = True

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        return with_retries(self.path, lambda: self._request(start, end)[0]) if start < end else b""

    def _request(self, start: int, end: int) -> tuple[bytes, int | None]:
        with get(self._session, self.path, f"{start}-{end - 1}") as reply:
            if reply.status_code != 206:
                raise PassingFault("it ignores Range, and a slide is never fetched whole")
            span, _, total = reply.headers.get("Content-Range", f"{start}-{end - 1}/*").partition("/")
            if span.split()[-1] != f"{start}-{end - 1}" or len(content := reply.content) != end - start:
                raise PassingFault("it sent another range than was asked")
            return content, int(total) if total.isdigit() else None


def open_remote(url: str, size: int | None, read_ahead: bool) -> Any:
    block_size = _READ_AHEAD_BYTES if read_ahead else 1
    if url.startswith(("http://", "https://")):
        return RangedFile(url, size, block_size)
    try:
        filesystem, path = fsspec.url_to_fs(url)
        return filesystem.open(path, block_size=block_size, cache_type="readahead")
    except (ImportError, ValueError) as error:
        raise InputError(f"fsspec cannot open this kind of address ({error}).") from error


def stop_reading_ahead(file: Any) -> None:
    """Blocks are far apart and their sizes are known, so reading past them would only waste bytes."""
    if isinstance(file, AbstractBufferedFile):
        file.cache.blocksize = 0
