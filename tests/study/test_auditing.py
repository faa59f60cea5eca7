import re
import shutil

import numpy as np
import pytest
import torch
from support.encoders import write_tiny_vit
from support.samples import read_rows, write_patches
from typer.testing import CliRunner

import styleaugmix as sam
from styleaugmix.cli import app
from styleaugmix.models.styles import Styles


def by_brightness(images):
    return 50 * torch.stack([images.mean((1, 2, 3)) - 0.5, torch.zeros(len(images))], 1)


def images_of(table):
    return np.stack([table.image(row) for row in range(len(table))])


def test_flips_and_accuracy_are_counted_for_each_style(manifest, translator, tmp_path):
    result = sam.audit(by_brightness, manifest, tmp_path, styles=5)
    table = sam.read_table(manifest)
    images, labels = images_of(table), np.arange(96) % 2
    before = images.mean((1, 2, 3)) < 127.5
    for style in result.styles:
        after = translator(images, translator.style_named(style.name)).mean((1, 2, 3)) < 127.5
        assert (style.flip_rate, style.accuracy) == pytest.approx(((after != before).mean(), (after == labels).mean()))
    rates = [style.flip_rate for style in result.styles]
    assert rates == sorted(rates, reverse=True) and result.flip_rate == pytest.approx(np.mean(rates)) and rates[0] > 0.2
    assert len(read_rows(tmp_path / "images.csv")) == 96
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 1 + 5 + 10 * 6


def test_a_model_blind_to_stain_never_flips_and_keeps_its_mode(manifest, tmp_path):
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 2), torch.nn.Dropout(0.5))
    torch.nn.init.zeros_(model[1].weight)
    result = sam.audit(model, manifest.parent / "images" / "rose" / "normal", tmp_path, styles=3)
    assert (result.flip_rate, result.accuracy, model.training) == (0, None, True)


def test_outputs_that_do_not_fit_are_refused(manifest, tmp_path):
    with pytest.raises(sam.InputError, match="--classes"):
        sam.audit(lambda images: torch.zeros(len(images), 3), manifest, tmp_path)
    with pytest.raises(sam.InputError, match="two or more classes"):
        sam.audit(lambda images: torch.zeros(len(images)), manifest, tmp_path)


def test_a_fall_back_on_the_common_class_shows_though_accuracy_rises(manifest, tmp_path):
    table = sam.read_table(manifest)
    table = table[(np.arange(96) % 2 == 0) | (np.arange(96) < 16)]  # 48 of the first class, and 8 of the second
    second = table.columns["label"].codes == 1
    answers = second | (np.arange(56) >= 44)  # all 8, and 12 false alarms
    known = {image.tobytes(): int(answer) for image, answer in zip(images_of(table), answers, strict=True)}

    def model(images):
        pixels = (255 * images).round().byte().permute(0, 2, 3, 1).numpy()
        return torch.eye(2)[[known.get(image.tobytes(), 0) for image in pixels]]

    result = sam.audit(model, table, tmp_path, styles=2)
    assert (result.accuracy, result.restained_accuracy) == pytest.approx((44 / 56, 48 / 56))
    assert (result.balanced_accuracy, result.restained_balanced_accuracy) == (0.875, 0.5)
    assert result.most_affected_class == sam.ClassResult(table.values("label")[1], 8, 1, 0, 0)
    page = (tmp_path / "report.html").read_text()
    assert "heavily" in result.verdict and re.search(r'87.5 → <span class="worse">50.0%', page) and "85.7" not in page


def test_a_style_is_described_by_what_it_does(batch, monkeypatch):
    styles, images = Styles(None, 4, seed=0), 0.2 + batch / 500
    bluer = images + torch.tensor([-0.03, 0, 0.03])[:, None, None]
    middle = images.mean((1, 2, 3), keepdim=True)
    monkeypatch.setattr(
        styles, "copies", lambda _: [images, images, images + 0.2, bluer, middle + 2 * (images - middle)]
    )
    same, lighter, bluer, harder = styles.looks(images).values()
    assert (same, lighter) == ("average", "pale") and "blue" in bluer and "high contrast" in harder


def test_an_encoder_is_measured_in_each_style(manifest, translator, tmp_path):
    def colour(images):
        return images.mean((2, 3)) - 0.6

    result = sam.audit(colour, manifest, tmp_path / "colour", kind="encoder")
    images = torch.from_numpy(images_of(sam.read_table(manifest))).permute(0, 3, 1, 2)
    for style in result.styles:
        restained = translator(images, translator.style_named(style.name))
        assert style.cosine == pytest.approx(
            torch.cosine_similarity(colour(images / 255), colour(restained / 255)).mean().item(), abs=1e-5
        )
    shifts = [style.feature_shift for style in result.styles]
    assert len(shifts) == 8 and shifts == sorted(shifts, reverse=True) and result.twin_found < 0.1
    assert result.robustness_index < result.robustness_by_chance / 2 and "more by hospital" in result.verdict


def test_the_command_audits_an_encoders_folder_without_labels(manifest, tmp_path):
    folder, images = write_tiny_vit(tmp_path / "tiny"), manifest.parent / "images" / "rose" / "normal"
    arguments = ["audit", folder, images, "--out", tmp_path / "audit", "--images", 10, "--styles", 2, "--device", "cpu"]
    printed = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output
    assert "find their twin" in printed and "robustness" not in printed
    assert len(read_rows(tmp_path / "audit" / "images.csv")) == 10
    assert "which this data lacks" in (tmp_path / "audit" / "report.html").read_text()


@pytest.mark.parametrize(
    "form", [lambda x: x, torch.sigmoid, lambda x: x[:, 0] > 0, lambda x: {"out": torch.cat([-x, x, x - 99], 1)}]
)
def test_masks_are_compared_with_the_models_own(form, manifest, translator, tmp_path):
    result = sam.audit(lambda images: form(20 * (0.501 - images[:, 1:2])), manifest, tmp_path, styles=3)
    images = images_of(sam.read_table(manifest))
    before = images[..., 1] < 128
    for style in result.styles:
        after = translator(images, translator.style_named(style.name))[..., 1] < 128
        dice = 2 * (before & after).sum() / (before.sum() + after.sum())
        assert (style.flip_rate, style.dice) == pytest.approx(((before != after).mean(), dice))
    assert result.class_dice == pytest.approx({"1": result.dice}) and result.styles[0].dice < result.dice < 1


def test_a_model_with_one_answer_is_not_called_robust(manifest, tmp_path):
    for name, shape in [("classes", (2,)), ("masks", (1, 8, 8))]:
        result = sam.audit(lambda x, shape=shape: torch.zeros(len(x), *shape), manifest, tmp_path / name, styles=1)
        assert "gives every" in result.verdict and "verdict poor" in (tmp_path / name / "report.html").read_text()


def test_a_run_is_audited_by_its_own_columns_and_spacing_and_only_on_the_same_data(tmp_path):
    manifest = write_patches(tmp_path / "data")
    manifest.write_text(manifest.read_text().replace("label", "finding", 1))
    options = {"columns": sam.Columns(label="finding"), "source_mpp": 1, "method": "erm", "steps": 2}
    sam.train_classifier(manifest, tmp_path / "run", **options)
    assert sam.audit(tmp_path / "run", manifest, tmp_path / "audit", styles=1).classes
    with pytest.raises(sam.InputError, match="covers 8 µm"):
        sam.audit(tmp_path / "run", manifest, tmp_path / "finer", source_mpp=0.25)
    shutil.copy(*sorted((tmp_path / "data").rglob("*.png"))[40:42])
    with pytest.raises(sam.InputError, match="different data"):
        sam.audit(tmp_path / "run", manifest, tmp_path / "audit", styles=1)
