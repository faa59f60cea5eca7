"""From files, folders, URLs and manifests to a list of named slides."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..core.errors import InputError, import_extra
from ..data.sources.folders import list_files
from ..data.sources.spreadsheet import TABLE_SUFFIXES
from ..runtime.web import public
from .cutting import SlideSource
from .manifests import read_manifest, slide_name
from .opening import is_url
from .slide import SLIDE_SUFFIXES


def find_slides(inputs: Sequence[str | os.PathLike[str]], data_url: str) -> list[SlideSource]:
    found = list(dict.fromkeys(source for given in inputs for source in _sources(os.fspath(given), data_url)))
    found = _one_per_dicom_series(found)
    if not found:
        raise InputError("No slides were found there. Give slide files, folders of them, URLs or a GDC manifest.")
    # Slides of one name are told apart by their folder, or in a manifest by their id.
    uses = Counter(source.name.casefold() for source in found)
    named = [s if uses[s.name.casefold()] == 1 else replace(s, name=f"{s.name}-{_qualifier(s)}") for s in found]
    name, count = Counter(source.name.casefold() for source in named).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} slides would all be called {name!r}. Rename all but one.")
    return named


def _sources(given: str, data_url: str) -> Iterator[SlideSource]:
    path = Path(given)
    if is_url(given):
        yield SlideSource(slide_name(unquote(urlsplit(given).path)) or "slide", given)
    elif path.is_dir():
        yield from (
            SlideSource(slide_name(file), str((path / file).absolute())) for file in list_files(path, SLIDE_SUFFIXES)
        )
    elif path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        yield from (
            file.source(data_url)
            for file in read_manifest(path)
            if Path(file.filename).suffix.lower() in SLIDE_SUFFIXES
        )
    else:
        yield SlideSource(slide_name(given), str(path.absolute()))


def _qualifier(source: SlideSource) -> str:
    path = Path(public(source.location))
    return path.parent.name if path.suffix else path.name


def _one_per_dicom_series(sources: list[SlideSource]) -> list[SlideSource]:
    """A DICOM slide is a file for each level, and any of them opens the whole slide."""

    def identity(source: SlideSource) -> str:
        if is_url(source.location) or not source.location.lower().endswith(".dcm"):
            return source.location
        openslide = import_extra("openslide", "slides")
        try:
            with openslide.OpenSlide(source.location) as slide:
                return slide.properties.get(openslide.PROPERTY_NAME_QUICKHASH1, source.location)
        except openslide.OpenSlideError:
            return source.location  # tiling will report it

    first: dict[str, SlideSource] = {}
    for source in sources:
        first.setdefault(identity(source), source)
    return list(first.values())
