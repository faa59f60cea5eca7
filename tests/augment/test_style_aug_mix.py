import math

import numpy as np
import pytest
import torch
from PIL import Image

import styleaugmix as sam


def test_views_get_independent_warps_and_styles(batch):
    assert all(not torch.equal(a, b) for a, b in zip(*sam.StyleAugMix(strength=0)(batch), strict=True))
    assert torch.equal(*sam.StyleAugMix(strength=0, shared_warp=True)(batch))
    assert all(not torch.equal(a, b) for a, b in zip(*sam.StyleAugMix(shared_warp=True)(batch), strict=True))


def test_warps_cover_the_eight_symmetries_and_keep_the_labelled_centre():
    ramp = torch.arange(96) / 95
    centre = torch.nn.functional.pad(torch.ones(32, 32), (32,) * 4)
    views, _ = sam.StyleAugMix(strength=0)(
        torch.stack([ramp.expand(96, 96), ramp[:, None].expand(96, 96), centre]).expand(200, -1, -1, -1)
    )
    across, down = (views[:, :2, 48, 60] - views[:, :2, 48, 36]), (views[:, :2, 60, 48] - views[:, :2, 36, 48])
    assert len((torch.cat([across, down], 1) * 4).round().unique(dim=0)) == 8
    assert views[:, 2, 48, 48].min() > 0.99
    assert views[:, 2].sum((1, 2)).min() > 0.95 * 32 * 32


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.uint16, torch.float32])
@pytest.mark.parametrize("shared_warp", [None, False])
def test_masks_move_with_their_images(dtype, shared_warp):
    masks = (torch.rand(4, 6, 9) > 0.5).repeat_interleave(16, 1).repeat_interleave(16, 2)
    views = sam.StyleAugMix(strength=0, shared_warp=shared_warp)(
        masks[:, None].expand(-1, 3, -1, -1).float(), masks=masks.to(dtype)
    )
    for images, warped in views:
        assert (warped.dtype, warped.shape) == (dtype, masks.shape)
        assert ((images[:, 0] > 0.5) == warped.bool()).float().mean() > 0.995
    assert torch.equal(views[0][1], views[1][1]) == (shared_warp is None)


def test_mask_values_are_copied_exactly(batch):
    masks = torch.randint(2, (8, 2, 96, 96)) * (2**40 + 1) - 100
    (_, warped), _ = sam.StyleAugMix()(batch, masks=masks)
    assert warped.unique().tolist() == [-100, 2**40 - 99]


@pytest.mark.parametrize("mode", ["L", "P", "I", "RGB", "1"])
def test_pil_and_numpy_masks_agree(patches, mode):
    mask = Image.fromarray(patches[0]).convert(mode)
    (_, from_pil), _ = sam.StyleAugMix()(Image.fromarray(patches[0]), mask, generator=torch.Generator().manual_seed(0))
    (_, from_array), _ = sam.StyleAugMix()(patches[0], np.asarray(mask), generator=torch.Generator().manual_seed(0))
    assert from_pil.mode == mode and np.array_equal(from_pil, from_array)


def test_masks_of_another_size_are_refused(batch):
    with pytest.raises(sam.InputError, match="own height and width"):
        sam.StyleAugMix()(batch, masks=torch.zeros(8, 48, 48))


P, Q = [0.8, 0.2], [0.4, 0.6]
JS = (0.8 * math.log(0.8 / 0.6) + 0.2 * math.log(0.2 / 0.4) + 0.4 * math.log(0.4 / 0.6) + 0.6 * math.log(0.6 / 0.4)) / 2
CE = [-(math.log(0.8) + math.log(0.4)) / 2, -(math.log(0.2) + math.log(0.6)) / 2]


def test_the_loss_is_mean_cross_entropy_plus_jensen_shannon():
    loss = sam.consistency_loss(torch.tensor([P]).log(), torch.tensor([Q]).log(), torch.tensor([0]), weight=12)
    assert loss.item() == pytest.approx(CE[0] + 12 * JS, rel=1e-5)


def test_per_pixel_loss_with_class_weights_and_an_ignored_index():
    first, second = (torch.tensor([x, x, y]).log().T.reshape(1, 2, 1, 3) for x, y in ((P, [1e-6, 1]), (Q, [1, 1e-6])))
    loss = sam.consistency_loss(
        first, second, torch.tensor([[[0, 1, 255]]]), 2, class_weights=torch.tensor([1.0, 3.0]), ignore_index=255
    )
    assert loss.item() == pytest.approx((CE[0] + 3 * CE[1]) / 4 + 2 * JS, rel=1e-5)


def test_the_loss_stays_finite_at_the_extremes():
    logits = torch.tensor([[6e4, -6e4]], dtype=torch.float16, requires_grad=True)
    losses = [
        sam.consistency_loss(logits, -logits, torch.tensor([label]), weight)
        for label, weight in ((0, 0), (0, 1000), (-100, 1))
    ]
    sum(losses).backward()
    assert (losses[1] - losses[0]).item() == pytest.approx(1000 * math.log(2), rel=1e-3)
    assert losses[2] == 0 and logits.grad.isfinite().all()


def test_logits_that_do_not_fit_the_labels_are_refused():
    with pytest.raises(sam.InputError, match="NxC"):
        sam.consistency_loss(torch.zeros(4, 2), torch.zeros(4, 2), torch.zeros(4, 1, dtype=torch.long))
    with pytest.raises(sam.InputError, match="two or more classes"):
        sam.consistency_loss(torch.zeros(4, 1), torch.zeros(4, 1), torch.zeros(4, dtype=torch.long))
