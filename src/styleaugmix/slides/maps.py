"""Any scores of a slide's tiles, drawn over its thumbnail or written as GeoJSON for QuPath."""

import colorsys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.files import atomic
from .slide import Box

Colour = tuple[int, int, int]

_BLUE, _PALE, _RED = (30, 90, 200), (250, 245, 170), (215, 25, 30)
_OPACITY = 150
_LEGEND_PX, _LEAST_WIDTH_PX, _MOST_CLASSES_NAMED = 28, 320, 12


@dataclass(frozen=True)
class TileLayout:
    """Where tiles lie on a slide, in pixels of level 0."""

    corners: np.ndarray
    """N x 2: each tile's x and y."""
    span: tuple[int, int]
    """A tile's width and height."""
    bounds: Box
    """The scanned area, which is what a thumbnail shows."""


def write_heat_map(
    path: Path, thumbnail: Image.Image, layout: TileLayout, values: np.ndarray, ends: tuple[str, str]
) -> None:
    """Tint each tile from blue for a value of 0 to red for 1. `ends` words those two in the legend."""
    legend = [(ends[0], _BLUE), *(("", tuple(colour)) for colour in _ramp(np.linspace(0, 1, 7)[1:-1])), (ends[1], _RED)]
    _write_tinted(path, thumbnail, layout, _ramp(values), np.ones(len(values)), legend)


def write_class_map(
    path: Path, thumbnail: Image.Image, layout: TileLayout, probabilities: np.ndarray, classes: Sequence[str]
) -> None:
    """For two classes, a heat map of the second. For more, each tile in its class's colour, fainter if less sure."""
    if len(classes) == 2:
        write_heat_map(path, thumbnail, layout, probabilities[:, 1], (classes[0], classes[1]))
        return
    colours, chosen = _class_colours(len(classes)), probabilities.argmax(1)
    counts = np.bincount(chosen)
    commonest = sorted(n for n in np.argsort(-counts, kind="stable")[:_MOST_CLASSES_NAMED] if counts[n])
    legend = [(classes[n], colours[n]) for n in commonest]
    _write_tinted(path, thumbnail, layout, np.array(colours)[chosen], probabilities.max(1), legend)


def write_geojson(
    path: Path,
    layout: TileLayout,
    measurements: Mapping[str, np.ndarray],
    classes: Sequence[str] = (),
    chosen: np.ndarray | None = None,
) -> None:
    """One QuPath tile object for each tile, with its `measurements` and, if given, its class `classes[chosen]`.

    QuPath crops a slide to its scanned area, so the coordinates start at that area's corner.
    """
    named = [{"name": name, "color": rgb} for name, rgb in zip(classes, _class_colours(len(classes)), strict=True)]
    columns = [np.asarray(values, float).tolist() for values in measurements.values()]
    width, height = layout.span
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for n, (x, y) in enumerate((layout.corners - layout.bounds[:2]).tolist()):
            ring = (x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)
            own = {name: values[n] for name, values in zip(measurements, columns, strict=True)}
            properties = {"objectType": "tile", "measurements": own}
            if chosen is not None:
                properties["classification"] = named[chosen[n]]
            tile = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}
            file.write((b",\n" if n else b"\n") + msgspec.json.encode(tile))
        file.write(b"\n]}\n")


def _ramp(values: np.ndarray) -> np.ndarray:
    channels = zip(_BLUE, _PALE, _RED, strict=True)
    return np.stack([np.interp(values, (0, 0.5, 1), channel) for channel in channels], 1).astype(np.uint8)


def _class_colours(count: int) -> list[Colour]:
    """Blue and red as in a heat map, and then hues that stay far from those before them."""
    hues = [colorsys.hsv_to_rgb(0.36 + 0.382 * n, 0.9, 0.75) for n in range(count - 2)]
    return [_BLUE, _RED, *((int(255 * r), int(255 * g), int(255 * b)) for r, g, b in hues)][:count]


def _write_tinted(
    path: Path,
    thumbnail: Image.Image,
    layout: TileLayout,
    colours: np.ndarray,
    strengths: np.ndarray,
    legend: Sequence[tuple[str, Colour]],
) -> None:
    scale = np.divide(thumbnail.size, layout.bounds[2:])
    starts = layout.corners - layout.bounds[:2]
    first = np.rint(starts * scale).astype(int)
    last = np.maximum(first, np.rint((starts + layout.span) * scale).astype(int) - 1)
    tints = Image.new("RGBA", thumbnail.size)
    pen = ImageDraw.Draw(tints)
    fills = np.column_stack([colours, _OPACITY * strengths]).astype(int)
    for box, fill in zip(np.hstack([first, last]).tolist(), fills.tolist(), strict=True):
        pen.rectangle(box, tuple(fill))

    page = Image.new("RGB", (max(thumbnail.width, _LEAST_WIDTH_PX), thumbnail.height + _LEGEND_PX), "white")
    page.paste(thumbnail)
    page.paste(tints, mask=tints)
    pen, font, x, y = ImageDraw.Draw(page), ImageFont.load_default(14), 6, thumbnail.height + 6
    for name, colour in legend:
        pen.rectangle((x, y, x + 16, y + 16), colour)
        text = " ".join(name.split())[:30]
        pen.text((x + 21, y), text, "black", font)
        x += 17 + (round(font.getlength(text)) + 14 if text else 0)
    with atomic(path) as partial:
        page.save(partial, compress_level=1, compress_type=zlib.Z_RLE)
