"""What the compact generator promises by its form, so for wild styles and wild weights as well as for trained ones."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import styleaugmix as sam

LUMA = np.array([0.299, 0.587, 0.114])
SHIPPED = sam.Translator.load()


@st.composite
def any_restaining(draw):
    """A function of images, with a style, weights and a source that are anything from usual to absurd."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 9999)))
    wildness, translator = draw(st.sampled_from([0, 0.1, 1, 100])), copy.deepcopy(SHIPPED)
    for weight in translator.parameters():
        weight += wildness * torch.randn(weight.shape, generator=generator)
    style = translator.sample_styles(1, generator=generator)
    style += wildness * torch.randn(style.shape, generator=generator)
    low, high = torch.rand(2, 3, 1, 1, generator=generator)
    source = low.lerp(high, torch.rand(3, 24, 24, generator=generator)) if draw(st.booleans()) else None
    return lambda images: translator(images, style, source=source)


def colours(low, high, seed=0):
    return np.random.default_rng(seed).integers(low, high + 1, (64, 64, 3)).astype(np.uint8)


@given(any_restaining())
def test_nothing_clips(restain):
    image = colours(16, 239)
    image[:2, :4] = np.array(np.meshgrid(*[[16, 239]] * 3)).reshape(3, 2, 4).transpose(1, 2, 0)
    after = restain(image)
    assert after.min() >= 3 and after.max() <= 252


@given(any_restaining())
def test_glass_moves_by_at_most_18_levels_and_is_hardly_tinted(restain):
    glass = (colours(215, 247)[:, :, :1] + 4 * colours(0, 2, seed=1)).astype(int)
    after = restain(np.hstack([glass.astype(np.uint8), colours(40, 200)]))[:, :64].astype(int)
    assert np.abs(after - glass).max() <= 18
    assert (np.ptp(after, axis=2) - np.ptp(glass, axis=2)).max() <= 6


@given(any_restaining())
def test_black_stays_as_it_is(restain):
    image = np.hstack([colours(0, 4), colours(40, 200)])
    assert np.array_equal(restain(image)[:, :64], image[:, :64])


@given(any_restaining(), st.sampled_from([(1, 1, 1), (0.65, 0.7, 0.29), (0.07, 0.99, 0.11), (0.15, 0.84, 0.6)]))
def test_more_stain_is_always_darker_and_never_by_a_jump(restain, stain):
    ramp = np.exp(-np.linspace(0, 4, 1500)[None, :, None] * stain)
    before, after = np.diff(ramp[0] @ LUMA), np.diff(restain(ramp)[0] @ LUMA)
    assert after.max() < 2e-5
    assert np.abs(after).max() < 12 * np.abs(before).max()


def test_a_far_denser_target_makes_no_threshold_beside_the_glass(translator):
    ramp = np.exp(-np.linspace(0, 4, 1500)[None, :, None] * (0.07, 0.99, 0.11))
    style = translator.style_of(ramp)
    style[1] += 20
    before, after = np.diff(ramp[0] @ LUMA), np.diff(translator(ramp, style)[0] @ LUMA)
    assert np.abs(after).max() < 12 * np.abs(before).max()


@pytest.mark.parametrize("colour", [(0, 0, 0), (175, 35, 45), (30, 65, 165), (30, 115, 80), (35, 35, 38)])
def test_padding_blood_and_pen_have_no_say(translator, patches, colour):
    beside = np.concatenate([patches, np.full((8, 96, 36, 3), colour, np.uint8)], 2)
    styles = translator.sample_styles(8)
    moved = np.abs(translator(beside, styles)[:, :, :96].astype(int) - translator(patches, styles))
    assert moved.mean() < (0.3 if colour == (0, 0, 0) else 1)


def test_transparent_padding_stays_and_has_no_say(translator, patches):
    image = np.dstack([np.hstack([patches[0], 255 - patches[1]]), np.repeat([[255, 0]] * 96, 96, 1)]).astype(np.uint8)
    after = translator(image, style := translator.sample_styles(1))
    assert np.array_equal(after[:, 96:], image[:, 96:])
    assert np.abs(after[:, :96, :3].astype(int) - translator(patches[0], style)).mean() < 0.3


def test_blood_stays_red_under_random_styles(patches):
    images = patches[[0] * 200]
    images[:, :24] = (175, 35, 45)
    red, green, blue = sam.Restain()(images)[:, 10, 10].astype(int).T
    assert (red > blue).all() and (red > green + 30).all()


def test_random_styles_are_neither_olive_nor_electric(patches):
    images = patches[np.arange(400) % 8]
    red, green, blue = sam.Restain()(images).mean((1, 2)).T
    assert (green < (red + blue) / 2 - 3).all() and (blue < 1.6 * red).all()
    assert np.ptp(red - blue) > 50 and np.ptp(green) > 70
