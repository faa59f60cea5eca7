import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def shared(name):
    """A real data file, which is not part of the repository."""
    if not (SHARED_DATA / name).exists():
        pytest.skip(f"the real data ../shared/data/{name} is absent")
    return SHARED_DATA / name


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def edited(manifest, folder, edit):
    """A copy of a manifest, with absolute paths, after `edit` has changed its rows in place."""
    rows = [row | {"path": str(manifest.parent / row["path"])} for row in read_rows(manifest)]
    edit(rows)
    return write_rows(folder / "edited.csv", rows)


def write_patches(folder):
    rng, rows = np.random.default_rng(0), []
    for name, hospital in HOSPITALS.items():
        for n in range(32):
            label = ("normal", "tumour")[n % 2]
            path = folder / "images" / name / label / f"{n:02}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(png(synthetic_patch(hospital, label == "tumour", rng, 32)))
            rows.append(
                {
                    "path": path.relative_to(folder).as_posix(),
                    "label": label,
                    "hospital": name,
                    "slide": f"{name}-{n // 8}",
                }
            )
    return write_rows(folder / "patches.csv", rows)


def write_wilds(folder, size=32):
    """A miniature of the official folder and of its Parquet mirror: 5 centres, 2 slides each, 8 patches a slide."""
    rng, official, mirror = np.random.default_rng(0), folder / "camelyon17_v1.0", folder / "mirror" / "data"
    metadata, shards = [], {"train": [], "validation": [], "test": []}
    for index in range(80):
        centre, slide, tumor, aside = index // 16, index // 16 * 10 + index // 8 % 2, index % 2, int(index % 8 > 5)
        patient, x = f"{2 * slide:03}", 32 * index
        pixels = synthetic_patch(list(HOSPITALS.values())[centre % 3], bool(tumor), rng, size)
        image = png(np.dstack([pixels, np.full((size, size), 255, np.uint8)]))
        path = official / f"patches/patient_{patient}_node_1/patch_patient_{patient}_node_1_x_{x}_y_64.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image)
        place = {"patient": patient, "node": 1, "x_coord": x, "y_coord": 64}
        metadata.append({"": index, **place, "tumor": tumor, "slide": slide, "center": centre, "split": aside})
        shard = "test" if centre == 2 else "validation" if centre == 1 or aside else "train"
        known = {"label": tumor, "center": centre, "image_id": index, "patient": 2 * slide, "node": 1, "slide": slide}
        shards[shard].append({"image": {"bytes": image, "path": None}, **known})
    write_rows(official / "metadata.csv", metadata)
    (official / "RELEASE_v1.0.txt").touch()
    mirror.mkdir(parents=True)
    for name, rows in shards.items():
        pq.write_table(pa.Table.from_pylist(rows[::-1]), mirror / f"{name}-00000-of-00001.parquet")
    return official, mirror.parent
