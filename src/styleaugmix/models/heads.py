"""From an encoder's features to logits."""

import torch
from torch import Tensor, nn


class LinearHead(nn.Module):
    """A linear layer on standardised features, so that one learning rate suits every encoder."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes))

    def standardise_like(self, features: Tensor) -> None:
        spread, centre = torch.std_mean(features.float(), 0, correction=0)
        self.centre.copy_(centre)
        # A feature that hardly varies in this sample may still vary elsewhere.
        self.spread.copy_((spread.square() + 0.1 * spread.square().mean() + 1e-12).sqrt())

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear((features - self.centre) / self.spread, self.weight, self.bias)
