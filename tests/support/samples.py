import csv
import io
import zipfile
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


def write_workbook(path, sheets, merged=None):
    """The least that makes an .xlsx file. `merged` is a range on its last sheet."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in enumerate(sheets, 1))
    targets = "".join(
        f'<Relationship Id="r{n}" Type="{relations}/worksheet" Target="worksheets/{n}.xml"/>'
        for n in range(1, len(sheets) + 1)
    )
    book = f'<Relationship Id="r1" Type="{relations}/officeDocument" Target="xl/workbook.xml"/>'
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("_rels/.rels", f"<Relationships>{book}</Relationships>")
        file.writestr("xl/workbook.xml", f'<workbook xmlns:r="{relations}"><sheets>{listed}</sheets></workbook>')
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{targets}</Relationships>")
        for n, rows in enumerate(sheets.values(), 1):
            body = "".join(
                f'<row r="{y}">{"".join(cell(chr(65 + x) + str(y), value) for x, value in enumerate(row))}</row>'
                for y, row in enumerate(rows, 1)
            )
            merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>' if merged and n == len(sheets) else ""
            file.writestr(f"xl/worksheets/{n}.xml", f"<worksheet><sheetData>{body}</sheetData>{merges}</worksheet>")
    return path


def noise(seed, size=8):
    """An image that no other seed gives."""
    return np.random.default_rng(seed).integers(0, 256, (size, size, 3), np.uint8)


def write_images(folder, names, first_seed=0):
    """A different small image under each name."""
    for seed, name in enumerate(names, first_seed):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(png(noise(seed)))
    return folder


def write_table(folder, count, **columns):
    """A CSV of `count` different images. Each column is a function of the row's number."""
    write_images(folder, names := [f"img/{n}.png" for n in range(count)])
    rows = [{"path": name, **{key: value(n) for key, value in columns.items()}} for n, name in enumerate(names)]
    return write_rows(folder / "table.csv", rows)


def write_parquet(path, seeds, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist([{"image": png(noise(n)), "label": n % 2} for n in seeds]), path, **options)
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
