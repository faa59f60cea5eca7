"""Each promise here answers a way in which another stain augmenter fails silently."""

import pickle

import numpy as np
import pytest
import torch
from support.samples import shared
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

import styleaugmix as sam


def assert_glass_stays_glass(translator, glass):
    named = [translator.style_named(name) for name in translator.description.domains[::8]]
    for style in [*named, *translator.sample_styles(20), *(100 * torch.randn(20, len(named[0])))]:
        after = translator(glass, style).astype(float)
        assert np.abs(after - glass).mean((1, 2, 3)).max() < 25
        assert (np.ptp(after, axis=3) - np.ptp(glass, axis=3)).mean((1, 2)).max() < 10


def test_flat_greys_stay_glass_under_any_style(translator):
    assert_glass_stays_glass(
        translator, np.arange(215, 256, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((16, 16, 3), np.uint8)
    )


def test_the_empty_tiles_of_a_real_slide_stay_glass(translator):
    import openslide

    slide = openslide.OpenSlide(shared("slides/CMU-1-Small-Region.svs"))
    corners = [(x, y) for x in range(0, 1996, 224) for y in range(0, 2743, 224)]
    tiles = np.stack([np.asarray(slide.read_region(corner, 0, (224, 224)))[::2, ::2, :3] for corner in corners])
    empty = tiles[(tiles.min(3) > 215).mean((1, 2)) > 0.98]
    assert len(empty) > 30
    assert_glass_stays_glass(translator, empty)


def test_glass_beside_tissue_stays_glass(patches):
    images = patches.copy()
    images[:, :, :48] = 240
    after = sam.Restain()(images).astype(float)
    assert np.abs(after[:, :, :48] - 240).max() < 25
    assert np.abs(after - images)[:, :, 48:].mean() > 10


def test_a_tile_does_not_depend_on_its_batch_mates(translator, patches):
    styles = translator.sample_styles(8)
    with_glass = patches.copy()
    with_glass[1:] = 245
    alone = translator(patches[0], styles[0]).astype(int)
    assert np.abs(translator(with_glass, styles)[0] - alone).max() <= 1


def test_nothing_is_remembered_from_earlier_tiles(patches):
    used = sam.Restain()
    used(255 - patches[1])
    first, second = (
        restain(patches[0], generator=torch.Generator().manual_seed(3)) for restain in (used, sam.Restain())
    )
    assert np.array_equal(first, second)


def test_rgb_comes_back_as_rgb(translator, patches):
    """An image moved to its own style stays near itself, and far from its BGR twin."""
    after = translator(patches, translator.style_of(patches)).astype(float)
    assert np.abs(after - patches).mean() < 0.6 * np.abs(after - patches[..., ::-1]).mean()


def test_each_image_of_a_batch_gets_its_own_style(patches):
    assert len({image.tobytes() for image in sam.Restain()(patches[[0] * 16])}) == 16


def test_p_is_each_images_chance(patches):
    images = patches[[0] * 400, :8, :8]
    assert (sam.Restain(p=0.25)(images) != images).any((1, 2, 3)).mean() == pytest.approx(0.25, abs=0.07)


def test_strength_blends_linearly(translator, batch):
    images, styles = batch / 255, translator.sample_styles(8)
    halfway = (images + translator(images, styles)) / 2
    assert torch.allclose(translator(images, styles, strength=0.5), halfway, atol=1e-5)


def test_loading_and_a_given_generator_leave_the_global_one_alone(patches):
    state = torch.get_rng_state()
    sam.Restain()(patches, generator=torch.Generator().manual_seed(0))
    assert torch.equal(state, torch.get_rng_state())


def test_ranks_that_share_a_seed_draw_differently(patches, monkeypatch):
    def draw(rank):
        monkeypatch.setenv("RANK", rank)
        torch.manual_seed(0)
        return sam.Restain()(patches[0]).tobytes()

    assert draw("0") == draw("0") != draw("1")


class Repeated(Dataset):
    def __init__(self, image, transform):
        self.image, self.transform = image, transform

    def __len__(self):
        return 8

    def __getitem__(self, _):
        if isinstance(self.transform, torch.nn.Module):
            return self.transform(self.image)
        return self.transform(image=self.image)["image"]


def two_epochs(dataset, context="fork"):
    torch.manual_seed(5)
    loader = DataLoader(dataset, num_workers=2, multiprocessing_context=context)
    return [image.numpy().tobytes() for _ in range(2) for image in loader]


def albumentations_pipeline(**options):
    import albumentations

    from styleaugmix.albumentations import Restain

    return albumentations.Compose([Restain()], **options)


@pytest.mark.parametrize("make", [sam.Restain, albumentations_pipeline, lambda: albumentations_pipeline(seed=1)])
def test_draws_differ_across_workers_and_epochs_and_repeat_for_a_seed(patches, make):
    sam.Restain()(patches)  # so that forked workers inherit the compiled kernel
    draws = two_epochs(Repeated(patches[0], make()))
    assert len(set(draws)) == 16
    assert draws == two_epochs(Repeated(patches[0], make()))


def test_spawned_workers_draw_what_forked_ones_do(batch):
    def epoch(context):
        torch.manual_seed(5)
        loader = DataLoader(
            list(batch), num_workers=1, batch_size=None, collate_fn=sam.Restain(), multiprocessing_context=context
        )
        return torch.stack(list(loader))

    assert torch.equal(epoch("spawn"), epoch("fork"))


def test_albumentations_leaves_masks_alone_and_follows_its_seed(patches):
    mask = np.arange(96 * 96, dtype=np.int32).reshape(96, 96)
    first, second = (albumentations_pipeline(seed=1)(image=patches[0], mask=mask) for _ in range(2))
    assert np.array_equal(first["mask"], mask)
    assert np.array_equal(first["image"], second["image"]) and not np.array_equal(first["image"], patches[0])


def test_a_torchvision_sample_keeps_its_annotations(batch):
    target = {
        "mask": tv_tensors.Mask(torch.randint(3, (3, 96, 96), dtype=torch.uint8)),
        "boxes": tv_tensors.BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=(96, 96)),
        "label": 1,
    }
    for image in (tv_tensors.Image(batch[0]), batch[0]):
        result, passed = v2.Compose([v2.Identity(), sam.Restain()])(image, target)
        assert type(result) is type(image) and not torch.equal(result, image)
        assert all(passed[name] is target[name] for name in target)


def test_two_unmarked_images_are_not_guessed_at(batch):
    with pytest.raises(sam.InputError, match=r"tv_tensors\.Mask"):
        sam.Restain()(batch[0], batch[1])


def test_pickling_and_autocast_change_nothing(batch):
    def draw(restain):
        return restain(batch / 255, generator=torch.Generator().manual_seed(0))

    expected = draw(sam.Restain())
    assert torch.equal(draw(pickle.loads(pickle.dumps(sam.Restain()))), expected)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(draw(sam.Restain()), expected)


def test_a_compiled_network_trains_on_its_output(batch):
    network = torch.nn.Sequential(sam.Restain(), torch.nn.Conv2d(3, 2, 3))
    outputs = []
    for version in (network, torch.compile(network, backend="aot_eager")):
        torch.manual_seed(0)
        outputs.append(version(batch / 255))
        network.zero_grad()
        outputs[-1].sum().backward()
        assert [name for name, parameter in network.named_parameters() if parameter.grad is not None] == [
            "1.weight",
            "1.bias",
        ]
    assert torch.allclose(*outputs, atol=1e-4)


@pytest.mark.parametrize("options", [{"strength": 1.5}, {"p": -0.1}, {"strength": float("nan")}])
def test_shares_outside_0_to_1_are_refused(options):
    with pytest.raises(sam.InputError, match="0 to 1"):
        sam.Restain(**options)
