"""Holding a translator inside someone else's model."""

import copy
import os
from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from ..translator.translator import Translator

TranslatorSource = str | os.PathLike[str] | Translator | None


class TranslatorHolder(nn.Module):
    """A module whose translator follows it to a device, and is otherwise out of its model's reach.

    The translator is no submodule, so nothing initialises, trains, casts or saves it along with the model.
    """

    def __init__(self, translator: TranslatorSource) -> None:
        super().__init__()
        loaded = Translator.load(translator)
        self._loaded_and_placed = (loaded, loaded)

    @property
    def translator(self) -> Translator:
        """The translator, on this module's device."""
        return self._loaded_and_placed[1]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # A model that moves tells its submodules in no other way.
        loaded, placed = self._loaded_and_placed
        device = fn(torch.empty(0, device=placed.domain_weights.device)).device
        if device != placed.domain_weights.device:
            placed = loaded if device == loaded.domain_weights.device else copy.deepcopy(loaded).to(device)
            self._loaded_and_placed = (loaded, placed)
        return super()._apply(fn, recurse)
