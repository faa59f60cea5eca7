"""A varied choice among a translator's named styles."""

import torch

from .translator import Translator


def varied_styles(translator: Translator, count: int, seed: int = 0) -> list[str]:
    """The names of domains drawn as augmentation draws them, but without repeats."""
    weights = translator.domain_weights.cpu()
    picks = torch.multinomial(
        weights, min(count, int(weights.count_nonzero())), generator=torch.Generator().manual_seed(seed)
    )
    return [translator.description.domains[pick] for pick in picks.tolist()]
