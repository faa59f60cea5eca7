"""A folder of images and slides, restained as a job that can resume and can take more files."""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import xxhash
from torch import Tensor

from ..core.errors import InputError, listing
from ..core.files import atomic, file_digest
from ..core.records import Format
from ..data.decoding import IMAGE_SUFFIXES
from ..data.pictures import check_fits, read_pages
from ..data.sources.listing import list_files
from ..runtime.folder import claim
from ..runtime.progress import console, progress
from ..slides.digests import slide_digest
from ..slides.slide import SLIDE_SUFFIXES
from ..slides.telling import is_slide
from .restain_file import SAMPLED_TILES, Restainer
from .restain_settings import RestainSettings

SOURCES_FILE = ".sources.json"
_MOST_NAMED = 100


@dataclass(frozen=True)
class _Sources:
    digests: tuple[int, ...]
    """For each input, one digest of its name and its content."""


_SOURCES_FORMAT = Format("restain sources", _Sources)


def restain_folder(restainer: Restainer, root: Path, out: Path) -> None:
    """It goes on past a file that cannot be used, and names all those at the end."""
    names = list_files(root, IMAGE_SUFFIXES | SLIDE_SUFFIXES)
    slides = {name for name in names if is_slide(root / name)}
    targets = {name: f"{name}.tif" if name in slides and not is_tiff(Path(name)) else name for name in names}
    if not names or len(set(targets.values())) < len(names):
        raise InputError(f"{root} holds no images, or two that would get one name. Check the folder.")
    digests = _digests(root, targets, slides)
    settings = asdict(restainer.settings)
    del settings["seed"]  # the style stands for it
    job = {
        "translator": restainer.translator.description.checksum,
        "style": [round(value, 3) for value in restainer.style.tolist()],
        **settings,
        # A bag's one colour map comes from all its tiles, so none may be added.
        "data": xxhash.xxh3_128_hexdigest(repr(digests).encode()) if restainer.settings.bag else None,
    }
    with claim(out, "restain", job, defaults=RestainSettings), progress("Restaining", len(names)) as update:
        done = _finished(out, root, digests)
        source = _bag_source(restainer, [root / name for name in names if name not in slides])
        copied, failures = [], []
        for count, name in enumerate(names, 1):
            try:
                if targets[name] in done:
                    pass
                elif name in slides:
                    restainer.write_slide(root / name, out / targets[name])
                elif not _restain_or_copy(restainer, root / name, out / name, source):
                    copied.append(name)
            except InputError as error:
                failures.append(str(error))
            update(count)
    if copied:
        console.print(f"Copied {len(copied):,} masks and grey images unchanged: {listing(copied, 5)}")
    if failures:
        heading = f"{len(failures):,} of {len(names):,} files could not be restained. The others are in {out}."
        raise InputError("\n  ".join([heading, *failures[:_MOST_NAMED]]))


def is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def _digests(root: Path, targets: dict[str, str], slides: set[str]) -> dict[str, int]:
    digests = {}
    with progress("Checking images", len(targets)) as update:
        for count, (name, target) in enumerate(targets.items(), 1):
            content: object = None
            with suppress(OSError, InputError):  # restaining it will say what is wrong
                content = slide_digest(str(root / name)) if name in slides else file_digest(root / name)
            digests[target] = xxhash.xxh3_64_intdigest(f"{content} {target}".encode())
            update(count)
    return digests


def _finished(out: Path, root: Path, digests: dict[str, int]) -> set[str]:
    """The outputs that exist, once each is known to have been made from the input that now has its name."""
    record = out / SOURCES_FILE
    earlier = set(_SOURCES_FORMAT.read(record).digests) if record.exists() else set()
    done = list_files(out, IMAGE_SUFFIXES)
    if stale := [name for name in done if digests.get(name) not in earlier]:
        raise InputError(
            f"{out} was started with different data: it holds {listing(stale, 3)}, not made from what is now in "
            f"{root}. Choose a new folder, or delete those files."
        )
    _SOURCES_FORMAT.write(record, _Sources(tuple(digests.values())))
    return set(done)


def _bag_source(restainer: Restainer, images: list[Path]) -> Tensor | None:
    if not restainer.settings.bag:
        return None
    sources = []
    stride = len(images) // SAMPLED_TILES + 1 | 1  # odd, since tiles and their masks may alternate
    for path in images[::stride]:
        with suppress(InputError):
            pages = read_pages(path, among_masks=True)
            sources += [restainer.translator.source_of(page.pixels) for page in pages if page.pixels is not None]
    return torch.stack(sources).mean(0) if sources else None


def _restain_or_copy(restainer: Restainer, path: Path, out: Path, source: Tensor | None) -> bool:
    """Whether it held any stain."""
    pages = read_pages(path, among_masks=True)
    stained = any(page.pixels is not None for page in pages)
    with atomic(out) as partial:
        if stained:
            check_fits(pages, path, out)
            restainer.write_image(pages, partial, source)
        else:
            shutil.copyfile(path, partial)
    return stained
