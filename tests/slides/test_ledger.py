import shutil
from pathlib import Path

import numpy as np
import pytest
from support.commands import folder_contents
from support.pyramids import tissue, write_slide
from support.server import Server

import styleaugmix as sam

VERSION_1 = Path(__file__).parents[1] / "stored" / "version-1" / "tiles"


def slide(path, number, mpp=1.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_slide(path, np.roll(tissue(512), 37 * number, 0), mpp)


def tile(slides, out, **options):
    return sam.tile_slides(slides, out, workers=1, **options)


def test_namesakes_are_each_tiled_once_and_keep_their_names(tmp_path):
    archive, out = tmp_path / "archive", tmp_path / "out"
    slide(archive / "A" / "1.svs", 0)
    assert list(tile(archive, out).slides) == ["1"]
    first = folder_contents(out / "tiles")
    slide(archive / "B" / "1.svs", 1)
    assert list(tile(archive, out).slides) == ["1", "1-B"]
    assert list(tile(slide(tmp_path / "c" / "1.svs", 2), out).slides) == ["1", "1-B", "1-c"]
    shutil.copy(archive / "B" / "1.svs", archive / "copy.svs")
    (archive / "A" / "1.svs").rename(archive / "renamed.svs")
    result = tile(archive, out)
    assert list(result.slides) == ["1", "1-B", "1-c"] and not result.failures
    assert first.items() <= folder_contents(out / "tiles").items()


def test_a_slide_and_its_address_are_one_slide(tmp_path):
    tile(path := slide(tmp_path / "in" / "a.svs", 0), tmp_path / "out")
    with Server({"/a.svs": path}) as server:
        result = tile(f"{server.url}/a.svs", tmp_path / "out")
    assert list(result.slides) == ["a"] and not result.failures


def test_a_slide_that_changed_is_refused_until_its_old_tiles_are_deleted(tmp_path):
    tile(slide(tmp_path / "in" / "a.svs", 0), tmp_path / "out")
    before = folder_contents(tmp_path / "out" / "tiles")
    assert "before it changed" in tile(slide(tmp_path / "in" / "a.svs", 1), tmp_path / "out").failures["a"]
    assert folder_contents(tmp_path / "out" / "tiles") == before
    (tmp_path / "out" / "tiles" / "a.parquet").unlink()
    assert not tile(tmp_path / "in", tmp_path / "out").failures
    assert folder_contents(tmp_path / "out" / "tiles") != before


def test_a_corrected_spacing_tiles_again_just_the_slides_that_it_concerns(tmp_path, capsys):
    slides = [slide(tmp_path / "stated.svs", 0), slide(tmp_path / "unstated.svs", 1, None)]
    assert tile(slides, tmp_path / "out", source_mpp=1).slides == {"stated": 16, "unstated": 16}
    assert tile(slides, tmp_path / "out", source_mpp=0.5).slides == {"stated": 16, "unstated": 4}
    assert "--override-mpp" in capsys.readouterr().err
    assert tile(slides[0], tmp_path / "out", override_mpp=0.25).slides == {"stated": 1, "unstated": 4}
    assert tile(slides, tmp_path / "out").slides == {"stated": 1, "unstated": 4}


@pytest.mark.parametrize("is_the_same", [True, False])
def test_tiles_with_no_record_are_recognised_by_their_pixels_or_left_alone(tmp_path, is_the_same):
    tile(slide(tmp_path / "A" / "1.svs", 0), tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / "records")
    before = folder_contents(tmp_path / "out" / "tiles")
    slide(tmp_path / "B" / "1.svs", 1)
    result = tile([tmp_path / "B", tmp_path / "A"] if is_the_same else tmp_path / "B", tmp_path / "out")
    assert list(result.slides) == (["1", "1-B"] if is_the_same else ["1"])
    assert ("another slide" in result.failures.get("1", "")) != is_the_same
    assert before.items() <= folder_contents(tmp_path / "out" / "tiles").items()


def test_a_tile_set_of_version_1_takes_new_slides(tmp_path):
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    assert tile(slide(tmp_path / "c.svs", 0), out, tiles=2, size=32).slides == {"a": 2, "b": 2, "c": 2}
    assert sam.read_table(out).values("slide") == ("a", "b", "c")
