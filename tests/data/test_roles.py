"""What clearly names a role is recognised, and what could mean two things is asked about."""

import os
import shutil
from pathlib import Path

import pytest
from support.samples import write_images, write_parquet, write_rows, write_table

import styleaugmix as sam
from styleaugmix.data.columns import Known
from styleaugmix.data.splits import split_table
from styleaugmix.runtime.folder import claim


def table_of(folder, cells, columns=None):
    count = len(next(iter(cells.values())))
    return sam.read_table(write_table(folder, count, **{name: row.__getitem__ for name, row in cells.items()}), columns)


def sizes(table):
    return {name: len(part) for name, part in split_table(table).items()}


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("patient", ["PatientID", "Patient No.", "patient-name", "CASE_ID", "subject", "bcr_patient_barcode", "pid"]),
        ("slide", ["SlideID", "slide_name", "Slide #", "WSI id", "wsi_path", "sourceSlide"]),
        ("domain", ["Hospital ID", "centerName", "Institution"]),
        (None, ["patient_age", "inpatient", "tiles_per_slide", "slide_width", "fold"]),
    ],
)
def test_usual_spellings_of_a_heading(tmp_path, role, names):
    for name in names:
        table = table_of(tmp_path, {name: "ab"})
        assert (list(table.columns), table.reading.ignored) == (([role], ()) if role else ([], (name,))), name


@pytest.mark.parametrize("name", ["set", "Subset", "phase", "anything"])
def test_a_column_of_splits_is_the_split_whatever_its_name(tmp_path, name):
    cells = {name: ["Training", "train_set", "valid", "TEST", "external test"]}
    assert sizes(table_of(tmp_path, cells)) == {"train": 2, "val": 1, "test": 2}
    assert sizes(table_of(tmp_path, cells, sam.Columns(split="none"))) == {"train": 5}


@pytest.mark.parametrize(
    "cells",
    [
        {"is_test": [0, 0, 1]},
        {"set": "AAB"},
        {"group": ["a", "b", "holdout"]},
        {"fold_0": ["train", "train", "test"], "fold_1": ["train", "test", "train"]},
        {"split": ["train", "", "test"]},
        {"set": ["train", "extra", "test"]},
    ],
)
def test_a_column_that_may_be_a_split_stops_the_job(tmp_path, cells):
    with pytest.raises(sam.InputError, match="--split-column"):
        sizes(table_of(tmp_path, cells))


@pytest.mark.parametrize("cells", [{"is_test": [0, 0, 1]}, {"isTrain": [True, True, False]}])
def test_a_yes_or_no_column_splits_once_it_is_named(tmp_path, cells):
    assert sizes(table_of(tmp_path, cells, sam.Columns(split=next(iter(cells))))) == {"train": 2, "test": 1}


def test_columns_that_only_sound_like_a_split_are_ignored(tmp_path):
    assert sizes(table_of(tmp_path, {"hpv_test": ["yes", "no"], "qc": ["valid", "blurred"]})) == {"train": 2}


def test_two_columns_for_one_role_are_a_question_only_if_they_differ(tmp_path):
    cells = {"target": ["colon", "colon", "lung"], "diagnosis": ["benign", "tumour", "tumour"]}
    with pytest.raises(sam.InputError, match=r"'target' or 'diagnosis'.*--label-column"):
        table_of(tmp_path, cells).complete("label", "training")
    assert table_of(tmp_path, cells, sam.Columns(label="Diagnosis")).values("label") == ("benign", "tumour")
    assert table_of(tmp_path, cells | {"target": [0, 1, 1]}).values("label") == ("0", "1")
    assert table_of(tmp_path, cells | {"label": "xyz"}).values("label") == ("x", "y", "z")
    with pytest.raises(sam.InputError, match="--domain-column"):
        sizes(table_of(tmp_path, {"site": "aab", "centre": "abb"}))


@pytest.mark.parametrize(
    "labels", [[0, 1, True, False], ["yes", "no", 1], ["tumor", "Tumour", "x"], ["non-tumor", "non tumor"], ["01", 1]]
)
def test_two_spellings_that_may_be_one_class_stop_the_job(tmp_path, labels):
    with pytest.raises(sam.InputError, match="may be one class"):
        table_of(tmp_path, {"label": labels}).complete("label", "training")


@pytest.mark.parametrize("labels", [["+", "-"], ["ER+", "ER-"], ["3+4", "4+3", "34"], ["none", "mild"], [-1, 1, 0, 10]])
def test_classes_that_only_look_alike_are_kept(tmp_path, labels):
    assert table_of(tmp_path, {"label": labels}).complete("label", "training").texts() == list(map(str, labels))


@pytest.mark.parametrize(
    "names",
    [
        ("train/0000", "test/0000"),
        ("default/Train_set/0", "default/test-data/0"),
        ("split=train/part-0", "split=test/part-0"),
        ("train/train-00000", "test/train-00000"),
        ("data/train-00000", "data/test-00000"),
    ],
)
def test_parquet_paths_name_the_split(tmp_path, names):
    paths = [write_parquet(tmp_path / f"{name}.parquet", range(9 * n, 9 * n + 4 - n)) for n, name in enumerate(names)]
    assert sizes(sam.read_table(tmp_path)) == sizes(sam.read_table(paths)) == {"train": 4, "test": 3}
    write_parquet(tmp_path / "more.parquet", [50])
    with pytest.raises(sam.InputError, match=r"more\.parquet has no split.*--split-column"):
        sizes(sam.read_table(tmp_path))


def test_a_folder_called_test_wins_over_a_column_that_is_all_train(tmp_path):
    for name in ("train", "test"):
        shutil.copytree(Path(__file__).parents[1] / "stored/version-1/tiles", tmp_path / name)
    assert sam.read_table(tmp_path).columns["split"].texts() == ["test"] * 4 + ["train"] * 4


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["train_set/a/1", "test_set/a/1"], {"train": 1, "test": 1}),
        (["a/TrainingData/1", "a/testset/1", "b/testset/1"], {"train": 1, "test": 2}),
        (["train/a/1", "val/a/1", "test/a/1", "external_test/a/1"], {"train": 1, "val": 1, "test": 2}),
        (["a/train_1", "a/test_1", "b/train_2"], {"train": 2, "test": 1}),
        (["testis/1", "valve/test_001", "valve/tumor_001"], {"train": 3}),
        (["train/a/1", "other/a/1", "test/a/1"], "--folders|--split-column"),
        (["images/a/1", "holdout/a/1"], "--folders|--split-column"),
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_image_paths_name_the_split(tmp_path, paths, expected, listed):
    data = write_images(tmp_path, names := [f"{path}.png" for path in paths])
    if listed:
        data = write_rows(tmp_path / "all.csv", [{"path": tmp_path / name} for name in names])
    if isinstance(expected, str):
        with pytest.raises(sam.InputError, match=expected):
            sizes(sam.read_table(data))
    else:
        assert sizes(sam.read_table(data)) == expected


def crossed(folder, outer, inner, **options):
    write_images(folder, [f"{one}/{other}/a.png" for one in outer.split() for other in inner.split()])
    return sam.read_table(folder, **options)


@pytest.mark.parametrize(
    ("outer", "inner"), [("radboud utrecht", "normal tumor"), ("radboud utrecht", "0 1"), ("site_a site_b", "ADI MUC")]
)
def test_hospitals_above_classes_need_no_flag(tmp_path, outer, inner):
    table = crossed(tmp_path, outer, inner)
    assert (table.values("domain"), table.values("label")) == (tuple(outer.split()), tuple(inner.split()))


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("normal tumor", "radboud utrecht"),
        ("normal tumor", "40X 100X"),
        ("ADI MUC", "40X 100X"),
        ("ADI MUC", "radboud utrecht"),
        ("benign malignant", "0 1"),
        ("tumor", "radboud utrecht"),
    ],
)
def test_other_levels_are_asked_about(tmp_path, outer, inner):
    with pytest.raises(sam.InputError, match="--folders"):
        crossed(tmp_path, outer, inner).complete("label", "training")
    assert sam.read_table(tmp_path, sam.Columns(folders="label/*")).values("label") == tuple(outer.split())


@pytest.mark.parametrize("known", [Known(domains=["Utrecht"]), Known(classes=["ADI", "MUC", "TUM"])])
def test_what_the_job_knows_settles_the_levels(tmp_path, known):
    assert crossed(tmp_path, "radboud utrecht", "ADI MUC", known=known).values("label") == ("ADI", "MUC")


def test_a_run_remembers_its_levels_for_folders_that_have_the_same(tmp_path):
    first = write_images(tmp_path / "a", ["ADI/s1/a.png", "MUC/s2/a.png"])
    known = Known(sam.read_table(first, sam.Columns(folders="class/WSI")).reading.columns, ["ADI", "MUC"])
    assert sam.read_table(first, known=known).values("slide") == ("s1", "s2")
    assert crossed(tmp_path / "b", "radboud utrecht", "ADI MUC", known=known).values("label") == ("ADI", "MUC")


def test_a_split_below_the_named_levels_is_still_used(tmp_path):
    write_images(tmp_path, ["a/train/1.png", "a/test/1.png", "b/train/1.png"])
    assert sizes(sam.read_table(tmp_path, sam.Columns(folders="label"))) == {"train": 2, "test": 1}
    assert sizes(sam.read_table(tmp_path, sam.Columns(folders="label/*"))) == {"train": 3}


def test_a_folder_that_cannot_be_read_is_an_error(tmp_path, monkeypatch):
    write_images(tmp_path, ["normal/a.png", "tumour/a.png"])
    scan = os.scandir

    def refuse(path):  # permissions would not stop a test that runs as root
        if str(path).endswith("tumour"):
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", refuse)
    with pytest.raises(sam.InputError, match="tumour: Permission denied"):
        sam.read_table(tmp_path)


def test_a_name_that_is_not_utf8_is_named(tmp_path):
    write_images(tmp_path, [name := os.fsdecode(b"caf\xe9.png")])
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(sam.InputError, match=r"caf\\xe9\.png is not in UTF-8"):
            sam.read_table(data)


def test_a_job_inside_the_image_folder_is_not_data(tmp_path):
    for folder, command in (("out", "train-translator"), ("tumour", "restain")):
        with claim(tmp_path / folder, command, {}):
            write_images(tmp_path / folder, ["a.png"])
    assert sam.read_table(tmp_path).columns["label"].texts() == ["tumour"]
