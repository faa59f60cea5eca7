"""The settings of a translator's training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict

from msgspec import Meta

from ...core.errors import InputError, listing
from ...core.settings import Holdout, Seed, about, make_settings, stated
from ...translator.architecture import Architecture, Heads, PresetName, Size, Width
from ...translator.presets import PRESETS

_SHAPE = ("preset", "size", "width", "heads")


def _of_preset(text: str, **limits: Any) -> Meta:
    return about(text, default="the preset's", **limits)


def _weight(text: str) -> Meta:
    return _of_preset(text, ge=0, le=1e6)


@dataclass(frozen=True)
class TranslatorSettings:
    """What `train_translator` takes as keywords. docs/translators.md gives each preset's values."""

    preset: PresetName
    size: Size
    width: Width
    heads: Heads
    steps: Annotated[int, _of_preset("Training steps.", ge=1)]
    batch_size: Annotated[int, _of_preset("Crops in a step, over all processes.", ge=1, le=4096)]
    learning_rate: Annotated[float, _of_preset("The learning rate.", gt=0)]
    mapping_rate_share: Annotated[float, _weight("The mapping network's learning rate, as a share of the others'.")]
    weight_decay: Annotated[float, _weight("Adam's weight decay.")]
    r1_weight: Annotated[float, _weight("The weight of the penalty on the discriminator's gradient.")]
    r1_every: Annotated[int, _of_preset("That penalty is applied in one of so many steps.", ge=1)]
    style_weight: Annotated[float, _weight("The weight of reading a style back from its translation.")]
    cycle_weight: Annotated[float, _weight("The weight of getting an image back from its translation.")]
    diversity_weight: Annotated[
        float, _weight("The weight of variety within a domain. It falls to 0 over two thirds of the steps.")
    ]
    structure_weight: Annotated[float, _weight("The weight of keeping the pattern of brightness.")]
    perceptual_weight: Annotated[float, _weight("The weight of the VGG16 loss.")]
    source_jitter: Annotated[float, _of_preset("How far source crops are recoloured at random.", ge=0, le=2)]
    zoom: Annotated[bool, _of_preset("Enlarge half the crops slightly.")]
    site_balance: Annotated[float, _of_preset("0 draws every domain alike, and 1 every site.", ge=0, le=1)]
    plausible_only: Annotated[
        bool, about("Draw no random styles from domains whose colours are unlike H&E on a slide scanner.")
    ] = False
    perceptual_layer: Annotated[str, about("The layer of the VGG16 loss.", pattern="^relu([12]_[12]|[345]_[123])$")] = (
        "relu5_3"
    )
    mpp: Annotated[float, about("The spacing to learn at, in microns per pixel.", ge=0.05, le=50)] = 1.0
    source_mpp: Annotated[
        Annotated[float, Meta(ge=0.05, le=50)] | None, about("The spacing of images whose row states none.")
    ] = None
    holdout: Holdout = None
    licence: Annotated[str, about("The licence to record in the description.")] = "unspecified"
    seed: Seed = 0

    @property
    def architecture(self) -> Architecture:
        """That of a translator which starts from no other."""
        return Architecture(self.preset, self.size, self.width, self.heads)


class TranslatorOptions(TypedDict, total=False):
    """`TranslatorSettings` as keywords, for editors and type checkers."""

    preset: Literal["compact", "paper"]
    size: int
    width: float
    heads: Literal["per-domain", "embedding"]
    steps: int | None
    batch_size: int
    learning_rate: float
    mapping_rate_share: float
    weight_decay: float
    r1_weight: float
    r1_every: int
    style_weight: float
    cycle_weight: float
    diversity_weight: float
    structure_weight: float
    perceptual_weight: float
    source_jitter: float
    zoom: bool
    site_balance: float
    plausible_only: bool
    perceptual_layer: str
    mpp: float
    source_mpp: float | None
    holdout: str | None
    licence: str
    seed: int


def resolve_settings(options: Mapping[str, Any], inherited: Architecture | None = None) -> TranslatorSettings:
    """The preset's values, overridden by `options`. A fine-tuned translator keeps its architecture."""
    given = stated(options)
    for name in _SHAPE if inherited else ():
        if given.setdefault(name, value := getattr(inherited, name)) != value:
            raise InputError(f"--init has {name} {value}, which fine-tuning cannot change. Leave out --{name}.")
    if (name := given.setdefault("preset", next(iter(PRESETS)))) not in PRESETS:
        raise InputError(f"There is no preset {name!r}. Choose one of {listing(PRESETS)}.")
    preset = inherited.traits if inherited else PRESETS[name]
    settings = make_settings(TranslatorSettings, {**preset.training, **given})
    if settings.heads not in preset.heads:
        raise InputError(f"The {name} preset has no {settings.heads} heads. Leave out --heads.")
    return settings
