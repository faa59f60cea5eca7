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
