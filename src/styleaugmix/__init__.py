"""Learned stain augmentation for H&E pathology images."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import Error, InputError, JobError

if TYPE_CHECKING:
    from .augment.consistency import consistency_loss
    from .augment.restain import Restain
    from .augment.restain_files import restain_files
    from .augment.style_aug_mix import StyleAugMix
    from .classify.classifier import Classifier
    from .classify.export import export_onnx
    from .classify.prediction import predict
    from .classify.training import train_classifier
    from .data.columns import Columns
    from .data.sources import read_table
    from .slides.tiling import tile_slides
    from .study.auditing import audit
    from .study.comparison import compare
    from .translation.training import train_translator
    from .translation.translator import Translator

__all__ = [
    "Classifier",
    "Columns",
    "Error",
    "InputError",
    "JobError",
    "Restain",
    "StyleAugMix",
    "Translator",
    "audit",
    "compare",
    "consistency_loss",
    "export_onnx",
    "predict",
    "read_table",
    "restain_files",
    "tile_slides",
    "train_classifier",
    "train_translator",
]

# Each is imported at first use, so that the command line and the tiling workers start without PyTorch.
_MODULES = {
    "Classifier": "classify.classifier",
    "Columns": "data.columns",
    "Restain": "augment.restain",
    "StyleAugMix": "augment.style_aug_mix",
    "Translator": "translation.translator",
    "audit": "study.auditing",
    "compare": "study.comparison",
    "consistency_loss": "augment.consistency",
    "export_onnx": "classify.export",
    "predict": "classify.prediction",
    "read_table": "data.sources",
    "restain_files": "augment.restain_files",
    "tile_slides": "slides.tiling",
    "train_classifier": "classify.training",
    "train_translator": "translation.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
