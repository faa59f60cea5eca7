"""A slide's attention, as rows of a table, a heat map and GeoJSON."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image

from ..slides.maps import TileLayout, write_geojson, write_heat_map
from ..slides.slide import Box
from .files import FeatureFile

TILE_COLUMNS = ("image", "x", "y", "attention", "percentile")
_BLANK_PX = 1024
_USUAL_SPAN_PX = 256


def write_attention(
    folder: Path, name: str, file: FeatureFile, attention: np.ndarray, slide_mpp: float | None
) -> Iterator[tuple[object, ...]]:
    """Write the map and the GeoJSON, where the tiles have places, and give each tile's `TILE_COLUMNS`.

    STAMP's microns become pixels of level 0 by `slide_mpp`. Without it they stay, and QuPath could not place them.
    """
    places, shares = file.places(), [float(f"{share:.6g}") for share in attention.tolist()]
    ranked = np.sort(attention)
    ranks = (ranked.searchsorted(attention) + ranked.searchsorted(attention, "right")) / (2 * len(ranked))
    percentiles = (100 * ranks).round(3)
    corners = [("", "")] * file.tiles
    if places.corners is not None:
        unit = slide_mpp if file.in_microns and slide_mpp else 1
        rounded = np.rint(places.corners / unit).astype(np.int64)
        span = max(1, round(places.span / unit)) if places.span else _usual_step(rounded)
        bounds = places.bounds or Box(0, 0, *np.maximum(1, rounded.max(0) + span).tolist())
        layout, corners = TileLayout(rounded, (span, span), bounds), rounded.tolist()
        ends = "least attention", "most attention"
        write_heat_map(folder / f"heat-maps/{name}.png", places.thumbnail or _blank(bounds), layout, ranks, ends)
        if slide_mpp or not file.in_microns:
            measurements = {"attention": np.array(shares), "percentile": percentiles}
            write_geojson(folder / f"geojson/{name}.geojson", layout, measurements)
    images = places.names or repeat("", file.tiles)
    rows = zip(images, corners, shares, percentiles.tolist(), strict=True)
    return ((image, *corner, share, percentile) for image, corner, share, percentile in rows)


def _usual_step(corners: np.ndarray) -> int:
    """For a file that does not state its tiles' size, as CLAM's do not: the distance between neighbours."""
    from scipy.spatial import KDTree

    distinct = np.unique(corners, axis=0)
    if len(distinct) < 2:
        return _USUAL_SPAN_PX
    return int(np.quantile(KDTree(distinct).query(distinct, [2], p=np.inf)[0], 0.5, method="lower"))


def _blank(bounds: Box) -> Image.Image:
    scale = _BLANK_PX / max(bounds.width, bounds.height)
    return Image.new("RGB", (max(1, round(bounds.width * scale)), max(1, round(bounds.height * scale))), "white")
