"""Each short name against a miniature that is built, fed and pooled as the model's makers say."""

import json
import re

import pytest
import timm
import torch
from PIL import Image
from support.encoders import TINY_VIT, scrambled, write_model, write_timm
from torch import nn
from torchvision.transforms import v2

import styleaugmix as sam
from styleaugmix.models.encoders.names import RECIPES
from styleaugmix.models.encoders.timm_network import TimmNetwork

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
HALF = (0.5,) * 3, (0.5,) * 3
BILINEAR, BICUBIC = [v2.Resize(224)], [v2.Resize(224, Image.Resampling.BICUBIC)]
CROPPED = [v2.Resize(256, Image.Resampling.BICUBIC), v2.CenterCrop(224)]
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU, "init_values": 1e-5}
UNI2 = {"depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 5.33334, "reg_tokens": 8, "no_embed_class": True}
VIRCHOW2 = {"reg_tokens": 4, "mlp_ratio": 5.3375, "global_pool": ""}
GIGAPATH = {"patch_size": 16, "embed_dim": 1536, "depth": 40, "num_heads": 24, "mlp_ratio": 5.33334}

IN_TIMM = {
    "uni": ("vit_large_patch16_224", {"init_values": 1e-5}, IMAGENET, BILINEAR),
    "uni2-h": ("vit_giant_patch14_224", UNI2 | SWIGLU, IMAGENET, BILINEAR),
    "virchow2": ("vit_huge_patch14_224", VIRCHOW2 | SWIGLU, IMAGENET, BICUBIC),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", {"init_values": 1e-5}, OPTIMUS, BILINEAR),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", {"init_values": 1e-5}, OPTIMUS, BILINEAR),
    "h0-mini": ("vit_base_patch14_reg4_dinov2", {"mlp_ratio": 5.33334, "global_pool": ""} | SWIGLU, OPTIMUS, BILINEAR),
    "prov-gigapath": ("vit_giant_patch14_dinov2", GIGAPATH, IMAGENET, CROPPED),
    "kaiko-vits16": ("vit_small_patch16_224", {}, HALF, BILINEAR),
    "kaiko-vits8": ("vit_small_patch8_224", {}, HALF, BILINEAR),
    "kaiko-vitb16": ("vit_base_patch16_224", {}, HALF, BILINEAR),
    "kaiko-vitb8": ("vit_base_patch8_224", {}, HALF, BILINEAR),
    "kaiko-vitl14": ("vit_large_patch14_reg4_dinov2", {"img_size": 518, "dynamic_img_size": True}, HALF, BILINEAR),
    "lunit-vits16": ("vit_small_patch16_224", {}, LUNIT, BILINEAR),
    "lunit-vits8": ("vit_small_patch8_224", {}, LUNIT, BILINEAR),
}
IN_TRANSFORMERS = {
    "dinov2-small": ({"image_size": 518}, IMAGENET, BICUBIC),
    "phikon-v2": ({"patch_size": 16}, IMAGENET, BILINEAR),
    "midnight": ({"image_size": 518, "use_swiglu_ffn": True}, HALF, BILINEAR),
    "hibou-b": ({"patch_size": 14, "num_register_tokens": 4, "use_swiglu_ffn": True}, HIBOU, BICUBIC),
    "hibou-l": ({"patch_size": 14, "num_register_tokens": 4, "use_swiglu_ffn": True}, HIBOU, BICUBIC),
}


@pytest.fixture
def tile():
    """Noise, on which one way of scaling differs from another, and in mid-tones, which none of them clips."""
    return 0.3 + 0.4 * torch.rand(1, 3, 288, 288)


def prepared(tile, statistics, scaling):
    return v2.Compose([*scaling, v2.Normalize(*statistics)])(tile)


def test_every_short_name_is_tested():
    assert {*IN_TIMM, *IN_TRANSFORMERS, "ctranspath"} == set(RECIPES)


@pytest.mark.parametrize("name", IN_TIMM)
def test_a_timm_miniature_gives_its_makers_features(name, tile, tmp_path):
    architecture, arguments, *preparation = IN_TIMM[name]
    model = write_timm(tmp_path / name, architecture, {"img_size": 224, "num_classes": 0} | arguments, **TINY_VIT)
    output = model(prepared(tile, *preparation))
    expected = output[:, 0] if output.ndim == 3 else output
    if name == "virchow2":
        expected = torch.cat([expected, output[:, 5:].mean(1)], 1)
    encoder = sam.Encoder.load(tmp_path / name)
    torch.testing.assert_close(encoder(tile), expected, atol=1e-4, rtol=0)

    encoder.save(tmp_path / "saved")
    alone = timm.create_model(f"local-dir:{tmp_path / 'saved'}", pretrained=True).eval()
    torch.testing.assert_close(alone(prepared(tile, *preparation)), expected[:, :48], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["uni2-h", "virchow2", "h0-mini", "prov-gigapath"])
def test_a_recipe_that_states_its_sizes_has_the_makers(name):
    architecture, arguments, *_ = IN_TIMM[name]
    with torch.device("meta"):
        model = timm.create_model(architecture, img_size=224, num_classes=0, **arguments)
    built = TimmNetwork({"architecture": architecture}, model.state_dict(), name, RECIPES[name])
    assert built.model.blocks[0].attn.num_heads == model.blocks[0].attn.num_heads


@pytest.mark.parametrize("name", IN_TRANSFORMERS)
def test_a_dinov2_miniature_gives_the_features_of_transformers(name, tile, tmp_path):
    import transformers

    arguments, *preparation = IN_TRANSFORMERS[name]
    kind = "dinov2_with_registers" if "num_register_tokens" in arguments else "dinov2"
    config = transformers.AutoConfig.for_model(
        kind, hidden_size=48, num_hidden_layers=2, num_attention_heads=2, **arguments
    )
    model = scrambled(transformers.AutoModel.from_config(config))
    model.save_pretrained(folder := tmp_path / RECIPES[name].repository)
    if "hibou" in name:  # it is published as a DINOv2 with code of its own
        remote = {"model_type": "dinov2", "auto_map": {"AutoModel": "modeling_dinov2.Dinov2ModelWithRegisters"}}
        (folder / "config.json").write_text(json.dumps(config.to_dict() | remote))
    encoder, pixels = sam.Encoder.load(folder), prepared(tile, *preparation)
    torch.testing.assert_close(encoder(tile), model(pixels).pooler_output, atol=1e-4, rtol=0)

    small = sam.Encoder.load(encoder, size=112, pooling="cls+mean")
    small.save(tmp_path / "saved")
    alone, report = transformers.AutoModel.from_pretrained(tmp_path / "saved", output_loading_info=True)
    processor = transformers.BitImageProcessor.from_pretrained(tmp_path / "saved")
    tokens = alone(**processor(tile, do_rescale=False, return_tensors="pt")).last_hidden_state
    patches = tokens[:, -((112 // config.patch_size) ** 2) :]
    torch.testing.assert_close(small(tile), torch.cat([tokens[:, 0], patches.mean(1)], 1), atol=1e-4, rtol=0)
    assert not any(report.values())


def test_a_ctranspath_miniature_loads_from_the_layout_of_early_timm(tile, tmp_path):
    sizes = {"embed_dim": 16, "depths": [2, 1, 1, 1], "num_heads": [1, 2, 2, 2]}
    model = timm.create_model("swin_tiny_patch4_window7_224", num_classes=0, **sizes)
    model.patch_embed.proj = nn.Sequential(
        *(nn.Conv2d(3, 2, 3, 2, 1, bias=False), nn.BatchNorm2d(2), nn.ReLU()),
        *(nn.Conv2d(2, 4, 3, 2, 1, bias=False), nn.BatchNorm2d(4), nn.ReLU()),
        nn.Conv2d(4, 16, 1),
    )
    early = {
        re.sub(r"(\d)\.downsample", lambda match: f"{int(match[1]) - 1}.downsample", key): tensor
        for key, tensor in scrambled(model).state_dict().items()
    }
    tables = {f"layers.0.blocks.1.{key}": torch.zeros(1) for key in ("attn_mask", "attn.relative_position_index")}
    encoder = sam.Encoder.load(write_model(tmp_path / "ctranspath", early | tables, {"model_args": sizes}))
    encoder.save(tmp_path / "saved")
    for loaded in (encoder, sam.Encoder.load(tmp_path / "saved")):
        torch.testing.assert_close(loaded(tile), model(prepared(tile, IMAGENET, BILINEAR)), atol=1e-4, rtol=0)
    with pytest.raises(sam.InputError, match="Try 224"):
        sam.Encoder.load(encoder, size=96)
