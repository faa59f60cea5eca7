import numpy as np
import openslide
import pytest
import torch
from PIL import Image
from support.pyramids import tissue, write_slide
from support.samples import png, shared

import styleaugmix as sam
from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch
from styleaugmix.slides.stitching import with_blended_overlaps


def whole(path, level=0):
    slide = openslide.OpenSlide(path)
    return np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]).convert("RGB"))


@pytest.mark.parametrize("real", [False, True])
def test_a_slide_restained_by_tiles_equals_the_whole_image(translator, tmp_path, real):
    source = (
        shared("slides/CMU-1-Small-Region.svs") if real else write_slide(tmp_path / "a.svs", tissue(1300)[:1025], 0.499)
    )
    style = sam.restain_files(source, tmp_path / "out.tif", lossless=True)
    result = openslide.OpenSlide(tmp_path / "out.tif")
    assert result.dimensions == openslide.OpenSlide(source).dimensions
    assert float(result.properties["openslide.mpp-x"]) == pytest.approx(0.499, rel=1e-5)
    expected = translator(whole(source), style)
    assert np.abs(whole(tmp_path / "out.tif").astype(int) - expected).max() <= 1
    assert np.abs(whole(tmp_path / "out.tif", 1).astype(int) - Image.fromarray(expected).reduce(4)).max() <= 1


def test_blended_windows_leave_no_seam():
    image, offsets = (
        np.full((700, 900, 3), 100, np.uint8),
        iter(np.random.default_rng(0).integers(0, 60, 100, np.uint8)),
    )
    read = with_blended_overlaps(
        lambda x, y, w, h: image[y : y + h, x : x + w], lambda some: [each + next(offsets) for each in some], 900, 700
    )
    result = np.block(
        [[read(x, y, min(512, 900 - x), min(512, 700 - y))[..., 0] for x in (0, 512)] for y in (0, 512)]
    ).astype(int)
    assert np.ptp(result) > 30
    assert max(np.abs(np.diff(result, axis=axis)).max() for axis in (0, 1)) <= 2


def test_a_paper_translator_restains_a_slide(paper_folder, tmp_path):
    sam.restain_files(write_slide(tmp_path / "a.svs", tissue(530)), tmp_path / "out.tif", translator=paper_folder)
    assert openslide.OpenSlide(tmp_path / "out.tif").dimensions == (530, 530)


def test_like_moves_colours_to_the_reference(patches, tmp_path):
    (source := tmp_path / "source.png").write_bytes(png(patches[0]))
    violet = synthetic_patch(HOSPITALS["violet"], False, np.random.default_rng(1))
    (reference := tmp_path / "reference.png").write_bytes(png(violet))
    sam.restain_files(source, tmp_path / "out.png", like=reference)
    before, after, wanted = (np.median(Image.open(path), (0, 1)) for path in (source, tmp_path / "out.png", reference))
    assert np.abs(after - wanted).mean() < 0.35 * np.abs(before - wanted).mean()


def test_a_bag_gets_one_colour_map_and_a_saved_style_repeats_it(patches, tmp_path):
    (tmp_path / "in").mkdir()
    for n, tile in enumerate((patches[0].copy(), patches[1] // 2)):
        tile[:20, :20] = (180, 90, 160)
        (tmp_path / "in" / f"{n}.PNG").write_bytes(png(np.dstack([tile, np.full((96, 96), 9, np.uint8)])))
    sam.restain_files(tmp_path / "in", tmp_path / "a", bag=True, seed=4, save_style=tmp_path / "style.json")
    sam.restain_files(tmp_path / "in", tmp_path / "b", bag=True, style=str(tmp_path / "style.json"))
    first, second = (Image.open(tmp_path / "a" / f"{n}.PNG").getpixel((9, 9)) for n in range(2))
    assert first == second != (180, 90, 160, 9) and first[3] == 9
    assert (tmp_path / "a" / "1.PNG").read_bytes() == (tmp_path / "b" / "1.PNG").read_bytes()


def test_the_input_is_never_overwritten(patches, tmp_path):
    (image := tmp_path / "a.png").write_bytes(png(patches[0]))
    (tmp_path / "link.png").symlink_to(image)
    for source, out in [
        (image, image),
        (image, tmp_path / "link.png"),
        (tmp_path, tmp_path),
        (tmp_path, tmp_path / "in"),
    ]:
        with pytest.raises(sam.InputError, match="write over"):
            sam.restain_files(source, out, style=torch.zeros(16))
    assert image.read_bytes() == png(patches[0])
