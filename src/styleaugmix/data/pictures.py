"""Image files that are read in order to be written again, with their pages, depth, profile and spacing."""

import io
import struct
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, PngImagePlugin, TiffImagePlugin

from ..core.errors import InputError, import_extra
from .decoding import UnusableImage, in_srgb, is_deep, is_grey, naming, opened_image, upright
from .profiles import srgb_profile, to_srgb
from .stores import read_file

# The kind of page, its names and description (where ImageJ and OME keep the spacing), its resolution, and credits.
_TIFF_TAGS = (254, 269, 270, 271, 272, 282, 283, 285, 296, 305, 306, 315, 33432)
_RESOLUTION_TAGS, _INCH = (282, 283, 296), 2
_MOST_JPEG_DPI = 65535
_PNG_HEADER_BYTES = 33
_MOST_MASK_COLOURS, _FLAT_SHARE = 16, 0.9


@dataclass(frozen=True)
class Page:
    """One page of an image file."""

    original: Image.Image
    pixels: np.ndarray | None
    """RGB or RGBA, as uint8 in sRGB or as the file's own uint16. None for a page that holds no stain."""
    tags: dict[int, Any]

    def with_pixels(self, pixels: np.ndarray) -> "Page":
        return replace(self, pixels=pixels)


def read_pages(path: Path, among_masks: bool = False) -> list[Page]:
    """Grey pages and palette masks hold no stain. `among_masks`, nor does an RGB page of a few flat colours."""
    with naming(lambda: str(path)), opened_image(content := read_file(path)) as file:
        pages = []
        for number in range(1 if file.format == "MPO" else getattr(file, "n_frames", 1)):  # a camera's previews
            file.seek(number)
            tags = {tag: value for tag, value in getattr(file, "tag_v2", {}).items() if tag in _TIFF_TAGS}
            if is_grey(file):
                pages.append(Page(file.copy(), None, tags))
                continue
            image = upright(file, content).copy()
            if _is_mask(image, among_masks and file.format != "JPEG"):
                pages.append(Page(image, None, tags))
            elif is_deep(file, content):
                pages.append(Page(image, _deep_pixels(content, number, file.format == "PNG", image), tags))
            else:
                pages.append(Page(image, np.array(in_srgb(image)), tags))
        return pages


def check_fits(pages: list[Page], source: Path, out: Path) -> None:
    """Refuse a format that would lose pages or transparency."""
    kind = _format_of(out)
    if len(pages) > 1 and kind != "TIFF":
        raise InputError(f"{source} has {len(pages)} pages, which only TIFF can hold. End --out in .tif.")
    if kind == "JPEG" and pages[0].original.has_transparency_data:
        raise InputError(f"{source} has an alpha channel, which JPEG cannot hold. End --out in .png.")


def write_pages(pages: list[Page], path: Path) -> None:
    """Write the format that the path's ending names."""
    kind = _format_of(path)
    if kind == "TIFF":
        # In memory, since the writer goes back to its file when it is collected.
        writer = TiffImagePlugin.AppendingTiffWriter(content := io.BytesIO())
        for page in pages:
            writer.write(_tiff(page))
            writer.newFrame()
        path.write_bytes(content.getvalue())
    else:
        path.write_bytes(_deep_png(pages[0]) if kind == "PNG" and _is_deep(pages[0]) else _encoded(pages[0], kind))


def _format_of(path: Path) -> str:
    return Image.registered_extensions()[path.suffix.lower()]


def _is_mask(image: Image.Image, may_be_rgb: bool) -> bool:
    if image.mode == "P":
        indices = np.asarray(image)
        return bool(image.getcolors(_MOST_MASK_COLOURS) or (indices[:, 1:] == indices[:, :-1]).mean() > _FLAT_SHARE)
    colours = image.getcolors(_MOST_MASK_COLOURS) if may_be_rgb else None
    return bool(colours and (len(colours) > 1 or set(np.ravel(colours[0][1])) <= {0, 128, 255}))


def _is_deep(page: Page) -> bool:
    return page.pixels is not None and page.pixels.dtype == np.uint16


def _deep_pixels(content: bytes, number: int, is_png: bool, shown: Image.Image) -> np.ndarray:
    """Pillow keeps only eight of sixteen bits."""
    if is_png:
        pixels = import_extra("imagecodecs", "slides").png_decode(content)
    else:
        with import_extra("tifffile", "slides").TiffFile(io.BytesIO(content)) as file:
            pixels = np.moveaxis(file.pages[number].asarray(), file.pages[number].axes.index("S"), -1)
    if not np.array_equal(pixels[..., :3] >> 8, np.asarray(shown)[..., :3]) or shown.mode == "CMYK":
        raise UnusableImage("has 16 bits, and is turned or not RGB. Save it upright as RGB, or with 8 bits.")
    return np.ascontiguousarray(pixels)


def _to_save(page: Page, kind: str) -> tuple[Image.Image, dict[str, Any]]:
    """The page in 8 bits and in its own profile where colours can be converted to that, and what to save with it."""
    info = page.original.info
    image, profile = page.original, info.get("icc_profile")
    if page.pixels is not None and _is_deep(page):
        image = Image.fromarray((page.pixels >> 8).astype(np.uint8))
    elif page.pixels is not None:
        image = Image.fromarray(page.pixels)
        was_converted = page.original.mode == "CMYK" or to_srgb(image, profile) is not image
        if profile and was_converted:
            transform = _from_srgb(profile, image.mode) if kind != "BMP" else None
            image, profile = (transform.apply(image), profile) if transform else (image, srgb_profile())
    options: dict[str, Any] = {"icc_profile": profile}
    if min(dpi := tuple(map(float, info.get("dpi", (0, 0))))) > 1:
        options["dpi"] = dpi
    return image, options


@lru_cache(8)
def _from_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(ImageCms.createProfile("sRGB"), io.BytesIO(profile), mode, mode)
    except ImageCms.PyCMSError:
        return None  # a scanner's profile often goes one way only


def _encoded(page: Page, kind: str) -> bytes:
    image, options = _to_save(page, kind)
    info, exif = page.original.info, Image.Exif()
    if "exif" in info:
        exif.load(info["exif"])
    if "dpi" in options and (kind == "WEBP" or (kind == "JPEG" and max(options["dpi"]) > _MOST_JPEG_DPI)):
        exif.update(zip(_RESOLUTION_TAGS, (*options.pop("dpi"), _INCH), strict=True))  # the header cannot hold it
    if exif:
        options["exif"] = exif
    if kind == "PNG":
        options |= {"compress_level": 1, "pnginfo": PngImagePlugin.PngInfo()}
        for key, text in info.items():
            if isinstance(text, str):
                options["pnginfo"].add_text(key, text)
    elif kind == "JPEG":
        options |= {"quality": 95, "subsampling": 0, "comment": info.get("comment", b"")}
    image.save(buffer := io.BytesIO(), kind, lossless=True, **options)
    return buffer.getvalue()


def _deep_png(page: Page) -> bytes:
    """The 16-bit pixels, with the chunks that describe them taken from the 8-bit file that Pillow writes."""
    deep, shallow = import_extra("imagecodecs", "slides").png_encode(page.pixels, level=1), _encoded(page, "PNG")
    end = _PNG_HEADER_BYTES
    while shallow[end + 4 : end + 8] != b"IDAT":
        end += 12 + struct.unpack_from(">I", shallow, end)[0]
    return deep[:_PNG_HEADER_BYTES] + shallow[_PNG_HEADER_BYTES:end] + deep[_PNG_HEADER_BYTES:]


def _tiff(page: Page) -> bytes:
    """Compressed, since ImageJ takes a stack that is not for one block of pixels."""
    image, options = _to_save(page, "TIFF")
    buffer, tags = io.BytesIO(), page.tags
    if "dpi" in options:
        tags = dict(zip(_RESOLUTION_TAGS, (*options["dpi"], _INCH), strict=True)) | tags
    if _is_deep(page):
        x, y, unit = (tags.get(tag, 1) for tag in _RESOLUTION_TAGS)
        import_extra("tifffile", "slides").imwrite(
            buffer, page.pixels, photometric="rgb", compression="zlib", metadata=None, description=tags.get(270),
            resolution=(float(x), float(y)), resolutionunit=unit, iccprofile=options["icc_profile"],
        )  # fmt: skip
    else:
        image.save(buffer, "TIFF", compression="tiff_adobe_deflate", tiffinfo=tags, icc_profile=options["icc_profile"])
    return buffer.getvalue()
