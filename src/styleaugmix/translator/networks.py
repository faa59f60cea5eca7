"""The four networks of StarGAN v2, built for either preset."""

from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn

from .architecture import Architecture
from .compact import ColourTrunk, CompactGenerator, CompactMapping
from .heads import EmbeddingHead, PerDomainHeads, ProjectionHead, SharedHead
from .paper import PaperGenerator, ResidualTrunk

Network = TypeVar("Network", bound=nn.Module)

LATENT_SIZE = 16


class Conditioned(nn.Module):
    """A trunk that all domains share, then a head that knows the domain."""

    def __init__(self, trunk: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    def forward(self, inputs: Tensor, domains: Tensor) -> Tensor:
        return self.head(self.trunk(inputs), domains).float()


def build_generator(shape: Architecture) -> CompactGenerator | PaperGenerator:
    if shape.preset == "compact":
        return CompactGenerator(shape.style_size, _hidden(shape))
    return _initialise(PaperGenerator(shape.size, shape.width, shape.style_size))


def build_mapping(shape: Architecture, domains: int) -> CompactMapping | Conditioned:
    """From a standard normal latent and a domain to a style."""
    hidden = _hidden(shape)
    if shape.preset == "compact":
        return CompactMapping(LATENT_SIZE, hidden, shape.style_size, domains)

    def layers(*sizes: int) -> list[nn.Module]:
        return [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]

    def make_head() -> nn.Module:
        return nn.Sequential(*layers(*[hidden] * 4), nn.Linear(hidden, shape.style_size))

    per_domain = shape.heads == "per-domain"
    heads = PerDomainHeads(domains, make_head) if per_domain else EmbeddingHead(domains, hidden, make_head())
    return _initialise(Conditioned(nn.Sequential(*layers(LATENT_SIZE, *[hidden] * 4)), heads))


def build_encoder(shape: Architecture, domains: int) -> Conditioned:
    """From an image in -1 to 1 and its domain to its style."""
    trunk = _trunk(shape)
    sizes = trunk.features, shape.style_size
    head = PerDomainHeads(domains, lambda: nn.Linear(*sizes)) if shape.heads == "per-domain" else SharedHead(*sizes)
    return _initialise(Conditioned(trunk, head))


def build_discriminator(shape: Architecture, domains: int) -> Conditioned:
    """From an image in -1 to 1 and a domain to the logit that it is a real image of that domain."""
    trunk = _trunk(shape)
    if shape.heads == "per-domain":
        return _initialise(Conditioned(trunk, PerDomainHeads(domains, lambda: nn.Linear(trunk.features, 1))))
    return _initialise(Conditioned(trunk, ProjectionHead(domains, trunk.features)))


def _hidden(shape: Architecture) -> int:
    return max(2, round((512 if shape.preset == "paper" else 64) * shape.width))


def _trunk(shape: Architecture) -> ColourTrunk | ResidualTrunk:
    return ColourTrunk(_hidden(shape)) if shape.preset == "compact" else ResidualTrunk(shape.size, shape.width)


def _initialise(network: Network) -> Network:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network
