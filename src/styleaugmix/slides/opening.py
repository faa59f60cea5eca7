"""Opening a slide's file, and choosing its reader."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType
from typing import IO

from ..core.errors import InputError, import_extra
from .slide import Slide

# By OpenSlide's names. Our reader gives these the same pixels by path as by URL, and in a third of OpenSlide's time.
_PLAIN_TIFFS = (None, "aperio", "philips", "generic-tiff")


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
            slide = _remote_reader(file) if is_url(location) else _local_reader(location, file)
        with closing(slide):
            yield slide


def _remote_reader(file: IO[bytes]) -> Slide:
    with _module("remote").reading_directories(file):
        if _is_dicom(file):
            raise InputError("A DICOM slide cannot be read by URL. Download the files of its series.")
        return _module("tiff_reader").TiffReader(file)


def _local_reader(path: str, file: IO[bytes]) -> Slide:
    vendor = _module("openslide_reader").vendor_of(path)
    if vendor not in _PLAIN_TIFFS or (vendor and _module("tiff_reader").needs_openslide(file)):
        return _module("openslide_reader").OpenSlideReader(path)
    if _is_dicom(file):
        raise InputError("It is DICOM, but not a whole-slide microscopy image, or is damaged. Leave it out.")
    return _module("tiff_reader").TiffReader(file)


def _is_dicom(file: IO[bytes]) -> bool:
    """A DICOM file may be a valid TIFF as well, and then it is read as one."""
    start = file.read(132)
    file.seek(0)
    return start.endswith(b"DICM") and not start.startswith((b"II", b"MM"))


def _module(name: str) -> ModuleType:
    return import_extra(f"{__package__}.{name}", "slides")


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"It cannot be opened ({error.strerror or error}). Check the path.") from error
