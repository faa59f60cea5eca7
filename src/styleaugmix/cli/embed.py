"""`embed`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ..data.columns import Columns
from ..pipelines.embed_settings import EmbedSettings
from .options import Device, OutFolder, Scheduler, Translator, with_settings
from .slides import DataUrl


@with_settings(EmbedSettings, columns=Columns)
def embed(
    encoder: Annotated[str, Argument(metavar="ENCODER", help="A short name, a timm or Hugging Face id, or a folder.")],
    data: Annotated[list[str], Argument(metavar="DATA...", help="Slides, URLs or a GDC manifest, or else patches.")],
    out: OutFolder,
    like: Annotated[Path | None, Option(help="Normalise every slide to this image's or slide's stain first.")] = None,
    translator: Translator = None,
    device: Device = None,
    workers: Annotated[int, Option(help="Local processes, each of which holds the encoder.")] = 1,
    scheduler: Scheduler = None,
    data_url: DataUrl = None,
    **options: Any,
) -> None:
    """Write each slide's features, as TRIDENT and CLAM do."""
    from ..pipelines import embed as embedding
    from ..slides.manifests import API_URL

    result = embedding.embed(
        encoder, data, out, like=like, translator=translator, device=device, workers=workers, scheduler=scheduler,
        data_url=data_url or API_URL, **options,
    )  # fmt: skip
    for slide, cause in result.failures.items():
        print(f"Left out {slide}: {cause}", file=sys.stderr)
    print(f"The features of {sum(result.slides.values())} tiles from {len(result.slides)} slides are in {out}")
    raise Exit(bool(result.failures))
