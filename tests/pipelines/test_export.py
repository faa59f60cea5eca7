import json

import numpy as np
import onnxruntime
import pytest
import torch

import styleaugmix as sam


def exported(model, folder):
    sam.export_onnx(model, folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_a_translator_matches_pytorch_at_other_sizes(paper_folder, tmp_path, preset):
    source = paper_folder if preset == "paper" else "default"
    session, translator = exported(source, tmp_path), sam.Translator.load(source)
    named = json.loads(session.get_modelmeta().custom_metadata_map["styles"])
    assert list(named) == list(translator.description.domains)
    for shape in [(1, 3, 96, 96), (5, 3, 97, 131), (2, 3, 300, 64)]:
        images, styles = torch.rand(shape), translator.sample_styles(shape[0])
        [result] = session.run(None, {"images": images.numpy(), "styles": styles.numpy()})
        assert np.abs(result - translator(images, styles).numpy()).max() < 1e-4


def test_what_onnx_cannot_hold_and_a_file_of_the_users_are_refused(manifest, tmp_path):
    macenko = sam.train_classifier(manifest, tmp_path / "run", method="macenko", steps=1).folder
    with pytest.raises(sam.InputError, match="ONNX lacks"):
        sam.export_onnx(macenko, tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"the user's")
    with pytest.raises(sam.InputError, match="--overwrite"):
        sam.export_onnx(macenko, tmp_path / "model.onnx")


def test_a_classifier_matches_pytorch_at_other_sizes_and_audits_alike(manifest, tmp_path):
    run = sam.train_classifier(manifest, tmp_path / "run", method="grayscale", steps=30, mixed_precision=False)
    session, classifier = exported(run.folder, tmp_path), sam.Classifier.load(run.folder)
    for shape in [(1, 3, 96, 96), (5, 3, 97, 131)]:
        images = torch.rand(shape)
        assert (
            np.abs(session.run(None, {"images": images.numpy()})[0] - classifier(images).detach().numpy()).max() < 1e-4
        )
    ours, theirs = (
        sam.audit(model, manifest, tmp_path / f"audit-{model.name}", styles=3)
        for model in (run.folder, tmp_path / "model.onnx")
    )
    assert theirs.flip_rate == pytest.approx(ours.flip_rate, abs=0.02) and theirs.accuracy == pytest.approx(
        ours.accuracy, abs=0.02
    )
