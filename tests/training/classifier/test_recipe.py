"""`train` runs the very pipeline and loss that users import, and every part of them matters."""

import numpy as np
import pytest
import torch
from support.samples import edited, read_rows

import styleaugmix as sam
from styleaugmix.datasets.synthetic import write_sample


def first_step(monkeypatch, data, out, **options):
    """What the network was shown in a training of one step, and its logits."""
    shown, logits_of = [], sam.Classifier.logits

    def spy(classifier, views):
        logits = logits_of(classifier, views)
        if classifier.training:
            shown.append((views, logits.detach()))
        return logits

    monkeypatch.setattr(sam.Classifier, "logits", spy)
    sam.train_classifier(data, out, steps=1, mixed_precision=False, **options)
    return shown[0]


def test_the_network_sees_what_style_aug_mix_makes(manifest, tmp_path, monkeypatch):
    calls = []

    def note(module, inputs):
        if type(module) is sam.StyleAugMix:
            calls.append((inputs[0], torch.get_rng_state()))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        views, _ = first_step(monkeypatch, manifest, tmp_path, crop=24, strength=0.8)
    [(images, state)] = calls
    torch.set_rng_state(state)
    assert views.shape == (64, 3, 24, 24) and torch.equal(
        views, torch.cat(sam.StyleAugMix(strength=0.8, crop=24)(images))
    )


@pytest.mark.parametrize(("method", "recoloured"), [("erm", False), ("styleaugmix", True)])
def test_the_views_are_warped_and_only_a_colour_method_recolours_them(
    manifest, tmp_path, monkeypatch, method, recoloured
):
    first, second = first_step(monkeypatch, manifest, tmp_path, method=method)[0].float().chunk(2)
    likeness = torch.cosine_similarity(*(v.mean(1).flatten(1) - v.mean((1, 2, 3))[:, None] for v in (first, second)))
    assert likeness.median() < 0.5
    assert ((first.mean((2, 3)) - second.mean((2, 3))).abs().mean() > 10) == recoloured


def test_the_loss_is_the_public_one_at_its_default_weight_with_classes_weighted_alike(manifest, tmp_path, monkeypatch):
    def edit(rows):
        for n, row in enumerate(rows):
            row.update(label="rare" if n % 4 == 0 else "usual", split="train" if n < 64 else "id_val")

    monkeypatch.setattr("styleaugmix.data.batches.Shuffle.take", lambda self, start, count: np.arange(count))
    _, logits = first_step(monkeypatch, edited(manifest, tmp_path, edit), tmp_path / "run")
    labels, weights = (torch.arange(32) % 4 != 0).long(), torch.tensor([3.0, 1.0])
    expected = sam.consistency_loss(*logits.chunk(2), labels, class_weights=weights)
    assert float(read_rows(tmp_path / "run" / "history.csv")[0]["loss"]) == pytest.approx(expected.item(), abs=2e-6)


def test_nothing_outside_the_crop_changes_an_answer(manifest, tmp_path):
    sam.train_classifier(manifest, tmp_path, crop=16, steps=1)
    classifier, (images, others) = sam.Classifier.load(tmp_path), torch.rand(2, 4, 3, 32, 32)
    others[..., 8:24, 8:24] = images[..., 8:24, 8:24]
    assert torch.equal(classifier(images), classifier(others))


def test_styleaugmix_beats_erm_at_the_unseen_synthetic_hospital(tmp_path):
    write_sample(tmp_path / "sample.parquet", slides_per_hospital=6, patches_per_slide=30, size=48)
    options = {"methods": "erm,styleaugmix", "holdout": "violet", "seeds": 1, "steps": 300, "batch_size": 16}
    result = sam.compare(tmp_path / "sample.parquet", tmp_path / "out", **options)
    erm, ours = (result.by_seed(method, "test")[0] for method in result.methods)
    assert ours > 0.8 and ours > erm + 0.15, (erm, ours)
