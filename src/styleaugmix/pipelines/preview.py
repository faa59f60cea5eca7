"""The paper's Figure 1: a few images, each in several named styles."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.files import check_not_input
from ..data.sheets import check_sheet_name, draw_sheet, save_sheet
from ..data.sources.reading import read_table
from ..data.stores import FileStore
from ..runtime.outputs import Output
from ..translator.translator import Translator

_MOST_PREVIEWED = 12


def write_preview(
    data: Sequence[Path], out: Path, translator: Translator, names: Sequence[str], overwrite: bool = False
) -> None:
    """A sheet of all the images given, or of a few from any other DATA."""
    check_sheet_name(out)
    check_not_input(out, data)
    table = read_table(data)
    table = table[table.spread(max(len(data), _MOST_PREVIEWED))]
    output = Output(
        out, "preview", table.store.files(table.rows) if isinstance(table.store, FileStore) else (), overwrite
    )
    images, titles = zip(*((table.image(row), table.name(row)[-32:]) for row in range(len(table))), strict=True)
    with output.writing() as partial:
        save_sheet(preview_sheet(translator, images, names, titles), partial)


def preview_sheet(
    translator: Translator, images: Sequence[np.ndarray], names: Sequence[str], row_titles: Sequence[str]
) -> Image.Image:
    styles = [translator.style_named(name) for name in names]
    return draw_sheet(
        [[image, *(translator(image, s) for s in styles)] for image in images], ["input", *names], row_titles
    )
