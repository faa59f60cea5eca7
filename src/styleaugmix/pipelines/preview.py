"""The paper's Figure 1: a few images, each in several named styles."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..data.sheets import draw_sheet
from ..translator.translator import Translator


def preview_sheet(translator: Translator, images: Sequence[np.ndarray], names: Sequence[str]) -> Image.Image:
    styles = [translator.style_named(name) for name in names]
    return draw_sheet([[image, *(translator(image, s) for s in styles)] for image in images], ["input", *names])
