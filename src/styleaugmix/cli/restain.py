"""`restain`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..pipelines.restain_settings import RestainSettings
from .options import Device, Overwrite, Translator, with_settings


@with_settings(RestainSettings)
def restain(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image, a folder or a whole slide.")],
    out: Annotated[Path, Option(help="The image, folder or .tif to write.")],
    translator: Translator = None,
    style: Annotated[str | None, Option(help="A style's name, or a saved .json. Default: a random one.")] = None,
    like: Annotated[Path | None, Option(help="A reference image or slide whose stain to take.")] = None,
    save_style: Annotated[Path | None, Option(help="Also write the style to this .json.")] = None,
    overwrite: Overwrite = False,
    device: Device = None,
    **options: Any,
) -> None:
    """Write a restained copy, in one style."""
    from ..pipelines.restain import restain_files

    restain_files(
        source, out, translator=translator, style=style, like=like, save_style=save_style,
        overwrite=overwrite, device=device, **options,
    )  # fmt: skip
    print(f"Wrote {out}")
