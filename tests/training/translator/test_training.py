import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from support.samples import edited, png, write_rows

import styleaugmix as sam
from styleaugmix.runtime.hardware import Hardware
from styleaugmix.training.translator.crops import Crops
from styleaugmix.training.translator.domains import domain_weights, with_stains
from styleaugmix.training.translator.settings import resolve_settings
from styleaugmix.training.translator.start import untrained
from styleaugmix.training.translator.trainer import StarGanTrainer, diversity_weight


@pytest.fixture
def trainer(paper_folder, manifest):
    translator = sam.Translator.load(paper_folder)
    weights = {"perceptual_weight": 0, "style_weight": 2, "cycle_weight": 3, "batch_size": 2}
    settings = resolve_settings(weights, translator.description.architecture)
    return StarGanTrainer(
        translator, Crops(with_stains(sam.read_table(manifest)[np.arange(64)], 0), settings), settings, Hardware()
    )


def test_the_paper_preset_has_the_papers_settings(trainer):
    settings = resolve_settings({"preset": "paper"})
    assert (settings.steps, settings.batch_size, settings.size, settings.perceptual_weight) == (150_000, 16, 128, 1)
    assert [diversity_weight(settings, step) for step in (0, 25_000, 100_000, 120_000)] == [1, 0.75, 0, 0]
    groups = {name: optimiser.param_groups[0] for name, optimiser in trainer.optimisers.items()}
    assert {name: group["lr"] for name, group in groups.items()} == pytest.approx(
        {"generator": 1e-4, "mapping": 1e-6, "encoder": 1e-4, "discriminator": 1e-4}
    )
    assert all(group["betas"] == (0, 0.99) and group["weight_decay"] == 1e-4 for group in groups.values())


def test_a_step_is_four_updates_and_averages_start_from_the_real_weights(trainer):
    updates = []
    for name, optimiser in trainer.optimisers.items():
        optimiser.register_step_post_hook(lambda *_, name=name: updates.append(name))
    live, average = trainer.live.generator.to_rgb[2].bias, trainer.average.generator.to_rgb[2].bias
    with torch.no_grad():
        assert torch.equal(live, average)
        start = average.clone()
        live += 1
    trainer.step(20_000)
    assert updates == ["discriminator", "discriminator", "generator", "mapping", "encoder", "generator"]
    assert torch.allclose(average, 0.999 * start + 0.001 * live, atol=1e-7)


def test_each_generator_term_has_its_worked_out_value(trainer):
    class Stand(torch.nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    trainer.live.generator = Stand(lambda images, styles: images + styles[:, :, None, None])
    trainer.live.encoder = Stand(lambda images, domains: images.mean((1, 2, 3))[:, None] + domains[:, None])
    trainer.discriminator = Stand(lambda images, domains: images.mean((1, 2, 3)) * domains)
    trainer.settings, trainer._perceive = replace(trainer.settings, perceptual_weight=5), lambda images: 2 * images
    source, translated = torch.full((1, 3, 2, 2), 0.25), torch.full((1, 3, 2, 2), -0.5)
    terms = trainer.generator_terms(
        source, torch.tensor([1]), translated, torch.tensor([[4.0]]), torch.tensor([2]), 2 * source
    )
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "adversarial": math.log(1 + math.exp(0.5 * 2)),
            "style": 2 * abs(-0.5 + 2 - 4),
            "cycle": 3 * abs(-0.5 + (0.25 + 1) - 0.25),
            "perceptual": 5 * (2 * 0.75) ** 2,
        }
    )
    assert trainer.diversity_term(source, translated, 25_000).item() == pytest.approx(-0.75 * 0.75)
    loss = trainer.discriminator_loss(source, torch.tensor([1]), translated, torch.tensor([2]), r1_weight=6)
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-0.25)) + math.log(1 + math.exp(-1)) + 6 * 12 / 12**2 / 2)


def test_a_compact_translator_learns_its_domains(manifest, tmp_path):
    translator = sam.train_translator(
        manifest, tmp_path, steps=20, batch_size=8, size=16, columns=sam.Columns(stain="hospital")
    )
    table = sam.read_table(manifest)
    rose, violet = (np.stack([table.image(row) for row in rows]) for rows in (range(32), range(64, 96)))
    restained = translator(rose, translator.style_named("violet"))
    before, after = (np.abs(images.mean((0, 1, 2)) - violet.mean((0, 1, 2))).mean() for images in (rose, restained))
    assert after < 0.4 * before
    assert translator.description.quality["structure"] > 0.9
    assert Image.open(tmp_path / "samples" / "step-000020.jpg").width > 500


def test_implausible_and_blank_domains_give_no_random_styles(tmp_path, patches):
    casts = {"usual": (1, 1, 1), "olive": (0.72, 0.85, 0.55), "electric": (0.45, 0.4, 1.2), "blank": (99, 99, 99)}
    for name, cast in casts.items():
        (tmp_path / f"{name}.png").write_bytes(png((patches[0] * np.array(cast)).clip(0, 255).astype(np.uint8)))
    data = write_rows(tmp_path / "a.csv", [{"path": f"{name}.png", "slide": name} for name in casts])
    for only, drawn in ((True, {"usual"}), (False, {"usual", "olive", "electric"})):
        made = sam.train_translator(data, tmp_path / str(only), steps=1, size=16, plausible_only=only)
        assert set(np.array(made.description.domains)[made.domain_weights.numpy() > 0]) == drawn


def test_held_out_rows_never_reach_the_translator(manifest, tmp_path):
    data = edited(
        manifest,
        tmp_path,
        lambda rows: [row.update(split="val" if row["slide"][-1] == "0" else "train") for row in rows],
    )
    description = sam.train_translator(data, tmp_path / "out", steps=1, holdout="Violet").description
    assert description.learned_from["domain"] == ("coral", "rose")
    assert description.domains == ("coral-1", "coral-2", "coral-3", "rose-1", "rose-2", "rose-3")


def test_domains_from_any_column_can_be_held_out_and_are_recorded(manifest, tmp_path):
    data = edited(manifest, tmp_path, lambda rows: [row.update(lab=row.pop("hospital")) for row in rows])
    translator = sam.train_translator(data, tmp_path / "out", steps=1, holdout="rose", columns=sam.Columns(stain="lab"))
    assert translator.description.learned_from["domain"] == translator.description.domains == ("coral", "violet")


def test_images_are_scaled_to_the_common_spacing(tmp_path):
    stripes = np.zeros((256, 256, 3), np.uint8)
    stripes[:, np.arange(256) % 32 < 16] = 200
    (tmp_path / "a.png").write_bytes(png(stripes))
    rows = [{"path": "a.png", "slide": name, "mpp": mpp} for name, mpp in (("fine", "0,25"), ("plain", "1.0"))]
    crops = Crops(with_stains(sam.read_table(write_rows(tmp_path / "a.csv", rows)), 0), resolve_settings({}))
    lines = crops.draw(torch.tensor([0, 1]), 64)[:, 0, 0].float()
    assert (torch.fft.rfft(lines).abs()[:, 1:].argmax(1) + 1).tolist() == [8, 2]


def test_a_large_site_does_not_dominate(manifest):
    table = with_stains(sam.read_table(manifest)[np.arange(40)], 0)  # one coral slide, and four rose ones
    assert domain_weights(table, 1).tolist() == pytest.approx([1 / 2] + [1 / 8] * 4)


def test_fine_tuning_starts_from_the_weights_and_remembers_their_slides(manifest, translator, tmp_path):
    tuned = sam.train_translator(manifest, tmp_path, init="default", steps=1)
    assert 0 < (tuned.mapping.variation - translator.mapping.variation).abs().max() < 0.01
    assert len(tuned.description.domains) == 12
    assert set(tuned.description.learned_from["slide"]) > set(translator.description.learned_from["slide"])
    with pytest.raises(sam.InputError, match="cannot change"):
        sam.train_translator(manifest, tmp_path / "other", init="default", preset="paper")


@pytest.mark.parametrize("options", [{}, {"preset": "paper", "width": 1 / 32, "perceptual_weight": 0}])
def test_a_step_never_waits_for_its_device(manifest, options, monkeypatch):
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: None)  # the fused one has no stand-in
    settings = resolve_settings(options | {"size": 32, "batch_size": 2})
    crops = Crops(with_stains(sam.read_table(manifest), 0), settings)
    trainer = StarGanTrainer(untrained(crops, settings, None), crops, settings, Hardware("meta"))
    assert trainer.step(0).is_meta  # which holds no values, so reading one would have raised
