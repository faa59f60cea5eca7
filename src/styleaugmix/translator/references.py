"""Reading a reference with a learned style encoder."""

from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core.images import to_unit
from .colours import colour_statistics
from .version_1 import colour_moments

if TYPE_CHECKING:
    from .translator import Translator


def encoded_style(translator: "Translator", image: Tensor) -> Tensor:
    """The encoder learned from small crops, so it reads those with the most tissue, and their styles are averaged."""
    size, like = translator.description.architecture.size, translator.domain_weights
    image = to_unit(image.to(like.device))
    image = F.pad(image, (0, max(0, size - image.shape[2]), 0, max(0, size - image.shape[1])), mode="replicate")
    steps = [max(size, side // 32) for side in image.shape[1:]]
    crops = image.unfold(1, size, steps[0]).unfold(2, size, steps[1]).flatten(1, 2).transpose(0, 1)
    tissue = colour_moments(crops, 2)[:, 3, 3]
    crops = crops[tissue >= 0.7 * tissue.max()]
    crops = crops[:: len(crops) // 64 + 1]
    # Per-domain heads need a domain: that of the training tile closest in colour.
    colours = colour_statistics(crops.cpu()).flatten(1).to(like.device)
    nearest = torch.cdist(colours, translator.tile_colours.flatten(1).float()).argmin(1)
    return translator.encoder((crops * 2 - 1).to(like), translator.tile_domains[nearest]).mean(0)
