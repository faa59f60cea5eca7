"""The kinds of model that can be audited, behind one face."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import InputError, import_extra
from ..core.images import to_unit
from ..models.classifier import Classifier
from ..models.scoring import fast_logits
from ..runtime.hardware import best_device, place

Model = str | os.PathLike[str] | Callable[[Tensor], Any]


@dataclass(frozen=True)
class Subject:
    scores: Callable[[Tensor], Any]
    """From uint8 NCHW images on the CPU to logits or probabilities."""
    checksum: str | None = None
    classes: tuple[str, ...] | None = None
    size: tuple[int, int] | None = None

    def probabilities(self, images: Tensor) -> Tensor:
        scores = torch.as_tensor(self.scores(images)).detach().float().cpu()
        if scores.ndim != 2 or len(scores) != len(images) or scores.shape[1] < 2 or not scores.isfinite().all():
            raise InputError(
                f"The model gave scores of shape {tuple(scores.shape)} for {len(images)} images. It must give "
                "each image a finite score for each of two or more classes."
            )
        already = scores.min() >= 0 and torch.allclose(scores.sum(1), torch.ones(()), atol=1e-2)
        return scores if already else scores.softmax(1)


def subject_of(model: Model) -> Subject:
    if isinstance(model, str | os.PathLike):
        if Path(model).suffix.lower() == ".onnx":
            return _onnx_subject(Path(model))
        model = place(Classifier.load(model), best_device())
    if isinstance(model, Classifier):
        about, device = model.description, model.mean.device
        return Subject(
            lambda images: fast_logits(model, images.to(device)), about.checksum, about.classes, about.settings.size
        )
    return Subject(partial(_call, model))


def _call(model: Callable[[Tensor], Any], images: Tensor) -> Any:
    images = to_unit(images).contiguous()
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    modes = [module.training for module in modules]
    if isinstance(model, nn.Module):  # in training mode, dropout would pass for stain, and batch norm would learn
        images = images.to(next(model.eval().parameters(), images).device)
    try:
        with torch.no_grad():
            return model(images)
    finally:
        for module, mode in zip(modules, modes, strict=True):
            module.training = mode


def _onnx_subject(path: Path) -> Subject:
    onnxruntime = import_extra("onnxruntime", "onnx")

    def refusal(cause: object) -> InputError:
        return InputError(f"Cannot run {path} ({cause}). It must take one float NCHW batch in 0 to 1; see also --size.")

    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        [entry] = session.get_inputs()
        batch, _, *sides = entry.shape
        about = {
            name: tuple(json.loads(text))
            for name, text in session.get_modelmeta().custom_metadata_map.items()
            if name in ("classes", "size")
        }
    except Exception as error:  # ONNX Runtime's errors share no type
        raise refusal(error) from error

    def scores(images: Tensor) -> Tensor:
        parts = to_unit(images).contiguous().split(1 if batch == 1 else len(images))
        try:
            return torch.cat([torch.from_numpy(session.run(None, {entry.name: part.numpy()})[0]) for part in parts])
        except Exception as error:
            raise refusal(error) from error

    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    size = tuple(sides) if all(isinstance(side, int) for side in sides) else about.get("size")
    return Subject(scores, checksum, about.get("classes"), size)
