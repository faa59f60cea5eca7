"""Which pages of a TIFF are the slide, and at what spacing. Where OpenSlide reads the format, this follows it."""

import re
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, RESUNIT

from ..core.errors import InputError

_MICRONS: dict[object, float] = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00B5m", "micron", "microns"], 1),
    "nm": 1e-3,
    "mm": 1e3,
    "cm": 1e4,
    "m": 1e6,
    "inch": 25400,
    RESUNIT.MICROMETER: 1,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.INCH: 25400,
}
_OME_COLOURS = {"-16776961": "r", "16711935": "g", "65535": "b"}  # signed 32-bit RGBA
_DESCRIPTION_TAG = 270


@dataclass(frozen=True)
class StoredLevel:
    pages: list[Any]
    """One RGB page, or a page each for red, green and blue."""
    width: int
    height: int
    """A Philips level is smaller than its pages, which are padded."""

    @classmethod
    def of(cls, *pages: Any) -> "StoredLevel":
        return cls(list(pages), pages[0].keyframe.imagewidth, pages[0].keyframe.imagelength)


@dataclass(frozen=True)
class Layout:
    levels: list[StoredLevel]
    """From the finest to the coarsest."""
    mpp: float | None
    bits: int | None = None
    """How many bits of a sample are significant, where the file says."""


def read_layout(tiff: Any) -> Layout:
    """The layout of a `tifffile.TiffFile`."""
    if tiff.is_scn or tiff.is_bif:
        raise InputError("Leica and Ventana slides must be stitched, which takes a whole local file. Download it.")
    if tiff.is_ome:
        layout = _ome(tiff)
    elif tiff.is_imagej:
        unit = _MICRONS.get(tiff.imagej_metadata.get("unit"))
        layout = Layout(_levels_of(tiff.series[0], [0, 1, 2]), _tagged_spacing(tiff.pages.first, unit))
    elif tiff.is_philips:
        layout = _philips(tiff)
    else:
        layout = _plain(tiff)
    pages = layout.levels[0].pages
    first = pages[0].keyframe
    is_colour = first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) or len(pages) * first.samplesperpixel == 3
    if not is_colour or first.dtype not in (np.uint8, np.uint16):
        raise _not_rgb()
    return layout


def _plain(tiff: Any) -> Layout:
    """Aperio, Hamamatsu, Akoya or generic. The scan comes first, however large the photos that follow it."""
    pages = [page.aspage() for page in tiff.pages]
    scan = pages[0] if pages[0].is_tiled else max(pages, key=lambda page: page.size)
    description, aspect = _description(scan), scan.imagelength / scan.imagewidth
    is_aperio = description.startswith("Aperio")

    def is_level(page: Any) -> bool:
        marked = page.is_reduced or is_aperio or tiff.is_ndpi or tiff.is_qpi
        alike = (page.is_tiled, page.samplesperpixel, page.dtype) == (scan.is_tiled, scan.samplesperpixel, scan.dtype)
        in_shape = abs(page.imagelength - aspect * page.imagewidth) <= 2 + 2 * aspect
        is_photo = is_aperio and re.search(r"\n(label|macro) ", _description(page))
        return marked and alike and in_shape and page.imagewidth < scan.imagewidth and not is_photo

    smaller = [page for page in (*pages, *(sub.aspage() for sub in scan.pages or ())) if is_level(page)]
    by_width = {page.imagewidth: page for page in (*reversed(smaller), scan)}
    levels = [StoredLevel.of(by_width[width]) for width in sorted(by_width, reverse=True)]
    if not is_aperio:
        return Layout(levels, _tagged_spacing(scan))
    stated = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+([eE]-?\d+)?)", description)
    return Layout(levels, float(stated[1].replace(",", ".")) if stated else None)


def _philips(tiff: Any) -> Layout:
    """The pages' sizes are padded to whole blocks, so each level's true size follows from its spacing."""
    images = ElementTree.fromstring(tiff.philips_metadata).iterfind(".//DataObject[@ObjectType='DPScannedImage']")
    [scan] = [image for image in images if image.findtext("Attribute[@Name='PIM_DP_IMAGE_TYPE']") == "WSI"]

    def microns(element: ElementTree.Element) -> float:
        row_and_column = element.findtext("Attribute[@Name='DICOM_PIXEL_SPACING']", "0").replace('"', " ").split()
        return 1000 * float(row_and_column[-1])

    spacings = list(map(microns, scan.iterfind(".//DataObject[@ObjectType='PixelDataRepresentation']")))
    pages = [page for page in (page.aspage() for page in tiff.pages) if page.is_tiled]
    width, height = pages[0].imagewidth, pages[0].imagelength
    shrinks = [round(spacing / spacings[0]) for spacing in spacings]
    levels = [StoredLevel([page], width // n, height // n) for page, n in zip(pages, shrinks, strict=True)]
    return Layout(levels, microns(scan))


def _ome(tiff: Any) -> Layout:
    # A scan has levels, which a photo of the whole glass lacks.
    series = max(tiff.series, key=lambda series: (series.is_pyramidal, series.keyframe.size))
    described = ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels")
    pixels = next((p for p in described if p.get("SizeX") == str(series.keyframe.imagewidth)), ElementTree.Element(""))
    levels = _levels_of(series, _rgb_order(pixels.findall("{*}Channel")))
    if any(page is None or page.parent is not tiff for level in levels for page in level.pages):
        raise InputError("Its planes are missing, or lie in other files. Save it as one OME-TIFF.")
    mpp = float(pixels.get("PhysicalSizeX", 0)) * _MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    return Layout(levels, mpp or _tagged_spacing(series.keyframe), int(pixels.get("SignificantBits", 0)))


def _rgb_order(channels: list[ElementTree.Element]) -> list[int]:
    by_colour = [_OME_COLOURS.get(channel.get("Color", ""), "") for channel in channels]
    by_name = [channel.get("Name", "")[:1].lower() for channel in channels]
    for letters in (by_colour, by_name):
        if sorted(letters) == ["b", "g", "r"]:
            return [letters.index(letter) for letter in "rgb"]
    return [0, 1, 2]


def _levels_of(series: Any, rgb_order: list[int]) -> list[StoredLevel]:
    """The levels of a series whose pages may be channels, focal planes or moments."""
    channels = series.sizes.get("C", 1) if series.keyframe.samplesperpixel == 1 else 1
    if channels not in (1, 3):
        raise _not_rgb()
    if (planes := len(series.pages) // channels) > 1:
        raise InputError(f"It is a stack of {planes} focal planes or moments. Export the one that is in focus.")
    order = rgb_order if channels == 3 else [0]
    return [StoredLevel.of(*(level.pages[n] for n in order)) for level in series.levels]


def _tagged_spacing(page: Any, unit_microns: float | None = None) -> float | None:
    pixels, units = page.tags.valueof("XResolution", (0, 0))
    return (unit_microns or _MICRONS.get(page.resolutionunit, 0)) * units / pixels if pixels else None


def _description(page: Any) -> str:
    """tifffile leaves a description as bytes if it cannot guess the encoding."""
    text = page.tags.valueof(_DESCRIPTION_TAG, "")
    return text.decode("latin-1") if isinstance(text, bytes) else text


def _not_rgb() -> InputError:
    return InputError("It has separate grey channels, as fluorescence does, and not RGB. Use H&E slides.")
