"""The transforms inside other people's models, pipelines and processes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import styleaugmix as sam


def drawn(transform, images):
    result = transform(images, generator=torch.Generator().manual_seed(0))
    return torch.cat(result) if isinstance(result, tuple) else result


def zero(module):
    for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
        tensor.data.zero_()


@pytest.mark.parametrize("kind", [sam.Restain, sam.StyleAugMix])
@pytest.mark.parametrize(
    "handle",
    [
        lambda model: model.apply(zero),
        lambda model: [zero(module) for module in model.modules()],
        lambda model: model.bfloat16(),
        lambda model: model.to("meta").to_empty(device="cpu"),
        lambda model: model.requires_grad_(True),
    ],
)
def test_what_is_done_to_a_model_leaves_its_translator_alone(batch, kind, handle):
    model = nn.ModuleDict({"augment": kind(), "layer": nn.Linear(1, 1)})
    expected = drawn(model["augment"], batch / 255)
    handle(model)
    result = drawn(model["augment"], batch / 255)
    assert torch.equal(result, expected) and not result.requires_grad
    assert list(model.state_dict()) == ["layer.weight", "layer.bias"]


def test_the_translator_follows_its_model_to_a_device_and_the_callers_own_stays(translator):
    restain = nn.Sequential(sam.Restain(translator)).to("meta")[0]
    assert restain.translator.domain_weights.is_meta and translator.domain_weights.is_cpu


def test_evaluation_mode_passes_images_through(batch):
    model = nn.Sequential(sam.Restain(), sam.StyleAugMix()).eval()
    assert all(torch.equal(view, batch) for view in model(batch))
    assert not torch.equal(model.train()[0](batch), batch)


def test_floats_that_overshoot_after_a_bicubic_resize_are_accepted():
    resized = F.interpolate((torch.rand(2, 3, 16, 16) > 0.5).float(), scale_factor=1.5, mode="bicubic")
    resized = resized.clamp(-0.2, 1.2)
    assert resized.min() < -0.05 and resized.max() > 1.05
    assert torch.equal(drawn(sam.Restain(), resized), drawn(sam.Restain(), resized.clamp(0, 1)))


def test_monais_tensors_keep_their_metadata_and_labels_move_with_images(batch):
    from monai.data import MetaTensor

    image = MetaTensor(batch[0] / 255, meta={"filename_or_obj": "a.png"}, applied_operations=[{"class": "Flip"}])
    sample = {"image": image, "label": MetaTensor((image[:1] > 0.7).as_tensor().float(), meta={"organ": "colon"})}
    view = sam.StyleAugMix(strength=0)(sample)[0]
    for result in (sam.Restain()(sample)["image"], view["image"]):
        assert (result.meta["filename_or_obj"], result.applied_operations) == ("a.png", [{"class": "Flip"}])
        assert result.meta is not image.meta
    assert view["label"].meta["organ"] == "colon"
    assert ((view["image"][:1] > 0.7) == view["label"].bool()).float().mean() > 0.9


def test_numpy_numbers_serve_as_settings(batch, manifest, tmp_path):
    assert torch.equal(drawn(sam.Restain(strength=np.float32(0.5)), batch), drawn(sam.Restain(strength=0.5), batch))
    options = {"steps": np.int64(1), "learning_rate": np.float32(0.5), "two_views": np.False_, "size": np.int32(16)}
    settings = sam.train_classifier(manifest, tmp_path, method=np.str_("erm"), **options).description.settings
    assert (settings.steps, settings.learning_rate, settings.two_views, settings.size) == (1, 0.5, False, (16, 16))


ADAPTER = """
import albumentations as A, numpy as np, torch
from styleaugmix.albumentations import Restain

image = np.random.default_rng(0).integers(60, 200, (8, 8, 3), np.uint8)
def outcomes(*steps):
    pipeline = A.Compose(steps, seed=1)
    return [pipeline(image=image)["image"] for _ in range(400)]

either = outcomes(A.OneOf([Restain(p=0.25), A.InvertImg(p=0.75)], p=1))
alone = outcomes(Restain(p=0.25))
assert np.array_equal(alone, outcomes(Restain(p=0.25)))
print(sum((each == image).all() for each in either), sum((each == 255 - image).all() for each in either))
print(sum((each == image).all() for each in alone), len({each.tobytes() for each in alone}), A.__version__)
"""


@pytest.mark.parametrize("line", ["albumentations", "albumentationsx"])
def test_p_is_a_weight_in_one_of_and_a_chance_elsewhere(line):
    # AlbumentationsX installs under the same name, so `make test` keeps it in a folder of its own.
    folder = Path(sys.prefix, line)
    if line == "albumentationsx" and not folder.exists():
        pytest.skip("AlbumentationsX is not installed beside this environment")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": path, "ALBUMENTATIONS_NO_TELEMETRY": "1", "ALBUMENTATIONS_OFFLINE": "1"}
    *counts, version = subprocess.check_output([sys.executable, "-c", ADAPTER], env=os.environ | variables).split()
    untouched, inverted, skipped, distinct = map(int, counts)
    assert version.startswith(b"2.0.") == (line == "albumentations")
    assert untouched == 0 and 270 < inverted < 330 and 270 < skipped < 330 and distinct == 401 - skipped


HOST = """
import sys, numpy, torch, styleaugmix as sam
sam.StyleAugMix()(sam.Restain()(numpy.full((8, 8, 3), 99, "uint8")))
layers = {name.split(".")[1] for name in sys.modules if name.startswith("styleaugmix.")}
print(layers == {"core", "translator", "augment"})
print(not {"pyarrow", "timm", "accelerate"} & set(sys.modules))

state, threads = torch.get_rng_state(), torch.get_num_threads()
sam.train_classifier(sys.argv[1], sys.argv[2], steps=1)
sam.predict(sys.argv[2], sys.argv[1])
print(torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads())

import accelerate, psutil
before = psutil.Process().memory_info().rss
torch.ones(100_000_000).sum()
print(psutil.Process().memory_info().rss - before < 100_000_000)
print(accelerate.Accelerator(mixed_precision="bf16").mixed_precision == "bf16")
"""


def test_restaining_loads_little_and_a_call_leaves_the_process_as_it_found_it(manifest, tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", HOST, manifest, tmp_path], text=True)
    assert printed.split() == ["True"] * 5
