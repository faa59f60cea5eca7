"""Grids of labelled images, to check by eye."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.errors import InputError
from ..core.files import atomic

_GAP, _TITLE_HEIGHT, _ROW_TITLE_WIDTH = 4, 20, 200


def draw_sheet(
    rows: Sequence[Sequence[np.ndarray]],
    column_titles: Sequence[str] = (),
    row_titles: Sequence[str] = (),
    cell_px: int = 160,
) -> Image.Image:
    """Each image is HWC uint8, and is scaled to fit its cell."""
    left, top, pitch = (_ROW_TITLE_WIDTH * bool(row_titles), _TITLE_HEIGHT * bool(column_titles), cell_px + _GAP)
    sheet = Image.new("RGB", (left + pitch * max(map(len, rows)) + _GAP, top + pitch * len(rows) + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)

    def write(text: str, x: int, y: int, room: int) -> None:
        text = " ".join(text.split())[:80]
        while font.getlength(text) > room:
            text = text.removesuffix("...")[:-1] + "..."
        pen.text((x, y), text, "black", font)

    for column, title in enumerate(column_titles):
        write(title, left + _GAP + pitch * column, 6, cell_px)
    for row, title in enumerate(row_titles):
        write(title, _GAP, top + pitch * row + cell_px // 2, left - _GAP)
    for row, images in enumerate(rows):
        for column, pixels in enumerate(images):
            scale = cell_px / max(pixels.shape[:2])
            size = max(1, round(pixels.shape[1] * scale)), max(1, round(pixels.shape[0] * scale))
            sheet.paste(Image.fromarray(pixels).resize(size), (left + _GAP + pitch * column, top + _GAP + pitch * row))
    return sheet


def check_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"{path} must end in .png or .jpg.")


def save_sheet(sheet: Image.Image, path: Path) -> None:
    check_sheet_name(path)
    with atomic(path) as partial:
        sheet.save(partial, quality=90)
