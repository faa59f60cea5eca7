"""`tune-encoder`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from ..data.columns import Columns
from ..training.encoder.settings import TuningSettings
from .options import Data, Device, LogWith, OutFolder, Translator, with_settings
from .output import print_table

if TYPE_CHECKING:
    from ..models.encoders.measures import FeatureMeasures

_MEASURES = {
    "feature_shift": ("feature shift (0 is best)", ".3f"),
    "twin_found": ("tiles that find their twin", ".1%"),
    "cosine": ("cosine between twins", ".3f"),
    "effective_rank": ("effective rank", ".0f"),
    "robustness_index": ("robustness index (1 is best)", ".3f"),
    "robustness_by_chance": ("robustness index by chance", ".3f"),
}


@with_settings(TuningSettings, columns=Columns)
def tune_encoder(
    encoder: Annotated[
        str,
        Argument(metavar="ENCODER", help="A short name such as dinov2-small, a timm or Hugging Face id, or a folder."),
    ],
    data: Data,
    out: OutFolder,
    translator: Translator = None,
    device: Device = None,
    log_with: LogWith = None,
    **options: Any,
) -> None:
    """Make a pretrained encoder blind to stain, on images that need no labels."""
    from ..runtime.hardware import Hardware
    from ..training.encoder import tuning

    result = tuning.tune_encoder(encoder, data, out, translator=translator, device=device, log_with=log_with, **options)
    if Hardware(device).is_main:
        print(f"Tuning left out {result.left_out}. On those:")
        print_measures({"before": result.before, "after": result.after})
        print(f"Saved the tuned encoder in {out}. It scales images to {result.settings.size} px.")


def print_measures(columns: Mapping[str, "FeatureMeasures"]) -> None:
    rows = []
    for field, (name, style) in _MEASURES.items():
        values = [getattr(measures, field) for measures in columns.values()]
        if None not in values:
            rows.append([name, *(format(value, style) for value in values)])
    print_table(["measure", *columns], rows)
