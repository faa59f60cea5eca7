import pickle
import shutil

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from PIL import Image
from support.samples import png, shared, write_wilds

import styleaugmix as sam
from styleaugmix.data.splits import split_table


def contents(table):
    labels, domains = (table.columns[role].texts() for role in ("label", "domain"))
    return [(labels[row], domains[row], table.image(row).tobytes()) for row in range(len(table))]


def test_folders_parquet_and_csv_give_one_table(manifest, tmp_path):
    expected = contents(table := sam.read_table(manifest))
    images = shutil.copytree(manifest.parent / "images", tmp_path / "images")
    for litter in (".DS_Store", "rose/Thumbs.db", "rose/normal/._00.png", "__MACOSX/rose/a.png"):
        (images / litter).parent.mkdir(parents=True, exist_ok=True)
        (images / litter).write_bytes(b"litter")
    (images / "rose/normal/00.png").rename(images / "rose/normal/00.PNG")
    assert sorted(contents(sam.read_table(images))) == sorted(expected)

    for wrap in (bytes, lambda image: {"bytes": image, "path": "a.png"}):
        rows = [
            {"Image": wrap(png(table.image(n))), "label": label, "site": site}
            for n, (label, site, _) in enumerate(expected)
        ]
        pq.write_table(pa.Table.from_pylist(rows[:50]), tmp_path / "train-0.parquet", row_group_size=7)
        pq.write_table(pa.Table.from_pylist(rows[50:]), tmp_path / "validation-0.parquet")
        from_parquet = pickle.loads(pickle.dumps(sam.read_table(tmp_path)))
        assert contents(from_parquet[np.arange(96)[::-1]]) == expected[::-1]
        assert from_parquet.columns["split"].texts() == ["train"] * 50 + ["val"] * 46


@pytest.mark.parametrize(
    ("path", "levels", "expected"),
    [
        ("tumour", None, {"label": "tumour"}),
        ("Train/tumour", None, {"split": "train", "label": "tumour"}),
        ("rose/val/tumour", None, {"domain": "rose", "split": "val", "label": "tumour"}),
        ("tumour/s1/x", "label/slide/*", {"label": "tumour", "slide": "s1"}),
        ("a/b/c", None, {}),
    ],
)
def test_folder_levels(patches, tmp_path, path, levels, expected):
    (tmp_path / path).mkdir(parents=True)
    (tmp_path / path / "a.png").write_bytes(png(patches[0]))
    table = sam.read_table(tmp_path, sam.Columns(folders=levels))
    assert {role: column.names[0] for role, column in table.columns.items()} == expected


def test_slides_are_not_taken_for_labels_nor_labels_for_slides(manifest, patches, tmp_path):
    for folder in ("tumour/slide-1", "normal/slide-2"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.png").write_bytes(png(patches[0]))
    with pytest.raises(sam.InputError, match="--folders"):
        sam.train_classifier(tmp_path, tmp_path / "run")
    translator = sam.train_translator(manifest.parent / "images", tmp_path / "translator", steps=1)
    assert translator.description.domains == ("coral", "rose", "violet")


def test_every_way_of_saving_an_image_gives_its_pixels(patches, tmp_path):
    palette = Image.fromarray(patches[0]).quantize()
    pixels = np.asarray(palette.convert("RGB"))
    palette.save(tmp_path / "palette.png")
    palette.convert("RGBA").save(tmp_path / "alpha.PNG")
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 257))
    tifffile.imwrite(tmp_path / "deep.TIF", pixels.astype(np.uint16) * 257, photometric="rgb")
    tifffile.imwrite(tmp_path / "tiled.tiff", pixels, tile=(32, 32), compression="lzw")
    table = sam.read_table(tmp_path)
    assert len(table) == 5 and all(np.array_equal(table.image(row), pixels) for row in range(5))


def test_bad_images_are_named(patches, tmp_path):
    (tmp_path / "a-cut.png").write_bytes(png(patches[0])[:500])
    Image.new("L", (8, 8)).save(tmp_path / "b-grey.png")
    Image.new("1", (9000, 9000)).save(tmp_path / "c-huge.png")
    for row, cause in enumerate([r"a-cut\.png is damaged", r"b-grey\.png is grey", r"c-huge\.png is over the limit"]):
        with pytest.raises(sam.InputError, match=cause):
            sam.read_table(tmp_path).image(row)


def test_the_wilds_folder_and_its_mirror_give_the_official_splits(tmp_path):
    official, mirror = (split_table(sam.read_table(path)) for path in write_wilds(tmp_path))
    assert {name: (len(part), part.values("domain")) for name, part in official.items()} == {
        "train": (36, ("0", "3", "4")),
        "id_val": (12, ("0", "3", "4")),
        "val": (16, ("1",)),
        "test": (16, ("2",)),
    }
    assert all(contents(official[name]) == contents(mirror[name]) for name in official)


def test_real_patches():
    parts = split_table(sam.read_table(shared("pcam")), "utrecht")
    assert {name: len(part) for name, part in parts.items()} == {"train": 6000, "id_val": 1663, "test": 6902}
    assert parts["test"].image(6901).shape == (96, 96, 3)
