"""The kinds of model that can be audited, behind one face."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...core.errors import InputError, import_extra
from ...core.images import to_unit
from ...data.columns import Known
from ...models.classifier import Classifier
from ...models.encoders.encoder import Encoder
from ...models.encoders.names import CONFIG_FILE, short_name_of_copy
from ...models.run_description import RUN_FILE
from ...models.scoring import fast_logits
from ...runtime.hardware import best_device, place
from ..settings import Kind

Model = str | os.PathLike[str] | Callable[[Tensor], Any]

_WANTED = {
    "classifier": "a finite score for each of two or more classes",
    "encoder": "one row of finite features",
    "segmentation": "finite scores of C x H x W",
}


@dataclass(frozen=True)
class Subject:
    run: Callable[[Tensor], Any]
    """From uint8 NCHW images on any device to the model's output."""
    checksum: str | None = None
    classes: tuple[str, ...] | None = None
    size: tuple[int, int] | None = None
    kind: Kind | None = None
    """None where only the model's output can tell."""
    known: Known | None = None
    """What a run remembers of its data's columns."""
    mpp: float | None = None
    """The spacing that a run was trained at."""

    def kind_given(self, images: Tensor) -> Kind:
        return self.kind or ("segmentation" if _tensor_in(self.run(images)).ndim > 2 else "classifier")

    def outputs(self, images: Tensor, kind: Kind) -> Tensor:
        """Floats on the CPU: N x classes, N x features, or N x classes x H x W."""
        output = _tensor_in(self.run(images))
        if kind == "segmentation" and output.ndim == 3 and (output.is_floating_point() or output.dtype == torch.bool):
            output = output[:, None]
        fits = output.ndim == 4 if kind == "segmentation" else output.ndim == 2 and output.shape[1] > 1
        if not fits or len(output) != len(images) or not output.isfinite().all():
            raise InputError(
                f"The model gave scores of shape {tuple(output.shape)} for {len(images)} images. It must give "
                f"each image {_WANTED[kind]}."
            )
        return output.float()


def subject_of(model: Model, size: int | None, device: str | torch.device | None) -> Subject:
    """A model that is loaded here goes to the device. One that the caller made stays where it is."""
    if isinstance(model, str | os.PathLike):
        if Path(model).suffix.lower() == ".onnx":
            return _onnx_subject(Path(model))
        loaded = Encoder.load(model) if _names_encoder(model) else Classifier.load(model)
        model = place(loaded, best_device(device))
    if isinstance(model, Encoder):
        encoder = Encoder.load(model, size=size and model.nearest_size(size))
        return Subject(partial(_evaluated, encoder, encoder.fast_features), encoder.fingerprint, kind="encoder")
    if isinstance(model, Classifier):
        about, classifier = model.description, model
        run = partial(_evaluated, classifier, lambda images: fast_logits(classifier, images.to(classifier.mean.device)))
        checksum, known = about.checksum + (about.encoder or ""), Known(about.columns, about.classes)
        return Subject(run, checksum, about.classes, about.settings.size, "classifier", known, about.mpp)
    home = torch.empty(0, device=device or "cpu")
    home = next(model.parameters(), home) if isinstance(model, nn.Module) else home
    return Subject(partial(_evaluated, model, lambda images: model(to_unit(images.to(home.device)).contiguous())))


def _names_encoder(model: str | os.PathLike[str]) -> bool:
    path = Path(model)
    if path.is_dir():
        return not (path / RUN_FILE).exists() and bool((path / CONFIG_FILE).exists() or short_name_of_copy(path))
    return isinstance(model, str) and not path.is_absolute()


def _evaluated(model: object, call: Callable[[Tensor], Any], images: Tensor) -> Any:
    """In training mode, dropout would pass for stain, and batch norm would learn."""
    modes = {module: module.training for module in model.modules()} if isinstance(model, nn.Module) else {}
    if isinstance(model, nn.Module):
        model.eval()
    try:
        with torch.no_grad():
            return call(images)
    finally:
        for module, mode in modes.items():
            module.training = mode


def _tensor_in(output: Any) -> Tensor:
    """torchvision's segmentation models return their scores as `out`, and those of transformers as `logits`."""
    if isinstance(output, Mapping):
        output = output.get("out", output.get("logits"))
    try:
        return torch.as_tensor(output).detach().as_subclass(Tensor).cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError("The model did not return one tensor. Wrap it in a function that picks its scores.") from error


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
        parts = to_unit(images.cpu()).contiguous().split(1 if batch == 1 else len(images))
        try:
            return torch.cat([torch.from_numpy(session.run(None, {entry.name: part.numpy()})[0]) for part in parts])
        except Exception as error:
            raise refusal(error) from error

    with path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    size = tuple(sides) if all(isinstance(side, int) for side in sides) else about.get("size")
    return Subject(scores, checksum, about.get("classes"), size)
