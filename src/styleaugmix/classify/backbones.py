"""The network inside a classifier: the built-in small one, or any of timm's."""

from torch import nn

from ..errors import InputError

SMALL_CNN = "small-cnn"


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


def _small_cnn(classes: int) -> nn.Module:
    """Five convolutions, sized to train on a CPU in minutes."""
    layers: list[nn.Module] = []
    for before, after, stride in [(3, 16, 2), (16, 32, 2), (32, 64, 2), (64, 64, 1), (64, 128, 2)]:
        layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))
