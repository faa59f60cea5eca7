import numpy as np
import pytest
from PIL import Image
from support import slide_formats as formats
from support.pyramids import tissue, write_slide
from support.samples import shared

import styleaugmix as sam

INKS = {"navy": (35, 35, 120), "violet": (120, 50, 170), "thin red": (235, 150, 155), "red": (215, 30, 45)}


def tiled(slide, out, **options):
    result = sam.tile_slides(slide, out, workers=1, **options)
    assert not result.failures
    numbers = sam.read_table(out).numbers
    return set(zip(numbers["x"] // 128, numbers["y"] // 128, strict=True))


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("ink", INKS)
def test_flat_ink_is_dropped_with_its_rim(tmp_path, ink, dense):
    pixels = np.full((512, 768, 3), 243.0)
    pixels[:, :256] = tissue(512)[:, :256]
    pixels[50:450, 333:700] = np.random.default_rng(0).normal(INKS[ink], 2, (400, 367, 3))
    slide = write_slide(tmp_path / "a.svs", pixels.astype(np.uint8))
    assert tiled(slide, tmp_path / "out", all=dense) == {(x, y) for x in range(2) for y in range(4)}


@pytest.mark.parametrize("slide", ["TCGA-AX-A06B", "TCGA-T3-A92N-01Z-00-DX3"])
def test_bright_red_tissue_is_tiled(tmp_path, slide):
    [file] = shared("stains-tcga").rglob(f"{slide}*")
    pixels = np.asarray(Image.open(file).resize((512, 512)))
    assert len(tiled(write_slide(tmp_path / "a.svs", pixels), tmp_path / "out")) >= 12


def test_a_little_tissue_on_a_black_ground_is_not_fluorescence_and_three_dyes_are(tmp_path):
    pixels = np.zeros((1536, 1536, 3), np.uint8)
    pixels[256:512, 512:768] = tissue(256)
    assert tiled(write_slide(tmp_path / "a.svs", pixels), tmp_path / "out") == {(4, 2), (5, 2), (4, 3), (5, 3)}
    glowing = formats.ome(
        tmp_path,
        lambda p: np.moveaxis((255 - p[..., [1, 2, 0]]) // [2, 9, 1], 2, 0).astype(np.uint8) // 2,
        {"axes": "CYX"},
        photometric="minisblack",
    )
    assert "fluorescence" in sam.tile_slides(glowing, tmp_path / "other").failures["a"]
