import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors

import styleaugmix as sam
from styleaugmix.datasets.synthetic import HOSPITALS, Hospital, synthetic_patch

PALE = Hospital((0.35, 0.5, 0.28), (0.04, 0.26, 0.14), (246, 244, 243), 0.45)
# No slide that trained the shipped translator is this brown.
ODD = Hospital((0.8, 1.2, 1.1), (0.2, 0.5, 0.55), (240, 238, 236), 0.45)


def scan(hospital):
    """One field, as a hospital would show it."""
    return synthetic_patch(hospital, True, np.random.default_rng(3), 128)


def distance(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("hospital", [*HOSPITALS.values(), PALE])
def test_an_image_normalised_to_itself_is_unchanged(hospital):
    assert np.array_equal(sam.StainNormalizer(scan(hospital))(scan(hospital)), scan(hospital))


@pytest.mark.parametrize(
    ("source", "reference"),
    [(HOSPITALS["rose"], HOSPITALS["violet"]), (PALE, HOSPITALS["rose"]), (HOSPITALS["rose"], PALE), (PALE, ODD)],
)
def test_one_field_from_two_hospitals_comes_to_match(source, reference):
    image, wanted = scan(source), scan(reference)
    assert distance(image, wanted) > 20
    assert distance(sam.StainNormalizer(wanted)(image), wanted) < 5


def test_it_is_the_same_in_either_mode_and_after_pickling_and_casting(patches, batch):
    normalise = sam.StainNormalizer(Image.fromarray(scan(ODD)))
    expected = normalise(patches)
    assert distance(expected, patches) > 10
    assert np.array_equal(pickle.loads(pickle.dumps(normalise)).half().eval()(patches), expected)
    assert distance((normalise(batch / 255) * 255).round().permute(0, 2, 3, 1).numpy(), expected) < 0.01
    assert not normalise.state_dict()


def test_a_sample_keeps_its_annotations(batch):
    sample = {"image": tv_tensors.Image(batch[0]), "mask": tv_tensors.Mask(batch[1]), "label": 1}
    normalise = sam.StainNormalizer(scan(ODD))
    result = normalise(sample)
    assert result["mask"] is sample["mask"] and torch.equal(result["image"], normalise(batch[0]))


def test_tiles_with_one_source_and_a_tiled_reference_give_the_whole_image(translator):
    image, reference = scan(PALE)[:96, :96], scan(ODD)[:96, :96]
    whole = sam.StainNormalizer(reference)(image)
    by_tiles = sam.StainNormalizer(np.stack(np.split(reference, 4)))(np.stack(np.split(image, 4)), source=image)
    assert distance(np.vstack(by_tiles), whole) < 0.05
    assert np.array_equal(sam.StainNormalizer(translator.style_of(reference))(image), whole)


@pytest.mark.parametrize("colour", [(255, 255, 255), (243, 232, 240), (190, 190, 190), (0, 0, 0)])
def test_a_blank_reference_is_refused(colour):
    blank = (colour + np.random.default_rng(0).normal(0, 1.5, (96, 96, 3))).clip(0, 255).astype(np.uint8)
    with pytest.raises(sam.InputError, match="blank"):
        sam.StainNormalizer(blank)


def test_it_compiles_as_one_graph(batch):
    normalise = sam.StainNormalizer(scan(ODD))
    compiled = torch.compile(normalise, fullgraph=True, backend="aot_eager")
    assert (compiled(batch).int() - normalise(batch)).abs().max() <= 1
