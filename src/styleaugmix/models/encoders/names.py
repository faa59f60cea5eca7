"""The encoders that have short names, each as its makers build it. Nothing here imports a numerical library."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

CONFIG_FILE = "config.json"
CONVOLUTIONAL_STEM = "convolutional-stem"
TIMM_PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")

Pooling = Literal["cls", "cls+mean", "pooled"]
"""The class token; that joined to the mean of the patch tokens; or the own pooling of a network without one."""
Interpolation = Literal["bilinear", "bicubic"]
Colour = tuple[float, float, float]

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
_HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
_LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
_HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Recipe:
    """What a model's makers say about it, beyond its own files."""

    repository: str
    statistics: tuple[Colour, Colour] = IMAGENET
    """The mean and the standard deviation of RGB in 0 to 1."""
    architecture: str | None = None
    """timm's name, or None for a DINOv2 in the format of transformers."""
    arguments: dict[str, Any] = field(default_factory=dict)
    pooling: Pooling = "cls"
    interpolation: Interpolation = "bilinear"
    crop: float = 1.0
    """The share of each side that the network sees."""
    size: int = 224
    tuning_size: int | None = None
    """The side to tune it at, for a model that was not made for tiles of one size."""
    data_set_file: str | None = None
    """The weights' file, where the repository is a data set and not a model."""


# Makers give timm their SwiGLU layers as classes, which a config.json cannot hold. These two architectures have the
# same layers built in, so with each size stated they make the same networks, and timm reloads a tuned one unaided.
_SWIGLU, _SWIGLU_WITH_REGISTERS = "vit_giant_patch14_dinov2", "vit_giant_patch14_reg4_dinov2"


def _vit(width: int, depth: int, heads: int, mlp_ratio: float = 5.33334, **others: Any) -> dict[str, Any]:
    return {"embed_dim": width, "depth": depth, "num_heads": heads, "mlp_ratio": mlp_ratio, "img_size": 224, **others}


def _kaiko(architecture: str, **arguments: Any) -> Recipe:
    return Recipe(f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms", _HALF, architecture, arguments)


def _lunit(architecture: str) -> Recipe:
    return Recipe(f"1aurent/{architecture}.lunit_dino", _LUNIT, architecture)


_H_OPTIMUS = Recipe("bioptimus/H-optimus-0", _OPTIMUS, _SWIGLU_WITH_REGISTERS, {"img_size": 224})

RECIPES = {
    "dinov2-small": Recipe("facebook/dinov2-small", interpolation="bicubic", tuning_size=98),
    "uni": Recipe("MahmoodLab/UNI", IMAGENET, "vit_large_patch16_224", {"init_values": 1e-5}),
    "uni2-h": Recipe("MahmoodLab/UNI2-h", IMAGENET, _SWIGLU_WITH_REGISTERS, _vit(1536, 24, 24, reg_tokens=8)),
    "virchow2": Recipe(
        "paige-ai/Virchow2", IMAGENET, _SWIGLU, _vit(1280, 32, 16, 5.3375, reg_tokens=4), "cls+mean", "bicubic"
    ),
    "h-optimus-0": _H_OPTIMUS,
    "h-optimus-1": replace(_H_OPTIMUS, repository="bioptimus/H-optimus-1"),
    "h0-mini": Recipe("bioptimus/H0-mini", _OPTIMUS, _SWIGLU_WITH_REGISTERS, _vit(768, 12, 12)),
    "prov-gigapath": Recipe(
        "prov-gigapath/prov-gigapath", IMAGENET, _SWIGLU, _vit(1536, 40, 24, patch_size=16), "cls", "bicubic", 224 / 256
    ),
    "phikon-v2": Recipe("owkin/phikon-v2"),
    "midnight": Recipe("kaiko-ai/midnight", _HALF),
    "hibou-b": Recipe("histai/hibou-b", _HIBOU, interpolation="bicubic"),
    "hibou-l": Recipe("histai/hibou-L", _HIBOU, interpolation="bicubic"),
    "kaiko-vits16": _kaiko("vit_small_patch16_224"),
    "kaiko-vits8": _kaiko("vit_small_patch8_224"),
    "kaiko-vitb16": _kaiko("vit_base_patch16_224"),
    "kaiko-vitb8": _kaiko("vit_base_patch8_224"),
    "kaiko-vitl14": _kaiko("vit_large_patch14_reg4_dinov2", img_size=518),
    "lunit-vits16": _lunit("vit_small_patch16_224"),
    "lunit-vits8": _lunit("vit_small_patch8_224"),
    "ctranspath": Recipe(
        "MahmoodLab/hest-bench",
        architecture="swin_tiny_patch4_window7_224",
        arguments={"embed_layer": CONVOLUTIONAL_STEM},
        pooling="pooled",
        data_set_file="CHIEF_CTransPath.pth",
    ),
}
_TRIDENT_NAMES = {"uni_v1": "uni", "uni_v2": "uni2-h", "gigapath": "prov-gigapath", "midnight12k": "midnight"}


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


_SPELLINGS = {
    _plain(spelling): name
    for spelling, name in [
        *_TRIDENT_NAMES.items(),
        *((name, name) for name in RECIPES),
        *((recipe.repository, name) for name, recipe in RECIPES.items()),
    ]
}


def short_name(text: str) -> str | None:
    """The key in `RECIPES` for a short name in any usual spelling, TRIDENT's included, or for a repository's id."""
    return _SPELLINGS.get(_plain(text))


def short_name_of_copy(folder: Path) -> str | None:
    """A downloaded copy is known by its folder, which is named after the model or lies in Hugging Face's cache."""
    folder = folder.resolve()
    if folder.parent.name == "snapshots":
        return short_name(folder.parents[1].name.removeprefix("models--").replace("--", "/"))
    cloned = (name for name, recipe in RECIPES.items() if recipe.repository.endswith(f"/{folder.name}"))
    return short_name(folder.name) or next(cloned, None)


def is_encoder(backbone: str, pretrained: bool = False) -> bool:
    """Whether a `--backbone` means an `Encoder`: a short name, a repository's id or a folder.

    A plain timm name does not, even beside a run folder of that name. timm's `hf-hub:` does if it is `pretrained`.
    """
    if backbone.startswith(TIMM_PREFIXES):
        return pretrained
    is_path = "/" in backbone or "\\" in backbone or Path(backbone, CONFIG_FILE).is_file()
    return is_path or short_name(backbone) is not None
