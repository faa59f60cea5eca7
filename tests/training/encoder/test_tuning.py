import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import timm
import torch
from support.encoders import write_tiny_vit
from support.samples import write_patches

import styleaugmix as sam
from styleaugmix.core.tensors import load_tensors
from styleaugmix.runtime import loop
from styleaugmix.training.encoder import trainer
from styleaugmix.training.encoder.tuning import TUNING_FORMAT

QUICK, LONGER = {"steps": 20, "batch_size": 8}, {"steps": 60, "batch_size": 16, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_vit(tmp_path_factory.mktemp("encoder") / "tiny")


@pytest.fixture(scope="module")
def tuned(tiny, manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, sam.tune_encoder(tiny, manifest, folder, holdout="violet", **LONGER)


def test_restaining_makes_the_encoder_blind_to_stain_and_warps_alone_do_not(tuned, tiny, manifest, tmp_path):
    _, result = tuned
    plain = sam.tune_encoder(tiny, manifest, tmp_path, holdout="violet", **LONGER, method="erm")
    assert plain.before == result.before
    assert result.after.feature_shift < 0.5 * min(result.before.feature_shift, plain.after.feature_shift)
    assert result.after.twin_found > max(result.before.twin_found, plain.after.twin_found)


def test_timm_alone_gives_the_tuned_features(tuned, tiny):
    folder, images = tuned[0], torch.rand(2, 3, 32, 32)
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    torch.testing.assert_close(model(prepare(images)), sam.Encoder.load(folder)(images), atol=1e-4, rtol=0)
    assert not torch.allclose(sam.Encoder.load(tiny)(images), sam.Encoder.load(folder)(images), atol=0.1)
    assert not (folder / loop.CHECKPOINT_FILE).exists()


def test_it_remembers_what_it_learned_from_through_a_second_tuning(tuned, manifest, tmp_path):
    table = sam.read_table(manifest)
    violet = table.columns["domain"].equals("violet")
    first = sam.Encoder.load(tuned[0])
    assert (first.seen.marks(table) == "").sum() == 32 + 8  # the held-out hospital, and one slide to measure on

    sam.tune_encoder(first, table[violet], tmp_path / "again", steps=1)
    second = sam.Encoder.load(tmp_path / "again")
    assert first.fingerprint == sam.Encoder.load(tuned[0]).fingerprint != second.fingerprint
    assert (second.seen.marks(table) == "").sum() == 16
    with pytest.raises(sam.InputError, match="held-out domain 'rose'"):
        sam.tune_encoder(second, manifest, tmp_path / "leak", holdout="rose")


def test_a_resumed_tuning_equals_an_unbroken_one_and_its_checkpoint_holds_only_adapters(tiny, tmp_path, monkeypatch):
    manifest = write_patches(tmp_path / "data")
    whole = sam.tune_encoder(tiny, manifest, tmp_path / "whole", **QUICK)
    step, taken = trainer.EncoderTrainer.step, []

    def interrupted(self, number):
        taken.append(number)
        if len(taken) == 14:
            raise KeyboardInterrupt
        return step(self, number)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(trainer.EncoderTrainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sam.tune_encoder(tiny, manifest, tmp_path / "broken", **QUICK)
    weights = [name for name in load_tensors(tmp_path / "broken" / loop.CHECKPOINT_FILE) if name.startswith("weights")]
    assert len(weights) == 2 * 4 * 2 and all("lora_" in name for name in weights)
    with pytest.raises(sam.InputError, match="run it again"):
        sam.Encoder.load(tmp_path / "broken")

    for _ in range(2):
        assert sam.tune_encoder(tiny, manifest, tmp_path / "broken", **QUICK) == whole
    assert taken[14:] == list(range(10, 20))
    assert sam.Encoder.load(tmp_path / "broken").fingerprint == sam.Encoder.load(tmp_path / "whole").fingerprint
    shutil.copy(*sorted((tmp_path / "data").rglob("*.png"))[:2])
    with pytest.raises(sam.InputError, match="different data"):
        sam.tune_encoder(tiny, manifest, tmp_path / "broken", **QUICK)


def test_two_folders_of_classes_do_not_cost_a_whole_class(tiny, manifest, tmp_path):
    result = sam.tune_encoder(tiny, manifest.parent / "images" / "rose", tmp_path, steps=1)
    assert result.left_out.startswith("3 images")


def test_a_collapsed_encoder_is_not_saved(tiny, manifest, tmp_path, monkeypatch):
    def flatten(self, step):
        """Leaves every tile with nearly the same features."""
        self.encoder.network.model.norm.weight.fill_(1e-3)
        self.encoder.network.model.norm.bias.fill_(1)
        return torch.zeros(())

    monkeypatch.setattr(trainer.EncoderTrainer, "step", flatten)
    with pytest.raises(sam.JobError, match="collapsed"):
        sam.tune_encoder(tiny, manifest, tmp_path, **QUICK)
    assert not (tmp_path / "model.safetensors").exists()


def test_the_loss_pairs_each_view_with_its_twin():
    # Centred, two tiles lie opposite each other, so each view has one cosine of 1 and two of -1.
    loss = trainer.contrastive_loss(torch.tensor([[6.0, 5], [4, 5], [6, 5], [4, 5]]))
    assert loss == pytest.approx(math.log(1 + 2 * math.exp(-2 / 0.5)), abs=1e-6)


def test_what_cannot_work_is_refused_before_anything_is_written(tiny, manifest, tmp_path):
    for data, options, message in [
        (manifest, {"method": "macenko"}, "he-jitter"),
        (manifest, {"strength": 2}, "at most 1"),
        (manifest, {"size": 30}, "Try 32"),
        (sam.read_table(manifest)[[0, 0]], {}, "two images"),
    ]:
        with pytest.raises(sam.InputError, match=message):
            sam.tune_encoder(tiny, data, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_command_runs_in_two_processes_on_a_flat_folder(tiny, manifest, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["-m", "styleaugmix", "tune-encoder", tiny, manifest.parent / "images" / "rose" / "normal"]
    options = ["--out", tmp_path, "--steps", "3", "--batch-size", "8", "--device", "cpu"]
    done = subprocess.run([*launch, "--nproc-per-node=2", *command, *options], capture_output=True, text=True)
    assert done.stdout.count("feature shift") == 1, done.stderr
    assert json.loads((tmp_path / "job.json").read_text())["processes"] == 2 and sam.Encoder.load(tmp_path).width == 48


def test_a_stored_tuned_encoder_gives_the_features_that_it_gave():
    folder = Path(__file__).parents[2] / "stored" / "version-2" / "encoder"
    encoder, expected = sam.Encoder.load(folder), json.loads((folder / "expected.json").read_text())
    image = torch.arange(3 * 20 * 20).view(3, 20, 20) % 17 / 17
    assert encoder(image)[0].tolist() == pytest.approx(expected["features"], abs=1e-3)
    assert "rose" in encoder.description.learned_from["domain"] and "slide" in encoder.seen.ids
    assert TUNING_FORMAT.read(folder / "tuning.json").after.feature_shift == expected["feature_shift"]
