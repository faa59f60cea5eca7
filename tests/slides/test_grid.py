import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import slide_formats as formats
from support.pyramids import tissue, write_slide

import styleaugmix as sam
from styleaugmix.slides.grid import open_grid
from styleaugmix.slides.inputs import find_slides
from styleaugmix.slides.settings import GridSettings


@pytest.fixture
def island(tmp_path):
    """A slide at 0.5 µm/px whose tissue reaches its right and lower edges, with its pixels."""
    pixels = np.full((1000, 1400, 3), 243, np.uint8)
    pixels[384:, 512:] = tissue(1024)[:616, :888]
    return write_slide(tmp_path / "a.svs", pixels, 0.5), pixels


def write_coords(path, corners, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("coords", data=np.array(corners)).attrs.update(attributes)
    return path


@pytest.mark.parametrize("count", [1, 7, 35, 100])
def test_the_grid_covers_all_tissue_once_in_batches_of_any_size(island, count):
    [source] = find_slides(island[0])
    with open_grid(source, 64, 1.0, GridSettings()) as grid:
        batches = list(grid.batches(count))
        assert (grid.span, grid.mpp) == ((128, 128), 1.0) and grid.sample(5).shape == (5, 64, 64, 3)
        assert grid.thumbnail().width / grid.thumbnail().height == pytest.approx(1.4, 0.01)
    assert all(len(batch.corners) == count for batch in batches[:-1])
    corners, tiles = map(np.concatenate, zip(*batches, strict=True))
    assert corners.tolist() == [[x, y] for y in range(384, 1000, 128) for x in range(512, 1400, 128)]
    padded = np.pad(island[1], ((0, 128), (0, 128), (0, 0)), constant_values=255)
    for (x, y), tile in zip(corners, tiles, strict=True):
        assert np.abs(tile.astype(int) - Image.fromarray(padded[y : y + 128, x : x + 128]).resize((64, 64))).mean() < 3


@pytest.fixture(scope="module")
def lossless(tmp_path_factory):
    return formats.ome(tmp_path_factory.mktemp("lossless"))


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 23)), min_size=1, max_size=12), st.integers(0, 31))
def test_any_list_of_corners_gives_exactly_the_pixels_there(lossless, places, offset):
    corners = np.array([(x + step, y) for x, y in places for step in range(min(3, 40 - x))]) * 32 + offset
    settings = GridSettings(coords=str(write_coords(lossless.with_suffix(".h5"), corners)))
    with open_grid(find_slides(lossless)[0], (32, 48), formats.MPP, settings) as grid:
        found, tiles = map(np.concatenate, zip(*grid.batches(5), strict=True))
    padded = np.pad(formats.picture(), ((0, 48), (0, 48), (0, 0)), constant_values=255)
    assert np.array_equal(found, corners)
    assert np.array_equal(tiles, [padded[y : y + 32, x : x + 48] for x, y in corners])


def test_tile_all_writes_the_grid(island, tmp_path):
    assert sam.tile_slides(island[0], tmp_path / "out", all=True, size=64, workers=1).slides == {"a": 35}
    with pytest.raises(sam.InputError, match="Give one of them"):
        sam.tile_slides(island[0], tmp_path / "other", all=True, tiles=5)


@pytest.mark.parametrize(
    ("file", "attributes"),
    [
        ("10x_128px_0px_overlap/patches/a_patches.h5", {"patch_size": 128, "patch_size_level0": 256, "name": "a"}),
        ("patches/a.h5", {"patch_size": 64, "patch_level": 1, "downsample": (4.0, 4.0)}),
        ("a.h5", {"patch_size": 256, "patch_level": 0}),
    ],
)
def test_coordinate_files_give_their_own_tiles_in_their_own_order(island, tmp_path, file, attributes):
    corners = [[600, 400], [600, 656], [856, 656], [0, 0], [701, 433]]
    write_coords(tmp_path / "job" / file, corners, **attributes)
    result = sam.tile_slides(island[0], tmp_path / "out", coords=tmp_path / "job", workers=1)
    assert (result.slides, result.mpp) == ({"a": 5}, 1.0)
    table = sam.read_table(tmp_path / "out")
    for row, (x, y) in enumerate(corners):
        expected = Image.fromarray(island[1][y : y + 256, x : x + 256]).resize((128, 128))
        assert np.abs(table.image(row).astype(int) - expected).mean() < 4
    write_coords(tmp_path / "job" / file, corners[:2], **attributes)
    assert sam.tile_slides(island[0], tmp_path / "out", coords=tmp_path / "job", workers=1).slides == {"a": 2}


@pytest.mark.parametrize(
    ("name", "corners", "attributes", "cause"),
    [
        ("b.h5", [[0, 0]], {}, "holds neither a_patches.h5"),
        ("a.h5", [[0, 0]], {}, "Pass --mpp"),
        ("a.h5", [[5000, 0]], {"patch_size_level0": 256}, "another slide"),
        ("a.h5", [[0, 0]], {"patch_size_level0": 256, "level0_width": 9, "level0_height": 9}, "another slide"),
        ("a.h5", np.zeros((0, 2)), {"patch_size_level0": 256}, "1 to"),
    ],
)
def test_coordinates_that_do_not_fit_are_refused(island, tmp_path, name, corners, attributes, cause):
    write_coords(tmp_path / "job" / name, corners, **attributes)
    assert cause in sam.tile_slides(island[0], tmp_path / "out", coords=tmp_path / "job", workers=1).failures["a"]


def test_one_coordinate_file_never_serves_two_slides(tmp_path):
    for lab in ("east", "west"):
        (tmp_path / "in" / lab).mkdir(parents=True)
        write_slide(tmp_path / "in" / lab / "a.svs", np.roll(tissue(256), ord(lab[0]), 0))
    file = write_coords(tmp_path / "a.h5", [[0, 0]], patch_size_level0=128)
    with pytest.raises(sam.InputError, match="is for one slide"):
        sam.tile_slides(tmp_path / "in", tmp_path / "out", coords=file)
    assert list(sam.tile_slides(tmp_path / "in", tmp_path / "out", coords=tmp_path).failures) == ["a-east", "a-west"]
