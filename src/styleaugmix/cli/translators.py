"""`train-translator` and `preview`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns
from ..training.translator.settings import TranslatorSettings
from .options import Data, Device, LogWith, OutFolder, Overwrite, Translator, with_settings
from .output import print_table


@with_settings(TranslatorSettings, columns=Columns, without=["columns_domain"])
def train_translator(
    data: Data,
    out: OutFolder,
    init: Annotated[str | None, Option(help="A translator to fine-tune, or `default`.")] = None,
    domain_column: Annotated[
        str | None, Option(help="The column whose values are the domains. Default: the slide.")
    ] = None,
    device: Device = None,
    log_with: LogWith = None,
    **options: Any,
) -> None:
    """Learn the stains of some slides."""
    from ..runtime.hardware import Hardware
    from ..training.translator import training

    options["columns"] = replace(options["columns"], stain=domain_column)
    description = training.train_translator(
        data, out, init=init, device=device, log_with=log_with, **options
    ).description
    if Hardware(device).is_main:
        print_table(
            ["measure", "value"], ((name, "n/a" if v is None else v) for name, v in description.quality.items())
        )
        print(f"Saved a translator of {len(description.domains)} domains in {out}. Look at {out / 'samples'}")


def preview(
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Images, or any DATA to take a few from.")],
    out: Annotated[Path, Option(help="The sheet to write.")] = Path("sheet.png"),
    translator: Translator = None,
    styles: Annotated[int, Option(min=1, max=64, help="How many styles to draw.")] = 6,
    style: Annotated[list[str] | None, Option(help="A style's name. May be repeated.")] = None,
    seed: Annotated[int, Option(min=0, help="The seed that draws the styles.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Show images in several styles, like the paper's Figure 1."""
    from ..pipelines.preview import write_preview
    from ..translator import translator as translation
    from ..translator.variety import varied_styles

    model = translation.Translator.load(translator)
    write_preview(images, out, model, style or varied_styles(model, styles, seed), overwrite)
    print(f"Wrote {out}")
