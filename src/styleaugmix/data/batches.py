"""Decoded images in batches. Which rows a step gets depends only on the seed and the step."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import loky
import numpy as np
import torch
from torch import Tensor

from ..core.images import as_batch
from ..core.seeds import derive_seed
from .decoding import resize
from .table import Table

CACHE_BYTES = 1 << 30
_MOST_THREADS = 8


class ImageCache:
    """Keeps the first gigabyte of images that it reads. Under shuffling, eviction would gain nothing."""

    def __init__(self, read: Callable[[int], np.ndarray], budget: int = CACHE_BYTES) -> None:
        self._read = read
        self._budget = budget
        self._images: dict[int, np.ndarray] = {}

    def __getitem__(self, row: int) -> np.ndarray:
        image = self._images.get(row)
        if image is None:
            image = self._read(row)
            if image.nbytes <= self._budget:
                self._budget -= image.nbytes
                self._images[row] = image
        return image


class Batches:
    """A table's images at one size, as uint8 NCHW in channels-last memory."""

    def __init__(self, table: Table, size: tuple[int, int], cache_bytes: int = 0, bilinear: bool = False) -> None:
        self.table = table
        self._images = ImageCache(lambda row: resize(table.image(row), *size, bilinear), cache_bytes)
        self._most = int(np.clip(600_000 // (size[0] * size[1]), 1, 64))

    def __getitem__(self, rows: Iterable[int]) -> Tensor:
        return as_batch([self._images[int(row)] for row in rows])

    def in_order(self, device: torch.device) -> Iterator[Tensor]:
        """Every image once."""
        most = self._most * (1 if device.type == "cpu" else 4)
        chunks = (range(start, min(start + most, len(self.table))) for start in range(0, len(self.table), most))
        return self.ahead(chunks, device)

    def ahead(self, batches: Iterable[Iterable[int]], device: torch.device) -> Iterator[Tensor]:
        """Those batches in turn, on the device."""
        return fed_to(device, self.__getitem__, batches)


def fed_to[Item](device: torch.device, load: Callable[[Item], Tensor], items: Iterable[Item]) -> Iterator[Tensor]:
    """What `load` makes of each item, in order. For an accelerator, threads load and pin while it works.

    Threads share one cache of images and one copy of a Parquet file, where worker processes would each make theirs.
    """
    if device.type == "cpu":
        yield from map(load, items)
        return

    def pinned(item: Item) -> Tensor:
        if device.type != "cuda":
            return load(item)
        with torch.cuda.device(device):  # or every process would open the first GPU
            return load(item).pin_memory()

    # Launchers give PyTorch one thread, so its count says nothing about the cores that are free.
    threads = int(np.clip(loky.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 2, _MOST_THREADS))
    waiting: deque[Future[Tensor]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(pinned, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result().to(device, non_blocking=True)
        yield from (future.result().to(device, non_blocking=True) for future in waiting)


class Shuffle:
    """An endless stream of rows, in a new order for each pass."""

    def __init__(self, rows: np.ndarray, *seed: object) -> None:
        self.count = len(rows)
        self._pass = lru_cache(2)(lambda number: np.random.default_rng(derive_seed(*seed, number)).permutation(rows))

    def take(self, start: int, count: int) -> np.ndarray:
        passes, places = np.divmod(np.arange(start, start + count), self.count)
        return np.concatenate([self._pass(int(n))[places[passes == n]] for n in np.unique(passes)])


def usual_size(table: Table) -> tuple[int, int]:
    """The commonest height and width of the images, or of a sample of them if the table is not surveyed."""
    sizes = (table if table.sizes is not None else table[table.spread(16)].surveyed()).sizes
    assert sizes is not None
    return Counter(zip(*sizes.T.tolist(), strict=True)).most_common(1)[0][0]
