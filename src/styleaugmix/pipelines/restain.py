"""Restained copies of an image, a folder or a whole slide, all in one style."""

from pathlib import Path
from typing import Unpack

import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.files import Location, check_not_input
from ..core.settings import lists_settings, make_settings
from ..data.decoding import IMAGE_SUFFIXES
from ..data.pictures import Page, check_fits, read_pages
from ..runtime.hardware import best_device
from ..runtime.outputs import Output
from ..slides.settings import SpacingSettings
from ..slides.telling import is_slide
from ..translator.locations import DESCRIPTION_FILE
from ..translator.translator import Translator
from .restain_file import Restainer, is_per_pixel, named_slide, representative_pixels
from .restain_folder import is_tiff, restain_folder
from .restain_settings import RestainOptions, RestainSettings


@lists_settings(RestainSettings)
def restain_files(
    source: Location,
    out: Location,
    *,
    translator: Location | Translator | None = None,
    style: Tensor | str | None = None,
    like: Location | None = None,
    save_style: Location | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **options: Unpack[RestainOptions],
) -> Tensor:
    """Write a restained copy of an image, a folder or a slide, all in one style.

    Pages, depth, transparency, profile and spacing are kept. In a folder, masks and grey images are copied unchanged.

    Args:
        source: An image, a whole slide, or a folder of them.
        out: The image, .tif or folder to write. The same call resumes in a folder.
        translator: A translator, its folder or its Hugging Face repo id. Default: the shipped one.
        style: A tensor, a style's name, or a file from `save_styles`. Default: one that `seed` draws.
        like: A reference image or slide whose stain to take, in place of `style`.
        save_style: A .json file to write the style to.
        overwrite: Replace a file that this function did not write, or that has changed since.
        device: Where the translator runs. Default: the CPU for a compact one, or else a CUDA GPU if there is one.
        **options: The settings.

    Returns:
        The style.

    Example:
        `sam.restain_files("patches", "normalised", like="reference.png")`
    """
    source, out, settings = Path(source), Path(out), make_settings(RestainSettings, options)
    inputs = [source, *filter(None, [like])]
    check_not_input(out, inputs)
    output = None if source.is_dir() else Output(_checked_ending(source, out), "restain", inputs, overwrite)
    style_output = None if save_style is None else _style_output(Path(save_style), translator, style, overwrite)
    model = Translator.load(translator)
    if model is not translator and (device or not is_per_pixel(model)):
        model.to(best_device(device))
    restainer = Restainer(model, _choose_style(model, style, like, settings), settings)
    if output is None:
        restain_folder(restainer, source, out)
    elif is_slide(source):
        with output.writing() as partial:
            restainer.write_slide(source, partial)
    else:
        check_fits(pages := _stained_pages(source), source, out)
        with output.writing() as partial:
            restainer.write_image(pages, partial)
    if style_output:
        with style_output.writing() as partial:
            model.save_styles(restainer.style, partial)
    return restainer.style


def _checked_ending(source: Path, out: Path) -> Path:
    if is_slide(source) and not is_tiff(out):
        raise InputError(f"A slide is written as a pyramidal TIFF, so --out must end in .tif, not {out.name}.")
    if out.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"--out must end in .png, .jpg or .tif, not {out.name}.")
    return out


def _style_output(path: Path, translator: object, style: object, overwrite: bool) -> Output:
    if path.suffix != ".json":
        raise InputError(f"--save-style must end in .json, not {path.name}.")
    read = [Path(translator, DESCRIPTION_FILE)] if isinstance(translator, str | Path) else []
    read += [Path(style)] if isinstance(style, str) else []
    return Output(path, "restain", [file for file in read if file.is_file()], overwrite)


def _stained_pages(path: Path) -> list[Page]:
    pages = read_pages(path)
    if all(page.pixels is None for page in pages):
        raise InputError(f"{path} is grey or a mask, so it has no stain. Use the RGB original.")
    return pages


def _choose_style(
    translator: Translator, style: Tensor | str | None, like: Location | None, settings: RestainSettings
) -> Tensor:
    if like is not None:
        if style is not None:
            raise InputError("Give --style or --like, not both.")
        return style_like(translator, Path(like), settings)
    if style is None:
        return translator.sample_styles(1, generator=torch.Generator().manual_seed(settings.seed))[0]
    if isinstance(style, str):
        style = translator.load_styles(style) if style.endswith(".json") else translator.style_named(style)
    if style.numel() != style.shape[-1]:
        raise InputError(f"Restaining files takes one style, and {len(style)} were given. Keep one.")
    return style.flatten()


def style_like(translator: Translator, reference: Path, settings: SpacingSettings) -> Tensor:
    """The style of a reference image or slide."""
    if not is_slide(reference):
        return translator.style_of(next(page.pixels for page in _stained_pages(reference) if page.pixels is not None))
    with named_slide(reference) as slide:
        wanted, mpp = translator.description.mpp, settings.of(slide.mpp)
        pixels = representative_pixels(slide, max(1, wanted / mpp) if wanted and mpp else 1)
        return translator.style_of(pixels, pooled=True)
