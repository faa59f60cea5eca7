"""The ways in which a network is told its domain."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

# A domain's vector is in few batches, so it has to move faster than the shared weights.
DOMAIN_GAIN = 4.0


def beside(features: Tensor, indices: Tensor) -> Tensor:
    """Training keeps domains on the host, so that choosing heads never waits for a device."""
    return indices.to(features.device, non_blocking=True)


def domain_vectors(domains: int, features: int) -> nn.Parameter:
    return nn.Parameter(0.1 * torch.randn(domains, features))


def initialised[Network: nn.Module](network: Network) -> Network:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


class Conditioned(nn.Module):
    """A trunk that all domains share, then a head that knows the domain."""

    def __init__(self, trunk: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    def forward(self, inputs: Tensor, domains: Tensor) -> Tensor:
        return self.head(self.trunk(inputs), domains).float()


class PerDomainHeads(nn.Module):
    """StarGAN v2's own: a network for each domain. Only those that a batch names are run, or get gradients."""

    def __init__(self, domains: int, make_head: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.per_domain = nn.ModuleList(make_head() for _ in range(domains))

    def forward(self, features: Tensor, domains: Tensor) -> Tensor:
        ordered, order = domains.cpu().sort(stable=True)
        needed, counts = ordered.unique_consecutive(return_counts=True)
        groups = features.index_select(0, beside(features, order)).split(counts.tolist())
        outputs = [self.per_domain[domain](group) for domain, group in zip(needed.tolist(), groups, strict=True)]
        return torch.cat(outputs).index_select(0, beside(features, order.argsort()))


class EmbeddingHead(nn.Module):
    """One network for all domains, whose input is shifted by a learned vector for each."""

    def __init__(self, domains: int, features: int, head: nn.Module) -> None:
        super().__init__()
        self.per_domain = domain_vectors(domains, features)
        self.head = head

    def forward(self, features: Tensor, domains: Tensor) -> Tensor:
        vectors = self.per_domain.index_select(0, beside(features, domains))
        return self.head(torch.add(features, vectors, alpha=DOMAIN_GAIN))


class SharedHead(nn.Linear):
    """The same for every domain, so that it can read the style of a slide that it never saw."""

    def forward(self, features: Tensor, domains: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)


class ProjectionHead(nn.Module):
    """One score for all domains, plus the match with a learned vector for each (Miyato and Koyama 2018)."""

    def __init__(self, domains: int, features: int) -> None:
        super().__init__()
        self.per_domain = nn.Parameter(torch.zeros(domains, features))
        self.shared = nn.Linear(features, 1)

    def forward(self, features: Tensor, domains: Tensor) -> Tensor:
        vectors = self.per_domain.index_select(0, beside(features, domains))
        return self.shared(features) + (features * vectors).sum(1, keepdim=True)
