"""Real tissue that trained no shipped translator, and what is made of it to test with."""

import numpy as np
from PIL import Image, ImageDraw

import styleaugmix as sam

CROP_PX = 192


def is_glass(images):
    return (images.min(-1) >= 215) & (np.ptp(images, axis=-1) <= 8)


def tcga_crops(data, rng):
    """A crop of each slide that is at least half tissue, where one of ten tries is."""
    table, crops = sam.read_table(data / "stains-tcga"), []
    for image in map(table.image, range(len(table))):
        corners = rng.integers(0, min(image.shape[:2]) - CROP_PX, (10, 2))
        tries = (image[y : y + CROP_PX, x : x + CROP_PX] for y, x in corners)
        crops += [crop for crop in tries if is_glass(crop).mean() < 0.5][:1]
    return np.stack(crops)


def mitosis_patches(data, rng):
    """One patch without padding from each slide."""
    table = sam.read_table(data / "mitoses")
    order, patches = rng.permutation(len(table)), {}
    for row, slide in zip(order, table.columns["slide"].codes[order], strict=True):
        if slide not in patches and ((image := table.image(row)).max(-1) < 8).mean() < 0.01:
            patches[slide] = image
    return np.stack(list(patches.values()))


def by_darkness(images):
    return images[np.argsort(-images.mean((1, 2, 3)))]


def with_density(images, factor):
    """A synthetic scan, whose optical density against glass of 243 is `factor` times the real one's."""
    return (243 * (images / 243) ** factor).clip(0, 255).round().astype(np.uint8)


def padded(images, columns):
    return np.pad(images, ((0, 0), (columns // 3, 0), (columns, 0), (0, 0)))


def marked(images, colour, share=0.25):
    """A synthetic pool or stroke over the left of each image. A little of the tissue's texture shows through."""
    result, columns = images.copy(), round(share * images.shape[2])
    texture = images[:, :, :columns].mean(-1, keepdims=True) / images.mean()
    result[:, :, :columns] = (np.array(colour) * (0.8 + 0.2 * texture)).clip(0, 255)
    return result


def inked(image):
    """Synthetic strokes of blue, green and black pen."""
    ink, side = Image.new("RGB", image.shape[1::-1], "white"), len(image)
    for place, colour in ((0.1, (45, 90, 200)), (0.5, (50, 160, 110)), (0.9, (40, 40, 42))):
        ImageDraw.Draw(ink).line([(place * side, 0), (place * side - side / 8, side)], colour, side // 9)
    return (image * (np.asarray(ink) / 255)).astype(np.uint8)
