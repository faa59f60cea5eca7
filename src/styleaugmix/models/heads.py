"""From an encoder's features to logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_HIDDEN, _GATES, _DROPOUT = 128, 64, 0.25


class Head(nn.Module):
    """It standardises its features, so that one learning rate suits every encoder."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def standardise_like(self, features: Tensor) -> None:
        spread, centre = torch.std_mean(features.float(), 0, correction=0)
        self.centre.copy_(centre)
        # A feature that hardly varies in this sample may still vary elsewhere.
        self.spread.copy_((spread.square() + 0.1 * spread.square().mean() + 1e-12).sqrt())


class LinearHead(Head):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width)
        self.weight = nn.Parameter(torch.zeros(classes, width))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear((features - self.centre) / self.spread, self.weight, self.bias)


class AttentionHead(Head):
    """Gated attention (Ilse et al. 2018, equation 9): a bag is a weighted mean of its tiles."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width)
        self.tiles = nn.Sequential(nn.Linear(width, _HIDDEN), nn.ReLU(), nn.Dropout(_DROPOUT))
        self.gates = nn.Linear(_HIDDEN, 2 * _GATES)
        self.attention = nn.Linear(_GATES, 1, bias=False)
        self.answer = nn.Linear(_HIDDEN, classes)

    def forward(self, bags: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """For bags of tiles x features: their logits, and bags x all their tiles of attention."""
        hidden = self.tiles(torch.cat(list(bags)).sub_(self.centre).div_(self.spread))
        signal, gate = self.gates(hidden).chunk(2, 1)
        scores = self.attention(signal.tanh() * gate.sigmoid()).float().T
        # One matrix for all bags needs no padding, and no sums in an order that a GPU would choose.
        numbers = torch.arange(len(bags))
        owners = numbers.repeat_interleave(torch.tensor([len(bag) for bag in bags])).to(scores.device)
        attention = torch.where(owners == numbers.to(scores.device)[:, None], scores, -torch.inf).softmax(1)
        with torch.autocast(scores.device.type, enabled=False):
            return self.answer(attention @ hidden.float()), attention
