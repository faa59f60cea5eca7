"""`restain` loses nothing of an image, and mixes nothing in a folder."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from support.commands import folder_contents
from support.samples import png, write_images

import styleaugmix as sam

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# With the primaries' names exchanged, what is stored as red shows as blue.
SWAPPED = SRGB.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
DPI = 101_600  # 0.25 µm/px


def distance(first, second):
    return np.abs(np.asarray(first, float) - second).mean()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_page_is_restained_and_keeps_its_depth_and_tags(patches, translator, tmp_path, dtype):
    pages = [patch.astype(dtype) * (np.iinfo(dtype).max // 255) for patch in patches[:4]] + [patches[4, :50, :, 0]]
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for n, page in enumerate(pages):
            writer.write(page, resolution=(40000, 40000), resolutionunit=3, description=f"page {n}", metadata=None)
    style = sam.restain_files(tmp_path / "a.tif", tmp_path / "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        expected = [*(translator(page, style) for page in pages[:4]), pages[4]]
        for n, (page, pixels) in enumerate(zip(file.pages, expected, strict=True)):
            np.testing.assert_array_equal(page.asarray(), pixels, strict=True)
            assert (page.description, page.resolution, page.resolutionunit) == (f"page {n}", (40000, 40000), 3)
    with pytest.raises(sam.InputError, match="5 pages"):
        sam.restain_files(tmp_path / "a.tif", tmp_path / "b.png")


def test_a_deep_png_stays_deep(patches, translator, tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels := patches[0].astype(np.uint16) * 256 + 77))
    style = sam.restain_files(tmp_path / "a.png", tmp_path / "b.png")
    assert np.array_equal(imagecodecs.imread(tmp_path / "b.png"), translator(pixels, style))


@pytest.mark.parametrize("source", [".png", ".tif"])
@pytest.mark.parametrize("out", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize("profile", [SRGB, SWAPPED], ids=["srgb", "swapped"])
def test_the_profile_and_spacing_are_kept_and_it_looks_as_meant(patches, translator, tmp_path, source, out, profile):
    order = slice(None, None, -1 if profile is SWAPPED else 1)
    Image.fromarray(patches[0][..., order]).save(tmp_path / f"a{source}", icc_profile=profile, dpi=(DPI, DPI))
    assert distance(sam.read_table(tmp_path).image(0), patches[0]) < 0.5
    style = sam.restain_files(tmp_path / f"a{source}", tmp_path / f"b{out}")
    with Image.open(tmp_path / f"b{out}") as result:
        assert result.info["icc_profile"] == profile and result.info["dpi"] == pytest.approx((DPI, DPI))
        assert distance(np.asarray(result)[..., order], translator(patches[0], style)) < (3 if out == ".jpg" else 1)


def test_a_turned_image_is_written_upright_with_its_other_exif_data(patches, tmp_path):
    exif = Image.Exif()
    exif.update({274: 6, 271: "Microscope"})
    Image.fromarray(patches[0][:64]).save(tmp_path / "a.jpg", exif=exif)
    sam.restain_files(tmp_path / "a.jpg", tmp_path / "b.jpg")
    with Image.open(tmp_path / "b.jpg") as result:
        assert result.size == (64, 96) and dict(result.getexif()) == {271: "Microscope"}


def test_masks_in_a_folder_are_copied_and_bad_files_are_named_together(patches, tmp_path, capsys):
    (folder := tmp_path / "in").mkdir()
    mask = Image.fromarray((patches[0, ..., 0] // 64).astype(np.uint8))
    mask.save(folder / "grey.png")
    mask.putpalette([0, 0, 0, 200, 30, 90, 120, 60, 180, 240, 150, 200])
    mask.save(folder / "palette.png")
    mask.convert("RGB").save(folder / "rgb.png")
    Image.fromarray(patches[0]).quantize().save(folder / "tissue.png")
    for name in ("a-cut.png", "z-cut.png"):
        (folder / name).write_bytes(png(patches[0])[:200])
    with pytest.raises(sam.InputError, match=r"(?s)2 of 6.*a-cut\.png is damaged.*z-cut\.png is damaged"):
        sam.restain_files(folder, tmp_path / "out")
    before, after = folder_contents(folder), folder_contents(tmp_path / "out")
    assert [name for name in before if before[name] == after.get(name)] == ["grey.png", "palette.png", "rgb.png"]
    assert Image.open(io.BytesIO(after["tissue.png"])).mode == "RGB" and "Copied 3 masks" in capsys.readouterr().err


def test_a_folder_takes_more_images_but_not_other_ones(tmp_path):
    first, out = write_images(tmp_path / "a/images", ["0.png", "1.png"]), tmp_path / "out"
    sam.restain_files(first, out)
    for other in (["0.png", "1.png"], ["5.png"]):
        with pytest.raises(sam.InputError, match="different data"):
            sam.restain_files(write_images(tmp_path / other[0] / "images", other, first_seed=7), out)
    sam.restain_files(write_images(first, ["2.png"], first_seed=2), out)
    sam.restain_files(first, tmp_path / "at-once")
    assert folder_contents(out) == folder_contents(tmp_path / "at-once")


def test_a_bag_that_grew_is_refused(tmp_path):
    bag = write_images(tmp_path / "bag", ["0.png"])
    for _ in range(2):
        sam.restain_files(bag, tmp_path / "out", bag=True)
    with pytest.raises(sam.InputError, match="different data"):
        sam.restain_files(write_images(bag, ["1.png"], first_seed=1), tmp_path / "out", bag=True)


def test_another_original_and_a_translator_are_not_replaced(translator, tmp_path):
    write_images(tmp_path, ["a.png", "b.png"])
    translator.save(tmp_path / "mine")
    before, style = folder_contents(tmp_path), tmp_path / "mine" / "translator.json"
    for out, options, cause in [
        ("b.png", {}, "--overwrite"),
        ("c.png", {"save_style": style}, "--overwrite"),
        ("c.png", {"save_style": style, "translator": tmp_path / "mine", "overwrite": True}, "the input"),
        ("b.png", {"like": tmp_path / "b.png", "overwrite": True}, "the input"),
    ]:
        with pytest.raises(sam.InputError, match=cause):
            sam.restain_files(tmp_path / "a.png", tmp_path / out, **options)
    assert folder_contents(tmp_path) == before
    for options in ({"overwrite": True}, {"seed": 1}):
        sam.restain_files(tmp_path / "a.png", tmp_path / "b.png", save_style=tmp_path / "style.json", **options)
    assert folder_contents(tmp_path)["b.png"] != before["b.png"]
