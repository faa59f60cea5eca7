import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from support.samples import edited, read_rows, write_wilds

import styleaugmix as sam
from styleaugmix.core.images import as_batch
from styleaugmix.data.table import Table
from styleaugmix.data.values import Category
from styleaugmix.datasets.synthetic import HOSPITALS, synthetic_patch
from styleaugmix.models.metrics import all_metrics
from styleaugmix.training.classifier import trainer as classifier_trainer
from styleaugmix.training.classifier.fish import FishTrainer
from styleaugmix.training.classifier.planning import Plan
from styleaugmix.training.classifier.settings import resolve_settings
from styleaugmix.training.classifier.snapshot import Snapshot
from styleaugmix.training.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_without_reading_the_held_out_hospital(manifest, tmp_path, monkeypatch, method):
    image = Table.image

    def guarded(table, row):
        assert "violet" not in table.name(row) or (tmp_path / "run.json").exists()
        return image(table, row)

    monkeypatch.setattr(Table, "image", guarded)
    run = sam.train_classifier(
        manifest, tmp_path, holdout="violet", method=method, steps=200, batch_size=16, translator_steps=3
    )
    # The run's own validation is eight images, too few to tell learning from luck.
    rng, labels = np.random.default_rng(1), np.arange(200) % 2
    fresh = [synthetic_patch(HOSPITALS[("rose", "coral")[n // 100]], label, rng, 32) for n, label in enumerate(labels)]
    with torch.no_grad():
        logits = sam.Classifier.load(tmp_path)(torch.from_numpy(np.stack(fresh)).permute(0, 3, 1, 2))
    assert roc_auc_score(labels, logits[:, 1] - logits[:, 0]) > 0.85
    assert run.probabilities["test"].shape == (32, 2)
    assert run.description.translator_preset == ("compact" if method.startswith("styleaugmix") else None)


@pytest.mark.parametrize(
    ("protocol", "right_of_100", "selected"),
    [
        # A recall near 0.8, on 100 images of each of two classes, has a standard error near 0.028.
        ("standard", [70, 80, 78], 3),
        ("standard", [70, 80, 77], 2),
        ("standard", [80, 78, 76], 2),  # small drops do not add up
        ("wilds", [70, 80, 80], 2),
    ],
)
def test_which_checkpoint_is_kept(manifest, tmp_path, monkeypatch, protocol, right_of_100, selected):
    tallies = (np.array([[right, right], [100, 100]]) for right in right_of_100)
    monkeypatch.setattr(classifier_trainer, "class_tallies", lambda *_: next(tallies))
    options = {"backbone": "small-cnn", "method": "erm", "steps": 3, "validate_every": 1}
    about = sam.train_classifier(manifest, tmp_path, protocol=protocol, **options).description
    assert (about.selected_step, about.validation_score) == (selected, right_of_100[selected - 1] / 100)


@pytest.mark.parametrize("size", [16, (17, 31)])
def test_the_small_backbone_takes_the_smallest_images(manifest, tmp_path, size):
    run = sam.train_classifier(manifest, tmp_path, size=size, steps=2, batch_size=2, two_views=False)
    assert np.allclose(run.probabilities["id_val"].sum(1), 1)


def test_the_carved_validation_shares_no_slide_or_patient_with_training(manifest, tmp_path):
    data = edited(manifest, tmp_path, lambda rows: [row.update(patient=n // 16) for n, row in enumerate(rows)])
    parts = Plan.split(sam.read_table(data), None)
    assert (len(parts["train"]), len(parts["id_val"])) == (80, 16)
    assert not set(parts["train"].values("patient")) & set(parts["id_val"].values("patient"))


@pytest.mark.parametrize(
    ("edit", "options", "cause"),
    [
        (lambda rows: rows[70].update(path="gone.png"), {}, r"gone\.png.*row 72"),
        (lambda rows: rows[70].update(label=" "), {}, "row 72.*no label"),
        (lambda rows: rows[70].update(label="tumor"), {}, "row 72.*'tumor'"),
        (lambda rows: rows[3].update(hospital=""), {}, "row 5.*no domain"),
        (lambda rows: [row.update(label="x") for row in rows], {}, "have 1: x"),
        (lambda rows: None, {"holdout": "paris"}, "coral, rose, violet"),
        (lambda rows: rows[70].update(slide="Rose-1"), {}, "slide 'rose-1' is in both train and test"),
        (lambda rows: [row.update(patient=n % 64) for n, row in enumerate(rows)], {}, "patient '0' is in both"),
        (lambda rows: rows[70].update(path=rows[0]["path"]), {}, "row 72.*in both train and test"),
        (lambda rows: [row.update(split="fold1") for row in rows], {}, "'fold1'"),
        (
            lambda rows: [row.update(hospital="TCGA-A8") for row in rows[64:]],
            {"holdout": "tcga-a8"},
            "translator learned from",
        ),
        (lambda rows: [row.update(hospital="rose") for row in rows[:64]], {"method": "fish"}, "two training domains"),
        (lambda rows: None, {"method": "mixup"}, "Choose from erm"),
        (lambda rows: None, {"backbone": "resnet17"}, "no backbone"),
        (lambda rows: None, {"protocol": "mine"}, "Choose from standard"),
        (lambda rows: None, {"adapt": "head"}, "for a pretrained encoder"),
        (lambda rows: None, {"device": "abacus"}, "--device cpu"),
        (lambda rows: None, {"log_with": "diary"}, "tensorboard, wandb"),
        (lambda rows: None, {"steps": 0}, "steps"),
        (lambda rows: None, {"size": 100_000}, "size"),
        (lambda rows: None, {"epochs": 3}, "Unknown setting 'epochs'"),
    ],
)
def test_mistakes_stop_the_job_before_it_starts(manifest, tmp_path, edit, options, cause):
    with pytest.raises(sam.InputError, match=cause):
        sam.train_classifier(
            edited(manifest, tmp_path, edit), tmp_path / "run", **{"holdout": "violet", "steps": 1} | options
        )
    assert not (tmp_path / "run").exists()


def test_a_translator_of_the_held_out_hospital_is_refused(manifest, paper_folder, tmp_path):
    with pytest.raises(sam.InputError, match="held-out domain 'rose'"):
        sam.train_classifier(manifest, tmp_path, holdout="rose", translator=paper_folder)
    run = sam.train_classifier(manifest, tmp_path, holdout="violet", translator=paper_folder, steps=1)
    assert run.description.translator_preset == "paper"


@pytest.mark.parametrize("backbone", ["resnet10t", "vit_tiny_patch16_224"])
def test_timm_backbones_take_three_classes_and_mixed_sizes(manifest, tmp_path, backbone):
    Image.new("RGB", (50, 70), "pink").save(tmp_path / "odd.jpg")

    def edit(rows):
        rows[1]["path"] = "odd.jpg"
        for n, row in enumerate(rows):
            row["label"] = n % 3 * 5

    sam.train_classifier(
        data := edited(manifest, tmp_path, edit), tmp_path / "run", backbone=backbone, steps=1, batch_size=4
    )
    assert sam.predict(tmp_path / "run", data).column_names[-3:] == ["score_0", "score_5", "score_10"]


def test_predict_gives_each_image_its_row_from_a_moved_run(manifest, run, tmp_path):
    sam.predict(shutil.copytree(run.folder, tmp_path / "moved"), manifest, tmp_path / "out.csv")
    rows = read_rows(tmp_path / "out.csv")
    assert [row["image"] for row in rows] == [row["path"] for row in read_rows(manifest)]
    scores = np.array([[row["score_normal"], row["score_tumour"]] for row in rows], float)
    assert np.allclose(scores[64:], run.probabilities["test"], atol=0.02) and np.allclose(scores.sum(1), 1, atol=1e-5)
    assert [row["prediction"] for row in rows] == [("normal", "tumour")[n] for n in scores.argmax(1)]


def test_views_change_the_scores_repeatably(manifest, run):
    plain, first, second = (sam.predict(run.folder, manifest, views=views) for views in (0, 2, 2))
    assert first == second != plain


def test_scores_that_are_not_finite_are_an_error_and_not_a_result(manifest, run, tmp_path):
    classifier = sam.Classifier.load(run.folder)
    classifier.network[-1].bias.data.fill_(torch.inf)
    with pytest.raises(sam.JobError, match="not finite"):
        sam.predict(classifier, manifest, tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_a_run_that_scales_bilinearly_predicts_so_too(manifest, tmp_path):
    sam.train_classifier(manifest, tmp_path, method="erm", size=74, bilinear=True, steps=1)
    seen, classifier = [], sam.Classifier.load(tmp_path)
    classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    sam.predict(classifier, manifest)
    scaled = Image.fromarray(sam.read_table(manifest).image(0)).resize((74, 74), Image.Resampling.BILINEAR)
    assert np.array_equal(seen[0][0].permute(1, 2, 0), scaled)


def test_metrics():
    second = np.array([0.1, 0.6, 0.2, 0.55])
    scores = all_metrics(np.array([0, 0, 0, 1]), np.stack([1 - second, second], 1))
    assert scores == pytest.approx({"accuracy": 3 / 4, "balanced_accuracy": (2 / 3 + 1) / 2, "auroc": 2 / 3})


@pytest.mark.parametrize(
    ("options", "rate"),
    [
        ({}, 4e-3),
        ({"backbone": "resnet18"}, 1e-3),
        ({"backbone": "resnet18", "pretrained": True}, 2e-3),
        ({"backbone": "resnet50.a1_in1k", "pretrained": True}, 2e-3),
        ({"backbone": "resnet18.tv_in1k", "pretrained": True}, 3e-4),
        ({"backbone": "vit_small_patch16_224", "pretrained": True}, 3e-4),
        ({"backbone": "hf-hub:lab/encoder", "pretrained": True}, 1e-3),
        ({"backbone": "dinov2-small", "adapt": "all"}, 3e-5),
        ({"backbone": "resnet18", "pretrained": True, "learning_rate": 1e-5}, 1e-5),
    ],
)
def test_the_default_learning_rate_suits_the_weights(manifest, options, rate):
    assert resolve_settings(options, METHODS["erm"], sam.read_table(manifest)).learning_rate == rate


def test_the_wilds_protocol_at_the_real_size():
    codes = np.repeat([0, 1, 2], [53_425, 116_959, 132_052])
    domains, sizes = {"domain": Category(codes, ("0", "3", "4"))}, np.full((len(codes), 2), 96)
    train = Table(None, np.arange(len(codes)), domains, sizes=sizes)
    erm, ours, fish = (
        resolve_settings({"protocol": "wilds"}, METHODS[name], train) for name in ("erm", "styleaugmix", "fish")
    )
    assert (erm.backbone, erm.pretrained, erm.size, erm.batch_size) == ("densenet121", False, (96, 96), 32)
    assert (erm.steps, erm.validate_every, erm.learning_rate, erm.weight_decay) == (94_520, 9452, 1e-3, 0.01)
    assert (erm.two_views, ours.two_views, ours.consistency) == (False, True, 12)
    assert (fish.size, fish.learning_rate, fish.weight_decay, fish.fish_step) == ((224, 224), 1e-4, 0, 0.01 / 3)
    assert fish.bilinear and not erm.bilinear
    assert (fish.fish_warmup, fish.steps) == (10_000, 10_000 + 20 * 3 * 1669)


def test_the_fish_update_covers_batch_norm_statistics():
    model = torch.nn.BatchNorm1d(1)
    anchor = Snapshot(model)
    model.weight.data.fill_(5)
    model.running_mean.fill_(-2)
    anchor.meet(0.25)
    assert (model.weight.item(), model.running_mean.item()) == (2, -0.5)
    model.weight.data.fill_(9)
    anchor.put_back()
    assert model.weight.item() == 2


def test_fish_visits_each_domain_then_moves_part_of_the_way(tmp_path, monkeypatch):
    visits, biases, update = [], [], FishTrainer.update

    def spy(trainer, step):
        bias = trainer.model.network[-1].bias
        biases.append(bias.detach().clone())
        handle = trainer.optimisers["model"].register_step_post_hook(lambda *_: biases.append(bias.detach().clone()))
        visits.append(set(trainer.rows(step) // 12))  # each training centre has 12 rows
        loss = update(trainer, step)
        handle.remove()
        return loss

    monkeypatch.setattr(FishTrainer, "update", spy)
    options = {"backbone": "small-cnn", "size": 32, "batch_size": 4, "learning_rate": 0.5, "fish_step": 0.1}
    sam.train_classifier(
        write_wilds(tmp_path)[0], tmp_path / "run", method="fish", protocol="wilds", steps=4, **options
    )
    assert sorted(map(tuple, visits[:3])) == [(0,), (1,), (2,)]
    start, inner_end, next_start = biases[0], biases[5], biases[6]
    assert torch.allclose(next_start, start + 0.1 * (inner_end - start)) and not torch.allclose(start, inner_end)


def test_a_classifier_refuses_floats_in_0_to_255(run, batch):
    classifier = sam.Classifier.load(run.folder)
    assert torch.allclose(classifier(batch), classifier(batch / 255), atol=1e-4)
    with pytest.raises(sam.InputError, match="Divide by 255"):
        classifier(batch.float())


@pytest.mark.parametrize("method", ["grayscale", "reinhard", "macenko"])
def test_a_normalising_method_acts_at_test_time_too(manifest, tmp_path, method):
    """One tissue in two hospitals' stains looks far more alike to the network than it is."""
    sam.train_classifier(manifest, tmp_path, holdout="violet", method=method, steps=1)
    pair = as_batch([synthetic_patch(HOSPITALS[name], True, np.random.default_rng(0)) for name in ("rose", "violet")])
    seen, classifier = [], sam.Classifier.load(tmp_path)
    classifier.network.register_forward_pre_hook(
        lambda _, inputs: seen.extend(inputs[0] * classifier.std + classifier.mean)
    )
    classifier(pair)
    if method == "grayscale":
        assert seen[1].std(0).max() < 1e-5
    else:
        assert (seen[0] - seen[1]).abs().mean() < 0.3 * (pair[0] / 255 - pair[1] / 255).abs().mean()


def test_the_curves_are_kept_and_sent_to_a_tracker(manifest, tmp_path):
    run = sam.train_classifier(manifest, tmp_path, method="erm", steps=24, batch_size=4, log_with="tensorboard")
    rows = read_rows(tmp_path / "history.csv")
    assert [row["step"] for row in rows if row["loss"]] == ["10", "20", "24"]
    scores = {int(row["step"]): float(row["validation"]) for row in rows if row["validation"]}
    assert list(scores) == [8, 16, 24] and scores[run.description.selected_step] == run.description.validation_score
    assert Image.open(tmp_path / "history.png").size == (900, 300)
    assert next(tmp_path.glob("tensorboard/events.*")).read_bytes().count(b"validation") == 3


def test_a_rerun_on_changed_images_is_refused_and_a_failed_start_is_not(manifest, tmp_path, monkeypatch):
    data = shutil.copytree(manifest.parent, tmp_path / "data") / manifest.name
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(classifier_trainer.ClassifierTrainer, "step", lambda *_: (_ for _ in ()).throw(MemoryError))
        sam.train_classifier(data, tmp_path / "run", steps=1, size=64)
    sam.train_classifier(data, tmp_path / "run", steps=1, size=16)
    changed = data.parent / read_rows(data)[41]["path"]
    Image.open(changed).rotate(90).save(changed)
    with pytest.raises(sam.InputError, match="different data"):
        sam.train_classifier(data, tmp_path / "run", steps=1, size=16)


def test_a_job_from_before_a_setting_existed_resumes(manifest, run, tmp_path):
    job = shutil.copytree(run.folder, tmp_path / "run") / "job.json"
    job.write_text(
        json.dumps({k: v for k, v in json.loads(job.read_text()).items() if k not in ("fish_step", "adapt")})
    )
    assert sam.train_classifier(manifest, job.parent, holdout="violet", method="erm", steps=60).scores == run.scores


def test_it_says_what_it_understood_and_a_dry_run_stops_there(manifest, tmp_path, capsys):
    data = edited(manifest, tmp_path, lambda rows: [row.update(notes="") for row in rows])
    summary = sam.train_classifier(data, tmp_path / "run", holdout="violet", dry_run=True)
    assert summary.counts["test", "violet", "tumour"] == 16 and summary.ignored == ("notes",)
    assert not (tmp_path / "run").exists()
    sam.train_classifier(data, tmp_path / "run", holdout="violet", steps=1)
    assert str(summary) in capsys.readouterr().err


def test_a_run_records_the_spacing_that_its_network_sees(manifest, tmp_path):
    assert sam.train_classifier(manifest, tmp_path / "run", steps=1, source_mpp=0.25, size=16).description.mpp == 0.5
    data = edited(
        manifest, tmp_path, lambda rows: [row.update(mpp=0.25 if n >= 64 else 1) for n, row in enumerate(rows)]
    )
    with pytest.raises(sam.InputError, match="covers 8 µm, and the model takes 32"):
        sam.train_classifier(data, tmp_path / "other", holdout="violet", steps=1)
