import shutil

import numpy as np
import pytest
from PIL import Image
from support.samples import edited, noise, read_rows

import styleaugmix as sam

QUICK = {"steps": 1, "size": 16, "batch_size": 2}


def train_with(translator, data, folder):
    return sam.train_classifier(data, folder / "run", translator=translator, holdout="violet", steps=1)


def flat_copy(manifest, folder, keep):
    """Images under new names and in another format, with nothing to say where they are from."""
    folder.mkdir()
    for number, row in enumerate(filter(keep, read_rows(manifest))):
        Image.open(manifest.parent / row["path"]).save(folder / f"{number}.bmp")
    return folder


def test_held_out_images_are_known_by_content_even_through_fine_tuning(manifest, tmp_path):
    flat = flat_copy(manifest, tmp_path / "flat", lambda row: row["hospital"] == "violet")
    first = sam.train_translator(flat, tmp_path / "first", **QUICK)
    clean = flat_copy(manifest, tmp_path / "clean", lambda row: row["hospital"] == "rose")
    second = sam.train_translator(clean, tmp_path / "second", init=first, **QUICK)
    for translator in (first, second):
        with pytest.raises(sam.InputError, match="learned from 32 held-out images"):
            train_with(translator, manifest, tmp_path)


def test_a_stray_copy_is_no_leak(manifest, tmp_path):
    stray = next(row for row in read_rows(manifest) if row["hospital"] == "violet")
    flat = flat_copy(manifest, tmp_path / "flat", lambda row: row["hospital"] == "rose" or row == stray)
    translator = sam.train_translator(flat, tmp_path / "translator", **QUICK)
    assert (
        np.isin(
            sam.read_table(manifest).content()[64:], np.frombuffer(translator.description.learned_images, "<u8")
        ).sum()
        == 1
    )
    assert train_with(translator, manifest, tmp_path).folder.is_dir()


def test_a_slide_is_the_same_with_and_without_its_file_ending(manifest, tmp_path):
    def rename(rows):
        del rows[64:]
        for row in rows:
            row.update(slide=row["slide"].replace("rose", "violet") + ".tif")

    translator = sam.train_translator(edited(manifest, tmp_path, rename), tmp_path / "translator", **QUICK)
    with pytest.raises(sam.InputError, match="held-out slide 'violet-0'"):
        train_with(translator, manifest, tmp_path)


def test_the_shipped_translator_knows_its_images(translator):
    assert len(translator.description.learned_images) // 8 > 500


def test_training_again_on_changed_images_is_refused(manifest, tmp_path):
    data = shutil.copytree(manifest.parent, tmp_path / "data") / manifest.name
    sam.train_translator(data, tmp_path / "out", **QUICK)
    Image.fromarray(noise(0, 32)).save(data.parent / read_rows(data)[50]["path"])
    with pytest.raises(sam.InputError, match="different data"):
        sam.train_translator(data, tmp_path / "out", **QUICK)
