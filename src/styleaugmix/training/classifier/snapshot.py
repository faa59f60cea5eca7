"""A copy of what training changes in a model, which for a frozen encoder is very little."""

import torch
from torch import Tensor, nn


class Snapshot(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._live = [*(p for p in model.parameters() if p.requires_grad), *model.buffers()]
        for number, tensor in enumerate(self._live):
            self.register_buffer(str(number), tensor.detach().clone())

    @torch.no_grad()
    def take(self) -> None:
        for kept, live in self._pairs():
            kept.copy_(live)

    @torch.no_grad()
    def put_back(self) -> None:
        for kept, live in self._pairs():
            live.copy_(kept)

    @torch.no_grad()
    def meet(self, share: float) -> None:
        """Move this copy that share of the way to the model, batch-norm statistics included, and the model to it."""
        for kept, live in self._pairs():
            if live.is_floating_point():
                live.copy_(kept.lerp_(live, share))

    def _pairs(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.buffers(), self._live, strict=True))
