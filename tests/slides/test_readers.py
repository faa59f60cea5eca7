from contextlib import ExitStack, closing, suppress

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from support import slide_formats as formats
from support.samples import shared
from support.server import Server
from support.slide_formats import HEIGHT, MPP, WIDTH, picture

import styleaugmix as sam
from styleaugmix.slides.opening import open_slide
from styleaugmix.slides.openslide_reader import OpenSlideReader

REAL = ["CMU-1-Small-Region.svs", "TCGA-CR-7395-01A-01-TS1.svs", "boxes.tiff", "test3-DAPI.ndpi", "OS-1-detail.ome.tif"]


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    "kind",
    [*formats.READ_BY_BOTH, *formats.UNKNOWN_TO_OPENSLIDE, *formats.ONLY_LOCAL, *REAL],
    ids=lambda kind: getattr(kind, "__name__", kind),
)
def test_a_slide_reads_the_same_by_path_by_url_and_in_openslide(kind, tmp_path):
    path = shared(f"slides/{kind}") if kind in REAL else kind(tmp_path)
    with ExitStack() as stack:
        readers = [local := stack.enter_context(open_slide(str(path)))]
        if kind not in formats.ONLY_LOCAL:
            server = stack.enter_context(Server({f"/{path.name}": path}))
            readers.append(stack.enter_context(open_slide(f"{server.url}/{path.name}")))
        if kind in formats.READ_BY_BOTH or kind in REAL[:4]:
            readers.append(stack.enter_context(closing(OpenSlideReader(str(path)))))
        for reader in readers:
            assert reader.mpp == pytest.approx(local.mpp) and reader.bounds == local.bounds
            for number, level in enumerate(reader.levels):
                # OpenSlide adds levels of its own to a Hamamatsu file.
                [twin] = [n for n, other in enumerate(local.levels) if other.width == level.width]
                assert level.downsample == pytest.approx(local.levels[twin].downsample)
                for region in ((0, 0, 300, 300), (level.width // 2, level.height // 2, 300, 200)):
                    # Where a level's scale is not whole, OpenSlide shifts it by part of a pixel.
                    allowed = 1 if level.downsample.is_integer() or not region[0] else 6
                    assert difference(reader.read(number, *region), local.read(twin, *region)) < allowed
            if kind not in REAL:
                assert reader.mpp == pytest.approx(MPP) and reader.bounds[2:] == (WIDTH, HEIGHT)
                shrinks = [level.downsample for level in reader.levels]
                assert shrinks == ([1] if kind is formats.imagej else [1, 4])
                for number, shrink in enumerate(map(int, shrinks)):
                    pixels = reader.read(number, *(value // shrink for value in reader.bounds))
                    assert difference(pixels, picture(shrink)) < (6 if kind is formats.ours else 4)


@pytest.mark.parametrize("kind", [formats.akoya, formats.dicom, formats.leica, formats.aperio_with_a_profile])
def test_a_folder_gives_each_format_once_with_its_true_pixels_and_corners(kind, tmp_path):
    (tmp_path / "in").mkdir()
    kind(tmp_path / "in")
    result = sam.tile_slides(tmp_path / "in", tmp_path / "out", mpp=MPP, size=256, workers=1)
    assert list(result.slides.values()) == [12]
    table, (left, top) = sam.read_table(tmp_path / "out"), (512, 256) if kind is formats.leica else (0, 0)
    x, y = int(table.numbers["x"][0]) - left, int(table.numbers["y"][0]) - top
    assert difference(table.image(0), picture()[y : y + 256, x : x + 256]) < 4


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda folder: formats.ome(folder, lambda p: np.stack([p // 2, p]), {"axes": "ZYXS"}), "2 focal planes"),
        (lambda folder: formats.dicom(folder, image_type="DERIVED/SECONDARY/OTHER/NONE"), "image type"),
        (lambda folder: formats.dicom(folder, photometric="YBR_PARTIAL_420"), "YBR_PARTIAL_420"),
        (lambda folder: formats.ome(folder, lambda p: np.stack([p[..., 0]] * 5), photometric="minisblack"), "fluores"),
    ],
)
def test_a_slide_that_cannot_be_read_rightly_is_refused_with_the_real_cause(write, cause, tmp_path):
    [failure] = sam.tile_slides(write(tmp_path), tmp_path / "out").failures.values()
    assert cause in failure and "truncated" not in failure


def test_damage_inside_a_jpeg_block_is_noticed_by_path_and_by_url(tmp_path):
    content = bytearray((path := formats.aperio(tmp_path)).read_bytes())
    with tifffile.TiffFile(path) as tiff:
        middle = tiff.pages.first.dataoffsets[2] + tiff.pages.first.databytecounts[2] // 2
    content[middle : middle + 4096] = bytes(4096)
    path.write_bytes(content)
    with Server({"/a.svs": path}) as server:
        for slide in (path, f"{server.url}/a.svs"):
            assert "damaged tile" in sam.tile_slides(slide, tmp_path / "out", mpp=MPP, all=True).failures["a"]


@pytest.mark.parametrize("kind", [formats.leica, formats.dicom])
def test_formats_that_need_local_files_say_so(kind, tmp_path):
    with Server({"/a": kind(tmp_path)}) as server:
        assert "Download" in sam.tile_slides(f"{server.url}/a", tmp_path / "out").failures["a"]


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    return formats.generic(tmp_path_factory.mktemp("intact"))


@given(st.dictionaries(st.integers(8, 300), st.sampled_from([0, 1, 2, 3, 4, 255]), min_size=2, max_size=4))
def test_a_damaged_directory_gives_pixels_or_a_message(intact, changes):
    content = np.fromfile(intact, np.uint8)
    content[list(changes)] = list(changes.values())
    content.tofile(damaged := intact.with_stem("damaged"))
    with suppress(sam.InputError), open_slide(str(damaged)) as slide:
        assert slide.read(0, 200, 100, 90, 80).shape == (80, 90, 3)


def test_our_pyramid_has_its_levels_where_both_bio_formats_and_openslide_look(tmp_path):
    path = formats.ours(tmp_path, mpp=None)
    with openslide.OpenSlide(path) as slide, tifffile.TiffFile(path) as tiff:
        assert slide.level_count == 2 and slide.color_profile and "openslide.mpp-x" not in slide.properties
        assert tiff.is_ome and len(tiff.pages.first.subifds) == 1 and "PhysicalSize" not in tiff.ome_metadata
