"""`train-translator`, `preview` and `restain`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import COLUMN_OPTIONS, Data, Holdout, OutFolder, Seed, Translator, option, with_options
from .output import print_table

_MOST_PREVIEWED = 12


@with_options(
    preset=option(str, "compact (default), or paper for the full StarGAN v2."),
    steps=option(int, "Default: the preset's."),
    batch_size=option(int, "Crops in a step, over all processes."),
    size=option(int, "The side of a training crop."),
    width=option(float, "A multiplier on every layer's channels. Default: 1."),
    heads=option(str, "For paper: per-domain (default), or the far smaller embedding, a deviation."),
    mpp=option(float, "The spacing to learn at, in microns per pixel. Default: 1."),
    source_mpp=option(float, "The spacing of images whose row states none."),
    learning_rate=option(float, "Default: the preset's."),
    perceptual_weight=option(float, "The weight of the VGG16 loss. Default: 1 for paper, 0 for compact."),
    perceptual_layer=option(str, "Its layer. Default: relu5_3."),
    licence=option(str, "The licence to record in the description."),
    **COLUMN_OPTIONS | {"domain_column": option(str, "The column whose values are the domains. Default: the slide.")},
)
def train_translator(
    data: Data,
    out: OutFolder,
    init: Annotated[str | None, Option(help="A translator to fine-tune, or `default`.")] = None,
    holdout: Holdout = None,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Learn the stains of some slides."""
    from ..runtime.hardware import Hardware
    from ..training.translator import training

    options["columns"] = replace(options["columns"], stain=options["columns"].domain, domain=None)
    description = training.train_translator(data, out, init=init, holdout=holdout, seed=seed, **options).description
    if Hardware().is_main:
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
    seed: Seed = 0,
) -> None:
    """Show images in several styles, like the paper's Figure 1."""
    from ..core.files import check_not_input
    from ..data.sheets import save_sheet
    from ..data.sources.reading import read_table
    from ..pipelines.preview import preview_sheet
    from ..translator import translator as translation
    from ..translator.variety import varied_styles

    check_not_input(out, images)
    table, model = read_table(images), translation.Translator.load(translator)
    shown = [table.image(row) for row in table.spread(max(len(images), _MOST_PREVIEWED))]
    save_sheet(preview_sheet(model, shown, style or varied_styles(model, styles, seed)), out)
    print(f"Wrote {out}")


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
    seed: Seed = 0,
) -> None:
    """Write a restained copy, in one style."""
    from ..pipelines.restain import restain_files

    restain_files(
        source, out, translator=translator, style=style, like=like, strength=strength,
        bag=bag, lossless=lossless, save_style=save_style, seed=seed,
    )  # fmt: skip
    print(f"Wrote {out}")
