import numpy as np
import pytest
import torch
from support.samples import read_rows

import styleaugmix as sam


def by_brightness(images):
    return 50 * torch.stack([images.mean((1, 2, 3)) - 0.5, torch.zeros(len(images))], 1)


def test_flips_and_accuracy_are_counted_for_each_style(manifest, translator, tmp_path):
    result = sam.audit(by_brightness, manifest, tmp_path, styles=5)
    table = sam.read_table(manifest)
    images, labels = np.stack([table.image(row) for row in range(96)]), np.arange(96) % 2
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
