"""Classifiers on a pretrained encoder, which here is a miniature with random weights."""

import shutil

import numpy as np
import pytest
import timm
import torch
from support.commands import folder_contents

import styleaugmix as sam
from styleaugmix.core.tensors import load_tensors
from styleaugmix.runtime import loop
from styleaugmix.training.classifier.trainer import ClassifierTrainer


@pytest.fixture
def encoder(tmp_path):
    shape = {"img_size": 32, "patch_size": 8, "embed_dim": 96, "depth": 1, "num_heads": 2}
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, **shape)
    network.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models.save_for_hf(network, tmp_path / "encoder", model_args=shape, safe_serialization=True)
    return tmp_path / "encoder"


@pytest.mark.parametrize(("adapt", "changed"), [(None, 4), ("head", 0), ("all", 18)])
def test_only_what_adapts_changes_and_the_run_moves_without_its_source(manifest, encoder, tmp_path, adapt, changed):
    before = sam.Encoder.load(encoder).state_dict()
    run = sam.train_classifier(manifest, tmp_path / "run", backbone=encoder, adapt=adapt, holdout="violet", steps=6)
    shutil.rmtree(encoder)
    moved = shutil.move(run.folder, tmp_path / "moved")
    after = sam.Classifier.load(moved).encoder.state_dict()
    assert sum(not torch.equal(before[name], after[name]) for name in before) == changed
    assert run.description.settings.adapt == (adapt or "lora") and run.description.settings.backbone == "encoder"
    assert np.allclose(sam.predict(moved, manifest)["score_tumour"][64:], run.probabilities["test"][:, 1], atol=0.01)
    assert run.probabilities["test"].std() > 1e-3


@pytest.mark.parametrize("adapt", ["lora", "head"])
def test_a_checkpoint_holds_only_what_trains_and_resumes_exactly(manifest, encoder, tmp_path, monkeypatch, adapt):
    options = {"backbone": encoder, "adapt": adapt, "steps": 14, "batch_size": 4}
    sam.train_classifier(manifest, tmp_path / "whole", **options)
    step = ClassifierTrainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
        patch.setattr(ClassifierTrainer, "step", lambda self, n: step(self, n) if n < 12 else 1 / 0)
        sam.train_classifier(manifest, tmp_path / "cut", **options)
    saved = load_tensors(tmp_path / "cut" / loop.CHECKPOINT_FILE)
    assert not any(tensor.shape == (384, 96) for tensor in saved.values())  # the shape of a frozen layer
    sam.train_classifier(manifest, tmp_path / "cut", **options)
    assert folder_contents(tmp_path / "cut") == folder_contents(tmp_path / "whole")


def test_a_head_embeds_each_copy_once_and_keeps_the_consistency_term(manifest, encoder, tmp_path, monkeypatch):
    counts, features = [], sam.Encoder.features
    monkeypatch.setattr(
        sam.Encoder, "features", lambda self, images: counts.append(len(images)) or features(self, images)
    )

    images = torch.from_numpy(np.stack(list(map(sam.read_table(manifest).image, range(96))))).permute(0, 3, 1, 2)

    def trained(name, **options):
        counts.clear()
        run = sam.train_classifier(manifest, tmp_path / name, backbone=encoder, adapt="head", **options)
        embedded, model = sum(counts), sam.Classifier.load(run.folder)
        first, second = sam.StyleAugMix()(images, generator=torch.Generator().manual_seed(0))
        return embedded, sam.jensen_shannon(model(first), model(second))

    (short, _), (long, loose) = (
        trained("short", steps=1),
        trained("loose", steps=300, consistency=0, learning_rate=0.01),
    )
    assert short == long and trained("tight", steps=300, consistency=100, learning_rate=0.01)[1] < loose / 2
