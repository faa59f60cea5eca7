import numpy as np
import pytest
import torch

import styleaugmix as sam

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("module_device", ["cpu", "cuda"])
@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_a_gpu_gives_the_cpus_colours(batch, module_device, scale):
    expected = sam.Restain()(batch * scale, generator=torch.Generator().manual_seed(0))
    result = sam.Restain().to(module_device)((batch * scale).cuda(), generator=torch.Generator().manual_seed(0))
    assert result.is_cuda and result.dtype == expected.dtype
    assert (result.cpu().float() - expected).abs().max() <= scale


def test_views_and_masks_stay_on_the_gpu_and_repeat_for_a_seed(batch):
    def views():
        generator = torch.Generator("cuda").manual_seed(0)
        with torch.autocast("cuda"):
            return sam.StyleAugMix().cuda()(batch.cuda(), masks=batch[:, 0].long().cuda(), generator=generator)

    (images, masks), (other, _) = views()
    assert images.is_cuda and masks.is_cuda and not torch.equal(images, other)
    assert torch.equal(images, views()[0][0])


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_what_trains_on_a_gpu_runs_on_the_cpu(manifest, patches, tmp_path, preset):
    options = {"preset": preset, "width": 0.25, "perceptual_weight": 0, "steps": 12, "holdout": "violet"}
    translator = sam.train_translator(manifest, tmp_path / "translator", **options)
    assert not np.array_equal(sam.Restain(translator)(patches), patches)
    run = sam.train_classifier(manifest, tmp_path / "run", translator=translator, holdout="violet", steps=12)
    assert sam.Classifier.load(run.folder)(torch.rand(2, 3, 32, 32)).isfinite().all()
