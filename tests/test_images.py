"""The image contract, through `Restain`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import styleaugmix as sam

RESTAIN = sam.Restain()
WHITES = {"uint8": 255, "uint16": 65535, "float16": 1, "float32": 1, "float64": 1}


@st.composite
def arrays(draw):
    leading = draw(st.sampled_from([(), (0,), (1,), (3,)]))
    shape = (*leading, draw(st.integers(1, 40)), draw(st.integers(1, 40)), draw(st.sampled_from([3, 4])))
    dtype = draw(st.sampled_from(list(WHITES)))
    unit = np.random.default_rng(draw(st.integers(0, 99))).random(shape)
    unit = draw(st.sampled_from([unit, unit * 0, unit * 0 + 1]))
    return (unit * WHITES[dtype]).astype(dtype)


@given(arrays(), st.booleans(), st.sampled_from([1.0, 0.5]))
def test_what_comes_out_is_like_what_went_in(array, as_tensor, p):
    kept = array.copy()
    images = torch.from_numpy(array).movedim(-1, -3) if as_tensor else array
    result = sam.Restain(RESTAIN.translator, p=p)(images)
    assert (type(result), result.dtype, result.shape) == (type(images), images.dtype, images.shape)
    result = result.movedim(-3, -1).numpy() if as_tensor else result
    assert np.array_equal(array, kept) and not np.shares_memory(array, result)
    assert np.array_equal(result[..., 3:], array[..., 3:])
    assert ((result >= 0) & (result <= WHITES[array.dtype.name])).all()


@given(arrays())
def test_strength_zero_is_the_identity(array):
    assert np.array_equal(sam.Restain(RESTAIN.translator, strength=0)(array), array)


@given(arrays())
def test_both_views_keep_the_type_and_shape(array):
    for view in sam.StyleAugMix(RESTAIN.translator)(array):
        assert (view.dtype, view.shape) == (array.dtype, array.shape)


@pytest.mark.parametrize(
    ("convert", "back"),
    [
        (Image.fromarray, np.asarray),
        (lambda x: x.astype(np.uint16) * 257, lambda y: y / 257),
        (lambda x: x / 255, lambda y: y * 255),
        (lambda x: np.asarray(Image.fromarray(x)), np.asarray),  # read-only
        (lambda x: np.asfortranarray(x), np.asarray),
        (lambda x: x[::-1].copy()[::-1], np.asarray),
        (lambda x: torch.tensor(x).permute(2, 0, 1).contiguous(), lambda y: y.permute(1, 2, 0).numpy()),
        (
            lambda x: (torch.tensor(x).permute(2, 0, 1) / 255).requires_grad_(),
            lambda y: y.detach().permute(1, 2, 0).numpy() * 255,
        ),
    ],
)
def test_every_form_of_an_image_gets_the_same_colours(patches, convert, back):
    expected = RESTAIN(patches[0], generator=torch.Generator().manual_seed(1)).astype(float)
    result = back(RESTAIN(convert(patches[0]), generator=torch.Generator().manual_seed(1)))
    assert np.abs(expected - patches[0]).mean() > 5
    assert np.abs(result - expected).max() <= 1


@pytest.mark.parametrize(("mode", "result_mode"), [("RGB", "RGB"), ("RGBA", "RGBA"), ("P", "RGB"), ("CMYK", "RGB")])
def test_pil_modes(patches, mode, result_mode):
    result = RESTAIN(Image.fromarray(patches[0]).resize((131, 97)).convert(mode))
    assert (result.mode, result.size) == (result_mode, (131, 97))


@pytest.mark.parametrize(
    ("images", "remedy"),
    [
        (np.zeros((9, 9), np.uint8), "RGB original"),
        (torch.zeros(2, 1, 9, 9), "RGB original"),
        (Image.new("L", (9, 9)), "RGB original"),
        (np.full((9, 9, 3), 200.0), "Divide by 255"),
        (torch.full((3, 9, 9), -1.2), "normalise afterwards"),
        (torch.full((3, 9, 9), torch.nan), "NaN"),
        (np.zeros((3, 9, 9), np.uint8), "HWC"),
        (torch.zeros(9, 9, 3), "CHW"),
        (torch.zeros(2, 2, 3, 9, 9), "CHW"),
        (np.zeros((9, 9, 3), np.int64), "uint8"),
        (np.broadcast_to(np.uint8(0), (30_000, 30_000, 3)), "limit"),
        ("slide.png", "Open files"),
    ],
)
def test_bad_images_are_refused_with_the_remedy(images, remedy):
    with pytest.raises(sam.InputError, match=remedy) as caught:
        RESTAIN(images)
    assert isinstance(caught.value, ValueError)
