"""Remote files, read by byte range and never whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec
import requests
from fsspec.spec import AbstractBufferedFile

from ..core.errors import InputError, JobError
from ..runtime.web import PassingFault, Refused, get, public, with_retries

# A TIFF's directories are many small reads close together. fsspec's default of 5 MB would fetch whole slides.
_READ_AHEAD_BYTES = 16 << 10
_GDC_FILE = re.compile(r"/data/[\w-]+$|/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/|$)")


class RangedFile(AbstractBufferedFile):
    """fsspec's HTTP file neither retries nor insists on a partial reply, and this one does both."""

    def __init__(self, url: str, size: int | None, block_size: int) -> None:
        self.path, self._session = url, requests.Session()
        self.fault: JobError | None = None
        """Why the server stopped answering. Once it has, no more is asked of it."""
        try:
            size = size or with_retries(url, self._size)
        except JobError as error:
            raise _explained(error, url) from None
        if not size:
            raise JobError(f"{public(url)} does not state its size, so it cannot be read by range.")
        super().__init__(None, url, block_size=block_size, cache_type="readahead", size=size)

    def close(self) -> None:
        self._session.close()
        self.closed = True

    def _fetch_range(self, start: int, end: int) -> bytes:
        if self.fault:
            raise self.fault
        end = min(end, self.size)
        try:
            return with_retries(self.path, lambda: self._request(start, end)[0]) if start < end else b""
        except JobError as error:
            self.fault = _explained(error, self.path)
            raise self.fault from None

    def _size(self) -> int | None:
        if size := self._request(0, 1)[1]:
            return size
        with get(self._session, self.path, None) as reply:  # only its headers are read
            return int(reply.headers.get("Content-Length", 0))

    def _request(self, start: int, end: int) -> tuple[bytes, int | None]:
        """The bytes, and the file's size if the reply says. The GDC may send just the range, yet with a plain 200."""
        asked = f"{start}-{end - 1}"
        with get(self._session, self.path, asked) as reply:
            span, _, total = reply.headers.get("Content-Range", f"{asked}/*").partition("/")
            content = b""
            if int(reply.headers.get("Content-Length", 0)) <= end - start:
                for chunk in reply.iter_content(end - start + 1):
                    if len(content := content + chunk) > end - start:
                        break
            if len(content) != end - start and reply.status_code != 206:
                raise PassingFault("it ignores Range, and a slide is never fetched whole")
            if len(content) != end - start or span.split()[-1] != asked:
                raise PassingFault("it sent another range than was asked")
            return content, int(total) if total.isdigit() else None


def _explained(error: JobError, url: str) -> JobError:
    if isinstance(error, Refused) and error.status in (404, 410) and _GDC_FILE.search(public(url)):
        return JobError(
            f"{public(url)} answered HTTP {error.status}. The ids of most TCGA slides changed in the GDC's Data "
            "Release 31 (October 2021). If the manifest is older, make it again in the GDC portal."
        )
    return error


@contextmanager
def open_remote(url: str, size: int | None, read_ahead: bool) -> Iterator[Any]:
    block_size = _READ_AHEAD_BYTES if read_ahead else 1
    if url.startswith(("http://", "https://")):
        file = RangedFile(url, size, block_size)
    else:
        try:
            filesystem, path = fsspec.url_to_fs(url)
            file = filesystem.open(path, block_size=block_size, cache_type="readahead")
        except (ImportError, ValueError) as error:
            raise InputError(f"fsspec cannot open this kind of address ({error}).") from error
    with file:
        yield file


@contextmanager
def reading_directories(file: Any) -> Iterator[None]:
    """tifffile takes a failed read for a damaged directory and carries on, so the server's fault is raised here."""
    try:
        yield
    finally:
        if isinstance(file, RangedFile) and file.fault:
            raise file.fault
    # Blocks are far apart and their sizes are known, so reading past them would only waste bytes.
    if isinstance(file, AbstractBufferedFile):
        file.cache.blocksize = 0
