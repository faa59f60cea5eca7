"""Choosing the reader for a slide."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType

from ..core.errors import InputError, import_extra
from .slide import Slide


def is_url(location: str) -> bool:
    return "://" in location


@contextmanager
def open_slide(location: str, size: int | None = None) -> Iterator[Slide]:
    """A path or a URL. `size`, in bytes, saves a request where it is known."""

    def module(name: str) -> ModuleType:
        return import_extra(f"{__package__}.{name}", "slides")

    with ExitStack() as stack:
        try:
            if is_url(location):
                file = stack.enter_context(module("remote").open_remote(location, size))
                slide = module("tiff_reader").TiffReader(file)
                module("remote").stop_reading_ahead(file)
            elif (reader := module("openslide_reader").OpenSlideReader).reads(location):
                slide = reader(location)
            else:
                slide = module("tiff_reader").TiffReader(stack.enter_context(open(location, "rb")))
        except OSError as error:
            raise InputError(f"It cannot be opened ({error.strerror or error}). Check the path.") from error
        yield stack.enter_context(closing(slide))
