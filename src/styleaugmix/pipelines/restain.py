"""Restained copies of an image, a folder or a whole slide."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..core.errors import InputError
from ..core.files import atomic, check_not_input
from ..core.images import MAX_SIDE_PX, pil_pixels
from ..data.decoding import IMAGE_SUFFIXES, MAX_FILE_PIXELS, naming, opened_image, upright
from ..data.sources.folders import list_files
from ..data.stores import read_file
from ..runtime.folder import claim
from ..runtime.hardware import best_device
from ..runtime.progress import progress
from ..slides.opening import open_slide
from ..slides.pyramid import ReadRegion, write_pyramid
from ..slides.sampling import tissue_tiles
from ..slides.slide import SLIDE_SUFFIXES, Slide
from ..slides.stitching import with_blended_overlaps, with_border
from ..translator.translator import Translator, checked_share

Location = str | os.PathLike[str]

_SAMPLED_TILES = 256
_TIFF_TILE_WIDTH_TAG = 322
_JPEG = {"quality": 95, "subsampling": 0}


def restain_files(
    source: Location,
    out: Location,
    *,
    translator: Location | Translator | None = None,
    style: Tensor | str | None = None,
    like: Location | None = None,
    strength: float = 1.0,
    bag: bool = False,
    lossless: bool = False,
    save_style: Location | None = None,
    seed: int = 0,
) -> Tensor:
    """Write a restained copy of an image, a folder or a slide, all in one style, and return that style.

    `style` is a tensor, a style's name or a file from `save_styles`; `like` is a reference image or slide;
    with neither, `seed` draws one. With `bag`, a folder's images are tiles of one slide, and get one colour map.
    """
    source, out = Path(source), Path(out)
    check_not_input(out, [Path(path) for path in (source, like) if path])
    if save_style is not None and Path(save_style).suffix != ".json":
        raise InputError(f"--save-style must end in .json, not {Path(save_style).name}.")
    model = Translator.load(translator)
    if model is not translator and model.description.architecture.preset == "paper":
        model.to(best_device())
    job = _Restaining(model, _choose_style(model, style, like, seed), checked_share("strength", strength), lossless)
    if source.is_dir():
        job.folder(source, out, bag)
    else:
        job.file(source, out)
    if save_style is not None:
        model.save_styles(job.style, save_style)
    return job.style


@dataclass(frozen=True)
class _Restaining:
    translator: Translator
    style: Tensor
    strength: float
    lossless: bool

    def folder(self, root: Path, out: Path, bag: bool) -> None:
        names = list_files(root, IMAGE_SUFFIXES | SLIDE_SUFFIXES)
        slides = {name for name in names if _is_slide(root / name)}
        targets = {name: f"{name}.tif" if name in slides and not _is_tiff(Path(name)) else name for name in names}
        if not names or len(set(targets.values())) < len(names):
            raise InputError(f"{root} holds no images, or two that would get one name. Check the folder.")
        images = [name for name in names if name not in slides]
        stain = None
        if bag and images:
            sample = images[:: len(images) // _SAMPLED_TILES + 1]
            stain = torch.stack([self.translator.source_of(_read_image(root / name)) for name in sample]).mean(0)
        settings = {
            "translator": self.translator.description.checksum,
            "style": [round(value, 3) for value in self.style.tolist()],
            "strength": self.strength,
            "bag": bag,
            "lossless": self.lossless,
            "input": str(root.resolve().name),
        }
        with claim(out, "restain", settings), progress("Restaining", len(names)) as update:
            for done, name in enumerate(names, 1):
                if not (out / targets[name]).exists():
                    self.file(root / name, out / targets[name], stain)
                update(done)

    def file(self, path: Path, out: Path, stain: Tensor | None = None) -> None:
        if _is_slide(path):
            if not _is_tiff(out):
                raise InputError(f"A slide is written as a pyramidal TIFF, so --out must end in .tif, not {out.name}.")
            with _named_slide(path) as slide:
                width, height = slide.levels[0].width, slide.levels[0].height
                stain = self.translator.source_of(_representative_pixels(slide, 1))
                read = self._regions(lambda *region: slide.read(0, *region), width, height, stain)
                write_pyramid(out, read, width, height, slide.mpp, self.lossless)
            return
        if out.suffix.lower() not in IMAGE_SUFFIXES:
            raise InputError(f"--out must end in .png, .jpg or .tif, not {out.name}.")
        pixels = _read_image(path)
        if pixels.shape[2] == 4 and out.suffix.lower() in (".jpg", ".jpeg"):
            raise InputError(f"{path} has an alpha channel, which JPEG cannot hold. End --out in .png.")
        height, width = pixels.shape[:2]
        read = self._regions(lambda x, y, wide, tall: pixels[y : y + tall, x : x + wide, :3], width, height, stain)
        pixels[:, :, :3] = read(0, 0, width, height)
        options = {".jpg": _JPEG, ".jpeg": _JPEG, ".png": {"compress_level": 1}, ".webp": {"lossless": True}}
        with atomic(out) as partial:
            Image.fromarray(pixels).save(partial, **options.get(out.suffix.lower(), {}))  # type: ignore[arg-type]

    def _regions(self, read: ReadRegion, width: int, height: int, stain: Tensor | None) -> ReadRegion:
        def change(pixels: np.ndarray) -> np.ndarray:
            return self.translator(pixels, self.style, source=stain, strength=self.strength)

        is_compact = self.translator.description.architecture.preset == "compact"
        return (with_border if is_compact else with_blended_overlaps)(read, change, width, height)


def _choose_style(translator: Translator, style: Tensor | str | None, like: Location | None, seed: int) -> Tensor:
    if like is not None:
        if style is not None:
            raise InputError("Give --style or --like, not both.")
        if not _is_slide(Path(like)):
            return translator.style_of(_read_image(Path(like)))
        with _named_slide(Path(like)) as slide:
            wanted = translator.description.mpp
            downsample = max(1, wanted / slide.mpp) if wanted and slide.mpp else 1
            return torch.atleast_2d(translator.style_of(_representative_pixels(slide, downsample))).mean(0)
    if style is None:
        return translator.sample_styles(1, generator=torch.Generator().manual_seed(seed))[0]
    if isinstance(style, str):
        style = translator.load_styles(style) if style.endswith(".json") else translator.style_named(style)
    if style.numel() != style.shape[-1]:
        raise InputError(f"Restaining files takes one style, and {len(style)} were given. Keep one.")
    return style.flatten()


def _representative_pixels(slide: Slide, downsample: float) -> np.ndarray:
    """All of a small slide, so that it is restained exactly as an image would be, or else tiles of its tissue."""
    width, height = slide.levels[0].width, slide.levels[0].height
    if downsample > 1 or width * height > MAX_FILE_PIXELS // 4 or max(width, height) > MAX_SIDE_PX:
        tiles = [
            np.asarray(tile)
            for _, tile in tissue_tiles(slide, downsample, 128, _SAMPLED_TILES, np.random.default_rng(0))
        ]
        if tiles:
            return np.stack(tiles)
        width, height = min(width, 2048), min(height, 2048)
    return slide.read(0, 0, 0, width, height)


@contextmanager
def _named_slide(path: Path) -> Iterator[Slide]:
    try:
        with open_slide(str(path)) as slide:
            yield slide
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read_image(path: Path) -> np.ndarray:
    with naming(lambda: str(path)), opened_image(content := read_file(path)) as image:
        return pil_pixels(upright(image, content))


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def _is_slide(path: Path) -> bool:
    if not _is_tiff(path):
        return path.suffix.lower() in SLIDE_SUFFIXES
    try:
        with Image.open(path, formats=["TIFF"]) as image:
            return _TIFF_TILE_WIDTH_TAG in image.tag_v2 or image.width * image.height > MAX_FILE_PIXELS  # type: ignore[attr-defined]
    except (OSError, Image.DecompressionBombError):
        return True  # the slide readers know more kinds of TIFF, and say what is wrong with the rest
