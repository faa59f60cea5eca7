"""Translators and classifiers as ONNX, for batches of any length."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..core.errors import InputError, import_extra
from ..core.files import Location
from ..models.classifier import Classifier
from ..models.run_description import RUN_FILE
from ..runtime.outputs import Output
from ..translator.translator import Translator


class _Restaining(nn.Module):
    def __init__(self, translator: Translator) -> None:
        super().__init__()
        self.generator = translator.generator

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        return self.generator.restain(images, styles, 1.0, None)


class _Classifying(nn.Module):
    """A classifier without the checks on its input, which a graph cannot hold."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier.logits(self.classifier.description.as_scanned(images))


class _Export(NamedTuple):
    module: nn.Module
    inputs: dict[str, Tensor]
    output: str
    about: dict[str, Any]
    any_size: bool = True


def export_onnx(model: Location, out: Location, *, overwrite: bool = False) -> None:
    """Write a classifier or a translator as ONNX. Its images are float NCHW in 0 to 1.

    They may have any size, except for a classifier on an encoder, which takes the size that it was trained at.

    Args:
        model: A run folder, a translator's folder or repo id, or "default".
        out: The .onnx file to write.
        overwrite: Replace a file that this function did not write, or that has changed since.

    Example:
        `sam.export_onnx("run", "classifier.onnx")`
    """
    import_extra("onnxscript", "onnx")
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, not {Path(out).name}.")
    output = Output(out, "export", overwrite=overwrite)
    export = _of_classifier(Classifier.load(model)) if Path(model, RUN_FILE).exists() else _of_translator(model)
    free = torch.export.Dim.AUTO
    shapes = {
        name: {0: free, 2: free, 3: free} if name == "images" and export.any_size else {0: free}
        for name in export.inputs
    }
    try:
        with _quiet():
            program = torch.onnx.export(
                export.module.eval(), tuple(export.inputs.values()), input_names=list(export.inputs),
                output_names=[export.output], dynamic_shapes=shapes, dynamo=True, verbose=False,
            )  # fmt: skip
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        raise InputError(f"{model} uses an operation that ONNX lacks ({cause}). Run it in PyTorch.") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which hold the exporter's own file paths
    program.model.metadata_props.update({name: json.dumps(value) for name, value in export.about.items()})
    with output.writing() as partial:
        partial.write_bytes(program.model_proto.SerializeToString())


def _of_classifier(classifier: Classifier) -> _Export:
    description = classifier.description
    if description.features:
        raise InputError("A slide-level model cannot be exported. Load it in PyTorch with Classifier.load.")
    any_size = classifier.encoder is None  # whether an encoder resizes is decided once, as it is traced
    size, margin = description.settings.size, 8 * bool(description.settings.crop and any_size)
    about = {"classes": description.classes, "size": size, "mpp": description.mpp}
    return _Export(
        _Classifying(classifier), {"images": torch.zeros(2, 3, *(s + margin for s in size))}, "logits", about, any_size
    )


def _of_translator(source: Location) -> _Export:
    translator = Translator.load(source)
    description = translator.description
    inputs = {"images": torch.zeros(2, 3, 147, 181), "styles": torch.zeros(2, description.architecture.style_size)}
    # Outside Python there is no mapping network, so each domain's typical style travels with the file.
    styles = {name: translator.style_named(name).tolist() for name in description.domains}
    return _Export(_Restaining(translator), inputs, "restained", {"styles": styles, "licence": description.licence})


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter lists every optional operator that it skips."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
