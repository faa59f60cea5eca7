import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from support.encoders import TINY_VIT, scrambled, write_timm, write_tiny_vit

import styleaugmix as sam
from styleaugmix.models.encoders.lora import add_lora, merge_lora
from styleaugmix.models.encoders.names import is_encoder

MEAN, STD = torch.tensor([0.6, 0.5, 0.4])[:, None, None], torch.tensor([0.2, 0.3, 0.4])[:, None, None]


@pytest.fixture
def folder(tmp_path):
    return write_tiny_vit(tmp_path / "tiny")


def change_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_every_kind_of_image_gives_the_same_features(folder, patches, batch):
    encoder = sam.Encoder.load(folder)
    expected = encoder(batch)
    assert expected.shape == (8, encoder.width) and not expected.requires_grad
    with_alpha = np.concatenate([patches, np.full_like(patches[..., :1], 255)], 3)
    for images in (patches, patches / 255, patches.astype("uint16") * 257, batch / 255, with_alpha, list(patches)):
        torch.testing.assert_close(encoder(images), expected, atol=1e-4, rtol=0)
    for image in (Image.fromarray(patches[0]), patches[0], batch[0]):
        torch.testing.assert_close(encoder(image), expected[:1], atol=1e-4, rtol=0)
    torch.testing.assert_close(encoder(batch.repeat(40, 1, 1, 1))[-8:], expected, atol=1e-4, rtol=0)
    assert encoder([patches[0, :50, :31], patches[1]]).shape == (2, 48) and encoder(batch[:0]).shape == (0, 48)
    assert torch.cosine_similarity(encoder.fast_features(batch), expected).min() > 0.999
    with pytest.raises(sam.InputError, match="0 to 1"):
        encoder(batch.float())


@pytest.mark.parametrize(("architecture", "unstated"), [("test_vit", {"img_size": 224}), ("test_resnet", {})])
def test_a_timm_model_keeps_its_statistics_and_loses_only_its_head(architecture, unstated, tmp_path):
    model, images = write_timm(tmp_path / "model", architecture, unstated), torch.rand(2, 3, 224, 224)
    expected = model.forward_head(model.forward_features((images - MEAN) / STD), pre_logits=True)
    torch.testing.assert_close(sam.Encoder.load(f"local-dir:{tmp_path / 'model'}")(images), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["vit", "resnet", "dinov2"])
def test_a_transformers_classifier_gives_what_its_head_took(kind, tmp_path):
    import transformers

    vit = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 32], "depths": [1, 1]} if kind == "resnet" else vit
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = scrambled(transformers.AutoModelForImageClassification.from_config(config))
    model.save_pretrained(tmp_path / "model", max_shard_size="20KB")
    stated = {"size": {"shortest_edge": 32}, "image_mean": [0.6, 0.5, 0.4], "image_std": [0.2, 0.3, 0.4]}
    (tmp_path / "model" / "preprocessor_config.json").write_text(json.dumps(stated))
    images, encoder = torch.rand(2, 3, 32, 32), sam.Encoder.load(tmp_path / "model")
    features = sam.Encoder.load(encoder, pooling="cls+mean" if kind == "dinov2" else None)(images)
    torch.testing.assert_close(model.classifier(features), model((images - MEAN) / STD).logits, atol=1e-4, rtol=0)

    sam.Encoder.load(encoder, size=48).save(tmp_path / "saved")
    assert torch.equal(sam.Encoder.load(tmp_path / "saved")(images), sam.Encoder.load(encoder, size=48)(images))
    change_config(tmp_path / "model", num_hidden_layers=2, depths=[1, 2])
    with pytest.raises(sam.InputError, match="missing"):
        sam.Encoder.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("unstated", "stated", "fault"),
    [({"init_values": 1e-5}, {}, r"4 unused \(blocks.0.ls1"), ({}, {"reg_tokens": 4}, r"1 missing \(reg_token")],
)
def test_a_weight_that_is_unused_or_missing_is_an_error(unstated, stated, fault, tmp_path):
    write_timm(tmp_path / "model", unstated=unstated, **TINY_VIT)
    change_config(tmp_path / "model", model_args=TINY_VIT | stated)
    with pytest.raises(sam.InputError, match=fault):
        sam.Encoder.load(tmp_path / "model")


def test_a_saved_encoder_reloads_after_a_move_and_notices_other_weights(folder, batch, tmp_path):
    encoder = sam.Encoder.load(folder, size=48, pooling="cls+mean")
    encoder.save(tmp_path / "saved")
    moved = (tmp_path / "saved").rename(tmp_path / "uni")  # whose recipe must not take over
    loaded = sam.Encoder.load(moved)
    assert torch.equal(loaded(batch), encoder(batch)) and loaded.width == 96
    assert loaded.fingerprint == encoder.fingerprint != sam.Encoder.load(moved, size=32).fingerprint
    shutil.copy(folder / "model.safetensors", moved)
    with pytest.raises(sam.InputError, match="checksum"):
        sam.Encoder.load(moved)


def test_a_pickle_is_not_opened_and_the_advice_works(folder, batch):
    expected = sam.Encoder.load(folder)(batch)
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(sam.InputError, match="pickles") as refusal:
        sam.Encoder.load(folder)
    subprocess.run([sys.executable, "-c", str(refusal.value).split('"')[-2]], cwd=folder, check=True)
    assert torch.equal(sam.Encoder.load(folder)(batch), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"auto_map": {"AutoModel": "code.Model"}}, "never run here"),
        ({"architecture": "no_such_net"}, "no architecture"),
        ({"model_args": {"checkpoint_path": "weights.pth"}}, "Cannot build"),
    ],
)
def test_a_config_that_needs_more_than_weights_is_refused(changes, message, folder):
    change_config(folder, **changes)
    with pytest.raises(sam.InputError, match=message):
        sam.Encoder.load(folder)


def test_other_mistakes_name_their_remedy(folder):
    for source, options, message in [
        ("dinov2-smal", {}, "short name: dinov2-small"),
        (folder.parent, {}, "not an encoder"),
        ("ctranspath", {}, "CHIEF_CTransPath.pth"),
        (folder, {"size": 50}, "Try 48"),
        (folder, {"pooling": "pooled"}, r"cls, cls\+mean"),
    ]:
        with pytest.raises(sam.InputError, match=message):
            sam.Encoder.load(source, **options)


def test_a_plain_timm_name_is_no_encoder_even_beside_a_run_of_that_name(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    (folder.parent / "resnet18").mkdir()
    assert all(map(is_encoder, ["dinov2-small", "UNI2-h", "uni_v1", "hoptimus0", "owkin/phikon", "tiny", "./gone"]))
    assert not any(map(is_encoder, ["resnet18", "resnet18.a1_in1k", "small-cnn", "hf-hub:timm/resnet18.a1_in1k"]))
    assert is_encoder("hf-hub:MahmoodLab/UNI", pretrained=True)


@pytest.mark.parametrize("architecture", ["vit_tiny_patch16_224", "test_resnet"])
def test_adapters_alone_train_and_merge_into_the_same_features(architecture, batch, tmp_path):
    write_timm(tmp_path / "model", architecture, **(TINY_VIT if "vit" in architecture else {}))
    encoder = sam.Encoder.load(tmp_path / "model", size=32)
    before, names = encoder(batch), list(encoder.state_dict())
    add_lora(encoder.network)
    trained = {name: weight for name, weight in encoder.named_parameters() if weight.requires_grad}
    encoder(batch)[:, 0].sum().backward()
    assert trained and all("lora_" in name and weight.grad is not None for name, weight in trained.items())
    torch.optim.Adam(trained.values(), 0.01).step()
    adapted = encoder(batch).detach()
    merge_lora(encoder.network)
    torch.testing.assert_close(encoder(batch), adapted, atol=1e-4, rtol=1e-4)
    assert list(encoder.state_dict()) == names and not torch.allclose(adapted, before, atol=0.01)


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-5), (True, 0.05)])
def test_an_adapter_gives_the_gradients_of_its_formula(half, tolerance):
    network, inputs = torch.nn.Sequential(torch.nn.Linear(6, 5)), torch.randn(3, 4, 6, requires_grad=True)
    weight, bias = network.parameters()
    add_lora(network, rank=2)
    down, up = (each for each in network.parameters() if each.requires_grad)
    torch.nn.init.normal_(up, std=0.3)
    with torch.autocast("cpu", enabled=half):
        outputs = network(inputs)
    expected, slopes = inputs @ weight.T + bias + inputs @ down.T @ up.T, torch.randn(3, 4, 5)
    ours, theirs = (torch.autograd.grad((each * slopes).sum(), (inputs, down, up)) for each in (outputs, expected))
    torch.testing.assert_close([outputs.float(), *ours], [expected, *theirs], atol=tolerance, rtol=tolerance)
