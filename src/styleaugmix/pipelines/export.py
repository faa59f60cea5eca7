"""Translators and classifiers as ONNX, with free batch and image size."""

import json
import logging
import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from ..core.errors import InputError, import_extra
from ..core.files import write_bytes
from ..models.classifier import RUN_FILE, Classifier
from ..translator.translator import Translator


class _Restaining(nn.Module):
    def __init__(self, translator: Translator) -> None:
        super().__init__()
        self.generator = translator.generator

    def forward(self, images: Tensor, styles: Tensor) -> Tensor:
        return self.generator.restain(images, styles, 1.0, None)


def export_onnx(model: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """`model` is a run folder, a translator's folder or repo id, or "default". Inputs are float NCHW in 0 to 1."""
    import_extra("onnxscript", "onnx")
    if Path(out).suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, not {Path(out).name}.")
    free = torch.export.Dim.AUTO
    module: nn.Module
    if Path(model, RUN_FILE).exists():
        module = classifier = Classifier.load(model)
        size = classifier.description.settings.size
        inputs = {
            "images": torch.zeros(2, 3, *(side + 8 * bool(classifier.description.settings.crop) for side in size))
        }
        output, about = "logits", {"classes": classifier.description.classes, "size": size}
    else:
        translator = Translator.load(model)
        module = _Restaining(translator)
        inputs = {
            "images": torch.zeros(2, 3, 147, 181),
            "styles": torch.zeros(2, translator.description.architecture.style_size),
        }
        # Outside Python there is no mapping network, so each domain's typical style travels with the file.
        styles = {name: translator.style_named(name).tolist() for name in translator.description.domains}
        output, about = "restained", {"styles": styles, "licence": translator.description.licence}  # type: ignore[dict-item]
    shapes = {name: {0: free, 2: free, 3: free} if name == "images" else {0: free} for name in inputs}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists every optional operator that it skips
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(), tuple(inputs.values()),
            input_names=list(inputs), output_names=[output], dynamic_shapes=shapes, dynamo=True, verbose=False,
        )  # fmt: skip
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which hold the exporter's own file paths
    program.model.metadata_props.update({name: json.dumps(value) for name, value in about.items()})
    write_bytes(Path(out), program.model_proto.SerializeToString())
