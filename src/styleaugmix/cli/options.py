"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..data.columns import Columns

Data = Annotated[
    list[Path],
    Argument(metavar="DATA...", help="A WILDS folder, Parquet files, a CSV, a folder of images, or a tile set."),
]
OutFolder = Annotated[Path, Option("--out", help="The folder to write. The same command resumes in it.")]
Translator = Annotated[
    str | None, Option(help="A translator's folder or Hugging Face repo id. Default: the shipped one.")
]
Holdout = Annotated[str | None, Option(help="A domain to keep from all training and model selection.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="The seed of every random draw.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]


def option(kind: type, text: str) -> Any:
    """An option that, left out, takes the library's default."""
    return Annotated[kind | None, Option(help=text, show_default=False)]


def with_options(**extra: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add options to a command, which gets them as `**options`. The `*_column` ones arrive as one `columns`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            named = {name.removesuffix("_column"): given.pop(name) for name in extra if name in COLUMN_OPTIONS}
            command(**given, **({"columns": Columns(**named)} if named else {}))

        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in extra.items()
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return run

    return decorate


COLUMN_OPTIONS = {
    **{
        f"{role}_column": option(str, f"The column with the {what}, if it has no usual name.")
        for role, what in {
            "image": "image or its path", "label": "label", "domain": "hospital", "patient": "patient",
            "slide": "slide", "split": "split", "mpp": "microns per pixel",
        }.items()
    },
    "folders": option(str, "The role of each level in a folder of images, such as domain/label/slide."),
}  # fmt: skip

CLASSIFIER_OPTIONS = {
    "protocol": option(str, "standard (default), or wilds for the official Camelyon17 setting."),
    "backbone": option(str, "small-cnn (default), or any timm model."),
    "pretrained": option(bool, "Start from timm's pretrained weights."),
    "steps": option(int, "Training steps. Default: 6000, or the protocol's."),
    "batch_size": option(int, "Images in a step, over all processes. Default: 32."),
    "learning_rate": option(float, "Default: by backbone and protocol."),
    "weight_decay": option(float, "Default: by protocol."),
    "size": option(int, "Scale images to this side. Default: their usual size."),
    "crop": option(int, "Show the network only this central square."),
    "two_views": option(
        bool, "Train on two warped views of each image. Default: yes; under wilds, for styleaugmix only."
    ),
    "consistency": option(float, "The weight of the Jensen-Shannon term."),
    "mixed_precision": option(bool, "Use bfloat16 where the hardware has it. Default: yes."),
    "translator_preset": option(str, "For styleaugmix-source: compact (default) or paper."),
    "translator_steps": option(int, "For styleaugmix-source: its translator's steps."),
    **COLUMN_OPTIONS,
}
