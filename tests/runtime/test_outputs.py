"""A job's folder keeps to one job, and a single file replaces nothing of the user's."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.commands import folder_contents
from support.samples import write_images

import styleaugmix as sam
from styleaugmix.runtime.folder import claim
from styleaugmix.runtime.outputs import Output

STORED = Path(__file__).parents[1] / "stored"


def take(folder, settings, command="train", **options):
    with claim(folder, command, settings, **options):
        return json.loads((folder / "job.json").read_text())


def test_a_setting_that_the_saved_job_lacks_counts_as_its_default(tmp_path):
    @dataclass
    class Settings:
        shape: tuple = (2, 3)

    folder = shutil.copytree(STORED / "version-1" / "tiles", tmp_path / "tiles")
    saved = {"tiles": 2, "size": 32, "mpp": 1.0, "seed": 0}
    assert take(folder, saved | {"shape": (2, 3)}, "tile", defaults=Settings)["version"] == 1
    with pytest.raises(sam.InputError, match=r"shape \[2, 3\], not \[4, 4\]"):
        take(folder, saved | {"shape": (4, 4)}, "tile", defaults=Settings)


def test_a_job_that_saved_nothing_gives_way_to_other_settings(tmp_path):
    take(tmp_path, {"size": 2048})
    (tmp_path / "sheet.jpg").write_bytes(b"a sample")
    assert take(tmp_path, {"size": 96}, scraps=["*.jpg"])["size"] == 96 and list(folder_contents(tmp_path)) == [
        "job.json"
    ]
    (tmp_path / "checkpoint").write_bytes(b"work")
    with pytest.raises(sam.InputError, match="size 96, not 64"):
        take(tmp_path, {"size": 64}, scraps=["*.jpg"])


def test_a_job_whose_data_was_known_by_a_sample_says_why_it_cannot_resume(manifest, tmp_path):
    folder = shutil.copytree(STORED / "version-1" / "run", tmp_path / "run")
    before = folder_contents(folder)
    with pytest.raises(sam.InputError, match=r"styleaugmix 0\.1\.0.*cannot resume"):
        sam.train_classifier(manifest, folder, method="erm", steps=12)
    assert folder_contents(folder) == before


def test_a_job_may_lie_inside_its_input_but_may_not_hold_it(tmp_path):
    take(tmp_path / "out", {}, inputs=[tmp_path])
    with pytest.raises(sam.InputError, match="the input"):
        take(tmp_path / "out", {}, inputs=[tmp_path / "out" / "job.json"])


def test_training_finds_bad_images_first_and_refuses_changed_ones(manifest, tmp_path):
    images = shutil.copytree(manifest.parent / "images", tmp_path / "images")
    options = {"holdout": "violet", "method": "erm", "steps": 2}
    (images / "violet/normal/02.png").write_bytes(b"")
    with pytest.raises(sam.InputError, match=r"02\.png is damaged"):
        sam.train_classifier(images, images / "run", **options)
    assert not (images / "run").exists()
    (images / "violet/normal/02.png").unlink()
    first, again = (sam.train_classifier(images, images / "run", **options).scores for _ in range(2))
    assert first == again and (images / "run" / "history.png").exists()
    write_images(images, ["rose/tumour/07.png"])
    with pytest.raises(sam.InputError, match="different data"):
        sam.train_classifier(images, images / "run", **options)


def test_a_stored_folder_of_restained_images_resumes(tmp_path):
    stored, old = shutil.copytree(STORED / "version-2" / "restaining", tmp_path / "copy"), STORED / "version-1"
    before = folder_contents(stored)
    sam.restain_files(stored / "in", stored / "out", translator=old / "compact", style=str(old / "compact-style.json"))
    assert folder_contents(stored) == before


def write(path, content, command="predict", **options):
    with Output(path, command, **options).writing() as partial:
        partial.write_bytes(content)


@pytest.mark.parametrize("has_cache", [True, False])
def test_only_a_file_that_the_command_left_untouched_is_replaced(tmp_path, monkeypatch, has_cache):
    (tmp_path / "file").touch()
    if not has_cache:
        monkeypatch.setenv("STYLEAUGMIX_CACHE", str(tmp_path / "file" / "cache"))
    path = tmp_path / "out.csv"
    for content in (b"first", b"again"):
        write(path, content)
    assert len(list(tmp_path.iterdir())) == 3 - has_cache
    with pytest.raises(sam.InputError, match="--overwrite"):
        write(path, b"other", "preview")
    output = Output(path, "predict")
    path.write_bytes(b"edits")  # while the command works
    with pytest.raises(sam.InputError, match="--overwrite"), output.writing() as partial:
        partial.write_bytes(b"late")
    assert path.read_bytes() == b"edits"
    write(path, b"forced", overwrite=True)
    assert path.read_bytes() == b"forced"
