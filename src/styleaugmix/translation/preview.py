"""The paper's Figure 1: a few images, each in several named styles."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from ..data.sheets import draw_sheet
from .translator import Translator


def varied_styles(translator: Translator, count: int, seed: int = 0) -> list[str]:
    """The names of domains drawn as augmentation draws them, but without repeats."""
    weights = translator.domain_weights.cpu()
    picks = torch.multinomial(weights, min(count, len(weights)), generator=torch.Generator().manual_seed(seed))
    return [translator.description.domains[pick] for pick in picks.tolist()]


def preview_sheet(translator: Translator, images: Sequence[np.ndarray], names: Sequence[str]) -> Image.Image:
    styles = [translator.style_named(name) for name in names]
    return draw_sheet([[image, *(translator(image, s) for s in styles)] for image in images], ["input", *names])
