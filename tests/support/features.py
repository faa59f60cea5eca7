"""Synthetic feature files, laid out as TRIDENT, CLAM and STAMP write them."""

import h5py
import numpy as np

from .samples import write_rows

WIDTH, TILES, STEP = 12, 20, 512
HOSPITALS = ("rose", "violet", "plum")


def grid(count):
    return STEP * np.stack([np.arange(count) % 5, np.arange(count) // 5], 1)


def write_trident(path, features, encoder="uni_v1", magnification=20):
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features.astype(np.float32), grid(len(features))
        file["features"].attrs.update(name=path.stem, savetodir="None", encoder=encoder)
        file["coords"].attrs.update(
            patch_size=256, patch_size_level0=STEP, level0_magnification=40, target_magnification=magnification,
            overlap=0, name=path.stem,
        )  # fmt: skip


def write_clam(path, features):
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = features.astype(np.float32), grid(len(features)).astype(np.int32)


def write_stamp(path, features):
    """Of a slide at 0.5 µm/px."""
    with h5py.File(path, "w") as file:
        file["feats"], file["coords"] = features.astype(np.float16), grid(len(features)) * 0.5
        file.attrs.update(stamp_version="2.5.0", extractor="ctranspath", unit="um", tile_size_um=256, tile_size_px=224)


def bag(seed, is_tumour, tiles=TILES):
    """Noise, in which a tumour's first three tiles stand out."""
    features = np.random.default_rng(seed).normal(size=(tiles, WIDTH))
    features[:3, :2] += 5 * is_tumour
    return features


def write_bags(folder, write=write_trident, count=60):
    """Feature files in `folder`, and beside it a table of their slides. Returns the table's path."""
    folder.mkdir(parents=True)
    rows = []
    for n in range(count):
        write(folder / f"s{n}.h5", bag(n, n % 2, TILES + n % 7))
        rows.append({"slide": f"s{n}.svs", "label": ("normal", "tumour")[n % 2], "hospital": HOSPITALS[n % 3]})
    return write_rows(folder.parent / "labels.csv", rows)
