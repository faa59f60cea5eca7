"""The terms of the StarGAN v2 objective that are more than an L1 distance. Images are in -1 to 1."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core.errors import InputError
from ...core.images import IMAGENET_MEAN, IMAGENET_STD

PERCEPTUAL_MODEL = "vgg16.tv_in1k"
# Where each stage starts among VGG16's layers, each convolution being followed by its ReLU.
_STAGE_STARTS = (0, 5, 10, 17, 24)


def real_loss(logits: Tensor) -> Tensor:
    return F.softplus(-logits).mean()


def fake_loss(logits: Tensor) -> Tensor:
    return F.softplus(logits).mean()


def r1_penalty(logits: Tensor, real: Tensor) -> Tensor:
    """Half the mean squared norm of the discriminator's gradient at real images (Mescheder et al. 2018)."""
    (gradient,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
    return 0.5 * gradient.square().sum() / len(real)


def standardise(features: Tensor) -> Tensor:
    """Instance norm without parameters, which removes the style and leaves the layout."""
    features = features.float()
    variance, mean = torch.var_mean(features, (2, 3), correction=0, keepdim=True)
    return (features - mean) * (variance + 1e-5).rsqrt()


def structure_loss(translated: Tensor, source: Tensor) -> Tensor:
    """The perceptual loss with brightness as its only feature."""
    return F.mse_loss(standardise(translated.mean(1, keepdim=True)), standardise(source.mean(1, keepdim=True)))


class PerceptualFeatures(nn.Module):
    """Standardised VGG16 features. The domain-invariant perceptual loss is their mean squared difference."""

    mean: Tensor
    std: Tensor

    def __init__(self, vgg_layers: nn.Sequential, layer: str) -> None:
        super().__init__()
        stage, convolution = map(int, layer.removeprefix("relu").split("_"))
        layers = list(vgg_layers)[: _STAGE_STARTS[stage - 1] + 2 * convolution]
        # As in MUNIT (Huang et al. 2018), there is no pooling between stages 4 and 5.
        self.layers = nn.Sequential(*(part for n, part in enumerate(layers) if n != _STAGE_STARTS[4] - 1))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("std", torch.tensor(IMAGENET_STD)[:, None, None])
        self.requires_grad_(False)

    @classmethod
    def pretrained(cls, layer: str) -> "PerceptualFeatures":
        import timm

        try:
            vgg = timm.create_model(PERCEPTUAL_MODEL, pretrained=True)
        except Exception as error:  # the hub's client has no single type for its failures
            raise InputError(
                f"Cannot load timm/{PERCEPTUAL_MODEL} for the perceptual loss ({error}). Connect once so that "
                "it is cached, or pass --perceptual-weight 0."
            ) from error
        return cls(vgg.features, layer)  # type: ignore[arg-type]

    def forward(self, images: Tensor) -> Tensor:
        return standardise(self.layers((images * 0.5 + 0.5 - self.mean) / self.std))
