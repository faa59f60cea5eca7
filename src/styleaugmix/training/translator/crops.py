"""Random crops of each domain, at one spacing."""

import math

import numpy as np
import torch
from torch import Generator, Tensor

from ...core.errors import InputError
from ...core.images import as_batch
from ...data.batches import ImageCache
from ...data.decoding import resize
from ...data.spacing import scaled_side
from ...data.table import Table
from .settings import TranslatorSettings

_MOST_ENLARGEMENT = 4


Place = tuple[int, list[float]]


def draw_places(domains: Tensor, generator: Generator | None = None) -> list[Place]:
    draws = torch.rand(len(domains), 7, dtype=torch.float64, generator=generator)
    return list(zip(domains.tolist(), draws.tolist(), strict=True))


class Crops:
    def __init__(self, table: Table, settings: TranslatorSettings) -> None:
        self.table = table
        self._zoom = settings.zoom
        self._scales = _spacings(table, settings) / settings.mpp
        self._images = ImageCache(self._scaled)
        codes = table.columns["stain"].codes
        self._rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        self.domains = len(self._rows)

    def draw(self, domains: Tensor, size: int) -> Tensor:
        """One uint8 crop of each of `domains`, flipped at random."""
        return self.cut(draw_places(domains), size)

    def cut(self, places: list[Place], size: int) -> Tensor:
        """The crops that `draw_places` chose. It draws nothing, so any thread may call it."""
        return as_batch([self._crop(domain, size, *draws) for domain, draws in places])

    def _crop(
        self,
        domain: int,
        size: int,
        row: float,
        top: float,
        left: float,
        flip: float,
        zoom: float,
        area: float,
        aspect: float,
    ) -> np.ndarray:
        rows = self._rows[domain]
        image = self._images[int(rows[int(row * len(rows))])]
        height = width = size
        if self._zoom and zoom < 0.5:
            side, stretch = size * math.sqrt(0.8 + 0.2 * area), math.sqrt(0.9 + 0.2 * aspect)
            height, width = min(size, round(side / stretch)), min(size, round(side * stretch))
        if image.shape[0] < height or image.shape[1] < width:  # mirroring keeps the spacing, as enlarging would not
            short = (0, max(0, height - image.shape[0])), (0, max(0, width - image.shape[1])), (0, 0)
            image = np.pad(image, short, "symmetric")
        y, x = int(top * (image.shape[0] - height + 1)), int(left * (image.shape[1] - width + 1))
        crop = resize(image[y : y + height, x : x + width], size, size)
        return crop[:, ::-1] if flip < 0.5 else crop

    def _scaled(self, row: int) -> np.ndarray:
        image = self.table.image(row)
        height, width = (scaled_side(side, self._scales[row]) for side in image.shape[:2])
        return resize(image, height, width)


def _spacings(table: Table, settings: TranslatorSettings) -> np.ndarray:
    coarsest = _MOST_ENLARGEMENT * settings.mpp
    if settings.source_mpp and settings.source_mpp > coarsest:
        raise InputError(f"--source-mpp is too coarse for {settings.mpp} µm/px. Raise --mpp.")
    if "mpp" not in table.numbers or np.isnan(stated := table.numbers["mpp"]).all():
        return np.full(len(table), settings.source_mpp or settings.mpp)
    spacings = np.where(np.isnan(stated), settings.source_mpp or math.nan, stated)
    if len(bad := np.flatnonzero(~((spacings >= 0.01) & (spacings <= coarsest)))):
        problem = "no mpp" if np.isnan(spacings[bad[0]]) else f"the mpp {spacings[bad[0]]:g}"
        raise InputError(
            f"{table.where(bad[0])} has {problem}. Give microns per pixel, from 0.01 to {coarsest:g}; "
            "--source-mpp fills empty cells, and --mpp allows coarser images."
        )
    return spacings
