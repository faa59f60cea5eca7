"""The network inside a classifier: the built-in small one, or any of timm's."""

from torch import Tensor, nn

from ..core.errors import InputError
from .settings import SMALL_CNN


def build_backbone(name: str, classes: int, size: tuple[int, int], pretrained: bool) -> nn.Module:
    if name == SMALL_CNN:
        if pretrained:
            raise InputError(f"{SMALL_CNN} has no pretrained weights. Add a timm one, as in --backbone resnet18.")
        return _small_cnn(classes)
    import timm

    if ":" not in name and not timm.is_model(name):
        raise InputError(f"timm has no backbone {name!r}. Try resnet18, or see timm.list_models().")
    try:
        try:  # transformers are built for one size, and the others refuse to be told it
            return timm.create_model(name, pretrained, num_classes=classes, img_size=size)
        except TypeError:
            return timm.create_model(name, pretrained, num_classes=classes)
    except Exception as error:  # timm and the hub's client have no single type for their failures
        raise InputError(f"Cannot build {name} ({error}). Check its name, --size and the connection.") from error


def timm_learning_rate(name: str, pretrained: bool) -> float:
    """AdamW's default rate for one of timm's backbones."""
    if not pretrained:
        return 1e-3
    import timm

    # The `a1` weights, timm's default for its ResNets, are several times the usual size, and Adam's steps do not
    # grow with them.
    weights = timm.get_pretrained_cfg(name) if timm.is_model_pretrained(name) else None
    return 2e-3 if weights and weights.tag == "a1_in1k" else 3e-4


def _small_cnn(classes: int) -> nn.Module:
    """Five convolutions, sized to train on a CPU in minutes."""
    return nn.Sequential(
        _stage(3, 32, pool=True, side=4, stride=2),
        _stage(32, 48, pool=True),
        _Residual(_stage(48, 48)),
        _stage(48, 64, pool=True),
        _stage(64, 128),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(128, classes),
    )


def _stage(before: int, after: int, pool: bool = False, side: int = 3, stride: int = 1) -> nn.Module:
    # Pooling first leaves a quarter of the work to the rest.
    pooling = nn.MaxPool2d(2) if pool else nn.Identity()
    convolution = nn.Conv2d(before, after, side, stride, padding=1, bias=False)
    return nn.Sequential(convolution, pooling, nn.BatchNorm2d(after), nn.SiLU())


class _Residual(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)
