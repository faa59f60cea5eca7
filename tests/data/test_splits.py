"""No image, slide or patient lies on both sides of a split."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.samples import edited, png, write_parquet, write_table

import styleaugmix as sam
from styleaugmix.data.seen import Seen
from styleaugmix.data.splits import checked_parts
from styleaugmix.data.table import Table


def halves(folder, **columns):
    """40 training rows, then 40 test rows."""
    return write_table(folder, 80, label=lambda n: n % 2, split=lambda n: ("train", "test")[n // 40], **columns)


def hospitals(folder, **columns):
    return write_table(folder, 64, label=lambda n: n % 2, hospital=lambda n: "ab"[n // 32], **columns)


def parts_of(data, holdout=None, **columns):
    return checked_parts(sam.read_table(data, sam.Columns(**columns)), holdout)


@pytest.mark.parametrize("path", ["./img/0.png", "img/../img/0.png", "link.png"])
def test_one_file_on_both_sides_is_a_leak(tmp_path, path):
    data = halves(tmp_path)
    (tmp_path / "link.png").symlink_to("img/0.png")
    with pytest.raises(sam.InputError, match=r"row 81\) is in both train and test"):
        parts_of(edited(data, tmp_path, lambda rows: rows[-1].update(path=path)))


def test_a_few_copies_are_left_out_and_counted_and_more_are_a_leak(tmp_path):
    data = halves(tmp_path)
    for n in (0, 1, 2, 40, 41):
        (tmp_path / f"img/{n}.png").write_bytes(png(np.full((8, 8, 3), 255, np.uint8)))
    Image.open(tmp_path / "img/3.png").save(tmp_path / "img/42.png", "BMP")
    parts = parts_of(data)
    kept = {part.name(row) for part in parts.values() for row in range(len(part))}
    assert kept == {f"img/{n}.png" for n in range(4, 80)} and parts.summary().copies == {"train": 4}
    assert "Left out of train: 4 copies" in str(parts.summary())
    for n in range(4, 8):
        shutil.copy(tmp_path / f"img/{n}.png", tmp_path / f"img/{50 + n}.png")
    with pytest.raises(sam.InputError, match="6 images are in both train and test"):
        parts_of(data)


def test_copies_are_found_across_parquet_files(tmp_path):
    write_parquet(tmp_path / "train.parquet", range(40))
    write_parquet(tmp_path / "test.parquet", range(30, 50))
    with pytest.raises(sam.InputError, match=r"10 images.*Row 1 of .*test\.parquet.*Row 31 of .*train\.parquet"):
        parts_of(tmp_path)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"PatientID": lambda n: n % 10}, "patient '0'"),
        ({"slide_name": lambda n: f"s{n % 10}" + ".svs" * (n >= 40)}, "slide 's0"),
    ],
)
def test_a_patient_or_slide_on_both_sides_is_a_leak(tmp_path, columns, cause):
    with pytest.raises(sam.InputError, match=f"{cause}.* is in both train and test"):
        parts_of(halves(tmp_path, **columns))


def test_an_id_at_two_hospitals(tmp_path):
    parts = parts_of(hospitals(tmp_path, slide=lambda n: n % 32 // 8), "b")
    assert len(parts["test"]) == 32 and "4 slide ids occur at several hospitals" in str(parts.summary())
    with pytest.raises(sam.InputError, match="slide 'TCGA-AB-0000' is in both"):
        parts_of(hospitals(tmp_path, slide=lambda n: f"TCGA-AB-000{n % 32 // 8}"), "b")
    with pytest.raises(sam.InputError, match=r"patient '0' is in both.*--local-ids"):
        parts_of(data := hospitals(tmp_path, patient=lambda n: n % 32 // 8), "b")
    assert len(parts_of(data, "b", local_ids=True)["test"]) == 32


def test_a_class_on_one_slide(tmp_path):
    with pytest.raises(sam.InputError, match="no rows of '1', since all their rows are of one slide"):
        parts_of(write_table(tmp_path, 40, label=lambda n: int(n < 4), slide=lambda n: n // 4))
    parts = parts_of(write_table(tmp_path, 40, label=lambda n: 2 if n < 4 else n % 2, slide=lambda n: n // 4))
    assert "no rows of '2'" in str(parts.summary())


def test_the_summary_counts_by_part_hospital_and_class(tmp_path):
    summary = parts_of(hospitals(tmp_path, SlideID=lambda n: n // 8, notes=str), "b").summary()
    rows = {("train", "a"): 12, ("id_val", "a"): 4, ("test", "b"): 16}
    assert summary.counts == {(*place, label): count for place, count in rows.items() for label in "01"}
    assert summary.ignored == ("notes",) and summary.used["slide"] == "the column 'SlideID'"
    assert ["test", "b", "16", "16", "32"] in [line.split() for line in str(summary).splitlines()]


class Bags:
    def __len__(self):
        return 60

    name = where = staticmethod(str)


@given(st.lists(st.integers(0, 200), min_size=60, max_size=60), st.integers(0, 99), st.booleans())
def test_carved_validation_shares_nothing_with_train_even_when_rows_are_slides(contents, seed, with_patients):
    texts = {"label": ["0", "1"] * 30}
    if with_patients:
        texts["patient"] = list(map(str, np.random.default_rng(seed).integers(0, 30, 60)))
    table = Table.of(Bags(), {role: pa.chunked_array([cells]) for role, cells in texts.items()})
    digests = np.array(contents, np.uint64) + np.arange(60, dtype=np.uint64) // 10 * 201
    parts = checked_parts(replace(table, digests=digests))
    train, validation = parts["train"], parts["id_val"]
    assert not set(train.digests) & set(validation.digests)
    assert not set(train.values("patient")) & set(validation.values("patient"))
    assert len(train) + len(validation) + parts.copies.get("train", 0) == 60 and len(validation.values("label")) == 2


def test_what_was_trained_on_is_known_again(tmp_path):
    cells = {"hospital": "aaaabb", "slide": ["1", "1.tif", "2", "3", "1", "4"], "patient": "pppqrp"}
    table = sam.read_table(write_table(tmp_path, 6, **{name: row.__getitem__ for name, row in cells.items()}))
    assert Seen.load(tmp_path) is None
    Seen.of(table[np.array([0])]).save(tmp_path)
    for folder in (tmp_path, Path(__file__).parents[1] / "stored" / "version-2" / "seen"):
        assert Seen.load(folder).marks(table).tolist() == ["image", "slide", "patient", "", "", "patient"]
    (tmp_path / "seen.bin").write_bytes(bytes(8))
    with pytest.raises(sam.InputError, match="damaged"):
        Seen.load(tmp_path)
