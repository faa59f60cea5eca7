"""`StyleAugMix` on whole samples. Each annotation is checked against where the pixels really went."""

from collections import OrderedDict, namedtuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms.v2.functional import convert_bounding_box_format

import styleaugmix as sam

WARP = sam.StyleAugMix(strength=0)
SIZES = st.sampled_from([(64, 64), (48, 80)])


def seeded(seed):
    return {"generator": torch.Generator().manual_seed(seed)}


@given(st.integers(0, 999), SIZES, st.sampled_from(["XYXY", "XYWH", "CXCYWH"]), st.sampled_from([None, 40]))
def test_boxes_stay_around_their_objects(seed, size, layout, crop):
    masks = torch.zeros(2, *size, dtype=torch.uint8)
    masks[0, 10:30, 22:44], masks[1, 20:, :36] = 1, 1
    boxes = tv_tensors.BoundingBoxes([[22.0, 10, 44, 30], [0, 20, 36, size[0]]], format="XYXY", canvas_size=size)
    target = {"boxes": convert_bounding_box_format(boxes, new_format=layout), "masks": tv_tensors.Mask(masks), "id": 7}
    image = masks[[0, 1, 1]].float()
    augment = sam.StyleAugMix(WARP.restain.translator, strength=0, shared_warp=False, crop=crop)
    for warped, moved in augment((image, target), **seeded(seed)):
        assert (moved["boxes"].format.name, moved["boxes"].canvas_size, moved["id"]) == (layout, warped.shape[1:], 7)
        found = convert_bounding_box_format(moved["boxes"], new_format="XYXY")
        for shapes in (warped[:2] > 0.5, moved["masks"]):
            assert (found - masks_to_boxes(shapes) - torch.tensor([0, 0, 1, 1])).abs().max() <= 0.75


@given(st.integers(0, 999), SIZES)
def test_keypoints_follow_their_pixels(seed, size):
    rows, columns = torch.meshgrid(torch.arange(size[0]), torch.arange(size[1]), indexing="ij")
    image = torch.stack([columns, rows, rows]) / 100  # each pixel says where it came from
    points = tv_tensors.KeyPoints([[[20.0, 15], [31, 30]]], canvas_size=size)
    (warped, moved), _ = WARP(image, points, **seeded(seed))
    places = (moved.as_subclass(torch.Tensor) + 0.5) / torch.tensor(size[::-1]) * 2 - 1
    origins = torch.nn.functional.grid_sample(warped[None], places[None], align_corners=False)[0, :2, 0].T
    assert isinstance(moved, tv_tensors.KeyPoints) and torch.allclose(100 * origins, points[0], atol=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_a_rotated_box_keeps_its_corners(seed):
    boxes = tv_tensors.BoundingBoxes([[32.0, 30, 16, 8, 30]], format="CXCYWHR", canvas_size=(64, 64))

    def corners(of):
        return convert_bounding_box_format(of, new_format="XYXYXYXY").as_subclass(torch.Tensor).view(4, 2)

    points = tv_tensors.KeyPoints(corners(boxes) - 0.5, canvas_size=(64, 64))
    (_, moved, expected), _ = WARP(torch.rand(3, 64, 64), boxes, points, **seeded(seed))
    assert torch.cdist(corners(moved), expected + 0.5).amin(0).max() < 0.05


def test_a_batch_with_a_list_of_targets_keeps_each_with_its_image():
    images = (torch.rand(2, 2, 4, 4) > 0.5).repeat_interleave(16, 2).repeat_interleave(16, 3)
    targets = [{"masks": tv_tensors.Mask(masks)} for masks in images]
    (warped, moved), _ = WARP(images[:, [0, 1, 1]].float(), targets)
    assert ((warped[:, :2] > 0.5) == torch.stack([each["masks"] for each in moved])).float().mean() > 0.99


def test_structure_and_labels_pass_through(batch):
    Sample = namedtuple("Sample", "pixels rest")
    labels, one_hot = torch.arange(8), torch.eye(8)[:, :4]
    first, second = sam.StyleAugMix()(Sample(batch, OrderedDict(label=labels, one_hot=one_hot, names=["a", None])))
    for view in (first, second):
        assert isinstance(view, Sample) and isinstance(view.rest, OrderedDict) and view.rest["names"] == ["a", None]
        assert view.rest["label"] is labels and view.rest["one_hot"] is one_hot
    assert not torch.equal(first.pixels, second.pixels)
    assert sam.StyleAugMix()(batch[0], 3)[1][1] == 3


def test_an_image_without_objects(batch):
    target = {
        "boxes": tv_tensors.BoundingBoxes(torch.empty(0, 4), format="XYXY", canvas_size=(96, 96)),
        "masks": tv_tensors.Mask(torch.empty(0, 96, 96)),
    }
    (_, moved), _ = WARP(batch[0], target)
    assert (moved["boxes"].shape, moved["masks"].shape) == ((0, 4), (0, 96, 96))


def test_plain_boxes_are_refused_and_not_left_behind(batch):
    with pytest.raises(sam.InputError, match=r"tv_tensors\.BoundingBoxes"):
        WARP({"image": batch[0], "boxes": torch.tensor([[1.0, 2, 30, 40]])})
