from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support.encoders import write_tiny_vit

import styleaugmix as sam
from styleaugmix.training.methods import METHODS

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("module_device", ["cpu", "cuda"])
@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_a_gpu_gives_the_cpus_colours(batch, module_device, scale):
    expected = sam.Restain()(batch * scale, generator=torch.Generator().manual_seed(0))
    result = sam.Restain().to(module_device)((batch * scale).cuda(), generator=torch.Generator().manual_seed(0))
    assert result.is_cuda and result.dtype == expected.dtype
    assert (result.cpu().float() - expected).abs().max() <= scale


@pytest.mark.parametrize(("dtype", "white"), [(torch.uint16, 65535), (torch.float16, 1), (torch.float64, 1)])
def test_other_types_and_a_new_thread_on_a_stream_of_its_own(translator, batch, dtype, white):
    images, styles = (batch / 255 * white).to(dtype), translator.sample_styles(len(batch))

    def restain():
        with torch.cuda.stream(torch.cuda.Stream()):
            return translator(images.cuda()[..., 1::2], styles).cpu()

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(restain).result()
    assert result.dtype == dtype
    assert (result.float() - translator(images[..., 1::2], styles).float()).abs().max() <= 2e-3 * white


def test_views_and_masks_stay_on_the_gpu_and_repeat_for_a_seed(batch):
    def views():
        generator = torch.Generator("cuda").manual_seed(0)
        with torch.autocast("cuda"):
            return sam.StyleAugMix().cuda()(batch.cuda(), masks=batch[:, 0].long().cuda(), generator=generator)

    (images, masks), (other, _) = views()
    assert images.is_cuda and masks.is_cuda and not torch.equal(images, other)
    assert torch.equal(images, views()[0][0])


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_the_host_never_waits_so_the_method_can_be_captured_in_a_graph(batch, scale):
    augment, images, graph = sam.StyleAugMix(p=0.9).cuda(), (batch * scale).cuda(), torch.cuda.CUDAGraph()
    augment(images, images[:, 0])
    with torch.cuda.graph(graph):
        (first, _), _ = augment(images, images[:, 0])
    graph.replay()
    earlier = first.clone()
    graph.replay()
    assert not torch.equal(earlier, first) and abs(first.float().mean() - images.float().mean()) < 60 * scale


def test_floats_out_of_range_are_never_restained_as_if_they_were_sound(batch):
    restain = sam.Restain().cuda()
    restain(batch.cuda() / 255)
    assert restain(batch.cuda().float()).isnan().all()


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_what_trains_on_a_gpu_runs_on_the_cpu(manifest, patches, tmp_path, preset):
    options = {"preset": preset, "width": 0.25, "perceptual_weight": 0, "steps": 12, "holdout": "violet"}
    translator = sam.train_translator(manifest, tmp_path / "translator", **options)
    assert not np.array_equal(sam.Restain(translator)(patches), patches)
    run = sam.train_classifier(manifest, tmp_path / "run", translator=translator, holdout="violet", steps=12)
    assert sam.Classifier.load(run.folder)(torch.rand(2, 3, 32, 32)).isfinite().all()


@pytest.mark.parametrize("choice", [*METHODS, "lora", "head", "all"])
def test_a_gpu_and_the_cpu_score_a_gpus_run_alike(manifest, tmp_path, choice):
    options = {"method": choice, "translator_steps": 2}
    if choice not in METHODS:
        options = {"backbone": write_tiny_vit(tmp_path / "tiny"), "adapt": choice}
    run = sam.train_classifier(manifest, tmp_path / "run", holdout="violet", steps=30, device="cuda", **options)
    on_gpu, on_cpu = (sam.predict(run.folder, manifest, device=name)["score_tumour"] for name in ("cuda", "cpu"))
    assert np.ptp(on_cpu) > 0 and np.allclose(on_gpu, on_cpu, atol=0.05)


def test_an_encoder_is_tuned_audited_and_embeds_on_a_gpu(manifest, tmp_path):
    tuning = sam.tune_encoder(write_tiny_vit(tmp_path / "tiny"), manifest, tmp_path / "tuned", steps=60, device="cuda")
    assert tuning.after.feature_shift < tuning.before.feature_shift
    on_gpu, on_cpu = (sam.audit(tmp_path / "tuned", manifest, tmp_path / name, device=name) for name in ("cuda", "cpu"))
    assert on_gpu.feature_shift == pytest.approx(on_cpu.feature_shift, rel=0.2)
    embedded = sam.embed(tmp_path / "tuned", manifest, tmp_path / "features", copies=1, device="cuda")
    assert sum(embedded.slides.values()) == 96
