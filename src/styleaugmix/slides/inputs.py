"""From files, folders, URLs and manifests to a list of slides, each once and each with its digest."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..core.errors import Error, InputError
from ..data.sources.cells import TABLE_SUFFIXES
from ..data.sources.listing import list_files
from ..runtime.progress import console
from ..runtime.web import until_outage
from .digests import slide_digest
from .manifests import API_URL, read_manifest, slide_name
from .opening import is_url
from .slide import SLIDE_SUFFIXES, SlideSource

Slides = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_CONNECTIONS = 8


def find_slides(inputs: Slides, data_url: str = API_URL) -> list[SlideSource]:
    """The slides in files, folders, URLs and GDC manifests. Names may repeat: `SlideLedger` settles them."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    found = list(dict.fromkeys(source for one in given for source in _sources(os.fspath(one), data_url)))
    if not found:
        raise InputError("No slides were found there. Give slide files, folders of them, URLs or a GDC manifest.")
    first: dict[str, SlideSource] = {}
    for source in _with_digests(found):
        original = first.setdefault(source.digest or source.location, source)
        # A DICOM slide is a file for each level, and any of them opens the whole slide.
        if original is not source and not source.location.lower().endswith(".dcm"):
            console.print(f"{source.qualifier}/{source.name} is a copy of {original.name}, and is taken once.")
    return list(first.values())


def _sources(given: str, data_url: str) -> Iterator[SlideSource]:
    path = Path(given)
    if is_url(given):
        address = Path(unquote(urlsplit(given).path))
        yield SlideSource(slide_name(address.name), given, qualifier=address.parent.name)
    elif path.is_dir():
        yield from (_local(path / file) for file in list_files(path, SLIDE_SUFFIXES))
    elif path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        files = read_manifest(path)
        yield from (file.source(data_url) for file in files if Path(file.filename).suffix.lower() in SLIDE_SUFFIXES)
    else:
        yield _local(path)


def _local(path: Path) -> SlideSource:
    return SlideSource(slide_name(path.name), str(path.absolute()), qualifier=Path(os.path.abspath(path)).parent.name)


def _with_digests(sources: list[SlideSource]) -> Iterator[SlideSource]:
    def attempt(source: SlideSource) -> tuple[SlideSource, str | Error]:
        try:
            return source, source.digest or slide_digest(source.location)
        except Error as error:
            return source, error

    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        for source, outcome in until_outage(pool.map(attempt, sources)):
            yield replace(source, fault=str(outcome)) if isinstance(outcome, Error) else replace(source, digest=outcome)
    finally:
        pool.shutdown(cancel_futures=True)
