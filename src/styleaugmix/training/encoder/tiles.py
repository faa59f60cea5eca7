"""Random tiles of tissue at several scales, a few from each of some slides."""

import math

import numpy as np
from torch import Tensor

from ...core.images import as_batch
from ...data.batches import ImageCache
from ...data.decoding import resize
from ...data.identities import linked_groups
from ...data.table import Table

# Tiles of one slide differ in nothing but their tissue, so telling them apart cannot be done by the slide's look.
_TILES_A_SLIDE = 4
_LARGEST_PX, _MOST_ENLARGEMENT = 256, 3
_TRIES_FOR_TISSUE, _LEAST_TEXTURE = 5, 12


class Tiles:
    def __init__(self, table: Table, size: int) -> None:
        self.size = size
        self._images = ImageCache(table.image)
        hospitals = table.columns["domain"].codes + 1 if "domain" in table.columns else np.zeros(len(table), int)
        slides = linked_groups(table) if {"slide", "patient"} & table.columns.keys() else hospitals
        _, firsts, counts = np.unique(slides, return_index=True, return_counts=True)
        self._rows = np.split(np.argsort(slides, kind="stable"), np.cumsum(counts)[:-1])
        # A slide is drawn less often where its hospital has many, so that no one lab dominates.
        weights = np.bincount(hospitals[firsts])[hospitals[firsts]] ** -0.5
        self._chances = weights / weights.sum()

    def draw(self, count: int, seed: int) -> Tensor:
        """That many uint8 NCHW tiles. Those of one slide come together, and share a scale."""
        rng, tiles = np.random.default_rng(seed), []
        sides = math.log(self.size / _MOST_ENLARGEMENT), math.log(max(self.size, _LARGEST_PX))
        for slide in rng.choice(len(self._rows), math.ceil(count / _TILES_A_SLIDE), p=self._chances):
            side = round(math.exp(rng.uniform(*sides)))
            tiles += [self._tile(self._rows[slide], side, rng) for _ in range(_TILES_A_SLIDE)]
        return as_batch(tiles[:count])

    def _tile(self, rows: np.ndarray, wanted_side: int, rng: np.random.Generator) -> np.ndarray:
        for _ in range(_TRIES_FOR_TISSUE):
            image = self._images[int(rng.choice(rows))]
            side = min(wanted_side, *image.shape[:2])
            top, left = (rng.integers(length - side + 1) for length in image.shape[:2])
            tile = image[top : top + side, left : left + side]
            if tile[::4, ::4, 1].std() > _LEAST_TEXTURE:  # or it is glass
                break
        return resize(np.ascontiguousarray(tile), self.size, self.size)
