"""Opening a slide's file, and choosing its reader."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType
from typing import IO

from ..core.errors import InputError, import_extra
from .slide import Slide


def is_url(location: str) -> bool:
    return "://" in location


@contextmanager
def open_file(location: str, size: int | None = None, read_ahead: bool = True) -> Iterator[IO[bytes]]:
    """The bytes at a path or a URL. `size`, in bytes, saves a request where it is known."""
    with ExitStack() as stack:
        with _explaining_os_errors():
            file = stack.enter_context(
                _module("remote").open_remote(location, size, read_ahead) if is_url(location) else open(location, "rb")  # noqa: SIM115
            )
        yield file


@contextmanager
def open_slide(location: str, size: int | None = None) -> Iterator[Slide]:
    """The slide at a path or a URL. `size`, in bytes, saves a request where it is known."""
    with open_file(location, size) as file:
        with _explaining_os_errors():
            if is_url(location):
                slide = _module("tiff_reader").TiffReader(file)
                _module("remote").stop_reading_ahead(file)
            elif (reader := _module("openslide_reader").OpenSlideReader).reads(location):
                slide = reader(location)
            else:
                slide = _module("tiff_reader").TiffReader(file)
        with closing(slide):
            yield slide


def _module(name: str) -> ModuleType:
    return import_extra(f"{__package__}.{name}", "slides")


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"It cannot be opened ({error.strerror or error}). Check the path.") from error
