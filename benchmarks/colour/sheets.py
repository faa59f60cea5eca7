"""Sheets of 100 random styles on awkward tissue, to look at."""

import numpy as np
import torch
from PIL import Image
from samples import by_darkness, inked, is_glass, padded


def kinds_of_tissue(images):
    red, _, blue = np.moveaxis(images.astype(int), -1, 0)
    glass, blood = is_glass(images).mean((1, 2)), (red > 2 * blue).mean((1, 2))
    ordered = by_darkness(images[glass < 0.25])
    usual, side = ordered[len(ordered) // 2], images.shape[1]
    return {
        "pale": ordered[0],
        "dark": ordered[-1],
        "fatty": images[glass.argmax()],
        "bloody": images[np.abs(blood - 0.25).argmin()],
        "inked": inked(usual),
        "padded": padded(usual[None], side // 2)[0, :side, :side],
    }


def write_sheets(translator, images, name, folder):
    """The first cell of each sheet is the input. Cells keep their size."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (kind, image) in enumerate(kinds_of_tissue(images).items()):
        styles = translator.sample_styles(100, generator=torch.Generator().manual_seed(seed))
        cells = [image, *translator(np.stack([image] * 100), styles), *[np.full_like(image, 255)] * 3]
        rows = [np.hstack(cells[start : start + 13]) for start in range(0, len(cells), 13)]
        Image.fromarray(np.vstack(rows)).save(folder / f"{name}-{kind}.png", compress_level=1)
