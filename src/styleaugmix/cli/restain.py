"""`restain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Translator


def restain(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image, a folder or a whole slide.")],
    out: Annotated[Path, Option(help="The image, folder or .tif to write.")],
    translator: Translator = None,
    style: Annotated[str | None, Option(help="A style's name, or a saved .json. Default: a random one.")] = None,
    like: Annotated[Path | None, Option(help="A reference image or slide whose stain to take.")] = None,
    strength: Annotated[float, Option(help="From 0, no change, to 1.")] = 1.0,
    bag: Annotated[bool, Option("--bag", help="The folder is tiles of one slide: give them one colour map.")] = False,
    lossless: Annotated[bool, Option("--lossless", help="Compress a slide with Deflate, not JPEG.")] = False,
    save_style: Annotated[Path | None, Option(help="Also write the style to this .json.")] = None,
    seed: Annotated[int, Option(min=0, help="The seed that draws a style.")] = 0,
) -> None:
    """Write a restained copy, in one style."""
    from ..pipelines.restain import restain_files

    restain_files(
        source, out, translator=translator, style=style, like=like, strength=strength,
        bag=bag, lossless=lossless, save_style=save_style, seed=seed,
    )  # fmt: skip
    print(f"Wrote {out}")
